//! `field_bindings`: what each field means, and whether it is secret.

use super::field_name;
use crate::contract::field::{Field, Mapping};
use crate::dialect::shared::Table;

pub fn read(field: &Field, table: &mut Table) -> Option<()> {
    let outer = field.mapping()?;
    let bindings =
        outer.get("field_bindings").filter(|_| outer.get("version").is_some() || outer.fields().count() == 1);
    for binding in bindings.map_or(Some(outer), |inner| inner.mapping())?.fields() {
        let Some(column) = field_name(binding.name, &binding) else { continue };
        let meaning = table.meaning(&column);
        if binding.is_list() {
            meaning.concept = binding.one_or_many().first().and_then(|first| concept(&first.mapping()?));
        } else if let Some(keys) = binding.mapping() {
            // A misspelled `pii` would leave the values unmasked.
            keys.refuse_unknown("key", &["primary", "annotations", "pii", "restricted"]);
            meaning.sensitive = keys.flag("pii", false) | keys.flag("restricted", false);
            meaning.concept = keys.inner("primary").and_then(|primary| concept(&primary));
        }
    }
    Some(())
}

fn concept(binding: &Mapping) -> Option<String> {
    match (binding.get("concept"), binding.inner("linkml_slot")) {
        (Some(nested), _) if nested.is_mapping() => nested.mapping()?.spelled("concept"),
        (Some(name), _) => name.spelling().map(str::to_owned),
        (None, slot) => slot.and_then(|slot| Some(format!("{}.{}", slot.spelled("class")?, slot.spelled("slot")?))),
    }
}

//! Reads `field_bindings`, which say what each field means and whether it is sensitive.

use serde_json::Value;

use super::field_name;
use crate::dialect::shared::Table;
use crate::model::document::field::{Field, Mapping};

pub fn read(field: &Field, table: &mut Table) -> Option<()> {
    field.mark_used();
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
            table.dataset.annotations.insert(column, annotation(&keys));
        }
    }
    Some(())
}

/// Returns the binding as written, with each concept reference flattened and default values removed.
fn annotation(binding: &Mapping) -> Value {
    let flat = |reference: &mut Value, kind: Option<&str>| {
        let Some(keys) = reference.as_object_mut() else { return };
        for nested in ["concept", "linkml_slot"] {
            if let Some(inner) = keys.get(nested).and_then(Value::as_object).cloned() {
                keys.shift_remove(nested);
                keys.extend(kind.map(|key| (key.to_owned(), nested.into())).into_iter().chain(inner));
            }
        }
        keys.retain(|key, value| {
            !(value.is_null()
                || key == "confidence" && value.as_f64() == Some(1.0)
                || key == "role" && value == "attribute")
        });
    };
    let mut entry = binding.json_of(&["primary", "annotations", "pii", "restricted"]);
    entry.retain(|_, value| !value.is_null() && *value != false);
    entry.get_mut("primary").into_iter().for_each(|primary| flat(primary, Some("kind")));
    entry
        .get_mut("annotations")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .for_each(|further| flat(further, None));
    entry.into()
}

fn concept(binding: &Mapping) -> Option<String> {
    match (binding.get("concept"), binding.inner("linkml_slot")) {
        (Some(nested), _) if nested.is_mapping() => nested.mapping()?.spelled("concept"),
        (Some(name), _) => name.spelling().map(str::to_owned),
        (None, slot) => slot.and_then(|slot| Some(format!("{}.{}", slot.spelled("class")?, slot.spelled("slot")?))),
    }
}

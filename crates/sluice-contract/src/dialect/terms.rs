//! Reads Sluice's own settings (versioning, gate and service level) from wherever each dialect allows custom keys.

use crate::model::document::field::{Field, Mapping};
use crate::model::gate::Gate;
use crate::model::sla::Sla;
use crate::model::values::duration;
use crate::model::{Compatibility, Dialect, Versioning};

pub const KEYS: [&str; 2] = ["compatibility", "sunset_notice"];
/// This key is not in `KEYS` because it is too short to distinguish its misspellings from other words, such as `date`.
pub const GATE: &str = "gate";

/// Reads a native `sla`. Pointblank allows any extra key, so a value that is not a mapping is only a warning.
pub fn sla(field: &Field) -> Option<Sla> {
    if !field.is_mapping() {
        return field
            .refuse(field.key_warning("`sla` is no mapping, and has no effect").suggest("write {due: \"18:00\"}"));
    }
    Sla::read(field)
}

/// Reads the settings. The returned service level applies to all datasets. It is `None` in the native dialect, where
/// each dataset has its own.
pub fn read(dialect: Dialect, root: &Mapping) -> (Versioning, Gate, Option<Sla>) {
    fn inner<'a>(keys: &Mapping<'a>, key: &str) -> Option<Mapping<'a>> {
        keys.get(key).filter(Field::is_mapping)?.mapping()
    }
    let is_native = matches!(dialect, Dialect::Native | Dialect::Expectations);
    let holder = match dialect {
        Dialect::Pycharter => inner(root, "metadata"),
        _ => inner(root, "contract").filter(|_| is_native),
    };
    let holder = holder.as_ref().unwrap_or(root);
    let find = |key: &str| match dialect {
        Dialect::Native | Dialect::Expectations => holder.get(key),
        Dialect::Odcs => {
            let has_key = |custom: &Field| custom.node.get("property").is_some_and(|name| name.spelling() == key);
            root.items("customProperties").into_iter().find(has_key)?.mapping()?.get("value")
        }
        Dialect::Pycharter => inner(holder, "labels")?.get(key),
        Dialect::Invaract => inner(root, "extensions").and_then(|own| own.get(key)).or_else(|| root.get(key)),
        Dialect::Gx => inner(root, "meta")?.get(&format!("x-{key}")),
        Dialect::Jsonschema | Dialect::Frictionless | Dialect::Dbt => root.get(&format!("x-{key}")),
    };
    // In other dialects the key may belong to another tool, so an invalid value is only a warning.
    let report_invalid = |field: &Field, wanted: &str| {
        let message = format!("Sluice takes {wanted} here");
        field.report(if is_native {
            field.error(message)
        } else {
            field.warning(message + ", and ignores this value")
        });
    };
    let compatibility = find(KEYS[0]).and_then(|field| {
        let chosen = Compatibility::NAMED.into_iter().find(|(name, _)| *name == field.node.spelling());
        chosen.ok_or_else(|| report_invalid(&field, "`consumers`, `both` or `none`")).ok()
    });
    let notice = find(KEYS[1]).and_then(|field| {
        duration::parse(field.node.spelling())
            .ok_or_else(|| report_invalid(&field, "a length of time such as `30 days`"))
            .ok()
    });
    let gate = find(GATE).filter(|field| is_native || field.is_mapping()).and_then(|field| Gate::read(&field));
    let versioning = Versioning {
        compatibility: compatibility.map(|(_, chosen)| chosen).unwrap_or_default(),
        sunset_notice: notice,
        is_draft: holder
            .get("status")
            .is_some_and(|status| matches!(&*status.node.spelling().to_lowercase(), "draft" | "proposed")),
    };
    let is_ours = |field: &Field| !is_native && field.node.get("due").is_some();
    (versioning, gate.unwrap_or_default(), find("sla").filter(is_ours).and_then(|field| Sla::read(&field)))
}

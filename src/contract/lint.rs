//! Problems that show only when a contract's parts are seen together.

use indexmap::{IndexMap, IndexSet};

use super::{Check, ColumnType, Contract, Diagnostic, Diagnostics, Rule, SchemaColumn, path};

/// The declared column that `name` is or leads into, and the rest of the path.
fn holder<'s, 'n>(declared: &IndexMap<&str, &'s SchemaColumn>, name: &'n str) -> Option<(&'s SchemaColumn, &'n str)> {
    [(name, "")].into_iter().chain(path::roots(name)).find_map(|(root, rest)| Some((*declared.get(root)?, rest)))
}

/// Holds `checks` against the schema of `contract`. These are warnings, because Pointblank loads such contracts.
pub fn checks_against_schema(checks: &[Check], contract: &Contract, diagnostics: &Diagnostics) {
    let Some(schema) = contract.schema() else { return };
    let declared: IndexMap<&str, &SchemaColumn> = schema.columns.iter().map(|column| (&*column.name, column)).collect();
    let names: Vec<&str> = declared.keys().copied().collect();

    let only_type = |name: &str| -> Option<&ColumnType> {
        let (column, rest) = holder(&declared, name)?;
        match &column.types[..] {
            [only] => only.meaning.as_ref()?.at_path(rest),
            _ => None,
        }
    };
    let roots: IndexSet<&str> = names.iter().flat_map(|name| path::roots(name)).map(|(root, _)| root).collect();
    let is_known = |name: &str| {
        holder(&declared, name).is_some()
            || roots.contains(name)
            || path::roots(name).any(|(root, _)| roots.contains(root))
    };
    let is_closed = schema.matching.complete && schema.matching.case_sensitive_colnames;

    let mut reported = IndexSet::new();
    for check in checks.iter().filter(|check| check.active) {
        let warning = |message: String| Diagnostic::warning(&check.path, check.at, message);
        let mut named = check.named_columns();
        if let Rule::ColumnExists(column) = &check.rule {
            named.push(column);
        }
        for name in named.into_iter().filter(|name| is_closed && !is_known(name)) {
            let unknown = warning(format!("column `{name}` is not in the schema, so no batch can pass both"));
            // Guessing compares with every column, which a contract of thousands of both cannot afford.
            const WORTH_GUESSING: usize = 100;
            reported.insert(name);
            diagnostics.add(if reported.len() <= WORTH_GUESSING {
                unknown.suggest_among(name, &names)
            } else {
                unknown
            });
        }
        if let Some(conflict) = check.rule.type_conflict(only_type) {
            let unrunnable = warning(format!("{conflict}; the check will not be evaluated"));
            diagnostics
                .add(unrunnable.suggest("change the column's type or the rule; values for a text column go in quotes"));
        }
    }
}

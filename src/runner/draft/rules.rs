//! Drafts the steps, each with what it rests on.

use sluice_contract::dialect::yaml_writer::quoted;
use sluice_engine::profile::{ColumnProfile, Profile};

use super::columns::{is_counter, is_identifier};
use super::keys::Key;
use super::{DraftColumn, DraftStep, Evidence};

/// What no row of a smaller sample has may still be in several rows out of a hundred.
const ROWS_FOR_A_WARNING: u64 = 100;
/// A column is treated as a code list if each of its values occurs at least this often on average.
const ROWS_PER_CODE: u64 = 10;

pub fn steps(profile: &Profile, columns: &[DraftColumn], keys: &[Key]) -> Vec<DraftStep> {
    let rows = profile.rows;
    let by_size = if rows >= ROWS_FOR_A_WARNING { Evidence::Fair } else { Evidence::Weak };
    let mut steps = Vec::new();
    let mut required = Vec::new();
    for Key { columns, evidence, basis } in keys {
        let names: Vec<_> = columns.iter().map(|name| quoted(name)).collect();
        let subset = if let [only] = &names[..] { only.clone() } else { format!("[{}]", names.join(", ")) };
        let step = |method, arguments| DraftStep { basis: basis.clone(), method, arguments, evidence: *evidence };
        steps.push(step("rows_distinct", format!("columns_subset: {subset}")));
        if *evidence == Evidence::Strong {
            steps.extend(names.iter().map(|name| step("col_vals_not_null", format!("columns: {name}"))));
            required.extend(columns);
        }
    }

    let with_values = || profile.columns.iter().zip(columns).filter(|(column, _)| column.values > 0);
    for (column, _) in with_values().filter(|(column, _)| column.nulls == 0 && !required.contains(&&column.name)) {
        let (basis, arguments) = (format!("Never null in {rows} rows"), format!("columns: {}", quoted(&column.name)));
        steps.push(DraftStep { basis, method: "col_vals_not_null", arguments, evidence: by_size });
    }
    let is_quantity = |(column, drafted): &(&ColumnProfile, &DraftColumn)| {
        let is_declared_numeric =
            drafted.kind.as_deref().is_some_and(|kind| kind != "String") && column.kind.is_numeric();
        is_declared_numeric && !is_identifier(column) && !is_counter(column) && !required.contains(&&column.name)
    };
    for (column, _) in with_values().filter(is_quantity).filter(|(column, _)| !column.has_negatives) {
        let basis = format!("Never negative in {rows} rows");
        let arguments = format!("columns: {}, value: 0, na_pass: true", quoted(&column.name));
        steps.push(DraftStep { basis, method: "col_vals_ge", arguments, evidence: by_size });
    }
    steps.extend(with_values().filter(|(column, _)| column.kind.is_text()).filter_map(|(column, _)| code_list(column)));
    steps
}

fn code_list(column: &ColumnProfile) -> Option<DraftStep> {
    let counts = column
        .counts
        .as_ref()
        .filter(|counts| counts.len() > 1 && column.values >= ROWS_PER_CODE * counts.len() as u64)?;
    // Where some codes are rare, others are likely to be missing from the sample.
    let rarest = *counts.values().min()?;
    let is_supported = column.values >= ROWS_FOR_A_WARNING && rarest > 2;
    let members: Vec<_> =
        counts.keys().map(|code| quoted(code)).chain((column.nulls > 0).then(|| "null".to_owned())).collect();
    Some(DraftStep {
        basis: format!("Only these codes in {} values, of which the rarest has {rarest}", column.values),
        method: "col_vals_in_set",
        arguments: format!("columns: {}, set: [{}]", quoted(&column.name), members.join(", ")),
        evidence: if is_supported { Evidence::Fair } else { Evidence::Weak },
    })
}

//! Decides the rules on a batch's columns.

use bigdecimal::BigDecimal;
use sluice_contract::model::ColumnType;
use sluice_contract::model::rules::layout::{LayoutRule, NameMatch};

use super::join_differences;
use crate::columns::Columns;
use crate::input::{Layout, Presence};

/// Returns how the batch breaks the rule, or `None` if it does not.
pub fn failure(rule: &LayoutRule, columns: &Columns) -> Option<String> {
    // A key that is declared and that no record has is no column here.
    let is_sent = |index: &usize| columns.layout.columns[*index].presence == Presence::Own;
    let sent: Vec<_> = columns.own.iter().copied().filter(is_sent).collect();
    let position_of = |name: &str| sent.iter().position(|index| Some(*index) == columns.find(name));
    match rule {
        LayoutRule::Count(limits) => {
            let count = BigDecimal::from(sent.len() as u64);
            let is_within = limits.iter().all(|limit| limit.holds(|bound| count.cmp(bound)));
            (!is_within).then(|| format!("the batch has {count} columns"))
        }
        LayoutRule::Position { column, position } => match position_of(column) {
            Some(index) => (index as u64 + 1 != *position).then(|| format!("`{column}` is column {}", index + 1)),
            None => Some(columns.missing_column_message(column)),
        },
        LayoutRule::Type { column, types } => {
            let actual = columns.kind(columns.find(column)?);
            let fits = types.iter().any(|kind| admits(kind, actual, columns.layout));
            (!fits).then(|| format!("column `{column}` is {actual}"))
        }
        LayoutRule::Names { names, matching } => {
            let positions: Vec<_> = names.iter().map(|name| position_of(name)).collect();
            let mut differences = Vec::new();
            for (name, position) in names.iter().zip(&positions) {
                match (position, matching) {
                    (Some(_), NameMatch::Exclude) => differences.push(format!("the batch has the column `{name}`")),
                    (None, NameMatch::Exclude) | (Some(_), _) => {}
                    (None, _) => differences.push(format!("column `{name}` is missing")),
                }
            }
            if matches!(matching, NameMatch::InOrder | NameMatch::AnyOrder) {
                let unlisted = (0..sent.len()).filter(|position| !positions.contains(&Some(*position)));
                differences.extend(unlisted.map(|at| format!("column `{}` is not listed", columns.name(sent[at]))));
            }
            let misplaced = positions.iter().enumerate().find(|(wanted, found)| **found != Some(*wanted));
            if let Some((index, _)) = misplaced.filter(|_| *matching == NameMatch::InOrder && differences.is_empty()) {
                differences.push(format!("`{}` should be column {}", names[index], index + 1));
            }
            join_differences(differences)
        }
    }
}

/// In a text format, a column has every type that its values can be read as.
fn admits(wanted: &ColumnType, actual: &ColumnType, layout: &Layout) -> bool {
    let is_csv = layout.ordered;
    let is_sent_as_text = is_csv || actual.is_dated() || *actual == ColumnType::Time;
    let can_be_read = wanted.admits_loosely(actual)
        || wanted.is_text() && is_sent_as_text
        || matches!((wanted, actual), (ColumnType::Datetime { .. }, ColumnType::Date));
    wanted.admits(actual) || layout.is_text && can_be_read
}

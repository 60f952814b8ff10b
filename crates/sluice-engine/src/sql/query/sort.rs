//! Sorts rows that are buffered in memory.

use std::cmp::Ordering;

use sluice_contract::model::sql::plan::Direction;

use crate::sql::vector::Rows;

#[inline]
pub fn compare(rows: &Rows, keys: &[(usize, Direction)], one: usize, other: usize) -> Ordering {
    let by = |(index, direction): &(usize, Direction)| {
        let column = &rows.columns[*index];
        let has_null = !column.has_value(one) || !column.has_value(other);
        let is_reversed = if has_null { direction.nulls_first } else { direction.is_descending };
        if is_reversed { column.compare_rows(other, one) } else { column.compare_rows(one, other) }
    };
    keys.iter().map(by).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// Returns the row indexes in sorted order, or only the first `keep` of them. Rows that tie stay in batch order.
pub fn order(rows: &Rows, keys: &[(usize, Direction)], keep: Option<usize>) -> Vec<usize> {
    let by_keys = |one: &usize, other: &usize| compare(rows, keys, *one, *other).then(one.cmp(other));
    let mut order: Vec<_> = (0..rows.len).collect();
    if let Some(keep) = keep.filter(|keep| *keep < rows.len) {
        order.select_nth_unstable_by(keep, by_keys);
        order.truncate(keep);
    }
    order.sort_unstable_by(by_keys);
    order
}

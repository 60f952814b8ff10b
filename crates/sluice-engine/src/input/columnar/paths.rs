//! Follows paths into struct and list columns.

use polars::prelude::*;
use sluice_contract::model::values::path;

/// Returns the values that the path `rest` leads to and, if it goes through lists, the row of each value.
pub fn follow(mut series: Series, mut rest: &str) -> PolarsResult<(Series, Option<Vec<usize>>)> {
    let mut owners: Option<Vec<usize>> = None;
    while !rest.is_empty() {
        if let Some(structs) = series.try_struct() {
            let fields = structs.fields_as_series();
            let chosen = path::choose_field(rest, fields.iter().map(|field| field.name().as_str()));
            let (field_index, left) = chosen.ok_or_else(|| polars_err!(ComputeError: "the field is missing"))?;
            let present_rows =
                series.is_not_null().iter().zip(0..).map(|(present, row)| present?.then_some(row)).collect::<IdxCa>();
            (series, rest) = (fields[field_index].take(&present_rows)?.rechunk(), left);
            continue;
        }
        let lists = series.try_array().map_or_else(|| series.list().cloned(), |arrays| Ok(arrays.to_list()))?;
        let (wanted, left) = path::into_list(rest);
        let (items, rows) = items(&lists.rechunk(), wanted)?;
        owners = match owners {
            Some(outer) => Some(rows.into_iter().map(|row| outer[row]).collect()),
            None => wanted.is_none().then_some(rows),
        };
        (series, rest) = (items, left);
    }
    Ok((series, owners))
}

/// Returns the item at index `wanted` of each list, or all items, each with the index of its list. A null list yields
/// one null item.
fn items(lists: &ListChunked, wanted: Option<usize>) -> PolarsResult<(Series, Vec<usize>)> {
    let (offsets, present) = (lists.downcast_as_array().offsets(), lists.is_not_null());
    let mut taken = Vec::new();
    for (row, is_present) in present.iter().enumerate() {
        let (start, end) = offsets.start_end(row);
        match wanted {
            _ if is_present != Some(true) => taken.push((row, None)),
            Some(index) => taken.push((row, (start..end).nth(index))),
            None => taken.extend((start..end).map(|item| (row, Some(item)))),
        }
    }
    let indices: IdxCa = taken.iter().map(|(_, item)| item.map(|item| item as IdxSize)).collect();
    Ok((lists.get_inner().take(&indices)?.rechunk(), taken.into_iter().map(|(row, _)| row).collect()))
}

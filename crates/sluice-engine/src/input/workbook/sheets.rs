//! Chooses the sheet that holds a workbook's table.

use std::collections::{BTreeMap, HashSet};

use calamine::{DataRef, Reader, SheetType, SheetVisible, XlsxError};

use super::{Workbook, damaged_sheet, text_of};
use crate::input::text::fold_name;
use crate::input::{Request, Stop, unreadable};

/// A sheet with cells, and its row that looks most like the contract's header.
struct Candidate {
    name: String,
    header: Header,
}

#[derive(Default, Clone, Copy)]
struct Header {
    /// How many of the contract's column names the row has.
    known: usize,
    cells: usize,
}

/// Returns the sheet that the options name. Otherwise it returns the only sheet that has the contract's columns, or the
/// only one with any cells.
pub fn choose(workbook: &mut Workbook, request: &Request) -> Result<String, Stop> {
    let all = workbook.sheet_names();
    if let Some(pinned) = &request.options.sheet {
        let missing =
            || Stop::Unreadable(format!("the workbook has no sheet {pinned:?} (`read.sheet`); it has {all:?}"));
        return all.contains(pinned).then(|| pinned.clone()).ok_or_else(missing);
    }
    let known = request.known_names().into_iter().filter(|_| !request.options.strict).map(fold_name).collect();
    let mut candidates = Vec::new();
    for sheet in workbook.sheets_metadata().to_vec() {
        if sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible {
            let header = header(workbook, &sheet.name, &known).map_err(|error| damaged_sheet(&sheet.name, error))?;
            candidates.extend(header.map(|header| Candidate { name: sheet.name, header }));
        }
    }
    let Some(best) = candidates.iter().max_by_key(|candidate| candidate.header.known) else {
        return unreadable("the batch is empty: no visible sheet has a cell");
    };
    let mut possible = Vec::new();
    for candidate in &candidates {
        if could_be_the_table(candidate, best, workbook)? {
            possible.push(&candidate.name);
        }
    }
    match possible[..] {
        [only] => Ok(only.clone()),
        _ => unreadable(format!("the table could be on any of the sheets {possible:?}; name one in `read.sheet`")),
    }
}

/// Whether `sheet` could hold the data. The best match may be just a template's example, while the real data is on a
/// sheet with a renamed heading.
fn could_be_the_table(sheet: &Candidate, best: &Candidate, workbook: &mut Workbook) -> Result<bool, Stop> {
    let mut rows =
        |sheet: &Candidate| count_rows(workbook, &sheet.name).map_err(|error| damaged_sheet(&sheet.name, error));
    let has_half_the_names = sheet.header.known * 2 >= best.header.known;
    Ok(sheet.header.known == best.header.known
        || has_half_the_names && (sheet.header.cells == best.header.cells || rows(sheet)? >= rows(best)?))
}

/// Finds the row near the top that has the most known column names. Returns `None` for an empty sheet.
fn header(workbook: &mut Workbook, sheet: &str, known: &HashSet<String>) -> Result<Option<Header>, XlsxError> {
    const TOP_ROWS: u32 = 100;
    let (mut cells, mut rows) = (workbook.worksheet_cells_reader(sheet)?, BTreeMap::<u32, (HashSet<_>, usize)>::new());
    while let Some(cell) = cells.next_cell()?.filter(|cell| cell.get_position().0 < TOP_ROWS || rows.is_empty()) {
        if *cell.get_value() != DataRef::Empty {
            let (names, count) = rows.entry(cell.get_position().0).or_default();
            names.extend(text_of(cell.get_value()).map(fold_name).filter(|name| known.contains(name)));
            *count += 1;
        }
    }
    let headers = rows.into_values().map(|(names, cells)| Header { known: names.len(), cells });
    // `max_by_key` returns the last of equal items, so reverse the rows to get the first.
    Ok(headers.rev().max_by_key(|header| header.known))
}

fn count_rows(workbook: &mut Workbook, sheet: &str) -> Result<usize, XlsxError> {
    let (mut cells, mut last_row, mut count) = (workbook.worksheet_cells_reader(sheet)?, None, 0);
    while let Some(cell) = cells.next_cell()? {
        let row = cell.get_position().0;
        count += usize::from(*cell.get_value() != DataRef::Empty && last_row.replace(row) != Some(row));
    }
    Ok(count)
}

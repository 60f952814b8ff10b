//! Decides which of a CSV file's fields are columns, and names them.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::Csv;
use super::head::HeadRow;
use crate::input::{Request, Scan, Stop, unreadable};

fn is_filled(cell: &str) -> bool {
    !cell.trim().is_empty()
}

fn count_values(rows: &[HeadRow], field: usize) -> usize {
    rows.iter().filter(|row| row.cells.get(field).is_some_and(|cell| is_filled(cell))).count()
}

impl Csv {
    /// Sets the column names from the first record's cells, and from the rows `below` it where a heading is empty. It
    /// fails if a name is repeated.
    pub(super) fn find_columns(
        &mut self,
        first: Vec<String>,
        below: impl Iterator<Item = HeadRow>,
        request: &Request,
    ) -> Result<(), Stop> {
        let options = request.options;
        let mut cells = match options.header {
            Some(false) if request.declared.is_empty() => (0..first.len()).map(numbered_name).collect(),
            Some(false) => request.declared.keys().map(|name| (*name).to_owned()).collect(),
            _ => first,
        };
        (self.named, self.max_fields) = (0..cells.len(), cells.len());
        let may_number = options.allows(options.number_unnamed_columns);
        if options.allows(options.skip_empty_columns) && cells.iter().any(|cell| is_filled(cell)) {
            // In most files the first row shows that there is nothing to skip.
            let mut below = below.peekable();
            let is_plain = !self.is_sheet
                && cells.iter().all(|cell| is_filled(cell))
                && below.peek().is_none_or(|row| row.cells.len() <= cells.len());
            if !is_plain {
                self.skip_empty_columns(&cells, &below.collect::<Vec<_>>(), request);
            }
        }
        cells.resize(cells.len().max(self.named.end), String::new());
        let fields: Vec<_> = self.named.clone().filter(|field| self.spacers.binary_search(field).is_err()).collect();
        if fields.len() < self.max_fields && !self.is_sheet {
            self.read.skip_empty_columns = Some(true);
            if options.skip_empty_columns.is_none() {
                self.notice("skip_empty_columns", "empty columns without a heading were skipped");
            }
        }
        let unnamed: Vec<_> = fields.iter().filter(|field| !is_filled(&cells[**field])).collect();
        // A single one keeps its empty name, by which a contract knows the index column of a data frame.
        if may_number && unnamed.len() > 1 {
            let headings: HashSet<_> = cells.iter().cloned().collect();
            for field in unnamed {
                cells[*field] = numbered_name(*field);
                while headings.contains(&cells[*field]) {
                    cells[*field].push('_');
                }
            }
            self.read.number_unnamed_columns = Some(true);
            if options.number_unnamed_columns.is_none() {
                self.notice("number_unnamed_columns", "columns without a heading were named by their position");
            }
        }
        self.header = fields.iter().map(|field| std::mem::take(&mut cells[*field])).collect();

        let mut seen = IndexSet::new();
        let Some(index) = self.header.iter().position(|name| !seen.insert(name)) else { return Ok(()) };
        let name = &self.header[index];
        let [first, second] = [seen.get_index_of(name).unwrap_or(0), index].map(|at| fields[at] + 1);
        let what =
            if request.known_columns().contains(name) { format!("the name {name:?}") } else { "a name".to_owned() };
        unreadable(format!("the header repeats {what}, in columns {first} and {second}"))
    }

    fn skip_empty_columns(&mut self, cells: &[String], below: &[HeadRow], request: &Request) {
        let first_named = cells.iter().position(|cell| is_filled(cell)).unwrap_or(0);
        let after_named = cells.iter().rposition(|cell| is_filled(cell)).map_or(0, |last| last + 1);
        let start = (0..first_named).find(|field| count_values(below, *field) > 0).unwrap_or(first_named);
        // A value to the right of the table is a fault of its row, unless most rows have one there.
        let may_number = request.options.allows(request.options.number_unnamed_columns);
        let widest =
            if self.is_sheet { below.iter().map(|row| row.cells.len()).max().unwrap_or(0) } else { cells.len() };
        let is_column = |field: &usize| may_number && count_values(below, *field) > (below.len() / 2).max(1);
        let end = (after_named..widest).rfind(is_column).map_or(after_named, |last| last + 1);

        // A single row with an extra field is a broken row. An extra field is an empty column only if all rows have it.
        let padded_width = |row: &HeadRow| match row.cells.iter().skip(cells.len()).any(|cell| is_filled(cell)) {
            true => 0,
            false => row.cells.len(),
        };
        (self.named, self.max_fields) =
            (start..end, cells.len().max(below.iter().map(padded_width).min().unwrap_or(0)));

        let known = request.known_names();
        let is_spacer = |field: &usize| {
            let heading = cells.get(*field).map_or("", String::as_str);
            let is_in_contract = known.contains(heading) || known.contains(&*numbered_name(*field));
            !is_filled(heading) && !is_in_contract && count_values(below, *field) == 0
        };
        if !request.scans.has(Scan::UnnamedColumns) {
            self.spacers = self.named.clone().filter(is_spacer).collect();
        }
    }
}

fn numbered_name(field: usize) -> String {
    format!("column_{}", field + 1)
}

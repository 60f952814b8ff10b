//! Follows paths into cells that hold JSON.

use indexmap::IndexSet;
use jiter::{Jiter, Peek};
use sluice_contract::model::values::path;

use super::table::{Cell, CellKind, PathCells, Table};

/// A column that may be a path, and the columns that it could lead into.
pub struct Path {
    pub column: usize,
    /// The index of each such column with the rest of the path, the longest column name first.
    pub roots: Vec<(usize, String)>,
}

impl Path {
    pub fn of(column: usize, names: &IndexSet<String>) -> Option<Self> {
        let known = |(root, rest): (&str, &str)| Some((names.get_index_of(root)?, rest.to_owned()));
        let roots: Vec<_> = path::roots(&names[column]).filter_map(known).collect();
        (!roots.is_empty()).then_some(Self { column, roots })
    }

    /// Collects the path's cells into `table.paths`. A key with the path's exact name takes precedence over a nested
    /// value.
    pub fn follow(&self, table: &mut Table, max_depth: usize) {
        let mut found = PathCells::default();
        for row in 0..table.rows() {
            let filled = |column: usize| {
                let cell = (column < table.width).then(|| table.cells[row * table.width + column])?;
                (table.read(cell).1 != CellKind::Null).then_some(cell)
            };
            let root = self.roots.iter().find_map(|(root, rest)| Some((table.read(filled(*root)?), rest)));
            match (filled(self.column), root) {
                (Some(cell), _) => found.cells.push(cell),
                (None, None) if self.column < table.width => {
                    found.cells.push(table.cells[row * table.width + self.column])
                }
                (None, None) => found.cells.push(Cell::NULL),
                (None, Some(((text, kind), rest))) => {
                    let (text, first) = (text.to_owned(), found.cells.len());
                    let mut walk = Walk { table, found: &mut found };
                    if kind == CellKind::String || walk.enter(&text, rest, max_depth).is_none() {
                        found.cells.truncate(first);
                        found.cells.push(table.rewritten([text.as_str()], CellKind::DeadEnd));
                    }
                }
            }
            found.owners.resize(found.cells.len(), row);
        }
        table.paths.insert(self.column, found);
    }
}

struct Walk<'w, 't> {
    table: &'w mut Table<'t>,
    found: &'w mut PathCells,
}

impl Walk<'_, '_> {
    fn push(&mut self, text: &str, kind: CellKind) {
        self.found.cells.push(self.table.rewritten([text], kind));
    }

    /// Pushes the cells that `rest` leads to within the JSON `value`. Returns `None` if it is malformed or nested too
    /// deeply.
    fn enter(&mut self, value: &str, rest: &str, depth_left: usize) -> Option<()> {
        let mut json = Jiter::new(value.as_bytes()).with_allow_inf_nan();
        let first = json.peek().ok()?;
        self.found.is_found |= rest.is_empty();
        match first {
            Peek::String if rest.is_empty() => self.push(json.known_str().ok()?, CellKind::String),
            _ if rest.is_empty() || first == Peek::Null => self.push(value, CellKind::of_json(first)),
            Peek::Object if rest.starts_with('.') => {
                let (mut nearest, mut key) = (None, json.known_object().ok()?);
                while let Some(name) = key {
                    let left = path::into_field(rest, name);
                    let inner = skipped(&mut json, value)?;
                    nearest =
                        nearest.into_iter().chain(left.map(|left| (left, inner))).min_by_key(|(left, _)| left.len());
                    key = json.next_key().ok()?;
                }
                match nearest {
                    Some((left, inner)) => self.enter(inner, left, depth_left.checked_sub(1)?)?,
                    None => self.push("", CellKind::Null),
                }
            }
            Peek::Array => {
                let (wanted, left) = path::into_list(rest);
                self.found.passes_through_lists |= wanted.is_none();
                let (mut count, mut item) = (0, json.known_array().ok()?);
                while item.is_some() {
                    let inner = skipped(&mut json, value)?;
                    if wanted.is_none_or(|wanted| wanted == count) {
                        self.enter(inner, left, depth_left.checked_sub(1)?)?;
                    }
                    (count, item) = (count + 1, json.array_step().ok()?);
                }
                if wanted.is_some_and(|wanted| wanted >= count) {
                    self.push("", CellKind::Null);
                }
            }
            _ => self.push(value, CellKind::DeadEnd),
        }
        Some(())
    }
}

/// Skips the next value and returns its text, which is a slice of `whole`.
fn skipped<'v>(json: &mut Jiter, whole: &'v str) -> Option<&'v str> {
    let next = json.peek().ok()?;
    let start = json.current_index();
    json.known_skip(next).ok()?;
    Some(&whole[start..json.current_index()])
}

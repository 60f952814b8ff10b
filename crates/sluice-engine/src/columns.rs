//! A batch's columns by name.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use sluice_contract::model::values::path;
use sluice_contract::model::{ColumnType, Dataset, SchemaRule, closest};

use crate::input::{Layout, Presence};

pub struct Columns<'a> {
    pub layout: &'a Layout,
    /// Only those that checks can read.
    places: HashMap<&'a str, usize>,
    /// The columns of the table: no paths, and no optional column that was left out.
    pub own: Vec<usize>,
    guesses_left: Cell<usize>,
}

impl<'a> Columns<'a> {
    pub fn new(layout: &'a Layout, dataset: &Dataset) -> Self {
        let renamed = renamed(layout, dataset);
        let is_readable =
            |place: &usize| layout.columns[*place].presence != Presence::Missing && !renamed.contains(place);
        let readable = || (0..layout.columns.len()).filter(is_readable);
        let is_own = |place: &usize| match &layout.columns[*place] {
            column if column.presence == Presence::Null => {
                !dataset.is_optional(&column.name) && path::roots(&column.name).next().is_none()
            }
            column => column.presence == Presence::Own,
        };
        Self {
            layout,
            places: readable().map(|place| (layout.columns[place].name.as_str(), place)).collect(),
            own: readable().filter(is_own).collect(),
            guesses_left: Cell::new(100),
        }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied()
    }

    pub fn require(&self, name: &str) -> Result<usize, String> {
        self.find(name).ok_or_else(|| self.absence(name))
    }

    pub fn require_all(&self, names: Vec<&str>) -> Result<Vec<usize>, String> {
        names.into_iter().map(|name| self.require(name)).collect()
    }

    /// SQL would see such a value's JSON text, quotes and all.
    pub fn refuse_json(&self, places: &[usize]) -> Result<(), String> {
        match places.iter().find(|place| *self.kind(**place) == ColumnType::Json) {
            Some(place) => {
                Err(format!("column `{}` may hold values of several types, which SQL cannot judge", self.name(*place)))
            }
            None => Ok(()),
        }
    }

    /// Guessing at the name compares it with every column, so only the first absences get a guess.
    pub fn absence(&self, name: &str) -> String {
        let may_guess = self.guesses_left.replace(self.guesses_left.get().saturating_sub(1)) > 0;
        let others = self.own.iter().map(|place| self.name(*place)).filter(|other| *other != name);
        match may_guess.then(|| closest(name, others)).flatten() {
            Some(near) => format!("column `{name}` is not in the batch; is it `{near}`?"),
            None => format!("column `{name}` is not in the batch"),
        }
    }

    pub fn name(&self, place: usize) -> &'a str {
        &self.layout.columns[place].name
    }

    pub fn kind(&self, place: usize) -> &'a ColumnType {
        &self.layout.columns[place].kind
    }

    pub fn with_kinds(&self, places: &[usize]) -> Vec<(usize, ColumnType)> {
        places.iter().map(|place| (*place, self.kind(*place).clone())).collect()
    }

    /// Whether some record has it.
    pub fn is_present(&self, name: &str) -> bool {
        self.find(name).is_some_and(|place| self.layout.columns[place].presence != Presence::Null)
    }

    /// What `schema` is to be held against: the paths that it declares stand for the columns that they lead into.
    pub fn seen_by(&self, schema: &SchemaRule) -> Vec<(&'a str, &'a ColumnType)> {
        let own: HashSet<_> = self.own.iter().copied().collect();
        let declared: Vec<_> = schema.columns.iter().filter_map(|column| self.find(&column.name)).collect();
        let paths: Vec<_> = declared.iter().copied().filter(|place| !own.contains(place)).collect();
        let roots: HashSet<_> =
            paths.iter().flat_map(|place| path::roots(self.name(*place))).map(|(root, _)| root).collect();
        let is_stood_for = |place: &usize| roots.contains(self.name(*place)) && !declared.contains(place);
        let mut seen: Vec<_> = self.own.iter().copied().filter(|place| !is_stood_for(place)).chain(paths).collect();
        seen.sort_by_key(
            |place| if let Presence::Within(root) = self.layout.columns[*place].presence { root } else { *place },
        );
        seen.into_iter().map(|place| (self.name(place), self.kind(place))).collect()
    }
}

/// A key that no record has is null, unless a key that the schema lacks seems to have taken its place.
/// Then it is one missing column, and not a failure in every row.
fn renamed(layout: &Layout, dataset: &Dataset) -> HashSet<usize> {
    const WORTH_GUESSING: usize = 100;
    let is_absent = |place: &usize| {
        layout.columns[*place].presence == Presence::Null && !dataset.is_optional(&layout.columns[*place].name)
    };
    let absent: Vec<_> = (0..layout.columns.len()).filter(is_absent).collect();
    let Some(schema) = dataset.schema().filter(|_| !absent.is_empty() && !dataset.records) else {
        return HashSet::new();
    };
    let names = || schema.columns.iter().map(|column| column.name.as_str());
    let declared: HashSet<_> = names().chain(names().flat_map(path::roots).map(|(root, _)| root)).collect();
    let own = layout.columns.iter().filter(|column| column.presence == Presence::Own);
    let strangers: Vec<_> = own.map(|column| column.name.as_str()).filter(|name| !declared.contains(name)).collect();
    if schema.matching.complete && absent.len() <= strangers.len() {
        return absent.into_iter().collect();
    }
    let has_twin = |place: &usize| closest(&layout.columns[*place].name, strangers.iter().copied()).is_some();
    absent.into_iter().take(WORTH_GUESSING).filter(has_twin).collect()
}

//! Fits a plan's checks to the columns that a batch turns out to have.

use std::cell::Cell;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use indexmap::IndexSet;

use super::Settings;
use super::kernel::Kernel;
use super::sql::Condition;
use crate::contract::{Check, ColumnType, Contract, Plan, Rule, closest};
use crate::input::Layout;
use crate::report::Outcome;

pub struct BoundCheck<'a> {
    pub check: &'a Check,
    /// An error is the outcome of a check that will not run.
    pub runner: Result<Runner<'a>, Outcome>,
}

pub struct Runner<'a> {
    pub kernel: Kernel<'a>,
    /// The rule's own columns, which its samples show.
    pub shown: Vec<usize>,
    /// A row is left out unless all of these could be read.
    pub needed: Vec<usize>,
    pub when: Option<Condition>,
    pub segment_by: Option<usize>,
}

/// `given_up` holds the checks that broke down in an earlier pass, by their place in the plan.
pub fn bind<'a>(
    plan: &'a Plan,
    layout: &Layout,
    settings: &Settings,
    given_up: &HashMap<usize, String>,
) -> Vec<BoundCheck<'a>> {
    let columns = Columns::new(layout);
    let bind_one = |(index, check): (usize, &'a Check)| {
        let runner = match given_up.get(&index) {
            Some(reason) => Err(Outcome::NotEvaluated(reason.clone())),
            None => catch_unwind(AssertUnwindSafe(|| runner(check, &plan.contract, &columns, settings)))
                .unwrap_or_else(|_| {
                    Err(Outcome::NotEvaluated("the check cannot run on columns of these types".to_owned()))
                }),
        };
        BoundCheck { check, runner }
    };
    plan.checks().enumerate().map(bind_one).collect()
}

fn runner<'a>(
    check: &'a Check,
    contract: &Contract,
    columns: &Columns,
    settings: &Settings,
) -> Result<Runner<'a>, Outcome> {
    if !check.active {
        return Err(Outcome::Skipped("the step is not active".to_owned()));
    }
    let is_left_out =
        |name: &&str| contract.is_optional(name) && columns.find(name).is_none_or(|place| !columns.is_present(place));
    if let Some(name) = check.named_columns().into_iter().find(is_left_out) {
        return Err(Outcome::Skipped(format!("the optional column `{name}` is not in the batch")));
    }
    let places = |names: Vec<&str>| names.into_iter().map(|name| columns.require(name)).collect::<Result<Vec<_>, _>>();
    let bound = || {
        let mut needed = places(check.named_columns())?;
        let read = match check.rule.reads_all_columns() {
            true => (0..columns.layout.columns.len())
                .filter(|&place| columns.is_present(place) || !contract.is_optional(columns.name(place)))
                .collect(),
            false => places(check.rule.named_columns())?,
        };
        if let Some(conflict) = check.rule.type_conflict(|name| columns.find(name).map(|place| columns.kind(place))) {
            return Err(conflict);
        }
        needed.extend(&read);
        Ok(Runner {
            kernel: Kernel::bind(&check.rule, &read, columns, settings)?,
            shown: read.into_iter().collect::<IndexSet<_>>().into_iter().collect(),
            needed,
            when: check
                .when
                .as_ref()
                .map(|condition| Condition::bind(condition, columns, settings.as_of))
                .transpose()?,
            segment_by: check.segment_by.as_deref().map(|name| columns.require(name)).transpose()?,
        })
    };
    bound().map_err(Outcome::NotEvaluated)
}

impl BoundCheck<'_> {
    /// A row that could not be split is still a row of the batch.
    pub fn counts_broken_rows(&self) -> bool {
        self.check.when.is_none()
            && matches!(self.check.rule, Rule::Aggregate(crate::contract::Aggregate::RowCount { .. }))
    }
}

/// A batch's columns by name.
pub struct Columns<'a> {
    pub layout: &'a Layout,
    places: HashMap<&'a str, usize>,
    guesses_left: Cell<usize>,
}

impl<'a> Columns<'a> {
    fn new(layout: &'a Layout) -> Self {
        let places = layout.columns.iter().enumerate().map(|(place, column)| (column.name.as_str(), place)).collect();
        Self { layout, places, guesses_left: Cell::new(100) }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied()
    }

    pub fn require(&self, name: &str) -> Result<usize, String> {
        self.find(name).ok_or_else(|| self.absence(name))
    }

    /// Guessing at the name compares it with every column, so only the first absences get a guess.
    pub fn absence(&self, name: &str) -> String {
        let may_guess = self.guesses_left.replace(self.guesses_left.get().saturating_sub(1)) > 0;
        match may_guess.then(|| closest(name, self.present().into_iter().map(|(name, _)| name))).flatten() {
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

    pub fn is_present(&self, place: usize) -> bool {
        self.layout.columns[place].present
    }

    pub fn present(&self) -> Vec<(&'a str, &'a ColumnType)> {
        let present = self.layout.columns.iter().filter(|column| column.present);
        present.map(|column| (column.name.as_str(), &column.kind)).collect()
    }
}

//! Fits a plan's checks to the columns that a batch turns out to have.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use indexmap::IndexSet;
use sluice_contract::model::{Aggregate, Check, Dataset, Figure, Measure, Plan, Rule};
use sluice_contract::report::Outcome;

use crate::columns::Columns;
use crate::history::lookups::RunInputs;
use crate::input::Layout;
use crate::kernel::Kernel;
use crate::sql::Condition;

pub struct BoundCheck<'a> {
    pub check: &'a Check,
    /// It sees only the rows that the row rules leave valid.
    pub on_survivors: bool,
    /// An error is the outcome of a check that will not run.
    pub runner: Result<Runner<'a>, Outcome>,
}

pub struct Runner<'a> {
    pub kernel: Kernel<'a>,
    /// The rule's own columns.
    pub own: Vec<usize>,
    /// Those that its samples show.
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
    settings: &RunInputs,
    given_up: &HashMap<usize, String>,
) -> Vec<BoundCheck<'a>> {
    let columns = Columns::new(layout, &plan.dataset);
    let bind_one = |(index, check): (usize, &'a Check)| {
        let runner = match (plan.idleness(check), given_up.get(&index)) {
            (Some(reason), _) => Err(Outcome::Skipped(reason.to_owned())),
            (_, Some(reason)) => Err(Outcome::NotEvaluated(reason.clone())),
            _ => catch_unwind(AssertUnwindSafe(|| runner(check, &plan.dataset, &columns, settings))).unwrap_or_else(
                |_| Err(Outcome::NotEvaluated("the check cannot run on columns of these types".to_owned())),
            ),
        };
        BoundCheck { check, on_survivors: plan.checks_survivors(check), runner }
    };
    plan.checks().enumerate().map(bind_one).collect()
}

fn runner<'a>(
    check: &'a Check,
    dataset: &Dataset,
    columns: &Columns,
    settings: &RunInputs,
) -> Result<Runner<'a>, Outcome> {
    if matches!(check.rule, Rule::Aggregate(Aggregate::Trailer(_))) && columns.layout.trailer.is_empty() {
        return Err(Outcome::Skipped("only CSV and workbooks have a trailer".to_owned()));
    }
    let is_left_out = |name: &&str| dataset.is_optional(name) && !columns.is_present(name);
    if let Some(name) = check.named_columns().into_iter().find(is_left_out) {
        return Err(Outcome::Skipped(format!("the optional column `{name}` is not in the batch")));
    }
    let bound = || {
        let mut needed = columns.require_all(check.named_columns())?;
        let read = match check.rule.innermost() {
            Rule::OnlyColumns(listed) => {
                let listed: IndexSet<_> = listed.iter().map(String::as_str).collect();
                columns.own.iter().copied().filter(|place| !listed.contains(columns.name(*place))).collect()
            }
            rule if rule.reads_all_columns() => columns.own.clone(),
            _ => columns.require_all(check.rule.named_columns())?,
        };
        if let Some(conflict) = check.rule.type_conflict(|name| columns.find(name).map(|place| columns.kind(place))) {
            return Err(conflict);
        }
        needed.extend(&read);
        let own: IndexSet<_> = read.iter().copied().collect();
        let beside = columns.own.iter().filter(|_| check.shows_rows);
        Ok(Runner {
            kernel: Kernel::bind(&check.rule, &read, columns, settings)?,
            shown: beside.chain(&own).copied().collect::<IndexSet<_>>().into_iter().collect(),
            own: own.into_iter().collect(),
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

impl Runner<'_> {
    /// Only a rule about that one column can judge several of its values in a row.
    pub fn takes_lists_in(&self, column: usize) -> bool {
        let picks_rows = self.segment_by == Some(column) || self.when.as_ref().is_some_and(|when| when.reads(column));
        self.kernel.takes_lists() && self.own == [column] && !picks_rows
    }
}

impl BoundCheck<'_> {
    /// Whether its result depends on which rows the other checks find invalid.
    pub fn needs_validity(&self) -> bool {
        self.on_survivors || matches!(self.check.rule.measure(), Some(Measure::Score(_)))
    }

    /// Its place in a second pass: itself, or one that does not run.
    pub fn take_if_it_needs_validity(&mut self) -> Self {
        let idle = Self { check: self.check, on_survivors: false, runner: Err(Outcome::Skipped(String::new())) };
        if self.needs_validity() { std::mem::replace(self, idle) } else { idle }
    }
    /// A row that could not be split is still a row of the batch.
    pub fn counts_broken_rows(&self) -> bool {
        let rule = &self.check.rule;
        let counts = matches!(rule, Rule::Aggregate(Aggregate::Trailer(Figure::Count { .. }))) || rule.counts_rows();
        self.check.when.is_none() && (counts || matches!(rule.measure(), Some(Measure::Score(_))))
    }
}

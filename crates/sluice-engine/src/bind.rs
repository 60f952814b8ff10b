//! Binds a plan's checks to the columns that a batch actually has.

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
    /// Whether the check sees only the rows that the row rules leave valid.
    pub valid_rows_only: bool,
    /// The evaluator or, for a check that will not run, the outcome to report.
    pub evaluator: Result<Evaluator<'a>, Outcome>,
}

/// What a check needs to evaluate chunks. Columns are given by their index in the batch's layout.
pub struct Evaluator<'a> {
    pub kernel: Kernel<'a>,
    /// The columns that the rule itself tests.
    pub rule_columns: Vec<usize>,
    /// The columns that the check's samples show.
    pub sample_columns: Vec<usize>,
    /// The check skips a row unless all of these columns could be read in it.
    pub required_columns: Vec<usize>,
    pub when: Option<Condition>,
    pub segment_by: Option<usize>,
}

/// Binds every check of the plan. `aborted` maps the index of each check that must not run, such as one that was
/// aborted in an earlier pass, to the reason.
pub fn bind<'a>(
    plan: &'a Plan,
    layout: &Layout,
    inputs: &RunInputs,
    aborted: &HashMap<usize, String>,
) -> Vec<BoundCheck<'a>> {
    let columns = Columns::new(layout, &plan.dataset);
    let bind_one = |(index, check): (usize, &'a Check)| {
        let evaluator = match (plan.skip_reason(check), aborted.get(&index)) {
            (Some(reason), _) => Err(Outcome::Skipped(reason.to_owned())),
            (_, Some(reason)) => Err(Outcome::NotEvaluated(reason.clone())),
            _ => catch_unwind(AssertUnwindSafe(|| evaluator(check, &plan.dataset, &columns, inputs))).unwrap_or_else(
                |_| Err(Outcome::NotEvaluated("the check cannot run on columns of these types".to_owned())),
            ),
        };
        BoundCheck { check, valid_rows_only: plan.checks_valid_rows_only(check), evaluator }
    };
    plan.checks().enumerate().map(bind_one).collect()
}

fn evaluator<'a>(
    check: &'a Check,
    dataset: &Dataset,
    columns: &Columns,
    inputs: &RunInputs,
) -> Result<Evaluator<'a>, Outcome> {
    if matches!(check.rule, Rule::Aggregate(Aggregate::Trailer(_))) && columns.layout.trailer.is_empty() {
        return Err(Outcome::Skipped("only CSV and workbooks have a trailer".to_owned()));
    }
    let is_omitted = |name: &&str| dataset.is_optional(name) && !columns.is_present(name);
    if let Some(name) = check.named_columns().into_iter().find(is_omitted) {
        return Err(Outcome::Skipped(format!("the optional column `{name}` is not in the batch")));
    }
    let bound = || {
        let mut required_columns = columns.require_all(check.named_columns())?;
        let read = match check.rule.innermost() {
            Rule::OnlyColumns(listed) => {
                let listed: IndexSet<_> = listed.iter().map(String::as_str).collect();
                let of_files = columns.own.iter().copied().filter(|index| !columns.layout.from_folders.contains(index));
                of_files.filter(|index| !listed.contains(columns.name(*index))).collect()
            }
            rule if rule.reads_all_columns() => columns.own.clone(),
            _ => columns.require_all(check.rule.named_columns())?,
        };
        let typed = match &check.rule {
            Rule::Schema(schema) => &schema.columns[..],
            _ => &[],
        };
        let typed =
            typed.iter().filter(|column| !column.types.is_empty()).filter_map(|column| columns.find(&column.name));
        columns.layout.require_supported(required_columns.iter().chain(&read).copied().chain(typed))?;
        if let Some(conflict) = check.rule.type_conflict(|name| columns.find(name).map(|index| columns.kind(index))) {
            return Err(conflict);
        }
        required_columns.extend(&read);
        let own: IndexSet<_> = read.iter().copied().collect();
        let beside = columns.own.iter().filter(|_| check.shows_rows);
        Ok(Evaluator {
            kernel: Kernel::bind(&check.rule, &read, columns, inputs)?,
            sample_columns: beside.chain(&own).copied().collect::<IndexSet<_>>().into_iter().collect(),
            rule_columns: own.into_iter().collect(),
            required_columns,
            when: check
                .when
                .as_ref()
                .map(|condition| Condition::bind(condition, columns, inputs.times()))
                .transpose()?,
            segment_by: check.segment_by.as_deref().map(|name| columns.require(name)).transpose()?,
        })
    };
    bound().map_err(Outcome::NotEvaluated)
}

impl Evaluator<'_> {
    /// Whether the check can handle several values per row in `column`. Only a rule about that column alone can.
    pub fn supports_lists_in(&self, column: usize) -> bool {
        let picks_rows = self.segment_by == Some(column) || self.when.as_ref().is_some_and(|when| when.reads(column));
        self.kernel.supports_lists() && self.rule_columns == [column] && !picks_rows
    }
}

impl BoundCheck<'_> {
    /// Whether the check's result depends on which rows the other checks find invalid.
    pub fn needs_validity(&self) -> bool {
        self.valid_rows_only || matches!(self.check.rule.measure(), Some(Measure::Score(_)))
    }

    /// Returns this check's entry for the second pass: the check itself, moved out of `self`, if it depends on
    /// validity, and otherwise a skipped placeholder.
    pub fn take_for_second_pass(&mut self) -> Self {
        let idle = Self { check: self.check, valid_rows_only: false, evaluator: Err(Outcome::Skipped(String::new())) };
        if self.needs_validity() { std::mem::replace(self, idle) } else { idle }
    }
    /// Whether the check includes rows that could not be split into cells, since those are still rows of the batch.
    pub fn counts_broken_rows(&self) -> bool {
        let rule = &self.check.rule;
        let counts = matches!(rule, Rule::Aggregate(Aggregate::Trailer(Figure::Count { .. }))) || rule.counts_rows();
        self.check.when.is_none() && (counts || matches!(rule.measure(), Some(Measure::Score(_))))
    }
}

//! Translates a plan to two queries: one counts for all checks at once, and one fetches samples if any check failed.

use indexmap::IndexSet;
use sluice_contract::model::rules::stateful::FeedRule;
use sluice_contract::model::{
    Aggregate, ColumnType, KeyCount, Measure, Plan, Rule, SchemaColumn, Statistic, Summary, TimeUnit,
};
use sluice_contract::report::Outcome;

use super::aggregates::{AggregateKind, ColumnAggregates};
use super::condition::Term;
use super::rows::{self, Key};
use super::table::{Column, Translated, joined, untranslatable};
use crate::bind::{BoundCheck, Evaluator};
use crate::columns::Columns;
use crate::kernel::Kernel;
use crate::samples::{MAX_CHARACTERS, MAX_COLUMNS};

/// The Spark SQL for one check.
pub struct CheckSql {
    /// The condition that selects the rows that the check evaluates.
    pub picked: String,
    /// The condition for the rows that fail the check, or that its metric counts.
    pub flag: Option<String>,
    /// The condition for the rows with a SQL error that fails the whole check.
    pub fatal_error: Option<String>,
    pub column_aggregates: Option<ColumnAggregates>,
}

pub struct Scan<'a> {
    pub checks: Vec<BoundCheck<'a>>,
    /// The SQL for each of `checks`, or `None` for a check that does not run.
    pub sql_by_check: Vec<Option<CheckSql>>,
    pub columns: &'a Columns<'a>,
}

impl<'a> Scan<'a> {
    pub fn of(plan: &Plan, mut checks: Vec<BoundCheck<'a>>, columns: &'a Columns<'a>) -> Self {
        let translate_check = |bound: &mut BoundCheck| {
            let check_sql = check_to_sql(plan, bound, bound.evaluator.as_ref().ok()?, columns);
            check_sql.map_err(|reason| bound.evaluator = Err(Outcome::NotEvaluated(reason))).ok()
        };
        Self { sql_by_check: checks.iter_mut().map(translate_check).collect(), checks, columns }
    }

    /// Returns the index and evaluator of each check that has a flag column.
    pub fn flagged_checks(&self) -> impl Iterator<Item = (usize, &Evaluator<'a>)> {
        let flags =
            |index: &usize| self.sql_by_check[*index].as_ref().is_some_and(|check_sql| check_sql.flag.is_some());
        (0..self.checks.len())
            .filter(flags)
            .filter_map(|index| Some((index, self.checks[index].evaluator.as_ref().ok()?)))
    }

    /// Returns the columns that the contract names, each with its index.
    pub fn known_columns(&self, plan: &Plan) -> Vec<(usize, Column)> {
        let (known, layout) = (plan.known_columns(), self.columns.layout);
        let indices = (0..layout.columns.len()).filter(|index| known.contains(&layout.columns[*index].name));
        indices.map(|index| (index, Column::at(index, layout))).collect()
    }

    /// Returns SQL that is true if the flag of any of these checks is set.
    pub fn any_of(indices: impl IntoIterator<Item = usize>) -> String {
        joined(indices.into_iter().map(|index| format!("f{index}")), "OR")
    }

    /// Returns a `WITH` clause that adds to the table a flag column `fN` for each flagged check and a column `invalid`.
    /// Spark reads only the columns that are used.
    fn flagged(&self, table: &str) -> String {
        let layout = self.columns.layout;
        let flags = |valid_rows_only: bool| {
            let own = self.flagged_checks().filter(|(index, _)| self.checks[*index].valid_rows_only == valid_rows_only);
            let flags = own.filter_map(|(index, _)| {
                Some(format!("{} AS f{index}", self.sql_by_check[index].as_ref()?.flag.as_ref()?))
            });
            listed(["*".to_owned()].into_iter().chain(flags))
        };
        let invalidating =
            self.flagged_checks().map(|(index, _)| index).filter(|index| self.checks[*index].check.invalidates_rows());
        format!(
            "\
WITH cells AS (
  SELECT
    {}
  FROM {table}
), checked AS (
  SELECT
    {}
  FROM cells
), evaluated AS (
  SELECT *, {} AS invalid FROM checked
), flagged AS (
  SELECT
    {}
  FROM evaluated
)
",
            listed((0..layout.columns.len()).map(|index| Column::selected(index, layout))),
            flags(false),
            Self::any_of(invalidating),
            flags(true),
        )
    }

    /// Returns a query for one row that holds each of `aggregates` as text.
    pub fn count_query(&self, table: &str, aggregates: &IndexSet<String>) -> String {
        let as_text =
            aggregates.iter().enumerate().map(|(index, aggregate)| format!("string({aggregate}) AS a{index}"));
        format!("{}SELECT\n    {}\nFROM flagged", self.flagged(table), listed(as_text))
    }

    /// Returns a query for up to `limit` samples per check. Each row holds the check's index and a JSON list of cells.
    /// For a sensitive cell, it reports only whether the cell is null.
    pub fn sample_query(&self, table: &str, plan: &Plan, indices: &[usize], limit: usize) -> String {
        let cell = |index: &usize| match plan.dataset.is_sensitive(self.columns.name(*index)) {
            true => format!("IF(c{index} IS NULL, NULL, '')"),
            false => format!("left(string(c{index}), {})", MAX_CHARACTERS + 1),
        };
        let sample = |(index, evaluator): (usize, &Evaluator)| {
            let cells: Vec<_> =
                evaluator.sample_columns.iter().take(MAX_COLUMNS).map(cell).chain(["''".to_owned()]).collect();
            format!("'{index}', IF(f{index}, to_json(array({})), NULL)", cells.join(", "))
        };
        format!(
            "\
{}SELECT step, sample FROM (
  SELECT *, row_number() OVER (PARTITION BY step ORDER BY sample) AS place
  FROM (SELECT explode(map(
    {}
  )) AS (step, sample) FROM flagged WHERE {})
  WHERE sample IS NOT NULL
) WHERE place <= {limit}",
            self.flagged(table),
            listed(self.flagged_checks().filter(|(index, _)| indices.contains(index)).map(sample)),
            Self::any_of(indices.iter().copied()),
        )
    }
}

fn listed(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(",\n    ")
}

fn check_to_sql(plan: &Plan, bound: &BoundCheck, evaluator: &Evaluator, columns: &Columns) -> Translated<CheckSql> {
    let check = bound.check;
    if check.segment_by.is_some() {
        return untranslatable("a check by segments");
    }
    if let Some(index) = evaluator.required_columns.iter().find(|index| is_converted(plan, columns, **index)) {
        return untranslatable(format!("the coercion of `{}`", columns.name(*index)));
    }
    let translate = |condition| Term::of(condition, columns.layout);
    let when = evaluator.when.as_ref().map(translate).transpose()?;
    let conditions = evaluator.kernel.conditions().iter().map(translate).collect::<Translated<Vec<_>>>()?;
    let picked =
        joined(when.iter().map(Term::picks).chain(bound.valid_rows_only.then(|| "(NOT invalid)".to_owned())), "AND");
    let errors: Vec<_> = conditions.iter().chain(&when).filter_map(|term| term.error.clone()).collect();
    let fatal_error =
        (check.fails_on_sql_error && !errors.is_empty()).then(|| format!("({picked} AND {})", joined(errors, "OR")));
    let own: Vec<_> = evaluator.rule_columns.iter().map(|index| Column::at(*index, columns.layout)).collect();
    let column_aggregates = |wanted| Ok::<_, String>((None, Some(ColumnAggregates::of(&own[0], wanted, &picked)?)));
    let (flag, column_aggregates) = match (&check.rule, check.rule.measure()) {
        (Rule::Feed(rule), _) if matches!(rule, FeedRule::LikeHistory(_)) || check.segment_by.is_some() => {
            return Err("a table on Spark is not profiled".to_owned());
        }
        (Rule::Feed(FeedRule::NotResent) | Rule::File(_), _) => {
            return Err("a table on Spark has no digest to compare".to_owned());
        }
        (Rule::Schema(schema), _)
            if matches!(evaluator.kernel, Kernel::Decided(Some(_)))
                && let Some(kind) = schema
                    .columns
                    .iter()
                    .flat_map(SchemaColumn::known_types)
                    .find(|kind| is_unsupported_by_spark(kind)) =>
        {
            return Err(format!(
                "the schema does not match, perhaps only because Spark does not support the type {kind}"
            ));
        }
        _ if matches!(evaluator.kernel, Kernel::Decided(_)) || check.rule.counts_rows() => (None, None),
        (Rule::Aggregate(Aggregate::NullShare { .. }), _) => column_aggregates(AggregateKind::Count)?,
        (Rule::Aggregate(Aggregate::Statistic { statistic: Statistic::StandardDeviation, .. }), _) => {
            column_aggregates(AggregateKind::Squares)?
        }
        (Rule::Aggregate(Aggregate::Statistic { .. }), _)
        | (_, Some(Measure::Summary(_, Summary::Sum | Summary::Mean))) => column_aggregates(AggregateKind::Sum)?,
        (Rule::Aggregate(Aggregate::Freshness { .. }), _)
        | (_, Some(Measure::Summary(_, Summary::Min | Summary::Max))) => column_aggregates(AggregateKind::Extremes)?,
        (_, Some(Measure::Keys { count, skips_nulls, .. })) => {
            let key = Key::of(&own, &picked, *skips_nulls)?;
            let counts = match count {
                KeyCount::Distinct => key.is_first(),
                KeyCount::Repeated => format!("{} AND {} > 1", key.is_first(), key.occurrences()),
                KeyCount::Surplus => format!("NOT ({})", key.is_first()),
            };
            (Some(format!("({} AND {counts})", key.picked)), None)
        }
        (rule, _) => (Some(rows::failing(rule.innermost(), (&own, &conditions), &picked, columns)?), None),
    };
    Ok(CheckSql { picked, flag, fatal_error, column_aggregates })
}

/// Whether Spark has no such type and reads a column of it as another type.
fn is_unsupported_by_spark(kind: &ColumnType) -> bool {
    use ColumnType::{Categorical, Datetime, Enum, Integer};
    matches!(kind, Integer { signed: false, .. } | Categorical | Enum)
        || matches!(kind, Datetime { unit: Some(unit), .. } if *unit != TimeUnit::Microseconds)
}

/// Whether the local reader would change the column's values before a check sees them.
fn is_converted(plan: &Plan, columns: &Columns, index: usize) -> bool {
    let (name, kind) = (columns.name(index), columns.kind(index));
    let is_as_declared = plan.dataset.kind_of(name).is_some_and(|declared| declared.admits(kind));
    plan.dataset.columns.get(name).is_some_and(|meaning| {
        plan.policy.coerce && meaning.coerce.is_some()
            || plan.policy.validate && meaning.lax.is_some() && !is_as_declared
    })
}

//! A plan as two queries: one that counts for all checks at once, and one that fetches samples if any failed.

use indexmap::IndexSet;
use sluice_contract::model::rules::stateful::FeedRule;
use sluice_contract::model::{
    Aggregate, ColumnType, KeyCount, Measure, Plan, Rule, SchemaColumn, Statistic, Summary, TimeUnit,
};
use sluice_contract::report::Outcome;

use super::condition::Term;
use super::figures::{Figures, Wanted};
use super::rows::{self, Key};
use super::table::{Column, Translated, joined, untranslatable};
use crate::bind::{BoundCheck, Runner};
use crate::columns::Columns;
use crate::kernel::Kernel;
use crate::samples::{MAX_CHARACTERS, MAX_COLUMNS};

/// What is asked of Spark for one check.
pub struct Probe {
    /// The rows that it judges.
    pub picked: String,
    /// The rows that fail it, or that it counts.
    pub flag: Option<String>,
    /// The rows whose SQL has an error that fails the whole check.
    pub fatal_error: Option<String>,
    pub figures: Option<Figures>,
}

pub struct Scan<'a> {
    pub checks: Vec<BoundCheck<'a>>,
    /// One for each check that runs.
    pub probes: Vec<Option<Probe>>,
    columns: &'a Columns<'a>,
}

impl<'a> Scan<'a> {
    pub fn of(plan: &Plan, mut checks: Vec<BoundCheck<'a>>, columns: &'a Columns<'a>) -> Self {
        let probe_of = |bound: &mut BoundCheck| {
            let probe = probe(plan, bound, bound.runner.as_ref().ok()?, columns);
            probe.map_err(|reason| bound.runner = Err(Outcome::NotEvaluated(reason))).ok()
        };
        Self { probes: checks.iter_mut().map(probe_of).collect(), checks, columns }
    }

    /// The places and runners of the checks that mark rows.
    pub fn flagging(&self) -> impl Iterator<Item = (usize, &Runner<'a>)> {
        let flags = |place: &usize| self.probes[*place].as_ref().is_some_and(|probe| probe.flag.is_some());
        (0..self.checks.len()).filter(flags).filter_map(|place| Some((place, self.checks[place].runner.as_ref().ok()?)))
    }

    /// The columns that the contract names, each with its place.
    pub fn known_columns(&self, plan: &Plan) -> Vec<(usize, Column)> {
        let (known, layout) = (plan.known_columns(), self.columns.layout);
        let places = (0..layout.columns.len()).filter(|place| known.contains(&layout.columns[*place].name));
        places.map(|place| (place, Column::at(place, layout))).collect()
    }

    pub fn any_of(places: impl IntoIterator<Item = usize>) -> String {
        joined(places.into_iter().map(|place| format!("f{place}")), "OR")
    }

    /// The table with a flag `fN` for each such check, and with `invalid`. Spark reads only the columns that are used.
    fn flagged(&self, table: &str) -> String {
        let layout = self.columns.layout;
        let flags = |on_survivors: bool| {
            let own = self.flagging().filter(|(place, _)| self.checks[*place].on_survivors == on_survivors);
            let flags = own
                .filter_map(|(place, _)| Some(format!("{} AS f{place}", self.probes[place].as_ref()?.flag.as_ref()?)));
            listed(["*".to_owned()].into_iter().chain(flags))
        };
        let invalidating =
            self.flagging().map(|(place, _)| place).filter(|place| self.checks[*place].check.invalidates_rows());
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
), judged AS (
  SELECT *, {} AS invalid FROM checked
), flagged AS (
  SELECT
    {}
  FROM judged
)
",
            listed((0..layout.columns.len()).map(|place| Column::selected(place, layout))),
            flags(false),
            Self::any_of(invalidating),
            flags(true),
        )
    }

    /// One row, with a text for each of the `aggregates`.
    pub fn counting(&self, table: &str, aggregates: &IndexSet<String>) -> String {
        let as_text =
            aggregates.iter().enumerate().map(|(place, aggregate)| format!("string({aggregate}) AS a{place}"));
        format!("{}SELECT\n    {}\nFROM flagged", self.flagged(table), listed(as_text))
    }

    /// Rows of a check's place and a JSON list of its cells. A sensitive cell only tells whether it is null.
    pub fn sampling(&self, table: &str, plan: &Plan, places: &[usize], most: usize) -> String {
        let cell = |place: &usize| match plan.dataset.is_sensitive(self.columns.name(*place)) {
            true => format!("IF(c{place} IS NULL, NULL, '')"),
            false => format!("left(string(c{place}), {})", MAX_CHARACTERS + 1),
        };
        let sample = |(place, runner): (usize, &Runner)| {
            let cells: Vec<_> = runner.shown.iter().take(MAX_COLUMNS).map(cell).chain(["''".to_owned()]).collect();
            format!("'{place}', IF(f{place}, to_json(array({})), NULL)", cells.join(", "))
        };
        format!(
            "\
{}SELECT step, sample FROM (
  SELECT *, row_number() OVER (PARTITION BY step ORDER BY sample) AS place
  FROM (SELECT explode(map(
    {}
  )) AS (step, sample) FROM flagged WHERE {})
  WHERE sample IS NOT NULL
) WHERE place <= {most}",
            self.flagged(table),
            listed(self.flagging().filter(|(place, _)| places.contains(place)).map(sample)),
            Self::any_of(places.iter().copied()),
        )
    }
}

fn listed(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(",\n    ")
}

fn probe(plan: &Plan, bound: &BoundCheck, runner: &Runner, columns: &Columns) -> Translated<Probe> {
    let check = bound.check;
    if check.segment_by.is_some() {
        return untranslatable("a check by segments");
    }
    if let Some(place) = runner.needed.iter().find(|place| is_converted(plan, columns, **place)) {
        return untranslatable(format!("the coercion of `{}`", columns.name(*place)));
    }
    let translate = |condition| Term::of(condition, columns.layout);
    let when = runner.when.as_ref().map(translate).transpose()?;
    let conditions = runner.kernel.conditions().iter().map(translate).collect::<Translated<Vec<_>>>()?;
    let picked =
        joined(when.iter().map(Term::picks).chain(bound.on_survivors.then(|| "(NOT invalid)".to_owned())), "AND");
    let errors: Vec<_> = conditions.iter().chain(&when).filter_map(|term| term.error.clone()).collect();
    let fatal_error =
        (check.fails_on_sql_error && !errors.is_empty()).then(|| format!("({picked} AND {})", joined(errors, "OR")));
    let own: Vec<_> = runner.own.iter().map(|place| Column::at(*place, columns.layout)).collect();
    let figures = |wanted| Ok::<_, String>((None, Some(Figures::of(&own[0], wanted, &picked)?)));
    let (flag, figures) = match (&check.rule, check.rule.measure()) {
        (Rule::Feed(FeedRule::NotResent) | Rule::File(_), _) => {
            return Err("a table on Spark has no digest to compare".to_owned());
        }
        (Rule::Schema(schema), _)
            if matches!(runner.kernel, Kernel::Decided(Some(_)))
                && let Some(kind) =
                    schema.columns.iter().flat_map(SchemaColumn::known_types).find(|kind| spark_lacks(kind)) =>
        {
            return Err(format!("the schema does not match, perhaps only because Spark lacks the type {kind}"));
        }
        _ if matches!(runner.kernel, Kernel::Decided(_)) || check.rule.counts_rows() => (None, None),
        (Rule::Aggregate(Aggregate::NullShare { .. }), _) => figures(Wanted::Count)?,
        (Rule::Aggregate(Aggregate::Statistic { statistic: Statistic::StandardDeviation, .. }), _) => {
            figures(Wanted::Squares)?
        }
        (Rule::Aggregate(Aggregate::Statistic { .. }), _)
        | (_, Some(Measure::Summary(_, Summary::Sum | Summary::Mean))) => figures(Wanted::Sum)?,
        (Rule::Aggregate(Aggregate::Freshness { .. }), _)
        | (_, Some(Measure::Summary(_, Summary::Min | Summary::Max))) => figures(Wanted::Ends)?,
        (_, Some(Measure::Keys { count, skips_nulls, .. })) => {
            let key = Key::of(&own, &picked, *skips_nulls)?;
            let counts = match count {
                KeyCount::Distinct => key.is_first(),
                KeyCount::Repeated => format!("{} AND {} > 1", key.is_first(), key.copies()),
                KeyCount::Surplus => format!("NOT ({})", key.is_first()),
            };
            (Some(format!("({} AND {counts})", key.picked)), None)
        }
        (rule, _) => (Some(rows::failing(rule.innermost(), (&own, &conditions), &picked, columns)?), None),
    };
    Ok(Probe { picked, flag, fatal_error, figures })
}

/// It reads such a column as another type.
fn spark_lacks(kind: &ColumnType) -> bool {
    use ColumnType::{Categorical, Datetime, Enum, Integer};
    matches!(kind, Integer { signed: false, .. } | Categorical | Enum)
        || matches!(kind, Datetime { unit: Some(unit), .. } if *unit != TimeUnit::Microseconds)
}

/// Whether the local reader would change the column's values before a check sees them.
fn is_converted(plan: &Plan, columns: &Columns, place: usize) -> bool {
    let (name, kind) = (columns.name(place), columns.kind(place));
    let is_as_declared = plan.dataset.kind_of(name).is_some_and(|declared| declared.admits(kind));
    plan.dataset.columns.get(name).is_some_and(|meaning| {
        plan.policy.coerce && meaning.coerce.is_some()
            || plan.policy.validate && meaning.lax.is_some() && !is_as_declared
    })
}

//! Collects the aggregates to request from Spark and turns their results into a validation result.

use std::collections::HashMap;
use std::io;

use indexmap::{IndexMap, IndexSet};
use sluice_contract::model::{Check, Plan, Rule};
use sluice_contract::report::state::HistoryEntry;
use sluice_contract::report::{CheckResult, Findings, MASK, Notice, Outcome, Rows, Sample, Status, ValidationResult};

use super::query_result::QueryResult;
use super::scan::{CheckSql, Scan};
use crate::bind::Evaluator;
use crate::conclude::findings_before_checks;
use crate::history::{drift, feed_rules};
use crate::input::Layout;
use crate::kernel::{Accumulator, State};
use crate::score_rows::ScoreRows;
use crate::{Settings, samples};

/// The maximum number of samples for all checks together.
pub const MAX_SAMPLES: usize = 2500;
const ROWS: &str = "count(*)";
const INVALID: &str = "count_if(invalid)";

pub struct Counts {
    aggregates: IndexSet<String>,
    results: Vec<Option<String>>,
    score_rows: ScoreRows,
    /// The aggregates for the scores.
    incomplete: String,
    by_column: IndexMap<usize, String>,
    /// For each decimal column, the aggregate that counts its values with too many digits.
    excess_digits: Vec<(usize, String)>,
}

fn count_if(condition: &str) -> String {
    if condition == "true" { ROWS.to_owned() } else { format!("count_if({condition})") }
}

fn unexpected_result() -> io::Error {
    io::Error::other("Spark's result does not match the query")
}

impl Counts {
    pub fn for_scan(scan: &Scan, plan: &Plan) -> Self {
        let (mut score_rows, mut incomplete, mut by_column) =
            (ScoreRows::default(), Vec::new(), IndexMap::<_, Vec<_>>::new());
        let mut aggregates = IndexSet::from([ROWS, INVALID].map(str::to_owned));
        for (index, _) in scan.flagged_checks() {
            let attribution = score_rows.attribution_for(&scan.checks[index]);
            incomplete.extend(attribution.affects_completeness.then_some(index));
            attribution.column.into_iter().for_each(|column| by_column.entry(column).or_default().push(index));
            aggregates.insert(count_if(&Scan::any_of([index])));
        }
        for check_sql in scan.sql_by_check.iter().flatten() {
            aggregates.insert(count_if(&check_sql.picked));
            aggregates.extend(check_sql.fatal_error.as_deref().map(count_if));
            aggregates.extend(check_sql.column_aggregates.iter().flat_map(|column| column.expressions.clone()));
        }
        let incomplete = count_if(&Scan::any_of(incomplete));
        let by_column: IndexMap<_, _> =
            by_column.into_iter().map(|(column, indices)| (column, count_if(&Scan::any_of(indices)))).collect();
        aggregates.extend(by_column.values().chain([&incomplete]).cloned());
        // Counting a column makes Spark decode it, which shows damage in one that no rule reads.
        let known = scan.known_columns(plan);
        aggregates.extend(known.iter().map(|(_, column)| format!("count({})", column.sql)));
        let declared_columns =
            plan.dataset.schema().filter(|schema| !schema.matching.exact_widths).map(|schema| &schema.columns);
        let declared = declared_columns
            .into_iter()
            .flatten()
            .filter_map(|declared| Some((scan.columns.find(&declared.name)?, declared.only_type()?)));
        let declared: HashMap<_, _> = declared.collect();
        let excess_digits = known.iter().flat_map(|(index, column)| {
            let beyond_declared = declared.get(index).and_then(|declared| column.exceeds_declared(declared));
            column
                .exceeds_precision()
                .into_iter()
                .chain(beyond_declared)
                .map(|condition| (*index, count_if(&condition)))
        });
        let excess_digits: Vec<_> = excess_digits.collect();
        aggregates.extend(excess_digits.iter().map(|(_, aggregate)| aggregate.clone()));
        Self { aggregates, results: Vec::new(), score_rows, incomplete, by_column, excess_digits }
    }

    pub fn column_exceeding_precision(&self) -> Option<usize> {
        self.excess_digits.iter().find(|(_, aggregate)| self.count(aggregate) > 0).map(|(index, _)| *index)
    }

    pub fn aggregates(&self) -> &IndexSet<String> {
        &self.aggregates
    }

    /// Stores the result of the count query. A missing count is an error, because it must never be read as zero.
    pub fn take(&mut self, result: QueryResult) -> io::Result<()> {
        let [results] = <[_; 1]>::try_from(result.rows).map_err(|_| unexpected_result())?;
        let is_valid = |(aggregate, value): (&String, &Option<String>)| {
            !aggregate.starts_with("count") || value.as_ref().is_some_and(|count| count.parse::<u64>().is_ok())
        };
        let fits = results.len() == self.aggregates.len() && self.aggregates.iter().zip(&results).all(is_valid);
        self.results = results;
        if fits { Ok(()) } else { Err(unexpected_result()) }
    }

    fn value_of(&self, aggregate: &str) -> Option<String> {
        self.results[self.aggregates.get_index_of(aggregate).expect("it was asked for")].clone()
    }

    fn count(&self, aggregate: &str) -> u64 {
        self.value_of(aggregate).and_then(|count| count.parse().ok()).expect("the counts were checked")
    }

    pub fn conclude<'a>(&self, plan: &Plan, scan: &Scan<'a>, layout: &Layout, settings: &Settings) -> Conclusion<'a> {
        let mut row_counts = self.score_rows.count(self.count(ROWS), self.count(INVALID), layout, &plan.dataset);
        row_counts.incomplete = self.count(&self.incomplete);
        row_counts.by_column.extend(
            self.by_column.iter().map(|(index, count)| (layout.columns[*index].name.clone(), self.count(count))),
        );
        let mut findings = Findings { scores: row_counts.scores(), ..findings_before_checks(plan, layout) };
        findings
            .notices
            .push(Notice::of_batch("engine", "validated on Spark, so there are no row numbers and no file digest"));
        for (index, (bound, check_sql)) in scan.checks.iter().zip(&scan.sql_by_check).enumerate() {
            let outcome = match (&bound.evaluator, check_sql, &bound.check.rule) {
                (Err(outcome), ..) => outcome.clone(),
                (.., Rule::Target(target)) => row_counts.check_target(target),
                (.., Rule::Feed(rule)) => feed_rules::outcome(rule, row_counts.rows, &plan.dataset, settings),
                (Ok(evaluator), check_sql, _) => self.outcome(
                    index,
                    (bound.check, evaluator),
                    check_sql.as_ref().expect("a check that runs has a probe"),
                    plan,
                ),
            };
            findings.checks.push(CheckResult::new(bound.check, outcome, None, index + 1, plan.dataset.thresholds));
        }
        let rows =
            Rows { total: row_counts.rows, valid: row_counts.rows - row_counts.invalid, invalid: row_counts.invalid };
        Conclusion { findings, rows, sources: scan.checks.iter().map(|bound| bound.check).collect() }
    }

    fn outcome(
        &self,
        index: usize,
        (check, evaluator): (&Check, &Evaluator),
        check_sql: &CheckSql,
        plan: &Plan,
    ) -> Outcome {
        if check_sql.fatal_error.as_ref().is_some_and(|rows| self.count(&count_if(rows)) > 0) {
            return Outcome::of_table(Some(
                "the SQL produced NaN, a division by zero or a value out of range".to_owned(),
            ));
        }
        let units = self.count(&count_if(&check_sql.picked));
        let failed = check_sql.flag.as_ref().map_or(0, |_| self.count(&count_if(&Scan::any_of([index]))));
        let accumulator = check_sql.column_aggregates.as_ref().map_or(Some(Accumulator::default()), |column| {
            column.accumulator(&column.expressions.iter().map(|aggregate| self.value_of(aggregate)).collect::<Vec<_>>())
        });
        let Some(accumulator) = accumulator else {
            return Outcome::NotEvaluated("Spark cannot sum these values exactly".to_owned());
        };
        let state = State::Accumulator(Box::new(accumulator.into()));
        evaluator.table_outcome(check, &state, (units, failed), &plan.dataset).unwrap_or(Outcome::Counted {
            units,
            failed,
            reason: None,
        })
    }
}

pub struct Conclusion<'a> {
    findings: Findings,
    sources: Vec<&'a Check>,
    rows: Rows,
}

impl Conclusion<'_> {
    pub fn wants_samples(&self, index: usize) -> bool {
        self.findings.checks[index].status == Status::Failed && self.sources[index].rule.innermost().checks_rows()
    }

    pub fn add_samples(&mut self, result: QueryResult, scan: &Scan, layout: &Layout, plan: &Plan) -> io::Result<()> {
        for row in result.rows {
            let [Some(index), Some(cells)] = &row[..] else { return Err(unexpected_result()) };
            let (index, cells): (usize, Vec<Option<String>>) =
                (index.parse().map_err(|_| unexpected_result())?, serde_json::from_str(cells)?);
            let evaluator =
                scan.checks.get(index).and_then(|bound| bound.evaluator.as_ref().ok()).ok_or_else(unexpected_result)?;
            let value = |(column, cell): (&usize, Option<String>)| {
                let name = &layout.columns[*column].name;
                let shown = |text: String| {
                    if plan.dataset.is_sensitive(name) { MASK.to_owned() } else { samples::shortened(&text) }
                };
                (name.clone(), cell.map(shown))
            };
            let values = evaluator.sample_columns.iter().take(samples::MAX_COLUMNS).zip(cells).map(value).collect();
            self.findings.checks[index].samples.push(Sample {
                row: 0,
                object: None,
                line: None,
                values,
                reason: None,
                raw: None,
            });
        }
        Ok(())
    }

    pub fn validation_result(self, plan: &Plan, settings: &Settings) -> ValidationResult {
        let validation_result = ValidationResult::from_findings(plan, &self.sources, self.findings, self.rows);
        let delivered_to = settings.prior_state.feed.as_ref().filter(|feed| feed.partition.is_some());
        // A Spark table has no file format, so the feed's format profile stays as it was.
        let history_entry = delivered_to.map(|feed| HistoryEntry {
            format_profile: feed
                .format_profile
                .clone()
                .unwrap_or_else(|| drift::format_profile_of(&validation_result.findings, None, None)),
            marks: validation_result.marks(plan, &self.sources),
            needs_prior_state: plan.needs_prior_state(),
            schedule_zone: plan.dataset.schedule_zone(),
            ..HistoryEntry::default()
        });
        ValidationResult { history_entry, ..validation_result }
    }
}

//! From Spark's counts to a judgement.

use std::io;

use indexmap::{IndexMap, IndexSet};
use sluice_contract::model::{Check, Plan, Rule};
use sluice_contract::report::state::HistoryEntry;
use sluice_contract::report::{CheckResult, Findings, MASK, Notice, Outcome, Rows, Sample, Status, ValidationResult};

use super::answer::Answer;
use super::scan::{Probe, Scan};
use crate::bind::Runner;
use crate::conclude::findings_before_checks;
use crate::flaws::FlawedRows;
use crate::history::{drift, feed_rules};
use crate::input::Layout;
use crate::kernel::{Accumulator, State};
use crate::{Settings, samples};

/// Of all checks together.
pub const MAX_SAMPLES: usize = 2500;
const ROWS: &str = "count(*)";
const INVALID: &str = "count_if(invalid)";

pub struct Counts {
    aggregates: IndexSet<String>,
    answers: Vec<Option<String>>,
    flawed: FlawedRows,
    /// The aggregates for the scores.
    incomplete: String,
    by_column: IndexMap<usize, String>,
    /// For each decimal column, the aggregate that counts its values with too many digits.
    excess_digits: Vec<(usize, String)>,
}

fn count_if(condition: &str) -> String {
    if condition == "true" { ROWS.to_owned() } else { format!("count_if({condition})") }
}

fn misfit() -> io::Error {
    io::Error::other("Spark's answer does not fit the query")
}

impl Counts {
    pub fn wanted_for(scan: &Scan, plan: &Plan) -> Self {
        let (mut flawed, mut incomplete, mut by_column) =
            (FlawedRows::default(), Vec::new(), IndexMap::<_, Vec<_>>::new());
        let mut aggregates = IndexSet::from([ROWS, INVALID].map(str::to_owned));
        for (place, _) in scan.flagging() {
            let blame = flawed.blame_for(&scan.checks[place]);
            incomplete.extend(blame.is_of_completeness.then_some(place));
            blame.column.into_iter().for_each(|column| by_column.entry(column).or_default().push(place));
            aggregates.insert(count_if(&Scan::any_of([place])));
        }
        for probe in scan.probes.iter().flatten() {
            aggregates.insert(count_if(&probe.picked));
            aggregates.extend(probe.fatal_error.as_deref().map(count_if));
            aggregates.extend(probe.figures.iter().flat_map(|figures| figures.aggregates.clone()));
        }
        let incomplete = count_if(&Scan::any_of(incomplete));
        let by_column: IndexMap<_, _> =
            by_column.into_iter().map(|(column, places)| (column, count_if(&Scan::any_of(places)))).collect();
        aggregates.extend(by_column.values().chain([&incomplete]).cloned());
        // Counting a column makes Spark decode it, which shows damage in one that no rule reads.
        let known = scan.known_columns(plan);
        aggregates.extend(known.iter().map(|(_, column)| format!("count({})", column.sql)));
        let excess_digits: Vec<_> =
            known.iter().filter_map(|(place, column)| Some((*place, count_if(&column.exceeds_precision()?)))).collect();
        aggregates.extend(excess_digits.iter().map(|(_, aggregate)| aggregate.clone()));
        Self { aggregates, answers: Vec::new(), flawed, incomplete, by_column, excess_digits }
    }

    pub fn column_past_its_precision(&self) -> Option<usize> {
        self.excess_digits.iter().find(|(_, aggregate)| self.count(aggregate) > 0).map(|(place, _)| *place)
    }

    pub fn aggregates(&self) -> &IndexSet<String> {
        &self.aggregates
    }

    /// A count that is missing must never read as zero.
    pub fn take(&mut self, answer: Answer) -> io::Result<()> {
        let [answers] = <[_; 1]>::try_from(answer.rows).map_err(|_| misfit())?;
        let is_told = |(aggregate, answer): (&String, &Option<String>)| {
            !aggregate.starts_with("count") || answer.as_ref().is_some_and(|count| count.parse::<u64>().is_ok())
        };
        let fits = answers.len() == self.aggregates.len() && self.aggregates.iter().zip(&answers).all(is_told);
        self.answers = answers;
        if fits { Ok(()) } else { Err(misfit()) }
    }

    fn answer(&self, aggregate: &str) -> Option<String> {
        self.answers[self.aggregates.get_index_of(aggregate).expect("it was asked for")].clone()
    }

    fn count(&self, aggregate: &str) -> u64 {
        self.answer(aggregate).and_then(|count| count.parse().ok()).expect("the counts were checked")
    }

    pub fn conclude<'a>(&self, plan: &Plan, scan: &Scan<'a>, layout: &Layout, settings: &Settings) -> Conclusion<'a> {
        let mut flaws = self.flawed.count(self.count(ROWS), self.count(INVALID), layout, &plan.dataset);
        flaws.incomplete = self.count(&self.incomplete);
        flaws.by_column.extend(
            self.by_column.iter().map(|(place, count)| (layout.columns[*place].name.clone(), self.count(count))),
        );
        let mut findings = Findings { scores: flaws.scores(), ..findings_before_checks(plan, layout) };
        findings
            .notices
            .push(Notice::of_batch("engine", "judged on Spark, so there are no row numbers and no file digest"));
        for (place, (bound, probe)) in scan.checks.iter().zip(&scan.probes).enumerate() {
            let outcome = match (&bound.runner, probe, &bound.check.rule) {
                (Err(outcome), ..) => outcome.clone(),
                (.., Rule::Target(target)) => flaws.held_to(target),
                (.., Rule::Feed(rule)) => feed_rules::outcome(rule, flaws.rows, &plan.dataset, settings),
                (Ok(runner), probe, _) => self.outcome(
                    place,
                    (bound.check, runner),
                    probe.as_ref().expect("a check that runs has a probe"),
                    plan,
                ),
            };
            findings.checks.push(CheckResult::new(bound.check, outcome, None, place + 1, plan.dataset.thresholds));
        }
        let rows = Rows { total: flaws.rows, valid: flaws.rows - flaws.invalid, invalid: flaws.invalid };
        Conclusion { findings, rows, sources: scan.checks.iter().map(|bound| bound.check).collect() }
    }

    fn outcome(&self, place: usize, (check, runner): (&Check, &Runner), probe: &Probe, plan: &Plan) -> Outcome {
        if probe.fatal_error.as_ref().is_some_and(|rows| self.count(&count_if(rows)) > 0) {
            return Outcome::of_table(Some("the SQL met NaN, a division by zero or a value out of range".to_owned()));
        }
        let units = self.count(&count_if(&probe.picked));
        let failed = probe.flag.as_ref().map_or(0, |_| self.count(&count_if(&Scan::any_of([place]))));
        let accumulator = probe.figures.as_ref().map_or(Some(Accumulator::default()), |figures| {
            figures.accumulator(&figures.aggregates.iter().map(|aggregate| self.answer(aggregate)).collect::<Vec<_>>())
        });
        let Some(accumulator) = accumulator else {
            return Outcome::NotEvaluated("the values are beyond what Spark adds up exactly".to_owned());
        };
        let state = State::Accumulator(Box::new(accumulator.into()));
        runner.table_outcome(check, &state, (units, failed), &plan.dataset).unwrap_or(Outcome::Counted {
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
    pub fn wants_samples(&self, place: usize) -> bool {
        self.findings.checks[place].status == Status::Failed && self.sources[place].rule.innermost().checks_rows()
    }

    pub fn add_samples(&mut self, answer: Answer, scan: &Scan, layout: &Layout, plan: &Plan) -> io::Result<()> {
        for row in answer.rows {
            let [Some(place), Some(cells)] = &row[..] else { return Err(misfit()) };
            let (place, cells): (usize, Vec<Option<String>>) =
                (place.parse().map_err(|_| misfit())?, serde_json::from_str(cells)?);
            let runner = scan.checks.get(place).and_then(|bound| bound.runner.as_ref().ok()).ok_or_else(misfit)?;
            let value = |(column, cell): (&usize, Option<String>)| {
                let name = &layout.columns[*column].name;
                let shown = |text: String| {
                    if plan.dataset.is_sensitive(name) { MASK.to_owned() } else { samples::shortened(&text) }
                };
                (name.clone(), cell.map(shown))
            };
            let values = runner.shown.iter().take(samples::MAX_COLUMNS).zip(cells).map(value).collect();
            self.findings.checks[place].samples.push(Sample {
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
        let validation_result = ValidationResult::weigh(plan, &self.sources, self.findings, self.rows);
        let delivered_to = settings.prior_state.feed.as_ref().filter(|feed| feed.partition.is_some());
        // A table has no way of being written, so the feed's stays what it was.
        let trace = delivered_to.map(|feed| HistoryEntry {
            writing: feed
                .writing
                .clone()
                .unwrap_or_else(|| drift::format_profile_of(&validation_result.findings, None, None)),
            marks: validation_result.marks(plan, &self.sources),
            ..HistoryEntry::default()
        });
        ValidationResult { trace, ..validation_result }
    }
}

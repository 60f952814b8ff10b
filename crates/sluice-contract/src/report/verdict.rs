//! Derives the verdict from the findings.

use indexmap::IndexMap;

use super::state::{HistoryEntry, Mark};
use super::{CheckResult, Compression, Findings, Format, ReadErrors, Rows, Status, Verdict};
use crate::model::{Check, Dataset, Level, Plan, Rule};

/// The part of a report that depends only on the contract, the batch, the `as_of` time and the state.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct ValidationResult {
    pub verdict: Verdict,
    pub all_passed: bool,
    pub score: Option<f64>,
    pub reasons: Vec<String>,
    pub format: Option<Format>,
    pub compression: Option<Compression>,
    pub rows: Rows,
    pub findings: Findings,
    /// The history entry, if the batch is a delivery and could be read.
    pub history_entry: Option<HistoryEntry>,
    pub blocking: BlockingFindings,
}

/// For each check and each read error of the findings, whether it fails the batch by itself.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct BlockingFindings {
    pub checks: Vec<bool>,
    pub read_errors: Vec<bool>,
}

/// A problem that keeps a batch from passing: the verdict that it causes, and the reason.
type Objection = (Verdict, String);

impl ValidationResult {
    pub fn unreadable(cause: String) -> Self {
        Self {
            verdict: Verdict::Unreadable,
            all_passed: false,
            score: None,
            reasons: vec![cause],
            format: None,
            compression: None,
            rows: Rows::default(),
            findings: Findings::default(),
            history_entry: None,
            blocking: BlockingFindings::default(),
        }
    }

    /// Decides the verdict, score and reasons. `sources` has, for each check result in the findings, the check that it
    /// came from.
    pub fn from_findings(plan: &Plan, sources: &[&Check], mut findings: Findings, rows: Rows) -> Self {
        findings.mark_unknown_columns(plan);
        let has_scores = have_row_rules_run(plan, sources, &findings);
        if !has_scores {
            clear_scores(sources, &mut findings);
        }
        // The reasons are stored permanently, so they must not contain unknown headings.
        let redacted = findings.with_placeholders();
        let (dataset, on_error) = (&plan.dataset, plan.policy.on_error);
        let checks = || sources.iter().copied().zip(&redacted.checks);

        let is_wrongly_empty = rows.total == 0 && !dataset.allow_empty && !checks().any(allows_no_rows);

        let mut objections: Vec<Objection> = Vec::new();
        if is_wrongly_empty {
            let reason = "the batch has no rows, and the contract does not say `allow_empty: true`";
            objections.push((Verdict::Failed, reason.to_owned()));
        }
        objections.extend(
            redacted.read_errors.iter().filter_map(|errors| read_objection(errors, dataset, on_error.is_lenient())),
        );
        objections.extend(checks().filter_map(|(check, result)| check_objection(check, result, on_error.is_lenient())));
        objections
            .extend(findings.unenforced.iter().map(|rule| (Verdict::Degraded, format!("{} is not enforced", rule.id))));
        // Several checks may each tolerate their failures, and together leave no row that passes them all.
        let is_tolerated = |(check, result): (&Check, &CheckResult)| {
            !check.invalidates_rows() || result.failed == 0 || check.tolerates(result.failed, result.units)
        };
        let are_all_tolerated = !on_error.is_lenient() && findings.read_errors.is_empty() && checks().all(is_tolerated);
        if rows.total > 0 && rows.valid == 0 && !are_all_tolerated {
            objections.insert(0, (Verdict::Failed, "no row is valid".to_owned()));
        }
        objections.sort_by_key(|(verdict, _)| std::cmp::Reverse(*verdict));

        let verdict = objections.first().map_or(Verdict::Passed, |(verdict, _)| *verdict);
        let blocks = |objection: Option<Objection>| objection.is_some_and(|(verdict, _)| verdict == Verdict::Failed);
        let is_lenient = on_error.is_lenient();
        let blocking = BlockingFindings {
            checks: checks().map(|(check, result)| blocks(check_objection(check, result, is_lenient))).collect(),
            read_errors: redacted
                .read_errors
                .iter()
                .map(|errors| blocks(read_objection(errors, dataset, is_lenient)))
                .collect(),
        };
        let all_passed = !is_wrongly_empty
            && findings.read_errors.is_empty()
            && findings.unenforced.is_empty()
            && findings.checks.iter().all(|check| matches!(check.status, Status::Passed | Status::Skipped));
        Self {
            verdict,
            all_passed,
            score: has_scores.then(|| score(rows, verdict)),
            reasons: reasons(objections),
            format: None,
            compression: None,
            rows,
            findings,
            history_entry: None,
            blocking,
        }
    }

    /// Returns a mark for each of the contract's checks that was not skipped, and for the reading of each column and of
    /// whole rows. `sources` is the same as for [`Self::from_findings`].
    pub fn marks(&self, plan: &Plan, sources: &[&Check]) -> Vec<Mark> {
        let (mut marks, is_lenient) = (IndexMap::<String, Mark>::new(), plan.policy.on_error.is_lenient());
        let findings = self.findings.with_placeholders();
        let mut add = |check: String, columns: Vec<&str>, failed, objection: Option<Objection>| {
            let columns = columns.into_iter().map(str::to_owned).collect();
            let mark = marks.entry(check.clone()).or_insert(Mark { check, columns, failed: false, stops: false });
            mark.failed |= failed;
            mark.stops |= objection.is_some_and(|(verdict, _)| verdict == Verdict::Failed);
        };
        for (check, result) in
            sources.iter().zip(&findings.checks).filter(|(_, result)| result.status != Status::Skipped && !result.local)
        {
            let columns = check.rule.column().or(check.column()).filter(|_| {
                matches!(check.rule, Rule::Restatement(_) | Rule::Change(_)) || check.rule.named_columns().is_empty()
            });
            let columns = columns.map_or_else(|| check.rule.named_columns(), |column| vec![column]);
            add(check.id.clone(), columns, result.status != Status::Passed, check_objection(check, result, is_lenient));
        }
        for column in findings
            .scores
            .iter()
            .flat_map(|scores| scores.columns.keys())
            .map(|name| Some(name.as_str()))
            .chain([None])
        {
            add(ReadErrors::id_of(column), column.into_iter().collect(), false, None);
        }
        for errors in &findings.read_errors {
            add(
                errors.id.clone(),
                errors.column.as_deref().into_iter().collect(),
                true,
                read_objection(errors, &plan.dataset, is_lenient),
            );
        }
        marks.into_values().collect()
    }
}

/// If the row rules have not run, a row may count as valid only because nothing checked it.
fn have_row_rules_run(plan: &Plan, sources: &[&Check], findings: &Findings) -> bool {
    let checks = || sources.iter().zip(findings.checks.iter().map(|result| result.status));
    let has_gap = checks().any(|(check, status)| check.invalidates_rows() && status == Status::NotEvaluated);
    let any_ran =
        checks().any(|(check, status)| check.rule.checks_rows() && matches!(status, Status::Passed | Status::Failed));
    let has_no_known_column = findings.unknown_columns.len() == findings.columns.len();
    let stands_for_row_rules = |(check, status): (&&Check, Status)| match check.rule {
        Rule::Unrunnable { .. } => status == Status::NotEvaluated,
        Rule::Schema(_) => status == Status::Failed && has_no_known_column,
        _ => false,
    };
    let any_left_out = checks().any(stands_for_row_rules) || plan.filtered_out().any(|check| check.rule.checks_rows());
    plan.policy.validate && !has_gap && (any_ran || !any_left_out)
}

/// Removes the scores and marks the score targets that passed as skipped. A target that failed stays failed.
fn clear_scores(sources: &[&Check], findings: &mut Findings) {
    findings.scores = None;
    for (check, result) in sources.iter().zip(&mut findings.checks) {
        if matches!(check.rule, Rule::Target(_)) && result.status == Status::Passed {
            (result.status, result.units, result.observed) = (Status::Skipped, 0, None);
            result.reason = Some("the row rules did not run, so there are no scores".to_owned());
        }
    }
}

/// Whether the check allows an empty batch. Only the contract's own check of the whole batch's row count can do so,
/// because a step added by a request must not weaken the gate.
fn allows_no_rows((check, result): (&Check, &CheckResult)) -> bool {
    let counts_all_rows = check.rule.counts_rows() && check.when.is_none();
    counts_all_rows && !result.local && result.status == Status::Passed
}

fn verdict_at(level: Level) -> Verdict {
    if level == Level::Warning { Verdict::Degraded } else { Verdict::Failed }
}

/// If the run `is_lenient`, failing rows degrade a batch, and only a stated level fails it.
fn check_objection(check: &Check, result: &CheckResult, is_lenient: bool) -> Option<Objection> {
    let title = result.title();
    let counts = format!("{} of {} failed", result.failed, result.units);
    let detail = match &result.reason {
        Some(message) if check.message.as_ref() == Some(message) => format!("{message} ({counts})"),
        // The summary is stored permanently and every reader can see it, so it must not contain the metric.
        _ if result.from_values => super::values::WITHHELD_FIGURE_REASON.to_owned(),
        reason => reason.clone().unwrap_or(counts),
    };
    let has_own_limits = check.severity.is_some() || check.thresholds.is_some();
    let has_no_tolerance = check.severity.is_none() && result.thresholds.is_empty();
    match result.status {
        Status::NotEvaluated => {
            Some((verdict_at(check.severity.unwrap_or(Level::Error)), format!("{title} was not evaluated: {detail}")))
        }
        Status::Failed if is_lenient && check.rule.checks_rows() && result.level.is_none() => {
            Some((Verdict::Degraded, format!("{title} failed: {detail}")))
        }
        Status::Failed if check.tolerates(result.failed, result.units) => None,
        Status::Failed if has_no_tolerance || !check.rule.checks_rows() && !has_own_limits => {
            Some((Verdict::Failed, format!("{title} failed: {detail}")))
        }
        _ => result.level.map(|level| (verdict_at(level), format!("{title} reached {level}: {detail}"))),
    }
}

fn read_objection(errors: &ReadErrors, dataset: &Dataset, is_lenient: bool) -> Option<Objection> {
    let what = errors.column.as_ref().map_or("rows".to_owned(), |column| format!("cells of {column}"));
    let verdict = match errors.level {
        None if is_lenient => Verdict::Degraded,
        None if dataset.thresholds.is_empty() => Verdict::Failed,
        level => verdict_at(level?),
    };
    Some((verdict, format!("{} of {} {what} could not be read", errors.failed, errors.units)))
}

fn score(rows: Rows, verdict: Verdict) -> f64 {
    super::scores::percentage(rows.valid, rows.total).unwrap_or(if verdict == Verdict::Failed { 0.0 } else { 100.0 })
}

fn reasons(objections: Vec<Objection>) -> Vec<String> {
    const LISTED: usize = 10;
    let more = objections.len().saturating_sub(LISTED);
    let listed = objections.into_iter().take(LISTED).map(|(_, reason)| reason);
    listed.chain((more > 0).then(|| format!("and {more} more"))).collect()
}

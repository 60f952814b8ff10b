//! Turns a pass's totals into findings.

use sluice_contract::history::profile::Profile;
use sluice_contract::model::rules::stateful::FeedRule;
use sluice_contract::model::{Check, Dataset, Origin, Plan, Rule};
use sluice_contract::report::state::HistoryEntry;
use sluice_contract::report::{BatchObject, CheckResult, Findings, MASK, Outcome, ReadErrors, Rows, Segment};

use crate::bind::{BoundCheck, Evaluator};
use crate::history::like_history::{self, Comparison};
use crate::history::prior_state::FeedState;
use crate::history::{drift, feed_rules};
use crate::input::{Contents, Layout, Part, Presence, Reader, Stop};
use crate::kernel::{Kernel, State};
use crate::samples::{self, SampleRequest};
use crate::split::FailingRows;
use crate::tally::Tally;
use crate::totals::{CheckTotal, Totals};
use crate::{Control, Settings, file_rules};

/// Everything that is needed to compute the verdict.
pub struct Conclusion<'a> {
    pub findings: Findings,
    /// For each of the findings' checks, the check that it came from.
    pub sources: Vec<&'a Check>,
    pub rows: Rows,
    pub history_entry: HistoryEntry,
}

/// Computes each check's result and fetches its samples. Also returns each check's failing rows, if they were stored.
pub fn conclude<'a>(
    (plan, settings): (&Plan, &Settings),
    checks: &[BoundCheck<'a>],
    totals: &mut Totals,
    reader: &dyn Reader,
    contents: &Contents,
    control: &Control,
) -> Result<(Conclusion<'a>, Vec<FailingRows>), Stop> {
    let (dataset, layout) = (&*plan.dataset, reader.layout());
    let parts = &contents.parts;
    require_stated_rows(layout, parts, totals)?;
    totals.notices.extend(layout.notices.iter().cloned());
    let row_counts = totals.score_rows.count(totals.rows, totals.invalid.count(), layout, dataset);
    let mut findings = Findings {
        scores: row_counts.scores(),
        notices: totals.notices.iter().cloned().collect(),
        objects: objects(contents, totals)?,
        ..findings_before_checks(plan, layout)
    };

    let mut profile = totals.sketch.take().map(|sketch| sketch.finish(plan, layout)).unwrap_or_default();
    let (feed, digests) = (settings.prior_state.feed.as_ref(), drift::digests_of_unknown_headings(plan, &findings));
    let comparison = feed
        .filter(|_| settings.needs_profile(plan))
        .map(|feed| Comparison::new(&profile, feed, &digests, (plan, settings)));
    if plan.like_history_rules().next().is_none() {
        findings.notices.extend(comparison.iter().flat_map(Comparison::notices));
    }

    let (mut sources, mut wanted, mut failing) = (Vec::new(), Vec::new(), Vec::new());
    let mut compared_with = Vec::new();
    for (bound, total) in checks.iter().zip(&mut totals.checks) {
        let shown = bound.evaluator.as_ref().map_or(&[][..], |evaluator| &evaluator.sample_columns);
        let by_segment = feed.and_then(|feed| segmented_volume(bound, total, (feed, dataset), &mut profile));
        for (outcome, segment, mut tally) in by_segment.unwrap_or_else(|| outcomes(bound, total, dataset)) {
            let mut anomalies = Vec::new();
            let outcome = match (&bound.check.rule, outcome) {
                (Rule::Feed(FeedRule::LikeHistory(rule)), Outcome::Counted { .. })
                    if let Some(comparison) = &comparison =>
                {
                    let found = comparison.anomalies(rule);
                    let outcome = like_history::outcome(&found);
                    anomalies = found.unwrap_or_default();
                    outcome
                }
                (Rule::Target(target), Outcome::Counted { .. }) => row_counts.check_target(target),
                (Rule::Feed(rule), Outcome::Counted { .. }) => {
                    feed_rules::outcome(rule, row_counts.rows, dataset, settings)
                }
                (Rule::File(rule), Outcome::Counted { .. }) => {
                    file_rules::outcome(rule, contents, &settings.scratch(control))?
                }
                (_, outcome) => outcome,
            };
            let mut result = CheckResult::new(bound.check, outcome, segment, sources.len() + 1, dataset.thresholds);
            result.column = result.column.or(anomalies.iter().find_map(|anomaly| anomaly.column.clone()));
            result.from_values |= anomalies.iter().any(|anomaly| anomaly.reveals_values);
            compared_with.extend(total.state.earlier_values().cloned().map(|values| (sources.len(), values)));
            wanted.push(SampleRequest {
                columns: shown,
                rows: tally.first_rows().into_iter().map(|row| (row, None)).collect(),
            });
            if !tally.all_rows.is_empty() {
                let rows = std::mem::take(&mut tally.all_rows);
                failing.push(FailingRows { id: result.id.clone(), description: result.description.clone(), rows });
            }
            findings.checks.push(result);
            sources.push(bound.check);
        }
    }
    for (column, errors) in &totals.read_errors {
        let heading = column.map(|index| &layout.columns[index]);
        findings.read_errors.push(ReadErrors {
            id: ReadErrors::id_of(heading.map(|heading| heading.name.as_str())),
            column: heading.map(|heading| heading.name.clone()),
            description: match heading {
                Some(heading) => format!("{} can be read as {}", heading.name, heading.kind),
                None => "rows can be split into their cells".to_owned(),
            },
            units: totals.rows,
            failed: errors.failed,
            level: dataset.thresholds.level(errors.failed, totals.rows),
            samples: Vec::new(),
        });
        let rows = errors.first.iter().map(|(row, reason)| (*row, Some(reason.as_str()))).collect();
        wanted.push(SampleRequest { columns: column.as_slice(), rows });
    }

    let found = samples::collect(wanted, reader, parts, &totals.blocks, dataset, control)?;
    findings.samples_mut().zip(found).for_each(|(samples, found)| *samples = found);
    for (index, values) in compared_with {
        samples::add_earlier_values(&mut findings.checks[index], &values, dataset);
    }
    let rows =
        Rows { total: row_counts.rows, valid: row_counts.rows - row_counts.invalid, invalid: row_counts.invalid };
    profile.rename_columns(&digests);
    let history_entry =
        feed.map(|feed| build_history_entry(plan, feed, totals, profile)).transpose()?.unwrap_or_default();
    Ok((Conclusion { findings, sources, rows, history_entry }, failing))
}

/// Returns the part of the findings that follows from the plan and the layout alone.
pub fn findings_before_checks(plan: &Plan, layout: &Layout) -> Findings {
    let is_unenforced = |check: &&Check| {
        plan.skip_reason(check).is_none() && matches!(check.rule, Rule::Unrunnable { for_another_engine: true, .. })
    };
    let own = layout.columns.iter().filter(|heading| heading.presence == Presence::Own);
    Findings {
        columns: own.map(|heading| heading.name.clone()).collect(),
        read: layout.read.clone(),
        unenforced: plan.checks().filter(is_unenforced).map(Into::into).collect(),
        filtered_out: plan.filtered_out().map(Into::into).collect(),
        ..Findings::default()
    }
}

/// Returns the outcomes of a volume check that has segments, and adds their row counts to the profile.
fn segmented_volume(
    bound: &BoundCheck,
    total: &CheckTotal,
    (feed, dataset): (&FeedState, &Dataset),
    profile: &mut Profile,
) -> Option<Vec<(Outcome, Option<Segment>, Tally)>> {
    let (Rule::Feed(FeedRule::Volume(volume)), Some(column)) = (&bound.check.rule, &bound.check.segment_by) else {
        return None;
    };
    let whole = |outcome| Some(vec![(outcome, None, Tally::default())]);
    if bound.evaluator.is_err() || total.abort_reason.is_some() {
        return None;
    }
    if dataset.is_sensitive(column) {
        return whole(Outcome::NotEvaluated(format!("`{column}` is sensitive, so its segments are not stored")));
    }
    let counted = total.tallies.0.values().map(|tally| (tally.value.as_deref().map(samples::shortened), tally.units));
    let today: Vec<_> = counted.collect();
    let outcomes = feed_rules::segment_outcomes(volume, (column, &today), feed, dataset);
    profile.segments.insert(column.clone(), today);
    if outcomes.is_empty() {
        return whole(Outcome::Skipped("neither the batch nor its baseline has a segment".to_owned()));
    }
    let entry = |(value, outcome)| (outcome, Some(Segment { column: column.clone(), value }), Tally::default());
    Some(outcomes.into_iter().map(entry).collect())
}

fn build_history_entry(
    plan: &Plan,
    feed: &FeedState,
    totals: &Totals,
    profile: Profile,
) -> std::io::Result<HistoryEntry> {
    let dropped = Some(&totals.invalid).filter(|invalid| plan.policy.on_error.drops_rows() && invalid.count() > 0);
    // One more delivery hardly moves a median of row counts.
    let depends_on_history =
        plan.rules().any(|rule| rule.reads_history() && !matches!(rule, Rule::Feed(FeedRule::Volume(_))));
    let schedule_zone = plan.dataset.schedule_zone();
    let mut history_entry = HistoryEntry {
        profile: Some(profile),
        needs_prior_state: plan.needs_prior_state(),
        depends_on_history,
        schedule_zone,
        ..HistoryEntry::default()
    };
    if let Some(rows) = dropped.filter(|_| feed.partition.is_some()) {
        rows.to_roaring().serialize_into(history_entry.dropped.insert(Vec::new()))?;
    }
    // Checks that a request added to the plan may read the history but never change it.
    for (total, _) in totals.checks.iter().zip(plan.checks()).filter(|(_, check)| check.origin != Origin::Local) {
        history_entry.deltas.extend(match (&total.state, &feed.delta_folder) {
            (State::Restatement(state), Some(folder)) => {
                state.write_state_delta(feed.length + 1, dropped, &folder.0)?
            }
            (State::Change(state), Some(folder)) => state.write_snapshot(feed.length + 1, dropped, &folder.0)?,
            _ => None,
        });
    }
    Ok(history_entry)
}

fn rows_in_part(part: usize, totals: &Totals) -> u64 {
    let first_row = |part: usize| {
        let first_block = totals.blocks.partition_point(|(_, cursor)| cursor.part < part);
        totals.blocks.get(first_block).map_or(totals.rows, |(row, _)| *row)
    };
    first_row(part + 1) - first_row(part)
}

/// A footer whose count is wrong shows that rows were lost, or that it is no footer.
fn require_stated_rows(layout: &Layout, parts: &[Part], totals: &Totals) -> Result<(), Stop> {
    for (index, stated) in layout.stated_rows.iter().enumerate() {
        let rows = rows_in_part(index, totals);
        if let Some(stated) = stated.filter(|stated| *stated != rows) {
            return parts[index].name_in_error(Err(Stop::Unreadable(format!(
                "the footer counts {stated} rows, but the table has {rows}; if that line is data, set `read.skip_footer: false`"
            ))));
        }
    }
    Ok(())
}

/// Lists the batch's named objects with their sizes and row counts.
fn objects(contents: &Contents, totals: &Totals) -> std::io::Result<Vec<BatchObject>> {
    let read = contents.parts.iter().enumerate().map(|(index, part)| (part, rows_in_part(index, totals)));
    let mut objects = Vec::new();
    for (part, rows) in read.chain(contents.empty.iter().map(|part| (part, 0))) {
        if let Some(name) = part.name.clone() {
            objects.push(BatchObject { name, bytes: part.bytes()?, rows });
        }
    }
    objects.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(objects)
}

/// Returns the check's outcome and tally for each segment. There is always at least one entry.
fn outcomes(bound: &BoundCheck, total: &mut CheckTotal, dataset: &Dataset) -> Vec<(Outcome, Option<Segment>, Tally)> {
    let whole = match (&bound.evaluator, &total.abort_reason) {
        (Err(outcome), _) => Some(outcome.clone()),
        (_, Some(reason)) => Some(Outcome::NotEvaluated(reason.clone())),
        _ if bound.check.fails_on_sql_error && !total.sql_errors.is_empty() => {
            Some(Outcome::Measured { observed: None, failure: total.sql_errors.reason() })
        }
        (Ok(evaluator), None) => {
            evaluator.table_outcome(bound.check, &total.state, (total.tallies.units(), total.tallies.failed()), dataset)
        }
    };
    if let Some(outcome) = whole {
        // The counted rows are reported only if the metric failed its limit.
        let counted =
            total.tallies.0.pop_first().filter(|_| matches!(outcome, Outcome::Measured { failure: Some(_), .. }));
        return vec![(outcome, None, counted.map(|(_, tally)| tally).unwrap_or_default())];
    }
    let segment = |value: &Option<String>| {
        let column = bound.check.segment_by.clone()?;
        let value = if dataset.is_sensitive(&column) {
            Some(MASK.to_owned())
        } else {
            value.as_deref().map(samples::shortened)
        };
        Some(Segment { column, value })
    };
    // The SQL error is not reported if the contract has its own message, or if the check has segments, because the
    // error may have occurred in another segment's rows.
    let reason =
        total.sql_errors.reason().filter(|_| bound.check.message.is_none() && bound.check.segment_by.is_none());
    let tallies = std::mem::take(&mut total.tallies.0).into_values();
    tallies
        .map(|tally| {
            (
                Outcome::Counted { units: tally.units, failed: tally.failed, reason: reason.clone() },
                segment(&tally.value),
                tally,
            )
        })
        .collect()
}

impl Evaluator<'_> {
    /// Returns the outcome of a table-level check, or of a row check that saw no row. Otherwise returns `None`.
    pub fn table_outcome(
        &self,
        check: &Check,
        state: &State,
        (rows, failed): (u64, u64),
        dataset: &Dataset,
    ) -> Option<Outcome> {
        if rows == 0 && check.when.is_some() && matches!(self.kernel, Kernel::Decided(_)) {
            return Some(Outcome::Skipped("`when` matched no rows".to_owned()));
        }
        let is_sensitive = !check.rule.checks_rows()
            && check.rule.named_columns().into_iter().any(|column| dataset.is_sensitive(column));
        let of_table = self.kernel.table_outcome(state, (rows, failed), is_sensitive);
        of_table.or((rows == 0).then_some(Outcome::Counted { units: 0, failed: 0, reason: None }))
    }
}

//! Checks a batch's row count and content against the feed's earlier deliveries.

use bigdecimal::BigDecimal;
use indexmap::{IndexMap, IndexSet};
use sluice_contract::model::Dataset;
use sluice_contract::model::rules::stateful::{FeedRule, Ratio, Volume};
use sluice_contract::report::Outcome;

use super::prior_state::{Accepted, FeedState, NO_HISTORY};
use crate::Settings;

pub fn outcome(rule: &FeedRule, rows: u64, dataset: &Dataset, settings: &Settings) -> Outcome {
    match (rule, &settings.prior_state.feed) {
        (FeedRule::Volume(volume), Some(feed)) => {
            let baseline = VolumeBaseline::new(volume, feed, dataset);
            baseline.outcome(rows, baseline.ordinary.iter().map(|earlier| earlier.rows))
        }
        (FeedRule::NotResent, Some(feed)) => Outcome::of_table(resent(feed, rows)),
        _ => Outcome::NotEvaluated(NO_HISTORY.to_owned()),
    }
}

/// Returns a message if the same file was delivered for another partition. Files without rows are exempt, because they
/// are bound to be identical.
pub fn resent(feed: &FeedState, rows: u64) -> Option<String> {
    feed.same_bytes
        .as_ref()
        .filter(|_| rows > 0)
        .map(|other| format!("the same file was delivered for the partition {other}"))
}

/// The bounds that apply to today's batch, and the earlier deliveries on ordinary days, newest first.
struct VolumeBaseline<'a> {
    volume: &'a Volume,
    ratio: &'a Ratio,
    ordinary: Vec<&'a Accepted>,
}

impl<'a> VolumeBaseline<'a> {
    fn new(volume: &'a Volume, feed: &'a FeedState, dataset: &Dataset) -> Self {
        let calendar = dataset.calendar();
        let special = |partition, moment| volume.special_ratio(calendar.day_of(partition, moment), &calendar);
        let ordinary = feed
            .recent
            .iter()
            .filter(|earlier| special(Some(earlier.partition.as_str()), earlier.submitted_at).is_none());
        let ratio = special(feed.partition.as_deref(), feed.submitted_at).unwrap_or(&volume.ratio);
        Self { volume, ratio, ordinary: ordinary.collect() }
    }

    /// Checks a row count against the median of the earlier `counts`.
    fn outcome(&self, rows: u64, counts: impl Iterator<Item = u64>) -> Outcome {
        let (mut counts, needed): (Vec<_>, _) = (counts.take(self.volume.window).collect(), self.volume.min_history);
        if counts.len() < needed {
            return Outcome::Skipped(format!(
                "the baseline has {} of the {needed} deliveries that it needs",
                counts.len()
            ));
        }
        counts.sort_unstable();
        let median = BigDecimal::from(counts[(counts.len() - 1) / 2] + counts[counts.len() / 2]).half();
        let [low, high] = self.ratio.each_ref().map(|end| end * &median);
        let failure = (low > rows || high < rows).then(|| {
            let [median, low, high] = [median, low, high].map(|number| number.normalized().to_plain_string());
            format!("it is {rows}, and a median of {median} allows {low} to {high}")
        });
        Outcome::Measured { observed: Some(rows.to_string()), failure }
    }
}

/// Returns the outcome of each segment of `column` that the batch has or should have. `today` has the batch's segments.
pub fn segment_outcomes(
    volume: &Volume,
    (column, today): (&str, &[(Option<String>, u64)]),
    feed: &FeedState,
    dataset: &Dataset,
) -> Vec<(Option<String>, Outcome)> {
    type Counts<'a> = IndexMap<&'a Option<String>, u64>;
    fn by_value(segments: &[(Option<String>, u64)]) -> Counts<'_> {
        segments.iter().map(|(value, rows)| (value, *rows)).collect()
    }
    let (baseline, today) = (VolumeBaseline::new(volume, feed, dataset), by_value(today));
    let with_segments = |accepted: &&Accepted| {
        let delivery = feed.profiles.iter().find(|delivery| delivery.partition == accepted.partition)?;
        Some((by_value(delivery.profile.segments.get(column)?), delivery.is_released))
    };
    let earlier: Vec<_> = baseline.ordinary.iter().filter_map(with_segments).take(volume.window).collect();
    let outcome = |value: &Option<String>| {
        // A segment's history starts when it first came, or after a delivery without it was released.
        let since_release =
            earlier.iter().take_while(|(counts, is_released)| !is_released || counts.contains_key(value));
        let mut counts: Vec<_> = since_release.map(|(counts, _)| counts.get(value).copied().unwrap_or(0)).collect();
        counts.truncate(counts.iter().rposition(|count| *count > 0).map_or(0, |oldest| oldest + 1));
        let outcome = match counts.iter().filter(|count| **count == 0).count() * 2 >= counts.len().max(1) {
            true => Outcome::Skipped("most deliveries do not have the segment".to_owned()),
            false => baseline.outcome(today.get(value).copied().unwrap_or(0), counts.into_iter()),
        };
        (today.contains_key(value) || !matches!(outcome, Outcome::Skipped(_))).then(|| (value.clone(), outcome))
    };
    let all: IndexSet<_> = today.keys().chain(earlier.iter().flat_map(|(counts, _)| counts.keys())).copied().collect();
    all.into_iter().filter_map(outcome).collect()
}

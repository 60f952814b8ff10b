//! Checks a batch's row count and content against the feed's earlier deliveries.

use bigdecimal::BigDecimal;
use sluice_contract::model::Dataset;
use sluice_contract::model::rules::stateful::{FeedRule, Volume};
use sluice_contract::report::Outcome;

use super::prior_state::{FeedState, NO_HISTORY};
use crate::Settings;

pub fn outcome(rule: &FeedRule, rows: u64, dataset: &Dataset, settings: &Settings) -> Outcome {
    match (rule, &settings.prior_state.feed) {
        (FeedRule::Volume(volume), Some(feed)) => of_volume(volume, rows, feed, dataset),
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

/// Checks the row count against the median of the recent deliveries on ordinary days.
fn of_volume(volume: &Volume, rows: u64, feed: &FeedState, dataset: &Dataset) -> Outcome {
    let calendar = dataset.sla.as_ref().map(|sla| sla.calendar.clone()).unwrap_or_default();
    let special = |partition, moment| volume.special_ratio(calendar.day_of(partition, moment), &calendar);
    let ordinary =
        feed.recent.iter().filter(|earlier| special(Some(earlier.partition.as_str()), earlier.submitted_at).is_none());
    let mut counts: Vec<_> = ordinary.map(|earlier| earlier.rows).take(volume.window).collect();
    if counts.len() < volume.min_history {
        return Outcome::Skipped(format!(
            "the baseline has {} of the {} deliveries that it needs",
            counts.len(),
            volume.min_history
        ));
    }
    counts.sort_unstable();
    let median = BigDecimal::from(counts[(counts.len() - 1) / 2] + counts[counts.len() / 2]).half();
    let ratio = special(feed.partition.as_deref(), feed.submitted_at).unwrap_or(&volume.ratio);
    let [low, high] = ratio.each_ref().map(|end| end * &median);
    let failure = (low > rows || high < rows).then(|| {
        let [median, low, high] = [median, low, high].map(|number| number.normalized().to_plain_string());
        format!("it is {rows}, and a median of {median} allows {low} to {high}")
    });
    Outcome::Measured { observed: Some(rows.to_string()), failure }
}

//! Compares the values of a column that has few of them, such as a code, with those of earlier deliveries.

use std::collections::HashSet;

use chrono::Datelike;

use super::baseline::{Baseline, STEADY_DELIVERIES};
use super::figure::{Axis, percentage, sampling_noise};
use super::forecast::median;
use super::profile::{ColumnProfile, ProfiledDelivery};

/// How many of the commonest values have their shares compared.
const COMPARED_SHARES: usize = 3;
const MAX_NAMED: usize = 3;

type Earlier<'a> = [(&'a ProfiledDelivery, &'a ColumnProfile)];

/// Returns what has changed in the column, as the end of a sentence that starts with its name.
pub fn change_in(name: &str, today: &ColumnProfile, baseline: &Baseline) -> Option<String> {
    let earlier = baseline.with_values(name);
    if today.digest.is_none() || today.count == 0 || earlier.len() < baseline.rule.min_history {
        return None;
    }
    vanished(today, &earlier, baseline)
        .or_else(|| unseen(today, &earlier, baseline))
        .or_else(|| shifted(name, today, &earlier, baseline))
}

fn listed(values: &[&str]) -> String {
    let named: Vec<_> = values.iter().take(MAX_NAMED).map(|value| format!("\"{value}\"")).collect();
    match values.len().saturating_sub(MAX_NAMED) {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// Whether nearly every delivery has the value, in numbers that chance does not take to zero.
fn is_always_there(value: &str, earlier: &Earlier, baseline: &Baseline) -> bool {
    const MANY_ROWS: f64 = 6.0;
    let weekday = |delivery: &ProfiledDelivery| delivery.date.map(|date| date.weekday());
    let all = earlier.iter().map(|(delivery, column)| (weekday(delivery), column.count_of(value).unwrap_or(0) as f64));
    let since_first: Vec<_> = all.skip_while(|(_, count)| *count == 0.0).collect();
    let counts = || since_first.iter().map(|(_, count)| *count);
    let share_with = |wanted: f64| counts().filter(|count| *count == wanted).count() as f64 / since_first.len() as f64;
    let usual = median(counts()).unwrap_or(0.0);
    let deviation = median(counts().map(|count| (count - usual).abs())).unwrap_or(0.0);
    let mut same_weekday = since_first.iter().filter(|(day, _)| *day == weekday(baseline.today));
    since_first.len() >= earlier.len().min(2 * STEADY_DELIVERIES)
        && share_with(0.0) <= 0.05
        && same_weekday.all(|(_, count)| *count > usual / 2.0 || *count >= MANY_ROWS)
        && (share_with(usual) >= 0.9 || usual * baseline.rule.sensitivity >= MANY_ROWS.max(3.0 * deviation))
}

fn vanished(today: &ColumnProfile, earlier: &Earlier, baseline: &Baseline) -> Option<String> {
    // A list that is not complete still has every value that is commoner than its last.
    let at_most = if today.lists_all_values() { 0 } else { today.commonest.last()?.1 };
    let is_gone = |value: &str, before: u64| today.count_of(value).map_or(at_most * 4 < before, |count| count == 0);
    let (_, last) = earlier.last()?;
    let gone = last.commonest.iter().filter(|(value, before)| is_gone(value, *before));
    let gone: Vec<_> =
        gone.map(|(value, _)| &**value).filter(|value| is_always_there(value, earlier, baseline)).collect();
    let extent = if at_most == 0 { "no" } else { "hardly any" };
    (!gone.is_empty()).then(|| format!("has {extent} rows with {}, which earlier deliveries had", listed(&gone)))
}

/// Finds new values in a column whose values have stayed the same. In a constant column, a single one counts.
fn unseen(today: &ColumnProfile, earlier: &Earlier, baseline: &Baseline) -> Option<String> {
    const FIRST_WEEK: usize = 7;
    let mut seen = HashSet::new();
    let new_share = |column: &ColumnProfile, seen: &HashSet<&str>| {
        let new = column.commonest.iter().filter(|(value, _)| !seen.contains(value.as_str()));
        new.map(|(_, count)| *count as f64).sum::<f64>() / column.count.max(1) as f64
    };
    let mut most_new = 0.0_f64;
    for (index, (delivery, column)) in earlier.iter().enumerate() {
        if column.count > 0 && !column.lists_all_values() {
            return None;
        }
        if index >= FIRST_WEEK.min(earlier.len() / 2) && !delivery.is_released {
            most_new = most_new.max(new_share(column, &seen));
        }
        seen.extend(column.commonest.iter().map(|(value, _)| value.as_str()));
    }
    let is_constant = seen.len() == 1 && earlier.len() >= STEADY_DELIVERIES;
    let noise = sampling_noise(today.count as f64);
    let allowed = if is_constant { 0.0 } else { 0.25 + noise + 4.0 * most_new };
    let share = new_share(today, &seen);
    let new: Vec<_> = today.commonest.iter().map(|(value, _)| &**value).filter(|value| !seen.contains(value)).collect();
    (share * baseline.rule.sensitivity > allowed)
        .then(|| format!("has {} in {} of its rows, and never had before", listed(&new), percentage(share)))
}

fn shifted(name: &str, today: &ColumnProfile, earlier: &Earlier, baseline: &Baseline) -> Option<String> {
    let noise = sampling_noise(today.count as f64);
    let finding = |(value, _): &(String, u64)| {
        let share_in = |column: &ColumnProfile| Some(column.count_of(value)? as f64 / column.count as f64);
        let share = share_in(today)?;
        let earlier_share = |delivery: &ProfiledDelivery| share_in(delivery.profile.columns.get(name)?);
        // A value that some deliveries have and others lack, such as a month's name, has no usual share.
        earlier.iter().all(|(_, column)| column.count_of(value).is_some_and(|count| count > 0)).then_some(())?;
        let usual = baseline.range_of(earlier_share, Axis::Share, |_| 0.3 + noise)?;
        let [low, high] = [usual.range.start(), usual.range.end()].map(|end| percentage(*end));
        (!usual.contains(share)).then(|| {
            format!("has \"{value}\" in {} of its rows, and the usual range is {low} to {high}", percentage(share))
        })
    };
    let (_, last) = earlier.last()?;
    [today, last].iter().flat_map(|column| column.commonest.iter().take(COMPARED_SHARES)).find_map(finding)
}

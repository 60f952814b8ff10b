//! Tells apart the series of a feed that has several partitions a day, such as `2026-03-31/eu` and `2026-03-31/us`.

use std::collections::HashMap;

use chrono::NaiveDate;

use super::baseline::STEADY_DELIVERIES;
use crate::model::calendar::Calendar;
use crate::model::rules::stateful::LikeHistory;

/// A partition's name and its date.
pub type Named<'a> = (&'a str, Option<NaiveDate>);

fn without_digits(text: &str) -> String {
    text.replace(|character: char| character.is_ascii_digit(), "")
}

/// Returns what a partition's name has beside its date. It is empty for a partition without a date.
pub fn series_of((name, date): Named) -> String {
    // Only `sla.partition` knows where any other form of date is, but it is mostly digits.
    Calendar::without_date(name).or_else(|| date.map(|_| without_digits(name))).unwrap_or_default()
}

/// Returns which of the `earlier` partitions `own` is compared with. That is its own series once it is long enough.
/// Until then, it is the series that differ only in digits, as times of day do.
///
/// A name that is new, such as `2026-03-31_v2`, must not escape the comparison. So the last resort adds the partitions
/// that are the only one of their date, if the new name only extends theirs or theirs is not used again.
pub fn comparable(own: Named, earlier: &[Named]) -> Vec<bool> {
    let (own_series, all): (_, Vec<_>) = (series_of(own), earlier.iter().map(|other| series_of(*other)).collect());
    let (own_pool, pools): (_, Vec<_>) =
        (without_digits(&own_series), all.iter().map(|it| without_digits(it)).collect());
    let if_enough = |flags: Vec<bool>, needed| (flags.iter().filter(|flag| **flag).count() >= needed).then_some(flags);
    let last_resort = || {
        let (mut by_date, mut by_pool) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
        for ((_, date), pool) in earlier.iter().zip(&pools) {
            *by_date.entry(date).or_default() += 1;
            *by_pool.entry(pool).or_default() += 1;
        }
        let is_general = |date, pool: &String| by_date[date] == 1 && (by_pool[pool] == 1 || own_pool.starts_with(pool));
        earlier.iter().zip(&pools).map(|((_, date), pool)| *pool == own_pool || is_general(date, pool)).collect()
    };
    if_enough(all.iter().map(|series| *series == own_series).collect(), STEADY_DELIVERIES)
        .or_else(|| if_enough(pools.iter().map(|pool| *pool == own_pool).collect(), LikeHistory::DEFAULT.min_history))
        .unwrap_or_else(last_resort)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts the comparable partitions among those of 20 days, each of which has one for each of the strftime `patterns`.
    fn count(own: &str, patterns: &[&str]) -> usize {
        let mut days = NaiveDate::from_ymd_opt(2026, 3, 1).unwrap().iter_days();
        let name = |day: NaiveDate, pattern: &str| (day.format(pattern).to_string(), Some(day));
        let earlier: Vec<_> =
            days.by_ref().take(20).flat_map(|day| patterns.iter().map(move |it| name(day, it))).collect();
        let (own, date) = name(days.next().unwrap(), own);
        let earlier: Vec<_> = earlier.iter().map(|(name, date)| (name.as_str(), *date)).collect();
        comparable((&own, date), &earlier).into_iter().filter(|flag| *flag).count()
    }

    #[test]
    fn a_partition_is_compared_with_its_series_or_else_the_nearest_thing() {
        assert_eq!(count("%F/eu", &["%F/eu", "%F/us"]), 20);
        assert_eq!(count("%d.%m.%Y/eu", &["%d.%m.%Y/eu", "%d.%m.%Y/us"]), 20);
        assert_eq!(count("%F/jp", &["%F/eu", "%F/us"]), 0);
        assert_eq!(count("%F/jp", &["%F/eu"]), 0);
        assert_eq!(count("%FT09", &["%FT09", "%FT10"]), 20);
        assert_eq!(count("%FT11", &["%FT09", "%FT10"]), 40);
        assert_eq!(count("%F_v2", &["%F"]), 20);
        assert_eq!(count("dt=%F ", &["dt=%F"]), 20);
    }
}

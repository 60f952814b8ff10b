//! Recognises a column that repeats a part of its partition's date, such as `day` or `month`.
//!
//! Such a column jumps when a month or a year ends, which no trend predicts.

use chrono::{Datelike, NaiveDate};

use super::baseline::Baseline;
use super::profile::ColumnProfile;

pub enum DatePart {
    Matches,
    /// It has the end of a sentence that starts with the column's name.
    Differs(String),
}

type PartOf = fn(NaiveDate) -> i64;

const PARTS: [(&str, PartOf); 9] = [
    ("day", |date| date.day().into()),
    ("month", |date| date.month().into()),
    ("quarter", |date| date.quarter().into()),
    ("year", |date| date.year().into()),
    ("week", |date| date.iso_week().week().into()),
    ("day of the year", |date| date.ordinal().into()),
    ("weekday", |date| date.weekday().number_from_monday().into()),
    ("weekday", |date| date.weekday().num_days_from_monday().into()),
    ("weekday", |date| date.weekday().num_days_from_sunday().into()),
];

/// A column that has followed a part through this many values does not do so by chance.
const CONVINCING_VALUES: usize = 3;

/// Returns `None` unless the column has been a part of the date in every earlier delivery.
pub fn compare(name: &str, today: &ColumnProfile, baseline: &Baseline) -> Option<DatePart> {
    let date = baseline.today.date?;
    let earlier = baseline.with_values(name).into_iter();
    let earlier: Vec<_> =
        earlier.map(|(delivery, column)| delivery.date.zip(only_value(column))).collect::<Option<_>>()?;
    if today.digest.is_none() || today.count == 0 || earlier.len() < baseline.rule.min_history {
        return None;
    }
    let followed: Vec<_> =
        PARTS.iter().filter(|(_, part_of)| earlier.iter().all(|(date, value)| part_of(*date) == *value)).collect();
    if followed.iter().any(|(_, part_of)| only_value(today) == Some(part_of(date))) {
        return Some(DatePart::Matches);
    }
    let (part, _) = followed.first()?;
    let values = earlier.chunk_by(|(_, one), (_, next)| one == next).count();
    (values >= CONVINCING_VALUES)
        .then(|| DatePart::Differs(format!("differs from the {part} of the partition's date, and never did before")))
}

/// Returns the whole number that every cell has, apart from the nulls.
fn only_value(column: &ColumnProfile) -> Option<i64> {
    match &column.commonest[..] {
        [(value, _)] if column.lists_all_values() => value.parse().ok(),
        _ => None,
    }
}

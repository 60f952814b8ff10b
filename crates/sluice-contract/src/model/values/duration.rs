//! Lengths of time in words, such as `90 minutes` or `1 day 6h`.

use std::sync::LazyLock;

use bigdecimal::{BigDecimal, ToPrimitive};
use chrono::TimeDelta;
use regex::Regex;

const UNITS: [(i64, &[&str]); 5] = [
    (604_800, &["week", "weeks", "w", "wk", "wks"]),
    (86_400, &["day", "days", "d"]),
    (3_600, &["hour", "hours", "h", "hr", "hrs"]),
    (60, &["minute", "minutes", "m", "min", "mins"]),
    (1, &["second", "seconds", "s", "sec", "secs"]),
];

pub fn parse(text: &str) -> Option<TimeDelta> {
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([0-9]{1,15}(?:\.[0-9]{1,9})?)\s*([a-z]+)[\s,]*").expect("the pattern is valid")
    });
    let lower = text.trim().to_lowercase();
    let (mut rest, mut seconds) = (lower.as_str(), None::<BigDecimal>);
    while !rest.is_empty() {
        let (whole, [amount, unit]) = PART.captures(rest)?.extract();
        let (length, _) = UNITS.iter().find(|(_, names)| names.contains(&unit))?;
        *seconds.get_or_insert_default() += amount.parse::<BigDecimal>().ok()? * length;
        rest = &rest[whole.len()..];
    }
    let micros: BigDecimal = seconds? * 1_000_000;
    micros.to_i64().map(TimeDelta::microseconds)
}

pub fn in_words(length: TimeDelta) -> String {
    let mut seconds = length.num_seconds().abs();
    if seconds == 0 {
        return format!("{} seconds", length.abs().as_seconds_f64());
    }
    let mut parts = Vec::new();
    for (unit, names) in &UNITS[1..] {
        let amount = seconds / unit;
        seconds %= unit;
        if amount > 0 {
            parts.push(format!("{amount} {}", names[usize::from(amount != 1)]));
        }
    }
    parts.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_the_parts_of_a_duration() {
        assert_eq!(parse("1 day 6h"), Some(TimeDelta::hours(30)));
        assert_eq!(parse("1.5 Hours"), Some(TimeDelta::minutes(90)));
        assert_eq!(in_words(TimeDelta::hours(30)), "1 day 6 hours");
    }

    #[test]
    fn rejects_text_that_is_not_a_fixed_duration() {
        for text in ["", "6", "1 month", "-2h", "2h soon"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}

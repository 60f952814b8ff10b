//! Resolves the type of an unquoted scalar as in YAML 1.1, the version that Pointblank reads.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::{Number, Scalar};

/// Unlike YAML 1.1, this leaves `12:30:00` as text instead of a base-60 number, and reads `1e3` as a number.
pub fn resolve(text: &str) -> Scalar {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Scalar::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Scalar::Boolean(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Scalar::Boolean(false),
        ".nan" | ".NaN" | ".NAN" => Scalar::Number(Number::NonFinite(f64::NAN)),
        _ => number(text).map_or(Scalar::Text, Scalar::Number),
    }
}

fn number(text: &str) -> Option<Number> {
    static DECIMAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:0|[1-9][0-9]*|(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)$")
            .expect("the pattern is valid")
    });
    let sign = if text.starts_with('-') { "-" } else { "" };
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    if matches!(unsigned, ".inf" | ".Inf" | ".INF") {
        return Some(Number::NonFinite(if sign.is_empty() { f64::INFINITY } else { f64::NEG_INFINITY }));
    }
    let digits = unsigned.replace('_', "");
    if DECIMAL.is_match(&digits) {
        return Number::parse(&format!("{sign}{digits}"));
    }
    let prefixes = [("0x", 16), ("0b", 2), ("0", 8)];
    let (rest, radix) = prefixes.into_iter().find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix)))?;
    let value = u128::from_str_radix(rest, radix).ok().filter(|_| !rest.starts_with('+'))?;
    Number::parse(&format!("{sign}{value}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_follow_yaml_1_1() {
        for (text, value) in [
            ("1_000", 1000.0),
            ("010", 8.0),
            ("-0x1F", -31.0),
            ("0b11", 3.0),
            ("1.0e+3", 1e3),
            (".5", 0.5),
            ("2.", 2.0),
        ] {
            assert_eq!(number(text).map(|number| number.to_f64()), Some(value), "{text}");
        }
        assert_eq!(number("-.inf"), Some(Number::NonFinite(f64::NEG_INFINITY)));
    }

    #[test]
    fn look_alikes_stay_text() {
        for text in ["089", "1.2.0", "2026-01-31", "12:30:00", "y", "1e999999999", "."] {
            assert_eq!(resolve(text), Scalar::Text, "{text}");
        }
    }
}

//! Translates Java date and time patterns, such as `dd.MM.yyyy`, to strftime patterns.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PatternError {
    Malformed,
    /// The pattern is valid in Java, but Sluice cannot translate it.
    Unsupported,
}

pub fn to_strftime(java: &str) -> Result<String, PatternError> {
    const JAVA_LETTERS: &str = "GuyDMLdgQqYwWEecFaBhKkHmsSAnNVvzOXxZp";
    let (mut out, mut rest, mut is_supported) = (String::new(), java, true);
    while let Some(first) = rest.chars().next() {
        let run = rest.len() - rest.trim_start_matches(first).len();
        let fraction = rest.trim_start_matches('[').strip_prefix(".S").map(|digits| digits.trim_start_matches('S'));
        rest = match (first, fraction) {
            ('.', Some(after)) => (out += "%.f", after).1,
            ('[', Some(after)) if after.starts_with(']') => (out += "%.f", &after[1..]).1,
            ('\'', _) => {
                let (quoted, after) = rest[1..].split_once('\'').ok_or(PatternError::Malformed)?;
                out += &if quoted.is_empty() { "'".to_owned() } else { quoted.replace('%', "%%") };
                after
            }
            _ if first.is_ascii_alphabetic() && !JAVA_LETTERS.contains(first) || "{}#".contains(first) => {
                return Err(PatternError::Malformed);
            }
            _ if first.is_ascii_alphabetic() || "[]".contains(first) => {
                is_supported &= field(first, run).map(|specifier| out += specifier).is_some();
                &rest[run..]
            }
            _ => {
                out += &first.to_string().replace('%', "%%");
                &rest[first.len_utf8()..]
            }
        };
    }
    if is_supported { Ok(out) } else { Err(PatternError::Unsupported) }
}

/// Returns the strftime specifier for a Java pattern letter that is repeated `count` times.
fn field(letter: char, count: usize) -> Option<&'static str> {
    Some(match (letter, count) {
        ('y' | 'u', 2) => "%0y",
        ('M' | 'L', 2) => "%0m",
        ('d', 2) => "%0d",
        ('H', 2) => "%0H",
        ('h', 2) => "%0I",
        ('m', 2) => "%0M",
        ('s', 2) => "%0S",
        // `Y` is the week-based year, but next to a month it is always a mistake for the calendar year.
        ('y' | 'u' | 'Y', _) => "%Y",
        ('M' | 'L', 1) => "%m",
        ('M' | 'L', 3) => "%b",
        ('M' | 'L', 4) => "%B",
        ('d', 1) => "%d",
        ('D', _) => "%j",
        ('E', ..=3) => "%a",
        ('E', 4) => "%A",
        ('a', _) => "%p",
        ('H', 1) => "%H",
        ('h', 1) => "%I",
        ('m', 1) => "%M",
        ('s', 1) => "%S",
        ('S', 3) => "%3f",
        ('S', 6) => "%6f",
        ('S', 9) => "%9f",
        ('X' | 'x' | 'Z', _) => "%#z",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn translates_letters_quotes_and_fractions() {
        assert_eq!(to_strftime("dd.MM.yyyy").unwrap(), "%0d.%0m.%Y");
        assert_eq!(to_strftime("yyyy-MM-dd'T'HH:mm:ss[.SSS]XXX").unwrap(), "%Y-%0m-%0dT%0H:%0M:%0S%.f%#z");
        assert_eq!(to_strftime("yyyy-QQ"), Err(PatternError::Unsupported));
        assert_eq!(to_strftime("yyyy-MM-ddTHH"), Err(PatternError::Malformed));
        assert_eq!(to_strftime("dd 'of MMMM"), Err(PatternError::Malformed));
    }
}

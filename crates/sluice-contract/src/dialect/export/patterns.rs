//! Adapts patterns for other regex engines.

use regex::Regex;

use super::ExportResult;

/// Returns the pattern if JavaScript, Python, Java and SQL engines read it as Sluice does.
pub fn portable(regex: &Regex) -> ExportResult<&str> {
    let (pattern, mut in_class) = (regex.as_str(), false);
    let mut characters = pattern.char_indices();
    while let Some((offset, character)) = characters.next() {
        let rest = &pattern[offset + character.len_utf8()..];
        let is_unportable = match character {
            '\\' => characters
                .next()
                .is_some_and(|(_, escaped)| !("\\.+*?()|[]{}^$/nrt".contains(escaped) || in_class && escaped == '-')),
            '[' => std::mem::replace(&mut in_class, true) || rest.trim_start_matches('^').starts_with(']'),
            ']' => !std::mem::replace(&mut in_class, false),
            '(' if !in_class => rest.starts_with('?') && !rest.starts_with("?:"),
            '&' | '-' | '~' => in_class && rest.starts_with(character),
            _ => false,
        };
        if is_unportable {
            let part: String = pattern[offset..].chars().take(2).collect();
            return Err(format!(
                "`{part}` means something else in other regex engines; spell classes out, as in `[0-9]`"
            ));
        }
    }
    Ok(pattern)
}

/// Rewrites a search pattern for a format in which a pattern must match the whole value.
pub fn full_match(regex: &Regex) -> ExportResult<String> {
    const ANYTHING: &str = r"[\s\S]*";
    let pattern = portable(regex)?;
    if pattern.contains('|') {
        return Ok(format!("{ANYTHING}({pattern}){ANYTHING}"));
    }
    let (before, rest) = pattern.strip_prefix('^').map_or((ANYTHING, pattern), |rest| ("", rest));
    let is_unescaped = |core: &&str| (core.len() - core.trim_end_matches('\\').len()).is_multiple_of(2);
    let (core, after) = rest.strip_suffix('$').filter(is_unescaped).map_or((rest, ANYTHING), |core| (core, ""));
    Ok(format!("{before}{core}{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_all_engines_agree_on_is_portable() {
        for (pattern, is_portable) in [
            (r"^(?:[A-Z\-]{3}|x\.)$", true),
            (r"\d", false),
            ("(?i)a", false),
            ("[[:alpha:]]", false),
            ("[a-z&&b]", false),
        ] {
            assert_eq!(portable(&Regex::new(pattern).unwrap()).is_ok(), is_portable, "{pattern}");
        }
    }

    #[test]
    fn a_search_becomes_a_whole_match() {
        for (pattern, expected) in [("^a$", "a"), (r"a\$", r"[\s\S]*a\$[\s\S]*"), ("^a|b$", r"[\s\S]*(^a|b$)[\s\S]*")] {
            assert_eq!(full_match(&Regex::new(pattern).unwrap()).unwrap(), expected);
        }
    }
}

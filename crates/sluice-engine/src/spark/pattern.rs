//! Translates a regular expression for Java's engine. It is expanded to explicit code points, because Rust and Java
//! differ on `\d`, `$` and letter case.

use regex_syntax::hir::{Class, Hir, HirKind, Look};

use super::table::{Translated, quoted_text, untranslatable};

/// Returns SQL that tests whether the pattern is found in the SQL expression `text`.
pub fn is_found(regex: &regex::Regex, text: &str) -> Translated {
    let tree = regex_syntax::parse(regex.as_str()).or_else(|_| untranslatable("the pattern"))?;
    Ok(format!("({text} RLIKE {})", quoted_text(&to_java(&tree)?)))
}

fn to_java(tree: &Hir) -> Translated {
    let each = |parts: &[Hir]| parts.iter().map(to_java).collect::<Translated<Vec<_>>>();
    Ok(match tree.kind() {
        HirKind::Empty => String::new(),
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).chars().map(code_point).collect(),
        HirKind::Class(Class::Unicode(class)) => one_of(class.iter().map(|range| [range.start(), range.end()])),
        HirKind::Class(Class::Bytes(class)) => {
            one_of(class.iter().map(|range| [range.start(), range.end()].map(char::from)))
        }
        HirKind::Look(look) => anchor(*look)?,
        HirKind::Capture(capture) => to_java(&capture.sub)?,
        HirKind::Repetition(times) => {
            let most = times.max.map(|most| most.to_string()).unwrap_or_default();
            format!("(?:{}){{{},{most}}}", to_java(&times.sub)?, times.min)
        }
        HirKind::Concat(parts) => each(parts)?.concat(),
        HirKind::Alternation(parts) => format!("(?:{})", each(parts)?.join("|")),
    })
}

fn code_point(letter: char) -> String {
    if letter.is_ascii_alphanumeric() { letter.to_string() } else { format!("\\x{{{:x}}}", u32::from(letter)) }
}

fn one_of(ranges: impl Iterator<Item = [char; 2]>) -> String {
    match ranges.map(|ends| ends.map(code_point).join("-")).collect::<String>() {
        none if none.is_empty() => "(?!)".to_owned(),
        ranges => format!("[{ranges}]"),
    }
}

fn anchor(look: Look) -> Translated {
    let word = |pattern| to_java(&regex_syntax::parse(pattern).or_else(|_| untranslatable("the pattern"))?);
    let edge = |word: String| format!("(?:(?<={word})(?!{word})|(?<!{word})(?={word}))");
    Ok(match look {
        Look::Start => r"\A".to_owned(),
        Look::End => r"\z".to_owned(),
        Look::StartLF => r"(?:\A|(?<=\n))".to_owned(),
        Look::EndLF => r"(?:\z|(?=\n))".to_owned(),
        Look::WordAscii => edge(word(r"(?-u:\w)")?),
        Look::WordUnicode => edge(word(r"\w")?),
        _ => return untranslatable("an anchor of the pattern"),
    })
}

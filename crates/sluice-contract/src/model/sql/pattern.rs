//! The patterns of `LIKE` and of PostgreSQL's regular expressions, translated for the `regex` crate.

use std::str::Chars;

use regex::Regex;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Like {
        escape: Option<char>,
    },
    /// The syntax of `~` and `regexp_like`.
    Postgres {
        dot_matches_newline: bool,
        anchors_match_lines: bool,
    },
    /// The syntax of the `regex` crate, for `RLIKE` and `REGEXP`, which PostgreSQL lacks.
    Native,
}

impl Syntax {
    pub const LIKE: Self = Self::Like { escape: Some('\\') };
    pub const POSTGRES: Self = Self::Postgres { dot_matches_newline: true, anchors_match_lines: false };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PatternOptions {
    pub syntax: Syntax,
    pub ignores_case: bool,
}

#[derive(Debug, Clone)]
pub struct Pattern(pub Regex);

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

/// The bracket expression contents for PostgreSQL's character classes, which include the letters of every script.
const ALPHANUMERIC: &str = r"\p{Alphabetic}\p{Nd}";
const WORD: &str = r"\p{Alphabetic}\p{Nd}_";
const SPACE: &str = r"[\s--[\x{85}\x{a0}\x{2007}\x{202f}]]";

impl PatternOptions {
    /// Reads the third argument of `regexp_like`. The error names a flag that is not supported.
    pub fn of_flags(flags: &str) -> Result<Self, String> {
        flags.chars().try_fold(Self { syntax: Syntax::POSTGRES, ignores_case: false }, |options, flag| {
            let (dot_matches_newline, anchors_match_lines) = match flag {
                'i' | 'c' => return Ok(Self { ignores_case: flag == 'i', ..options }),
                's' => (true, false),
                'n' | 'm' => (false, true),
                'p' => (false, false),
                'w' => (true, true),
                _ => return Err(format!("the flag `{flag}` is not supported")),
            };
            Ok(Self { syntax: Syntax::Postgres { dot_matches_newline, anchors_match_lines }, ..options })
        })
    }

    /// The error says what in the pattern is not supported.
    pub fn compile(self, pattern: &str) -> Result<Pattern, String> {
        let (flags, translated) = match self.syntax {
            Syntax::Like { escape } => ("s", of_like(pattern, escape)?),
            Syntax::Postgres { dot_matches_newline, anchors_match_lines } => {
                let flags = match (dot_matches_newline, anchors_match_lines) {
                    (true, true) => "sm",
                    (true, false) => "s",
                    (false, true) => "m",
                    (false, false) => "",
                };
                (flags, of_postgres(pattern, dot_matches_newline)?)
            }
            Syntax::Native => ("", pattern.to_owned()),
        };
        let case = if self.ignores_case { "i" } else { "" };
        Regex::new(&format!("(?u{flags}{case}){translated}")).map(Pattern).map_err(|error| {
            error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
        })
    }
}

fn escape_literal(letter: char) -> String {
    regex::escape(letter.encode_utf8(&mut [0; 4]))
}

fn of_like(pattern: &str, escape: Option<char>) -> Result<String, String> {
    const ANY: &str = ".*";
    let (mut parts, mut letters) = (vec![r"\A".to_owned()], pattern.chars());
    while let Some(letter) = letters.next() {
        parts.push(match letter {
            _ if Some(letter) == escape => escape_literal(letters.next().ok_or("it ends with its escape character")?),
            '%' => ANY.to_owned(),
            '_' => ".".to_owned(),
            _ => escape_literal(letter),
        });
    }
    // A search that may start or end anywhere is quicker than one that has to match the rest.
    if parts.pop_if(|last| last == ANY).is_none() {
        parts.push(r"\z".to_owned());
    }
    let start = if parts.get(1).is_some_and(|first| first == ANY) { 2 } else { 0 };
    Ok(parts[start..].concat())
}

fn of_postgres(pattern: &str, negation_matches_newline: bool) -> Result<String, String> {
    let (mut translated, mut letters) = (String::new(), pattern.chars());
    while let Some(letter) = letters.next() {
        translated += &match letter {
            '\\' => escaped(&mut letters)?,
            '[' => bracket_expression(&mut letters, negation_matches_newline)?,
            '{' if !letters.as_str().starts_with(|next: char| next.is_ascii_digit()) => escape_literal(letter),
            _ => letter.to_string(),
        };
    }
    Ok(translated)
}

/// Translates what follows a backslash.
fn escaped(letters: &mut Chars) -> Result<String, String> {
    Ok(match letters.next().ok_or("it ends with a backslash")? {
        'd' => "[0-9]".to_owned(),
        'D' => "[^0-9]".to_owned(),
        'w' => format!("[{WORD}]"),
        'W' => format!("[^{WORD}]"),
        's' => SPACE.to_owned(),
        'S' => format!("[^{SPACE}]"),
        'y' => r"\b".to_owned(),
        'Y' => r"\B".to_owned(),
        'm' => r"\b{start}".to_owned(),
        'M' => r"\b{end}".to_owned(),
        'Z' => r"\z".to_owned(),
        'b' | 'B' => {
            return Err(r"`\b` and `\B` are not word boundaries in PostgreSQL, where those are `\y` and `\Y`".into());
        }
        // PostgreSQL has no meaning of its own for a class or a code point in braces.
        kind @ ('p' | 'P' | 'x') if letters.as_str().starts_with('{') => {
            format!(r"\{kind}{}}}", letters.by_ref().take_while(|letter| *letter != '}').collect::<String>())
        }
        'x' => {
            let rest = letters.as_str();
            let (digits, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_hexdigit()).unwrap_or(rest.len()));
            *letters = after.chars();
            format!(r"\x{{{digits}}}")
        }
        same if same.is_ascii_alphanumeric() => format!(r"\{same}"),
        other => escape_literal(other),
    })
}

/// Translates what follows a `[`.
fn bracket_expression(letters: &mut Chars, negation_matches_newline: bool) -> Result<String, String> {
    let is_negated = letters.as_str().starts_with('^') && letters.next().is_some();
    let (mut members, mut may_start_range) = (String::new(), false);
    loop {
        let letter = letters.next().ok_or("a `[` is not closed")?;
        let is_range = letter == '-' && may_start_range && !letters.as_str().starts_with(']');
        may_start_range = !is_range && (!members.ends_with('-') || members.ends_with(r"\-"));
        members += &match letter {
            ']' if !members.is_empty() => break,
            '[' if letters.as_str().starts_with([':', '.', '=']) => {
                named_class(&letters.by_ref().take_while(|letter| *letter != ']').collect::<String>())?.to_owned()
            }
            '\\' => escaped(letters)?,
            _ if is_range => "-".to_owned(),
            _ => escape_literal(letter),
        };
    }
    Ok(match (is_negated, negation_matches_newline) {
        (false, _) => format!("[{members}]"),
        (true, true) => format!("[^{members}]"),
        (true, false) => format!(r"[^\n{members}]"),
    })
}

fn named_class(name: &str) -> Result<&'static str, String> {
    Ok(match name {
        ":alnum:" => ALPHANUMERIC,
        ":alpha:" => r"[\p{Alphabetic}\p{Nd}--0-9]",
        ":ascii:" => "[:ascii:]",
        ":blank:" => "[:blank:]",
        ":cntrl:" => r"\p{Cc}",
        ":digit:" => "[0-9]",
        ":graph:" => r"[^\s\p{Cc}\p{Cn}]",
        ":lower:" => r"\p{Lowercase}",
        ":print:" => r"[^\p{Cc}\p{Cn}]",
        ":punct:" => r"[^\s\p{Cc}\p{Cn}\p{Alphabetic}\p{Nd}]",
        ":space:" => SPACE,
        ":upper:" => r"\p{Uppercase}",
        ":word:" => WORD,
        ":xdigit:" => "[:xdigit:]",
        _ => return Err(format!("`[{name}]` is not supported")),
    })
}

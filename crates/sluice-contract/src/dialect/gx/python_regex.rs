//! Rewrites the parts of a Python pattern that Rust's regular expressions would read differently.

pub fn translate(pattern: &str) -> String {
    let (mut translated, mut letters) = (String::new(), pattern.chars());
    // Inside brackets, this is where the members start in `translated`.
    let mut members_start = None;
    while let Some(letter) = letters.next() {
        let rest = letters.as_str();
        match (letter, members_start) {
            ('\\', _) => match letters.next() {
                Some('Z') => translated += r"\z",
                Some('b') if members_start.is_some() => translated += r"\x08",
                // Python takes any escaped sign literally, while to Rust `\<` and `\>` are word boundaries.
                Some(sign) if !sign.is_ascii_alphanumeric() => translated += &regex::escape(&sign.to_string()),
                other => translated.extend(['\\'].into_iter().chain(other)),
            },
            ('[', None) => {
                translated.push('[');
                if rest.starts_with('^') {
                    translated.extend(letters.next());
                }
                members_start = Some(translated.len());
            }
            (']', Some(start)) if start < translated.len() => {
                translated.push(']');
                members_start = None;
            }
            // A class such as `[:alpha:]` comes from a suite for a SQL back end, and Rust knows it too.
            ('[', Some(_)) if rest.starts_with(':') && rest.contains(":]") => {
                translated.push('[');
                translated.extend(letters.by_ref().take_while(|letter| *letter != ']').chain([']']));
            }
            // In Rust these would start a nested class or an operation on classes.
            ('[' | ']' | '&' | '~', Some(_)) => translated.extend(['\\', letter]),
            ('-', Some(_)) if translated.ends_with('-') => translated += r"\-",
            ('{', None) if rest.starts_with(',') => translated += "{0",
            _ => translated.push(letter),
        }
    }
    translated
}

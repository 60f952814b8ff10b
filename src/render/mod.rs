//! Reports and diagnostics for people and for CI.

pub mod alerts;
pub mod changes;
pub mod diagnostics;
pub mod draft;
pub mod junit;
pub mod rows;
pub mod terminal;

use crate::report::Sample;

/// Escapes what would act on a terminal or reorder a line, so that a user's text stays text.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if is_active(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{FFFE}' | '\u{FFFF}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// `row 17 (line 18): price = "-5"`
fn sample_line(sample: &Sample) -> String {
    let place: Vec<_> =
        sample.object.clone().into_iter().chain(sample.line.map(|line| format!("line {line}"))).collect();
    let line = if place.is_empty() { String::new() } else { format!(" ({})", place.join(", ")) };
    let cell = |(column, value): (&String, &Option<String>)| match value {
        Some(value) => format!("{column} = \"{value}\""),
        None => format!("{column} is null"),
    };
    let cells: Vec<_> = sample.values.iter().map(cell).chain(sample.raw.clone()).collect();
    let reason = sample.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    printable(&format!("row {}{line}: {}{reason}", sample.row, cells.join(", ")))
}

//! Aligned columns for a terminal.

use anstyle::{AnsiColor, Style};
use chrono::{DateTime, Utc};
use sluice_contract::report::text::printable;
use unicode_width::UnicodeWidthStr;

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const DIM: Style = Style::new().dimmed();

/// A cell's text is made printable, so that users' text cannot control the terminal.
#[derive(Default)]
pub struct Cell {
    text: String,
    style: Style,
    is_number: bool,
}

#[derive(Default)]
pub struct Row {
    pub cells: Vec<Cell>,
    /// Lines below the row, such as its reasons.
    pub details: Vec<String>,
}

impl Cell {
    pub fn styled(text: impl ToString, style: Style) -> Self {
        Self { text: printable(&text.to_string()), style, is_number: false }
    }

    pub fn text(text: impl ToString) -> Self {
        Self::styled(text, Style::new())
    }

    /// Shows a dash for None.
    pub fn optional(text: Option<impl ToString>) -> Self {
        text.map_or_else(|| Self::styled("-", DIM), Self::text)
    }

    pub fn number(number: u64) -> Self {
        Self { is_number: true, ..Self::text(sluice_contract::report::text::grouped(number)) }
    }

    pub fn time(time: DateTime<Utc>) -> Self {
        Self::text(time.format("%F %RZ"))
    }
}

impl Row {
    pub fn of(cells: impl IntoIterator<Item = Cell>) -> Self {
        Self { cells: cells.into_iter().collect(), details: Vec::new() }
    }

    pub fn with_details(self, details: impl IntoIterator<Item = String>) -> Self {
        Self { details: details.into_iter().collect(), ..self }
    }
}

/// Returns the table's lines. A column with numbers is aligned to the right.
pub fn lines(headings: &[impl AsRef<str>], rows: &[Row]) -> Vec<String> {
    /// Details are indented beyond a short first column, and no further.
    const MAX_INDENT: usize = 17;
    let heading_row = Row::of(headings.iter().map(|heading| Cell::styled(heading.as_ref(), DIM)));
    let all = || std::iter::once(&heading_row).chain(rows);
    let column = |index: usize| all().filter_map(move |row| row.cells.get(index));
    let layout: Vec<_> = (0..headings.len())
        .map(|index| {
            let width = column(index).map(|cell| cell.text.width()).max().unwrap_or(0);
            (width, column(index).any(|cell| cell.is_number))
        })
        .collect();
    let indent = layout.first().map(|(width, _)| width + 4).filter(|indent| *indent <= MAX_INDENT).unwrap_or(4);
    let mut lines = Vec::new();
    for row in all() {
        let cells = row.cells.iter().zip(&layout).map(|(Cell { text, style, .. }, (width, is_right_aligned))| {
            let padding = " ".repeat(width - text.width());
            match is_right_aligned {
                true => format!("{padding}{style}{text}{style:#}"),
                false => format!("{style}{text}{style:#}{padding}"),
            }
        });
        lines.push(cells.collect::<Vec<_>>().join("  ").trim_end().to_owned());
        lines.extend(row.details.iter().map(|detail| format!("{:indent$}{DIM}{}{DIM:#}", "", printable(detail))));
    }
    lines
}

pub fn text(headings: &[impl AsRef<str>], rows: &[Row]) -> String {
    lines(headings, rows).join("\n") + "\n"
}

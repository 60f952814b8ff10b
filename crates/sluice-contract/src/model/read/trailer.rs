//! Trailers: a file's last line, which states the number of records or the sum of a column.

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::model::document::field::Field;

/// A template such as `TRAILER,{count},{sum:amount}`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Trailer {
    pub template: String,
    pub figures: Vec<Figure>,
    pattern: Regex,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Figure {
    /// The number of data rows, plus `plus` other lines that the sender also counts.
    Count {
        plus: u64,
    },
    Sum(String),
}

/// Writes the figure's placeholder.
impl std::fmt::Display for Figure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Count { plus: 0 } => f.write_str("{count}"),
            Self::Count { plus } => write!(f, "{{count+{plus}}}"),
            Self::Sum(column) => write!(f, "{{sum:{column}}}"),
        }
    }
}

impl Trailer {
    pub(super) fn read(field: &Field) -> Option<Self> {
        let suggestion = "write the line in quotes, with {count}, {count+2}, {sum:COLUMN} or {any} for what varies";
        let template = field.literal().map(|literal| literal.text.clone());
        let trailer = template.ok_or_else(|| "`trailer` must be text".to_owned()).and_then(Self::try_from);
        trailer.map_err(|problem| field.report(field.error(problem).suggest(suggestion))).ok()
    }

    /// The text of each count or sum in `line`, if the line matches this trailer.
    pub fn figures_in<'l>(&self, line: &'l str) -> Option<Vec<&'l str>> {
        Some(self.pattern.captures(line)?.iter().skip(1).flatten().map(|found| found.as_str().trim()).collect())
    }
}

impl TryFrom<String> for Trailer {
    type Error = String;

    fn try_from(template: String) -> Result<Self, String> {
        let mut pieces = template.split('{');
        let mut pattern = regex::escape(pieces.next().unwrap_or_default());
        let mut figures = Vec::new();
        for piece in pieces {
            let (name, rest) = piece.split_once('}').ok_or("a `{` in the trailer is never closed")?;
            let plus =
                name.strip_prefix("count").and_then(|plus| if plus.is_empty() { Some(0) } else { plus.parse().ok() });
            let (figure, matched) = match (plus, name.strip_prefix("sum:")) {
                (Some(plus), _) => (Some(Figure::Count { plus }), r"(\s*[0-9]+\s*)"),
                (_, Some(column)) => (Some(Figure::Sum(column.to_owned())), r"(\s*[-+]?[0-9][0-9.,'\s]*?)"),
                _ if name == "any" => (None, ".*?"),
                _ => return Err(format!("the trailer has no placeholder `{{{name}}}`")),
            };
            if figure.as_ref().is_some_and(|figure| figures.contains(figure)) {
                return Err(format!("the trailer has `{{{name}}}` twice"));
            }
            figures.extend(figure);
            pattern += &format!("{matched}{}", regex::escape(rest));
        }
        // Spreadsheets pad the line with delimiters.
        let pattern = Regex::new(&format!(r"^{pattern}[,;|\s]*$")).map_err(|_| "the trailer is too long")?;
        Ok(Self { template, figures, pattern })
    }
}

impl From<Trailer> for String {
    fn from(trailer: Trailer) -> Self {
        trailer.template
    }
}

impl PartialEq for Trailer {
    fn eq(&self, other: &Self) -> bool {
        self.template == other.template
    }
}

impl Eq for Trailer {}

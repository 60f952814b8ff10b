//! The `read` options: how a text batch is spelled.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::field::Field;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ReadOptions {
    /// The character between a CSV file's fields.
    #[schema(value_type = Option<String>)]
    pub delimiter: Option<char>,
    /// The decimal mark, `.` or `,`.
    #[schema(value_type = Option<String>)]
    pub decimal: Option<char>,
    /// Unquoted cells that mean null, in any column.
    pub null_values: Option<Vec<String>>,
}

impl ReadOptions {
    pub fn read(field: &Field) -> Option<Self> {
        let options = field.mapping()?;
        options.refuse_unknown("option", &["delimiter", "decimal", "null_values"]);
        Some(Self {
            delimiter: options.get("delimiter").and_then(|field| delimiter(&field)),
            decimal: options.get("decimal").and_then(|field| field.choice(&[(".", '.'), (",", ',')])),
            null_values: options.get("null_values").and_then(|field| null_words(&field)),
        })
    }
}

fn delimiter(field: &Field) -> Option<char> {
    match field.text()?.as_bytes() {
        b"tab" | b"\\t" => Some('\t'),
        [byte] if !matches!(byte, b'"' | b'\r' | b'\n') => Some(char::from(*byte)),
        _ => field.refuse(field.expected("one ASCII character").suggest("write \",\", \";\", \"|\" or tab")),
    }
}

/// By their spelling, since a bare `NULL` in this list is the word.
fn null_words(field: &Field) -> Option<Vec<String>> {
    let word = |item: &Field| match item.literal() {
        Some(literal) => Some(literal.text.clone()),
        None => item.refuse(item.expected("a word")),
    };
    super::field::all(field.one_or_many().iter().map(word))
}

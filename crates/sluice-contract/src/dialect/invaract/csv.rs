//! Translates a dataset's `csv` options to `read` options.

use super::flag;
use crate::dialect::shared::Table;
use crate::dialect::shared::java_time::{PatternError, to_strftime};
use crate::model::document::field::{Field, Mapping};
use crate::model::{ColumnType, read};

pub fn read(options: &Mapping, table: &mut Table) {
    options.refuse_unknown(
        "option",
        &["delimiter", "sep", "header", "encoding", "quote", "escape", "nullValue", "dateFormat", "timestampFormat"],
    );
    let [delimiter, sep] = ["delimiter", "sep"].map(|key| options.get(key));
    if let Some((delimiter, _)) =
        delimiter.as_ref().zip(sep.as_ref()).filter(|(one, other)| option_text(one) != option_text(other))
    {
        delimiter.report(delimiter.key_error("`delimiter` and `sep` disagree").suggest("remove one"));
    }
    if let Some(field) = delimiter.or(sep) {
        match option_text(&field).len() {
            0 => field.report(field.error("the delimiter is empty")),
            1 => table.dataset.read.delimiter = read::delimiter(&field),
            _ => _ = table.add_unrunnable("csv", None, "Sluice splits fields at one ASCII character only", &field),
        }
    }
    let [quote, escape] = ["quote", "escape"].map(|key| {
        let field = options.get(key)?;
        if option_text(&field).chars().count() == 1 {
            Some(field)
        } else {
            field.refuse(field.expected("one character"))
        }
    });
    let quote_mark = quote.as_ref().map_or("\"", option_text);
    match (&quote, quote_mark) {
        (None, _) => {}
        (_, "\"" | "'") => table.dataset.read.quote = Some(quote_mark.to_owned()),
        (_, "\0") => table.dataset.read.quote = Some(String::new()),
        (Some(field), _) => _ = table.add_unrunnable("csv", None, "Sluice takes only \" and ' for quotes", field),
    }
    match escape.filter(|field| option_text(field) != quote_mark) {
        Some(field) if option_text(&field) == "\\" => table.dataset.read.escape = Some("\\".to_owned()),
        Some(field) => field.report(field.warning(
            "Sluice reads a quote within quotes only if it is doubled or follows a backslash; any other is a read error",
        )),
        None => {}
    }
    let own = &mut table.dataset.read;
    own.header = flag(options, "header");
    own.encoding = options.get("encoding").and_then(|field| read::encoding(&field));
    own.null_values = options.written("nullValue").map(|field| vec![field.node.spelling().to_owned()]);
    set_time_formats(options.get("dateFormat"), |kind| *kind == ColumnType::Date, table);
    set_time_formats(options.get("timestampFormat"), |kind| matches!(kind, ColumnType::Datetime { .. }), table);
}

/// Returns the option's text, reading a literal `\t` as a tab.
fn option_text<'a>(field: &Field<'a>) -> &'a str {
    if field.node.spelling() == r"\t" { "\t" } else { field.node.spelling() }
}

/// Applies the Java date pattern in `field` to each column whose type `is_for` accepts.
fn set_time_formats(field: Option<Field>, is_for: fn(&ColumnType) -> bool, table: &mut Table) -> Option<()> {
    let field = field?;
    let pattern = to_strftime(field.spelling()?);
    if pattern == Err(PatternError::Malformed) {
        return field.refuse(
            field.expected("a Java date pattern").suggest("write yyyy-MM-dd, with literal letters in single quotes"),
        );
    }
    let columns: Vec<_> =
        table.columns.keys().filter(|column| table.kind(column).is_some_and(is_for)).cloned().collect();
    columns.iter().for_each(|column| table.set_time_format(column, pattern.clone().ok(), &field));
    Some(())
}

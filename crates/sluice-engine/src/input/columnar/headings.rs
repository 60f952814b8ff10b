//! Works out the names and types under which a contract sees the columns of a Parquet or Arrow file.

use std::collections::{BTreeMap, HashMap};

use polars::prelude::{ArrowDataType, ArrowField, ArrowSchema};
use sluice_contract::model::values::path;
use sluice_contract::model::{ColumnType, ReadOptions, TimeUnit};
use sluice_contract::report::Notice;

use super::logical::{self, Logical};
use super::pandas::{self, Cast, Conversion};
use crate::input::text::{ColumnConverter, match_names};
use crate::input::{Heading, Layout, Presence, Request};

/// What happens to the columns whose stored values cannot be used as they are, by column index.
#[derive(Default)]
pub struct Conversions<'a> {
    pub casts: HashMap<usize, Cast>,
    /// A converter gets the result of the column's cast, if it has one.
    pub converters: HashMap<usize, ColumnConverter<'a>>,
}

/// `own` has the name and type of each field of `schema`.
pub fn layout<'a>(
    schema: &ArrowSchema,
    own: Vec<(String, ColumnType)>,
    request: &Request<'a>,
) -> (Layout, Conversions<'a>) {
    let (written, kinds): (Vec<_>, Vec<_>) = own.into_iter().unzip();
    let (names, mut notices) = match request.ignores_name_case {
        true => match_names(&written, request),
        false => (written.iter().cloned().collect(), Vec::new()),
    };
    let read = ReadOptions {
        timezone: request.options.timezone,
        exact_header: (!names.iter().eq(&written)).then_some(false),
        ..ReadOptions::default()
    };
    let mut unsupported = BTreeMap::new();
    for (column, (name, field)) in names.iter().zip(schema.iter_values()).enumerate() {
        let remark = match (logical::unsupported_type(field), Logical::of(&field.dtype)) {
            (Some(type_name), _) => {
                unsupported.insert(column, type_name.to_owned());
                format!("Sluice cannot read its type, {type_name}")
            }
            (_, Some(Logical::Interval)) if request.wants(name) && text_target(field, name, request).is_none() => {
                "its type is interval, which was read as ISO 8601 text".to_owned()
            }
            _ => continue,
        };
        notices.push(Notice::of_column("type", name, remark));
    }

    let own = names.iter().zip(&kinds);
    let mut columns: Vec<_> =
        own.map(|(name, kind)| Heading { name: name.clone(), kind: kind.clone(), presence: Presence::Own }).collect();
    for name in request.known_names().into_iter().filter(|name| !names.contains(*name)) {
        let Some((root, rest)) = path::roots(name).find_map(|(root, rest)| Some((names.get_index_of(root)?, rest)))
        else {
            continue;
        };
        if let Some(type_name) = unsupported.get(&root).cloned() {
            unsupported.insert(columns.len(), type_name);
            columns.push(Heading { name: name.to_owned(), kind: ColumnType::Null, presence: Presence::Null });
        } else if let Some(kind) = kinds[root].at_path(rest) {
            columns.push(Heading { name: name.to_owned(), kind: kind.clone(), presence: Presence::Within(root) });
        }
    }

    let mut conversions = Conversions::default();
    for (column, heading) in columns.iter_mut().enumerate().filter(|(column, _)| !unsupported.contains_key(column)) {
        let field = schema.get_at_index(column).map(|(_, field)| field);
        let mut target = field.and_then(|field| text_target(field, &heading.name, request));
        match field.and_then(|field| pandas::conversion(field, &heading.name, &heading.kind, request)) {
            Some(Conversion::Cast(cast)) => {
                heading.kind = cast.0.clone();
                conversions.casts.insert(column, cast);
            }
            Some(Conversion::Parse(kind)) => target = Some(kind),
            None => {}
        }
        let target = target.or_else(|| declared_target(heading, request));
        let converter = match target {
            Some(kind) => Some(ColumnConverter::from_text(&heading.name, kind, request)),
            None => ColumnConverter::of(&heading.name, &heading.kind, request),
        };
        if let Some(converter) = converter {
            heading.kind = converter.kind().clone();
            conversions.converters.insert(column, converter);
        }
    }
    (Layout { columns, ordered: true, notices, read, unsupported, ..Layout::default() }, conversions)
}

/// Returns the declared type, if the schema accepts the stored one although that may hold other values: a wider number
/// for a decimal, or text for JSON.
fn declared_target(Heading { name, kind: stored, .. }: &Heading, request: &Request) -> Option<ColumnType> {
    let [declared] = request.types_of(name)[..] else { return None };
    let is_needed = match (declared, stored) {
        (&ColumnType::Decimal { precision, scale: Some(scale) }, _) if declared.admits_loosely(stored) => {
            let whole_digits = precision.unwrap_or(ColumnType::MAX_DIGITS).saturating_sub(scale);
            match *stored {
                ColumnType::Decimal { precision: Some(digits), scale: Some(places) } => {
                    places > scale || digits.saturating_sub(places) > whole_digits
                }
                ColumnType::Integer { bits, .. } => u32::from(whole_digits) <= (u128::MAX >> (128 - bits)).ilog10(),
                ref other => other.is_numeric(),
            }
        }
        (ColumnType::Struct(_) | ColumnType::List(_), ColumnType::String) => true,
        _ => false,
    };
    (is_needed && request.allows_other_widths).then(|| declared.clone())
}

/// Returns the type that a column's values are parsed as, if Polars has no type that is sure to hold them. Each value
/// that does not fit is then a read error of its own.
fn text_target(field: &ArrowField, name: &str, request: &Request) -> Option<ColumnType> {
    /// This leaves 20 digits before the point.
    const MAX_SCALE: usize = 18;
    let declared = request.types_of(name);
    let is_declared = |test: fn(&ColumnType) -> bool| declared.iter().any(|kind| test(kind));
    match (Logical::of(&field.dtype), &field.dtype) {
        (Some(Logical::WideDecimal { precision, scale, .. }), _) if request.wants(name) || !declared.is_empty() => {
            let max_digits = usize::from(ColumnType::MAX_DIGITS);
            let scale = if precision > max_digits { scale.min(MAX_SCALE) } else { scale };
            Some(ColumnType::Decimal { precision: Some(precision.min(max_digits) as u8), scale: Some(scale as u8) })
        }
        (Some(Logical::Interval), _) if is_declared(|kind| matches!(kind, ColumnType::Duration { .. })) => {
            Some(ColumnType::Duration { unit: Some(TimeUnit::Microseconds) })
        }
        (_, ArrowDataType::Date64) if is_declared(|kind| *kind == ColumnType::Date) => Some(ColumnType::Date),
        _ => None,
    }
}

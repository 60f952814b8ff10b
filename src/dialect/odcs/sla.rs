//! The service levels that a batch can show: how fresh its newest value is. The others are descriptive.

use chrono::TimeDelta;

use crate::contract::field::Mapping;
use crate::contract::{Aggregate, Rule, duration};
use crate::dialect::shared::Table;

pub fn read(document: &Mapping, tables: &mut [Table]) {
    for level in document.mappings("slaProperties") {
        let Some(name) = level
            .text("property")
            .map(|name| name.to_lowercase())
            .filter(|name| matches!(&**name, "freshness" | "latency" | "ly"))
        else {
            continue;
        };
        let (field, is_alone) = (&level.field, tables.len() == 1);
        let elements = level.text("element").or_else(|| document.text("slaDefaultElement")).unwrap_or_default();
        for element in elements.split(',').map(str::trim) {
            let found = tables.iter_mut().find_map(|table| Some((column_in(table, element, is_alone)?, table)));
            match (found, max_age(&level)) {
                (None, _) => field.report(field.key_warning(format!(
                    "the {name} is not enforced, since its `element` names no property of this contract"
                ))),
                (Some((column, table)), None) => {
                    _ = table.cannot_run("freshness", Some(&column), "the value and unit are no length of time", field)
                }
                (Some((column, table)), Some(max_age)) => {
                    table.add(
                        "freshness",
                        Rule::Aggregate(Aggregate::Freshness { column, max_age, reference: None, zone: None }),
                        field,
                    );
                }
            }
        }
    }
}

/// The object may be left out where there is only one.
fn column_in(table: &Table, element: &str, is_alone: bool) -> Option<String> {
    let objects = [Some(&table.dataset.name), table.dataset.alias.as_ref()].into_iter().flatten();
    let named = objects.filter_map(|object| element.strip_prefix(object.as_str())?.strip_prefix('.')).next();
    let name = named.or(Some(element).filter(|_| is_alone))?;
    let column = table.column_called(name);
    // A property that its object lacks must fail, and not go unchecked.
    (named.is_some() || table.columns.contains_key(column)).then(|| column.to_owned())
}

fn max_age(level: &Mapping) -> Option<TimeDelta> {
    let value = level.get("value")?.node.spelling().trim();
    let words = match value.strip_prefix('P').map(|iso| iso.split_once('T').unwrap_or((iso, ""))) {
        Some((days, _)) if days.contains(['Y', 'M']) => return None,
        Some((days, clock)) => format!("{days}{clock}"),
        None => format!("{value} {}", level.text("unit").unwrap_or_default().to_lowercase()),
    };
    let in_days = |(units, days): (&[&str], i32)| {
        let amount = units.iter().find_map(|unit| words.strip_suffix(unit)).filter(|amount| amount.ends_with(' '))?;
        duration::parse(&format!("{amount}d"))?.checked_mul(days)
    };
    let longer: [(&[&str], i32); 2] = [(&["years", "year", "yr", "y"], 365), (&["months", "month", "mo"], 30)];
    duration::parse(&words).or_else(|| longer.into_iter().find_map(in_days))
}

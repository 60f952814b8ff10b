//! Reads the service levels of ODCS and PyCharter. Freshness is the only one that can be checked on a batch.

use chrono::TimeDelta;

use super::Table;
use crate::model::Rule;
use crate::model::document::field::Mapping;
use crate::model::values::duration;

/// These properties describe the service or its support, and promise nothing about a batch.
#[rustfmt::skip]
const DESCRIPTIVE_PROPERTIES: [&str; 17] = [
    "retention", "re", "availability", "av", "throughput", "th", "errorrate", "er", "generalavailability", "ga",
    "endofsupport", "es", "endoflife", "el", "timetodetect", "timetonotify", "timetorepair",
];

/// Builds the rule that limits the age of a column's newest value.
/// Returns `None` if the column holds no dates or times.
pub type FreshnessRuleBuilder = fn(&Table, String, TimeDelta) -> Option<Rule>;

pub fn read(level: &Mapping, default_element: Option<&str>, tables: &mut [Table], freshness: FreshnessRuleBuilder) {
    let (field, is_only_table) = (&level.field, tables.len() == 1);
    level.documentation("id value valueExt value_ext unit driver description schedule scheduler customProperties authoritativeDefinitions");
    let property = level.get("property").map_or("", |name| name.node.spelling());
    let elements = level.get("element").map(|element| element.node.spelling()).or(default_element).unwrap_or_default();
    let name = property.to_lowercase().replace(['_', '-', ' '], "");
    if DESCRIPTIVE_PROPERTIES.contains(&&*name) || matches!(&*name, "td" | "tn" | "tr") {
        return;
    }
    let is_freshness = matches!(&*name, "freshness" | "latency" | "ly");
    for element in elements.split(',').map(str::trim) {
        let found = tables
            .iter()
            .enumerate()
            .find_map(|(index, table)| Some((index, column_in(table, element, is_only_table)?)));
        let reason = match (&found, max_age(level)) {
            _ if !is_freshness => format!("the service level `{property}` cannot be measured from a batch"),
            (None, _) => format!("the `element` of the {name} names no property of this contract"),
            (Some((index, column)), None) => {
                tables[*index].add_unrunnable(
                    "freshness",
                    Some(column),
                    "the value and unit are not a valid duration",
                    field,
                );
                continue;
            }
            (Some((index, column)), Some(max_age)) => match freshness(&tables[*index], column.clone(), max_age) {
                Some(rule) => {
                    tables[*index].add("freshness", rule, field).subject = Some(column.clone());
                    continue;
                }
                None => format!("the `element` of the {name} holds no dates or times"),
            },
        };
        let (index, column) = found.unzip();
        for (_, table) in tables.iter_mut().enumerate().filter(|(own, _)| index.is_none_or(|index| index == *own)) {
            let check = table.add_unenforced_because(property, column.as_deref(), reason.clone(), field);
            check.wording = Some(format!("the service level `{property}` is kept"));
        }
    }
}

/// Resolves an `object.property` element to a column of `table`. The object may be omitted if there is only one table.
fn column_in(table: &Table, element: &str, is_only_table: bool) -> Option<String> {
    let objects = [Some(&table.dataset.name), table.dataset.alias.as_ref()].into_iter().flatten();
    let named = objects.filter_map(|object| element.strip_prefix(object.as_str())?.strip_prefix('.')).next();
    let name = named.or(Some(element).filter(|_| is_only_table))?;
    let column = table.resolve_column(name);
    // A property that is missing from its named object is still returned, so that the check fails instead of being
    // skipped.
    (named.is_some() || table.columns.contains_key(column)).then(|| column.to_owned())
}

/// Parses a service level's `value` and `unit`, or its ISO 8601 duration.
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

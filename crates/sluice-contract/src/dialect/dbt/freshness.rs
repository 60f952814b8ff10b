//! Reads a source's freshness.
//! As in dbt, a table's settings override those of its source key by key, and a null turns a setting off.

use chrono::TimeDelta;

use super::{JINJA, data_tests, has_jinja};
use crate::dialect::shared::Table;
use crate::model::document::field::{Field, Mapping};
use crate::model::{Aggregate, Level, Rule};

/// Returns the mappings under `key` in `holders`, the most specific first, stopping at the first null.
fn inherited<'a>(holders: &[Mapping<'a>], key: &str) -> Vec<Mapping<'a>> {
    let written: Vec<_> = holders.iter().filter_map(|holder| holder.written(key)).collect();
    written.iter().take_while(|field| !field.node.is_null()).filter_map(Field::mapping).collect()
}

fn nearest<'a>(holders: &[Mapping<'a>], key: &str) -> Option<Field<'a>> {
    // Look the key up in every holder, so that an overridden key does not count as unused.
    let stated: Vec<_> = holders.iter().filter_map(|holder| holder.get(key)).collect();
    stated.into_iter().next()
}

/// Adds the freshness checks. `layers` holds the mappings that describe the table, the most specific first.
pub fn read(layers: &[Mapping], loaded_at_field: Option<Field>, table: &mut Table) {
    let holders: Vec<_> =
        layers.iter().flat_map(|layer| [layer.inner("config"), Some(layer.clone())]).flatten().collect();
    let stated: Vec<_> = holders.iter().filter_map(|holder| holder.written("freshness")).collect();
    let mut in_force = stated.iter().take_while(|field| !field.node.is_null());
    if let Some(field) = in_force.find(|field| has_jinja(field.node)) {
        stated.iter().for_each(Field::mark_used);
        table.add_unrunnable("freshness", None, &format!("the freshness is not known, since {JINJA}"), field);
        return;
    }
    let settings = inherited(&holders, "freshness");
    settings.iter().for_each(|keys| keys.documentation("build_after"));
    let filter: Vec<_> =
        nearest(&settings, "filter").and_then(|field| field.text().map(str::to_owned)).into_iter().collect();
    let column = loaded_at_field.and_then(|field| field.spelling()).filter(|name| !name.contains(['(', ':', '{']));

    for (key, level) in [("warn_after", Level::Warning), ("error_after", Level::Error)] {
        let limits = inherited(&settings, key);
        let (count, period) = match (nearest(&limits, "count"), nearest(&limits, "period")) {
            (Some(count), Some(period)) => (count, period),
            // A limit with neither key is off.
            (None, None) => continue,
            _ => {
                let reason = format!("`{key}` needs both `count` and `period`");
                table.add_unenforced_because(key, None, reason, &limits[0].field);
                continue;
            }
        };
        let minutes = period.choice(&[("minute", 1), ("hour", 60), ("day", 1440)]);
        let max_age = || TimeDelta::try_minutes(i64::try_from(count.count()?).ok()?.checked_mul(minutes?)?);
        let check = match column.zip(max_age()) {
            Some((column, max_age)) => {
                let rule = Aggregate::Freshness { column: column.to_owned(), max_age, reference: None, zone: None };
                data_tests::add(key, Rule::Aggregate(rule), &filter, &limits[0].field, table)
            }
            None => table.add_unrunnable(
                key,
                None,
                "freshness needs a plain column under `loaded_at_field`",
                &limits[0].field,
            ),
        };
        check.severity = Some(level);
    }
}

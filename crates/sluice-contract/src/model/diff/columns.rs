//! Changes to a dataset's columns: which there are, their types, and what they mean.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};

use super::change::{ChangeKind, Changes, Impact};
use crate::model::{ColumnMeaning, Dataset, Lax, SchemaColumn, SchemaMatch, closest};

type Declared<'a> = IndexMap<&'a str, &'a SchemaColumn>;

/// Records the changes to a dataset's columns, and returns the names of those that were removed or renamed.
pub fn compare<'a>(old: &'a Dataset, new: &Dataset, changes: &mut Changes) -> HashSet<&'a str> {
    fn declared(dataset: &Dataset) -> Declared<'_> {
        dataset
            .schema()
            .into_iter()
            .flat_map(|schema| &schema.columns)
            .map(|column| (column.name.as_str(), column))
            .collect()
    }
    let (before, after) = (declared(old), declared(new));
    let removed: IndexSet<_> = before.keys().copied().filter(|name| !after.contains_key(name)).collect();
    let mut added: IndexSet<_> = after.keys().copied().filter(|name| !before.contains_key(name)).collect();
    let is_one_for_one = removed.len() == added.len();
    for (index, (name, column)) in before.iter().enumerate() {
        let at_same_index = after
            .get_index(index)
            .filter(|(_, other)| is_one_for_one && other.types == column.types)
            .map(|(other, _)| *other);
        let successor = || {
            at_same_index
                .filter(|other| added.contains(other))
                .or_else(|| closest(name, added.iter().copied().take(100)).filter(|_| is_one_for_one))
        };
        match after.get(name) {
            Some(retained) => compare_types(column, retained, changes),
            None => match successor() {
                Some(other) => {
                    added.shift_remove(other);
                    let change =
                        changes.add(Impact::Replaced, format!("column {name}"), &format!("is renamed to {other}"));
                    change.kind = ChangeKind::Renamed;
                    change.set_values(Some(name), Some(other));
                }
                None => changes
                    .add(Impact::Loosened, format!("column {name}"), "is removed")
                    .set_values(Some(&type_of(column)), None),
            },
        }
    }
    let was_closed = old.schema().is_some_and(|schema| schema.matching.complete);
    for column in added.iter().map(|name| after[name]) {
        // If undeclared columns were allowed, batches may already have had a column with this name and another type.
        let impact = if (column.optional || new.records) && was_closed { Impact::Added } else { Impact::Tightened };
        let predicate = format!(
            "is new, {} and of type {}",
            if column.optional || new.records { "optional" } else { "required" },
            type_of(column)
        );
        changes.add(impact, format!("column {}", column.name), &predicate).set_values(None, Some(&type_of(column)));
    }
    compare_layout((old, &before), (new, &after), changes);

    let described: IndexSet<_> = old.columns.keys().chain(new.columns.keys()).collect();
    for name in described.into_iter().filter(|name| {
        !removed.contains(name.as_str()) && (before.contains_key(name.as_str()) || !after.contains_key(name.as_str()))
    }) {
        let [earlier, later] = [old, new].map(|dataset| dataset.columns.get(name).cloned().unwrap_or_default());
        compare_meaning(name, &earlier, &later, changes);
    }
    removed.into_iter().collect()
}

fn type_of(column: &SchemaColumn) -> String {
    Some(column.type_names()).filter(|names| !names.is_empty()).unwrap_or_else(|| "any".to_owned())
}

fn compare_types(before: &SchemaColumn, after: &SchemaColumn, changes: &mut Changes) {
    let takes_all_of = |wide: &SchemaColumn, narrow: &SchemaColumn| {
        let takes = |kind: &crate::model::DeclaredType| match &kind.meaning {
            Some(meaning) => wide.known_types().any(|wider| wider.admits(meaning)),
            None => wide.types.contains(kind),
        };
        wide.types.is_empty() || !narrow.types.is_empty() && narrow.types.iter().all(takes)
    };
    if let Some(impact) = Impact::of(!takes_all_of(before, after), !takes_all_of(after, before)) {
        let (was, is) = (type_of(before), type_of(after));
        changes
            .add(impact, format!("column {}", after.name), &format!("is retyped from {was} to {is}"))
            .set_values(Some(&was), Some(&is));
    }
}

/// Records changes to how strictly the schema is matched, and to the order of the columns.
fn compare_layout((old, before): (&Dataset, &Declared), (new, after): (&Dataset, &Declared), changes: &mut Changes) {
    let Some((earlier, later)) =
        old.schema().zip(new.schema()).map(|(earlier, later)| (earlier.matching, later.matching))
    else {
        return;
    };
    let demands = |matching: SchemaMatch| {
        [
            ("that there are no other columns", matching.complete),
            ("the order of the columns", matching.in_order),
            ("the letter case of names", matching.case_sensitive_colnames),
            ("the letter case of type names", matching.case_sensitive_dtypes),
            ("whole type names", matching.full_match_dtypes),
            ("the exact widths of types", matching.exact_widths),
        ]
    };
    for ((what, was), (_, is)) in demands(earlier).into_iter().zip(demands(later)) {
        if let Some(impact) = Impact::of(was && !is, is && !was) {
            changes.add(impact, "the schema", &format!("{} demands {what}", if is { "now" } else { "no longer" }));
        }
    }
    let shared = |these: &Declared, those: &Declared| {
        these.keys().filter(|name| those.contains_key(*name)).copied().collect::<Vec<_>>().join(", ")
    };
    let (was, is) = (shared(before, after), shared(after, before));
    // Without a header, a column is identified only by its position.
    let has_moved =
        || before.keys().enumerate().any(|(index, name)| after.get_index_of(name).is_some_and(|now| now != index));
    if old.read.header == Some(false) && has_moved() || earlier.in_order && later.in_order && was != is {
        changes.add(Impact::Replaced, "the order of the columns", "changes").set_values(Some(&was), Some(&is));
    }
}

fn compare_meaning(name: &str, earlier: &ColumnMeaning, later: &ColumnMeaning, changes: &mut Changes) {
    use Impact::{Added, Cosmetic, Loosened, Replaced, Tightened};
    let of = |what: &str| format!("the {what} of {name}");
    changes.compare_value(
        of("description"),
        earlier.description.as_deref(),
        later.description.as_deref(),
        [Cosmetic; 3],
    );
    changes.compare_value(of("unit"), earlier.unit.as_deref(), later.unit.as_deref(), [Added, Loosened, Loosened]);
    changes.compare_value(
        of("concept"),
        earlier.concept.as_deref(),
        later.concept.as_deref(),
        [Added, Loosened, Loosened],
    );
    let [was, is] = [earlier, later].map(|meaning| meaning.coerce.map(|coercion| coercion.to_string()));
    changes.compare_value(of("coercion"), was.as_deref(), is.as_deref(), [Replaced; 3]);
    let laxity = |meaning: &ColumnMeaning| meaning.lax.map_or(1, |lax| if lax == Lax::None { 0 } else { 2 });
    let impact = Impact::of(laxity(later) >= laxity(earlier), laxity(later) <= laxity(earlier)).unwrap_or(Replaced);
    let [was, is] = [earlier, later]
        .map(|meaning| Lax::NAMED.into_iter().find(|(_, lax)| meaning.lax == Some(*lax)).map(|(name, _)| name));
    changes.compare_value(of("lax reading"), was, is, [impact; 3]);

    let subject = format!("column {name}");
    match (earlier.optional, later.optional) {
        (false, true) => _ = changes.add(Loosened, &subject, "may now be left out"),
        (true, false) => _ = changes.add(Tightened, &subject, "must now be there"),
        _ => {}
    }
    match (earlier.sensitive, later.sensitive) {
        (false, true) => _ = changes.add(Added, &subject, "is now sensitive, and masked in reports"),
        (true, false) => _ = changes.add(Loosened, &subject, "is no longer sensitive, and shows in reports"),
        _ => {}
    }
}

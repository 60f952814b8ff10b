//! Decides which of a sample's unique sets of columns are keys, and not unique by chance.

use sluice_contract::model::ColumnType;
use sluice_engine::profile::{ColumnProfile, Profile, UniqueSet};

use super::Evidence;
use super::columns::{is_counter, is_identifier, last_word};

const KEY_WORDS: [&str; 3] = ["id", "key", "uuid"];
const MAX_SINGLE_KEYS: usize = 3;
/// The rows that it takes to believe a column which has the place or the name of a key.
const SOME_ROWS: u64 = 20;
/// The rows that it takes to believe any column of codes.
const MANY_ROWS: u64 = 1000;

pub struct Key {
    pub columns: Vec<String>,
    pub evidence: Evidence,
    pub basis: String,
}

/// Returns the keys that the sample gives strong evidence for, or else the best guess.
pub fn choose(profile: &Profile) -> Vec<Key> {
    let column =
        |name: &String| profile.columns.iter().find(|column| column.name == *name).expect("sets are of its columns");
    let rated = profile.unique_sets.iter().filter_map(|set| {
        let columns: Vec<_> = set.columns.iter().map(column).collect();
        let (evidence, reason) = rate(set, &columns, profile)?;
        Some((set, columns, evidence, reason))
    });
    let mut rated: Vec<_> = rated.collect();
    // Among equally good sets, a number that may be a measurement makes the least likely key.
    rated.sort_by(|one, other| {
        let [rank, other_rank] = [one, other].map(|(_, columns, evidence, _)| {
            let measurements = columns.iter().filter(|column| may_be_measurement(column)).count();
            (std::cmp::Reverse(*evidence), columns.len(), if columns.len() > 1 { measurements } else { 0 })
        });
        let by_repeats = other.0.expected_repeats.total_cmp(&one.0.expected_repeats);
        rank.cmp(&other_rank).then(other.0.is_leading.cmp(&one.0.is_leading)).then(by_repeats)
    });

    let is_single = |(set, _, evidence, _): &&(&UniqueSet, Vec<_>, Evidence, _)| {
        set.columns.len() == 1 && *evidence == Evidence::Strong
    };
    let mut chosen: Vec<_> = rated.iter().filter(is_single).take(MAX_SINGLE_KEYS).collect();
    // A row number says nothing about the rows, so the table may have a key of its own too.
    if chosen.iter().all(|(_, columns, ..)| may_be_measurement(columns[0])) {
        chosen.extend(rated.iter().find(|candidate| !is_single(candidate)));
    }
    let key = |(set, _, evidence, reason): &(&UniqueSet, Vec<_>, Evidence, String)| Key {
        columns: set.columns.clone(),
        evidence: *evidence,
        basis: format!("Unique in {} rows, {reason}", profile.rows),
    };
    chosen.into_iter().map(key).collect()
}

fn may_be_measurement(column: &ColumnProfile) -> bool {
    column.kind.is_numeric() && !is_identifier(column) && !is_counter(column)
}

/// Returns the evidence that a unique set is a key and the reason, or `None` if nothing speaks for it.
fn rate(set: &UniqueSet, columns: &[&ColumnProfile], profile: &Profile) -> Option<(Evidence, String)> {
    // With x repeats to expect, the chance of none is e to the power of -x. That must be about 5% for the first columns,
    // and under 1% over all other sets together.
    let needed = if set.is_leading { 3.0 } else { 5.0 + (set.tried as f64).ln() };
    if set.expected_repeats >= needed {
        return Some((Evidence::Strong, format!("where chance would give about {:.0} repeats", set.expected_repeats)));
    }
    let by_chance = || "which may be chance".to_owned();
    let [column] = columns else {
        return Some((
            if set.is_leading || set.expected_repeats >= 3.0 { Evidence::Fair } else { Evidence::Weak },
            by_chance(),
        ));
    };
    let has_key_name = |column: &&ColumnProfile| KEY_WORDS.contains(&last_word(&column.name).as_str());
    let is_named_as_key = profile.columns.iter().find(has_key_name).is_some_and(|first| first.name == column.name);
    let is_bare_name = KEY_WORDS.contains(&column.name.to_lowercase().as_str());
    let has_fixed_length = |(least, most): (i128, i128)| least >= 10_000 && least.ilog10() == most.ilog10();
    let is_code = column.is_code_like || column.kind == ColumnType::Binary || is_identifier(column);
    let is_first_code =
        set.is_leading && (is_code || column.kind.is_numeric() && column.range.is_some_and(has_fixed_length));
    Some(match profile.rows {
        rows if is_named_as_key && (set.is_leading || is_bare_name || rows >= SOME_ROWS) => {
            (Evidence::Strong, "and named like a key".to_owned())
        }
        SOME_ROWS.. if is_first_code => (Evidence::Strong, "and the first column".to_owned()),
        MANY_ROWS.. if is_code => (Evidence::Strong, "and holds codes".to_owned()),
        _ if is_first_code || is_named_as_key => (Evidence::Fair, by_chance()),
        SOME_ROWS.. if is_code || set.is_leading && !column.kind.is_numeric() => (Evidence::Fair, by_chance()),
        _ if set.is_leading && !column.kind.is_numeric() => (Evidence::Weak, by_chance()),
        _ => return None,
    })
}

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
/// The rows that it takes to believe any first column of text, or the only column that could be the key.
const ENOUGH_ROWS: u64 = 200;
/// The share of rows that chance would repeat, from which a key's combinations count as dense.
const DENSE: f64 = 0.15;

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
    let is_only_candidate =
        chosen.iter().all(|(_, columns, evidence, _)| *evidence != Evidence::Strong || may_be_measurement(columns[0]));
    let mut keys = Vec::new();
    for (set, columns, evidence, reason) in chosen {
        let key = |columns, evidence, reason: &str| Key {
            columns,
            evidence,
            basis: format!("Unique in {} rows, {reason}", profile.rows),
        };
        let is_sparse = !set.is_leading && set.expected_repeats < DENSE * profile.rows as f64;
        match (&columns[..], evidence) {
            ([only], Evidence::Fair) if is_only_candidate && is_code(only) && profile.rows >= ENOUGH_ROWS => {
                keys.push(key(set.columns.clone(), Evidence::Strong, "and the only column of codes that is"));
            }
            // A sample cannot tell a sparse key from a combination that repeats rarely, as a flight number does.
            ([_, _, ..], Evidence::Strong)
                if is_sparse && (columns.len() == 3 || narrowing_column(set, profile).is_some()) =>
            {
                if let Some(further) = narrowing_column(set, profile).filter(|_| columns.len() == 2) {
                    keys.push(key(
                        [&set.columns[..], std::slice::from_ref(further)].concat(),
                        Evidence::Strong,
                        reason,
                    ));
                }
                keys.push(key(set.columns.clone(), Evidence::Fair, "but may repeat now and then"));
            }
            _ => keys.push(key(set.columns.clone(), *evidence, reason)),
        }
    }
    keys
}

/// Returns a further column with a short list of codes, which makes a rare repeat of the set rarer still.
fn narrowing_column<'p>(set: &UniqueSet, profile: &'p Profile) -> Option<&'p String> {
    let has_few_codes =
        |column: &&ColumnProfile| column.nulls == 0 && column.counts.as_ref().is_some_and(|counts| counts.len() > 1);
    profile.columns.iter().filter(has_few_codes).map(|column| &column.name).find(|name| !set.columns.contains(name))
}

fn is_code(column: &ColumnProfile) -> bool {
    column.is_code_like || column.kind == ColumnType::Binary || is_identifier(column)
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
    let has_key_name = |name: &String| KEY_WORDS.contains(&last_word(name).as_str());
    // Of several identifiers, the others refer to other tables. The table's own is the one that counts up, or else the first.
    let counts_up = |set: &&UniqueSet| set.expected_repeats >= (DENSE * profile.rows as f64).max(1.0);
    let mut named_sets =
        profile.unique_sets.iter().filter(|set| set.columns.len() == 1 && has_key_name(&set.columns[0]));
    let own_identifier = named_sets.find(counts_up).map(|set| &set.columns[0]);
    let is_counted = own_identifier == Some(&column.name);
    let own_identifier =
        own_identifier.or(profile.columns.iter().map(|column| &column.name).find(|name| has_key_name(name)));
    let is_named_as_key = own_identifier == Some(&column.name);
    let is_reference = has_key_name(&column.name) && !is_named_as_key;
    let is_bare_name = KEY_WORDS.contains(&column.name.to_lowercase().as_str());
    let has_fixed_length = |(least, most): (i128, i128)| least >= 10_000 && least.ilog10() == most.ilog10();
    let is_code = is_code(column);
    let is_first_code =
        set.is_leading && (is_code || column.kind.is_numeric() && column.range.is_some_and(has_fixed_length));
    Some(match profile.rows {
        rows if is_named_as_key && (set.is_leading || is_bare_name || is_counted || rows >= SOME_ROWS) => {
            (Evidence::Strong, "and named like a key".to_owned())
        }
        _ if is_reference => (Evidence::Weak, by_chance()),
        ENOUGH_ROWS.. if set.is_leading && column.kind.is_text() => {
            (Evidence::Strong, "and the first column".to_owned())
        }
        SOME_ROWS.. if is_first_code => (Evidence::Strong, "and the first column".to_owned()),
        MANY_ROWS.. if is_code => (Evidence::Strong, "and holds codes".to_owned()),
        _ if is_first_code || is_named_as_key => (Evidence::Fair, by_chance()),
        SOME_ROWS.. if is_code || set.is_leading && !column.kind.is_numeric() => (Evidence::Fair, by_chance()),
        _ if set.is_leading && !column.kind.is_numeric() => (Evidence::Weak, by_chance()),
        _ => return None,
    })
}

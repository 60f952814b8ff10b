//! Detects format drift by comparing a delivery's format profile with that of the last accepted delivery.

use std::collections::HashMap;
use std::io;

use serde_json::{Value, json};
use sluice_contract::model::rules::stateful::{FORMAT_DRIFT, FeedRule};
use sluice_contract::model::{Check, ColumnType, Level, Origin, Plan, Position, Rule, ValueKind, digest_of};
use sluice_contract::report::state::FormatProfile;
use sluice_contract::report::{Compression, Findings, Format, Outcome};

use crate::input::{Batch, Part, Reader, Request, Stop};
use crate::{Control, EngineError, with_redetection};

/// A change in these options is severe, because a consumer who loads the raw bytes would get different values.
const VALUE_FORMAT_OPTIONS: [&str; 5] = ["decimal", "thousands", "date_format", "time_format", "other_negatives"];
/// These options are read from the report's notices.
#[rustfmt::skip]
const OPTIONS_FROM_NOTICES: [&str; 13] = [
    "exact_header", "other_negatives", "trim", "null_values", "skip_empty_rows", "quote", "escape", "skip_footer",
    "skip_underline", "skip_end_mark", "number_unnamed_columns", "round_sheet_numbers", "skip_empty_files",
];
/// A batch may not show these options by chance, so only their appearance counts as a change.
#[rustfmt::skip]
const INCIDENTAL_OPTIONS: [&str; 9] = [
    "trim", "null_values", "skip_empty_rows", "line_end", "quote", "escape", "number_unnamed_columns",
    "round_sheet_numbers", "skip_empty_files",
];

/// Collects the options with which the batch was read, leaving out those that have their default value.
pub fn format_profile_of(
    findings: &Findings,
    format: Option<Format>,
    compression: Option<Compression>,
) -> FormatProfile {
    let (read, mut profile) = (json!(findings.read), FormatProfile::new());
    let mut add = |option: &str, column: Option<&str>, value: &Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let is_default = matches!(
            (option, &*text),
            (_, "null" | "false" | "0" | "" | "iso" | "utf-8" | "[\"true\"]") | ("decimal", ".")
        );
        if !is_default {
            profile.insert(column.map_or_else(|| option.to_owned(), |column| format!("{option}:{column}")), text);
        }
    };
    add("format", None, &json!(format));
    add("compression", None, &json!(compression));
    for option in ["encoding", "bom", "line_end", "delimiter", "skip_lines", "skip_empty_columns", "trim"] {
        add(option, None, &read[option]);
    }
    for (column, options) in read["columns"].as_object().into_iter().flatten() {
        ["decimal", "thousands", "date_format", "time_format", "true_values"]
            .iter()
            .for_each(|option| add(option, Some(column), &options[option]));
    }
    for notice in findings.notices.iter().filter(|notice| OPTIONS_FROM_NOTICES.contains(&&*notice.kind)) {
        add(&notice.kind, notice.column.as_deref(), &json!(true));
    }
    profile
}

/// Splits a profile key, `option` or `option:column`, into its parts.
fn split_key(key: &str) -> (&str, Option<&str>) {
    key.split_once(':').map_or((key, None), |(option, column)| (option, Some(column)))
}

/// Maps each heading that the contract does not know to the digest that replaces it in the feed's history.
pub fn digests_of_unknown_headings(plan: &Plan, findings: &Findings) -> HashMap<String, String> {
    let known = plan.known_columns();
    findings
        .columns
        .iter()
        .filter(|name| !known.contains(name))
        .map(|name| (name.clone(), digest_of(name.as_bytes())))
        .collect()
}

pub fn with_columns_renamed(profile: &FormatProfile, names: &HashMap<String, String>) -> FormatProfile {
    let renamed = |key: &String| {
        let (option, column) = split_key(key);
        column.and_then(|column| names.get(column)).map_or_else(|| key.clone(), |name| format!("{option}:{name}"))
    };
    profile.iter().map(|(key, value)| (renamed(key), value.clone())).collect()
}

/// For an option that only some values reveal, returns a test of whether a cell would have revealed it.
fn evidence_test_for(key: &str, before: &str) -> Option<fn(&str) -> bool> {
    Some(match split_key(key).0 {
        "decimal" => |cell| cell.contains('.'),
        "thousands" => {
            |cell| cell.trim_start_matches(['-', '+', ' ']).bytes().take_while(u8::is_ascii_digit).count() > 3
        }
        "other_negatives" => |cell| cell.trim_start().starts_with('-'),
        // Without leading zeros, most dates and times are still written as in ISO 8601.
        "date_format" | "time_format" if before == "%Y-%m-%d" || before.starts_with("%H") => {
            |cell| cell.split(['-', ' ', 'T']).any(|field| field.starts_with('0'))
        }
        "date_format" | "time_format" => |cell| cell.contains(|character: char| character.is_ascii_digit()),
        "true_values" => |cell| ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(cell.trim())),
        "encoding" if !before.starts_with("utf-16") => |cell| !cell.is_ascii(),
        _ => return None,
    })
}

/// Compares two format profiles and returns the drift check with its outcome. Options for which the batch has no
/// evidence either way are copied from `before` into `now`.
pub fn compare<'a>(
    (before, now): (&FormatProfile, &mut FormatProfile),
    plan: &Plan,
    (parts, request): (&'a [Part], &Request<'a>),
    control: &Control,
) -> Result<(Check, Outcome), EngineError> {
    let (stated, is_same_format) = (json!(plan.dataset.read), before.get("format") == now.get("format"));
    let is_stated = |key: &str| {
        let (option, column) = split_key(key);
        !stated[option].is_null() || column.is_some_and(|column| !stated["columns"][column][option].is_null())
    };
    let is_severe = |key: &str| VALUE_FORMAT_OPTIONS.contains(&split_key(key).0);
    let is_changed = |key: &&String| before.get(*key) != now.get(*key) && !is_stated(key);
    let mut changed: Vec<_> = now
        .keys()
        .filter(is_changed)
        .filter(|key| is_same_format || *key == "format" || is_severe(key))
        .cloned()
        .collect();

    let gone = before.iter().filter(|(key, _)| is_same_format && !now.contains_key(*key) && !is_stated(key));
    let (mut missing_options, mut carried) = (Vec::new(), Vec::new());
    for (key, value) in gone {
        match evidence_test_for(key, value) {
            Some(test) => missing_options.push(MissingOption { key, test }),
            None if INCIDENTAL_OPTIONS.contains(&split_key(key).0) => carried.push(key),
            None => changed.push(key.clone()),
        }
    }
    let without_evidence = without_evidence(&missing_options, parts, request, control)?;
    changed.extend(
        missing_options
            .iter()
            .filter(|missing| !without_evidence.contains(&missing.key))
            .map(|missing| missing.key.clone()),
    );
    now.extend(carried.into_iter().chain(without_evidence).map(|key| (key.clone(), before[key].clone())));

    changed.sort_by_key(|key| !is_severe(key));
    let describe = |key: &String| {
        let [was, is] = [before, now]
            .map(|profile| profile.get(key).map_or_else(|| "plain".to_owned(), |value| format!("{value:?}")));
        let (option, column) = split_key(key);
        format!(
            "`{option}`{} is {is}, and was {was}",
            column.map(|column| format!(" of `{column}`")).unwrap_or_default()
        )
    };
    let only_warns =
        changed.first().is_some_and(|key| !is_severe(key)) || plan.scope.waived.iter().any(|id| id == FORMAT_DRIFT);
    let check = Check {
        severity: Some(if only_warns { Level::Warning } else { Level::Error }),
        subject: changed.first().and_then(|key| split_key(key).1).map(str::to_owned),
        dimension: "consistency".to_owned(),
        ..Check::plain(
            FORMAT_DRIFT.to_owned(),
            FORMAT_DRIFT,
            Rule::Feed(FeedRule::SameFormat),
            Origin::Step,
            String::new(),
            Position::START,
        )
    };
    Ok((check, Outcome::of_table(crate::kernel::join_differences(changed.iter().map(describe).collect()))))
}

/// An option of the last delivery that was not detected in this one, with the test for a cell that would reveal it.
#[derive(Clone, Copy)]
struct MissingOption<'a> {
    key: &'a String,
    test: fn(&str) -> bool,
}

/// Returns the missing options that no cell could have revealed. It reads the batch again as text to find them.
fn without_evidence<'a, 'd>(
    missing_options: &[MissingOption<'d>],
    parts: &'a [Part],
    request: &Request<'a>,
    control: &Control,
) -> Result<Vec<&'d String>, EngineError> {
    static TEXT: ColumnType = ColumnType::String;
    if missing_options.is_empty() {
        return Ok(Vec::new());
    }
    let mut request = Request { wants_all: true, conversions: Default::default(), ..request.clone() };
    request.declared.values_mut().for_each(|types| *types = vec![&TEXT]);
    request.expected =
        missing_options.iter().filter_map(|missing| Some((split_key(missing.key).1?, ValueKind::Text))).collect();
    let search = |reader: &dyn Reader| {
        let (mut open, mut cursor) = (missing_options.to_vec(), reader.start());
        while !open.is_empty()
            && let Some(block) = reader.cut(cursor)?
        {
            control.check_cancelled()?;
            for (heading, cells) in reader.layout().columns.iter().zip(reader.decode(&block)?.columns) {
                let Some(cells) = cells.filter(|_| heading.kind == TEXT) else { continue };
                let texts = cells.series.str().map_err(io::Error::other)?;
                open.retain(|missing| {
                    split_key(missing.key).1.is_some_and(|column| column != heading.name)
                        || !texts.iter().flatten().any(missing.test)
                });
            }
            cursor = block.next;
        }
        Ok::<_, Stop>(open.into_iter().map(|missing| missing.key).collect())
    };
    Ok(with_redetection(&mut Batch::of(parts), &request, search)?.unwrap_or_default())
}

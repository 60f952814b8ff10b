//! Methods that need a reference, or the feed's history.

use std::ops::RangeInclusive;

use bigdecimal::ToPrimitive;

use super::{Lowered, METHOD_DEFAULTS, Method, NULLS_FOLLOW_NA_PASS, NULLS_IRRELEVANT, per_column};
use crate::model::calendar::read_date;
use crate::model::document::field::{Field, Mapping, all};
use crate::model::rules::stateful::{
    FeedRule, ForeignKey, LikeHistory, Ratio, ReferenceName, Restatement, ValueChange, Volume,
};
use crate::model::sql::SqlCondition;
use crate::model::{Rule, label_problem};

pub const METHODS: &[Method] = &[
    Method {
        name: "col_vals_in_reference",
        summary: "The value is in `column` of a reference. With as many of `column` as `columns`, they form one key.",
        required: &["columns", "reference"],
        optional: &["column", "na_pass"],
        nulls: NULLS_FOLLOW_NA_PASS,
        dimension: "consistency",
        example: ("columns: bid, reference: {this_batch: true}, column: price", 4),
        lower: in_reference,
    },
    Method {
        name: "no_silent_restatement",
        summary: "The value is the one that was accepted for its key, unless that was provisional or the row restates it.",
        required: &["key", "columns"],
        optional: &["final_when", "restated_when"],
        nulls: "Are values like any other. An unknown `final_when` is true, and an unknown `restated_when` false.",
        dimension: "consistency",
        example: ("key: id, columns: bid", 1),
        lower: restatement,
    },
    Method {
        name: "col_vals_change",
        summary: "The value has neither jumped nor stood still too long, compared with its key's in the partitions before.",
        required: &["key", "columns"],
        optional: &["max_change", "max_unchanged"],
        nulls: "Pass, and so does a value whose key is new or had a null.",
        dimension: "consistency",
        example: ("key: id, columns: bid, max_change: 0.1, max_unchanged: 3", 0),
        lower: value_change,
    },
    Method {
        name: LikeHistory::METHOD,
        summary: "The batch's profile is within the usual range of the feed's earlier partitions.",
        required: &[],
        optional: &["columns", "window", "min_history", "sensitivity"],
        nulls: "Their share is one of the figures.",
        dimension: "consistency",
        example: ("", 0),
        lower: like_history,
    },
    Method {
        name: "row_count_vs_history",
        summary: "The row count is within `ratio` of the median of the last accepted deliveries, with `segments` in each.",
        required: &["ratio"],
        optional: &["window", "min_history", "month_end", "quarter_end", "dates"],
        nulls: NULLS_IRRELEVANT,
        dimension: "volume",
        example: ("ratio: [0.8, 1.25], quarter_end: [2, 5]", 1),
        lower: volume,
    },
    Method {
        name: "not_resent",
        summary: "No delivery with the same bytes was accepted for another partition.",
        nulls: NULLS_IRRELEVANT,
        dimension: "timeliness",
        example: ("", 0),
        lower: |arguments| feed_rule(arguments, Some(FeedRule::NotResent)),
        ..METHOD_DEFAULTS
    },
];

fn refuse_arguments(arguments: &Mapping, keys: &[&str]) {
    for field in keys.iter().filter_map(|key| arguments.get(key)) {
        field.report(field.key_error(format!("`{}` takes no `{}`", arguments.field.name, field.name)));
    }
}

fn non_empty_names(field: &Field) -> Option<Vec<String>> {
    let names = field.names()?;
    if names.is_empty() { field.refuse(field.error(format!("`{}` names no column", field.name))) } else { Some(names) }
}

/// Reads a step's `reference`. `Some(None)` means the batch itself.
fn reference(field: &Field) -> Option<Option<ReferenceName>> {
    let name = |field: Field| {
        let name = field.spelling()?;
        label_problem(name)
            .map_or(Some(name.to_owned()), |problem| field.refuse(field.error(format!("the name {problem}"))))
    };
    if !field.is_mapping() {
        return name(field.clone()).map(|name| Some(ReferenceName::Plain(name)));
    }
    let keys = field.mapping()?;
    if keys.flag("this_batch", false) {
        keys.refuse_unknown("key", &["this_batch"]);
        return Some(None);
    }
    keys.refuse_unknown("key", &["contract", "dataset", "version", "this_batch"]);
    let (dataset, version) = (keys.get("dataset").and_then(name), keys.get("version").and_then(name));
    Some(Some(ReferenceName::Feed { contract: name(keys.require("contract")?)?, dataset, version }))
}

fn in_reference(arguments: &Mapping) -> Option<Lowered> {
    let (reference, nulls_pass) =
        (arguments.require("reference").and_then(|field| reference(&field)), arguments.flag("na_pass", false));
    let columns = arguments.get("columns")?;
    let field = arguments.get("column").unwrap_or(columns.clone());
    let (columns, targets, reference) = (columns.names()?, non_empty_names(&field)?, reference?);
    let key = ForeignKey { columns, reference, targets, nulls_pass };
    match key.targets.len() {
        1 => per_column(move |column| Rule::ForeignKey(ForeignKey { columns: vec![column], ..key.clone() })),
        count if count == key.columns.len() => Some(Lowered::Once(Rule::ForeignKey(key))),
        _ => field.refuse(field.expected("one column, or as many as `columns`")),
    }
}

fn restatement(arguments: &Mapping) -> Option<Lowered> {
    refuse_arguments(arguments, &["segments"]);
    let [final_when, restated_when] =
        ["final_when", "restated_when"].map(|key| SqlCondition::read(&arguments.get(key)?));
    let key = non_empty_names(&arguments.require("key")?)?;
    per_column(move |column| {
        let (key, final_when, restated_when) = (key.clone(), final_when.clone(), restated_when.clone());
        Rule::Restatement(Box::new(Restatement { key, column, final_when, restated_when }))
    })
}

fn count_in(arguments: &Mapping, key: &str, allowed: RangeInclusive<usize>) -> Option<usize> {
    let field = arguments.get(key)?;
    let count = usize::try_from(field.count()?).ok().filter(|count| allowed.contains(count));
    count.or_else(|| field.refuse(field.expected(&format!("from {} to {}", allowed.start(), allowed.end()))))
}

fn value_change(arguments: &Mapping) -> Option<Lowered> {
    refuse_arguments(arguments, &["segments"]);
    if arguments.get("max_change").or(arguments.get("max_unchanged")).is_none() {
        arguments.field.report(arguments.field.key_error("`col_vals_change` needs `max_change` or `max_unchanged`"));
    }
    let max_change = arguments.get("max_change").and_then(|field| field.non_negative().cloned());
    let max_unchanged = count_in(arguments, "max_unchanged", 1..=ValueChange::MAX_UNCHANGED);
    let key = non_empty_names(&arguments.require("key")?)?;
    per_column(move |column| {
        Rule::Change(Box::new(ValueChange { key: key.clone(), column, max_change: max_change.clone(), max_unchanged }))
    })
}

fn like_history(arguments: &Mapping) -> Option<Lowered> {
    const MIN_HISTORY: usize = 3;
    let default = LikeHistory::DEFAULT;
    let window = count_in(arguments, "window", MIN_HISTORY..=Volume::MAX_WINDOW).unwrap_or(default.window);
    let min_history =
        count_in(arguments, "min_history", MIN_HISTORY..=window).unwrap_or(window.min(default.min_history));
    let sensitivity = |field: Field| {
        let levels = [("low", 0.5), ("medium", 1.0), ("high", 2.0)];
        match field.literal().and_then(|literal| literal.as_text()) {
            Some(_) => field.choice(&levels),
            None => (field.number()?.to_f64().filter(|factor| (0.1..=10.0).contains(factor)))
                .or_else(|| field.refuse(field.expected("from 0.1 to 10, or low, medium or high"))),
        }
    };
    let sensitivity = arguments.get("sensitivity").and_then(sensitivity).unwrap_or(default.sensitivity);
    let columns = arguments.get("columns").and_then(|field| field.names());
    feed_rule(arguments, Some(FeedRule::LikeHistory(LikeHistory { columns, window, min_history, sensitivity })))
}

fn feed_rule(arguments: &Mapping, rule: Option<FeedRule>) -> Option<Lowered> {
    refuse_arguments(arguments, &["when", "valid_rows_only"]);
    Some(Lowered::Once(Rule::Feed(rule?)))
}

fn ratio(field: &Field) -> Option<Ratio> {
    let ends = all(field.list()?.iter().map(|end| end.non_negative().cloned()))?;
    let ratio = Ratio::try_from(ends).ok().filter(|[low, high]| low <= high);
    ratio.or_else(|| {
        field.refuse(field.error(format!("`{}` must be [low, high]", field.name)).suggest("write [0.8, 1.25]"))
    })
}

fn volume(arguments: &Mapping) -> Option<Lowered> {
    let count = |key, most| count_in(arguments, key, 1..=most);
    let window = count("window", Volume::MAX_WINDOW).unwrap_or(20);
    let (named, min_history) = (arguments.inner("dates"), count("min_history", window).unwrap_or(window.min(3)));
    let dates = named
        .iter()
        .flat_map(Mapping::fields)
        .filter_map(|day| Some((read_date(day.name, &day)?, ratio(&day)?)))
        .collect();
    let [month_end, quarter_end] = ["month_end", "quarter_end"].map(|key| ratio(&arguments.get(key)?));
    let usual = arguments.require("ratio").and_then(|field| ratio(&field));
    let volume = usual.map(|ratio| Volume { ratio, month_end, quarter_end, dates, window, min_history });
    feed_rule(arguments, volume.map(|volume| FeedRule::Volume(volume.into())))
}

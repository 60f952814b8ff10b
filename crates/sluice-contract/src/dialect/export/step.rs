//! Converts a rule back to the native step that lowers to it.

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::values::{number, value};
use super::{ExportResult, pruned};
use crate::model::rules::layout::{LayoutRule, NameMatch};
use crate::model::rules::outliers::{OutlierMethod, OutlierRule};
use crate::model::rules::stateful::{FeedRule, Ratio, Volume};
use crate::model::rules::target::ScoreName;
use crate::model::rules::text::TextTest;
use crate::model::{
    Aggregate, CellTest, ColumnType, Columns, Dataset, KeyCount, Leeway, Limit, Measure, Metric, NullPolicy, Operand,
    OrderRule, Rule, SchemaMatch, SchemaRule, Statistic, Summary, Tolerance, Unit,
};

pub struct Step {
    pub method: String,
    /// The arguments that differ from their defaults.
    pub arguments: Value,
}

impl Step {
    pub fn new(method: impl Into<String>, mut arguments: Value) -> Self {
        arguments.as_object_mut().into_iter().for_each(|members| members.retain(|_, member| !member.is_null()));
        Self { method: method.into(), arguments }
    }

    /// Adds the options that are neither null nor empty.
    pub fn with(mut self, options: Value) -> Self {
        super::merge(&mut self.arguments, &pruned(options));
        self
    }

    pub fn into_value(self) -> Value {
        json!({self.method: self.arguments})
    }
}

/// Returns `None` for false, which is serialised as null and so left out of the output.
pub fn flag(is_set: bool) -> Option<bool> {
    is_set.then_some(true)
}

pub fn from_rule(rule: &Rule, dataset: &Dataset) -> ExportResult<Step> {
    let subset = |columns: &Columns| if let Columns::Named(names) = columns { json!(names) } else { Value::Null };
    Ok(match rule {
        Rule::Cell { column, test, nulls } => cell(column, test, *nulls, dataset.kind_of(column))?,
        Rule::Conditions { all, nulls_pass } => match &all[..] {
            [only] => Step::new("col_vals_expr", json!({"expr": only.text})),
            several => {
                Step::new("conjointly", json!({"exprs": several.iter().map(|one| &one.text).collect::<Vec<_>>()}))
            }
        }
        .with(json!({"na_pass": flag(*nulls_pass)})),
        Rule::Complete(columns) => Step::new("rows_complete", json!({"columns_subset": subset(columns)})),
        Rule::Distinct { columns, skips_nulls } => {
            Step::new("rows_distinct", json!({"columns_subset": subset(columns), "ignore_nulls": flag(*skips_nulls)}))
        }
        Rule::Record(columns, schema) => Step::new(
            "rows_conform",
            json!({"schema": schema.document, "columns_subset": subset(columns), "lax": flag(schema.is_lax)}),
        ),
        Rule::OnlyColumns(names) => Step::new("rows_have_only", json!({"columns_subset": names})),
        Rule::Order(rule) => order(rule),
        Rule::Outliers(OutlierRule { column, method, factor }) => Step::new(
            "col_vals_not_outlier",
            json!({"columns": column, "method": name_of(&OutlierMethod::NAMED, method), "factor": factor}),
        ),
        Rule::Layout(rule) => layout(rule)?,
        Rule::ForeignKey(key) => {
            let reference = key.reference.as_ref().map_or(json!({"this_batch": true}), |name| json!(name));
            let arguments = json!({"columns": key.columns, "reference": reference, "column": key.targets, "na_pass": flag(key.nulls_pass)});
            Step::new("col_vals_in_reference", arguments)
        }
        Rule::Restatement(rule) => {
            let [is_final, is_restated] =
                [&rule.final_when, &rule.restated_when].map(|condition| condition.as_ref().map(|it| &it.text));
            let arguments =
                json!({"key": rule.key, "columns": rule.column, "final_when": is_final, "restated_when": is_restated});
            Step::new("no_silent_restatement", arguments)
        }
        Rule::Change(rule) => Step::new("col_vals_change", json!({"key": rule.key, "columns": rule.column}))
            .with(json!({"max_change": rule.max_change.as_ref().map(number), "max_unchanged": rule.max_unchanged})),
        Rule::Feed(FeedRule::LikeHistory(rule)) => {
            Step::new("like_history", json!({"columns": rule.columns, "window": rule.window}))
                .with(json!({"min_history": rule.min_history, "sensitivity": rule.sensitivity}))
        }
        Rule::Feed(FeedRule::Volume(rule)) => volume(rule),
        Rule::Feed(FeedRule::NotResent) => Step::new("not_resent", json!({})),
        Rule::File(_) => return Err("no step checks a file's size or hash".to_owned()),
        Rule::Feed(FeedRule::SameFormat) => return Err("the server adds this check automatically".to_owned()),
        Rule::Metric(rule) => metric(rule, dataset)?,
        Rule::Aggregate(rule) => aggregate(rule)?,
        Rule::Schema(rule) => {
            Step::new("col_schema_match", json!({"schema": schema(rule)})).with(schema_flags(rule.matching))
        }
        Rule::Target(target) => {
            let score = name_of(&ScoreName::NAMED, &target.score);
            Step::new("min_score", json!({"score": score, "column": rule.column(), "value": number(&target.least)}))
        }
        Rule::ColumnExists(column) => Step::new("col_exists", json!({"columns": column})),
        Rule::ColumnCount { count, inverse } => {
            Step::new("col_count_match", json!({"count": count, "inverse": flag(*inverse)}))
        }
        Rule::Unrunnable { reason, .. } => return Err(reason.clone()),
    })
}

pub fn schema(rule: &SchemaRule) -> Value {
    let types = |names: Vec<&String>| match names[..] {
        [] => Value::Null,
        [only] => json!(only),
        _ => json!(names),
    };
    rule.columns
        .iter()
        .map(|column| (&column.name, types(column.types.iter().map(|kind| &kind.written).collect())))
        .collect()
}

pub fn schema_flags(matching: SchemaMatch) -> Value {
    let mut flags = json!(matching);
    flags.as_object_mut().into_iter().for_each(|flags| flags.retain(|_, is_on| *is_on == false));
    flags
}

fn cell(column: &str, test: &CellTest, nulls: NullPolicy, kind: Option<&ColumnType>) -> ExportResult<Step> {
    let operand = |operand: &Operand| match operand {
        Operand::Value(literal) => value(literal, kind),
        Operand::Column(name) => Ok(json!({"column": name})),
    };
    let step = |method: &str, arguments: Value| {
        let mut all = json!({"columns": column});
        super::merge(&mut all, &arguments);
        Step::new(format!("col_vals_{method}"), all)
    };
    let unlike_null = |passes: bool| (passes != nulls.null).then_some(passes);
    let (absent, nan) =
        (json!({"absent_pass": unlike_null(nulls.absent)}), json!({"nan_pass": unlike_null(nulls.nan)}));
    let by_policy = match test {
        CellTest::Always if !nulls.null => return Ok(step("not_null", absent)),
        CellTest::Always if !nulls.absent => return Ok(step("present", json!({}))),
        CellTest::Never if nulls.null && nulls.absent => return Ok(step("null", json!({}))),
        CellTest::Always => step("not_in_set", json!({"set": []})),
        CellTest::Never => return cell(column, &CellTest::Member { set: Vec::new(), inside: true }, nulls, kind),
        CellTest::Member { set, inside } => {
            let mut members = set.iter().map(|member| value(member, kind)).collect::<ExportResult<Vec<_>>>()?;
            if *inside {
                members.extend(nulls.null.then_some(Value::Null));
                return Ok(step("in_set", json!({"set": members})).with(absent));
            }
            step("not_in_set", json!({"set": members}))
        }
        CellTest::Compare(comparison, other) => step(comparison.name(), json!({"value": operand(other)?})).with(nan),
        CellTest::Range { left, right, inclusive, inside } => {
            let ends = json!({"left": operand(left)?, "right": operand(right)?, "inclusive": Some(inclusive).filter(|ends| **ends != [true; 2])});
            step(if *inside { "between" } else { "outside" }, ends).with(nan)
        }
        CellTest::Pattern { regex, found } => {
            step("regex", json!({"pattern": regex.as_str(), "inverse": flag(!found)}))
        }
        CellTest::Format(spec) => step("within_spec", json!({"spec": spec.name})),
        CellTest::Length { min, max } => {
            step("str_len", json!({"min_val": min.or(max.is_none().then_some(0)), "max_val": max}))
        }
        CellTest::MultipleOf(size) => step("multiple_of", json!({"value": number(size)})),
        CellTest::Conforms(schema) => step("conform", json!({"schema": schema.document, "lax": flag(schema.is_lax)})),
        CellTest::Text(TextTest::Patterns { patterns, found, needs_all }) => {
            let patterns: Vec<_> = patterns.iter().map(|pattern| pattern.as_str()).collect();
            step("patterns", json!({"patterns": patterns, "inverse": flag(!found), "all": flag(*needs_all)}))
        }
        CellTest::Text(TextTest::Strptime(format)) => step("strptime", json!({"format": format.text})),
        CellTest::Text(TextTest::Json(schema)) => {
            step("json", json!({"schema": schema.as_ref().map(|it| &it.document)}))
        }
    };
    Ok(by_policy.with(json!({"na_pass": flag(nulls.null)})).with(absent))
}

fn name_of<T: PartialEq>(named: &[(&'static str, T)], value: &T) -> Option<&'static str> {
    named.iter().find(|(_, known)| known == value).map(|(name, _)| *name)
}

fn layout(rule: &LayoutRule) -> ExportResult<Step> {
    Ok(match rule {
        LayoutRule::Position { column, position } => {
            Step::new("col_exists", json!({"columns": column, "position": position}))
        }
        LayoutRule::Count(limits) => with_limits(Step::new("col_count", json!({})), limits)?,
        LayoutRule::Names { names, matching } => {
            Step::new("col_names", json!({"names": names, "match": name_of(&NameMatch::NAMED, matching)}))
        }
        LayoutRule::Type { column, types } => {
            let types: Vec<_> = types.iter().map(ToString::to_string).collect();
            Step::new("col_type", json!({"columns": column, "types": types}))
        }
    })
}

fn length_of_time(length: TimeDelta) -> String {
    match length.subsec_nanos() {
        0 => crate::model::values::duration::in_words(length),
        nanos => format!("{}.{nanos:09} seconds", length.num_seconds()),
    }
}

fn volume(rule: &Volume) -> Step {
    let ratio = |ends: &Ratio| json!(ends.each_ref().map(number));
    Step::new(
        "row_count_vs_history",
        json!({"ratio": ratio(&rule.ratio), "window": rule.window, "min_history": rule.min_history}),
    )
    .with(json!({
        "month_end": rule.month_end.as_ref().map(ratio),
        "quarter_end": rule.quarter_end.as_ref().map(ratio),
        "dates": rule.dates.iter().map(|(day, ends)| (day.to_string(), ratio(ends))).collect::<Value>(),
    }))
}

fn order(rule: &OrderRule) -> Step {
    let (method, tolerance) = if rule.increasing {
        ("col_vals_increasing", "decreasing_tol")
    } else {
        ("col_vals_decreasing", "increasing_tol")
    };
    let leeway = match &rule.leeway {
        None => json!({}),
        Some(Leeway::Amount(amount)) if *amount == 0 => json!({"allow_stationary": true}),
        Some(Leeway::Amount(amount)) => json!({tolerance: number(amount)}),
        Some(Leeway::Time(length)) => json!({tolerance: length_of_time(*length)}),
    };
    Step::new(method, json!({"columns": rule.column}))
        .with(leeway)
        .with(json!({"order_by": rule.order_by, "na_pass": flag(rule.nulls_pass)}))
}

fn aggregate(rule: &Aggregate) -> ExportResult<Step> {
    let slack = |tolerance: &Tolerance| match tolerance {
        none if *none == Tolerance::default() => Value::Null,
        Tolerance { below, above } if below == above => number(below),
        Tolerance { below, above } => json!([number(below), number(above)]),
    };
    Ok(match rule {
        Aggregate::RowCount { count, tolerance, inverse } => {
            Step::new("row_count_match", json!({"count": count, "tol": slack(tolerance), "inverse": flag(*inverse)}))
        }
        Aggregate::NullShare { column, share, tolerance } => {
            Step::new("col_pct_null", json!({"columns": column, "p": share, "tol": slack(tolerance)}))
        }
        Aggregate::Statistic { column, statistic, comparison, value, tolerance } => {
            let name = match statistic {
                Statistic::Sum => "sum",
                Statistic::Mean => "avg",
                Statistic::StandardDeviation => "sd",
            };
            let method = format!("col_{name}_{}", comparison.name());
            Step::new(method, json!({"columns": column, "value": number(value), "tol": slack(tolerance)}))
        }
        Aggregate::Freshness { column, max_age, reference, zone } => {
            let reference = reference.map(|stamp| stamp.to_string());
            let arguments = json!({"column": column, "max_age": length_of_time(*max_age), "reference_time": reference, "timezone": zone});
            Step::new("data_freshness", arguments)
        }
        Aggregate::Trailer(_) => return Err("the format does not support trailers".to_owned()),
    })
}

fn metric(Metric { measure, limits }: &Metric, dataset: &Dataset) -> ExportResult<Step> {
    let unit = |unit: &Unit| (*unit != Unit::Rows).then_some(Unit::NAMED[*unit as usize].0);
    let step = match measure {
        Measure::Rows => Step::new("row_count", json!({})),
        Measure::Failures(rule, counted) => {
            Step::new("failure_count", json!({"step": from_rule(rule, dataset)?.into_value(), "unit": unit(counted)}))
        }
        Measure::Keys { columns, count, skips_nulls, unit: counted } => {
            let keys = KeyCount::NAMED[*count as usize].0;
            Step::new(
                "key_count",
                json!({"columns_subset": columns, "keys": keys, "ignore_nulls": flag(*skips_nulls), "unit": unit(counted)}),
            )
        }
        Measure::Summary(column, summary) => {
            let statistic = match summary {
                Summary::Quantile(share) => number(share),
                named => json!(name_of(&Summary::NAMED, named)),
            };
            Step::new("col_statistic", json!({"columns": column, "statistic": statistic}))
        }
        Measure::Query(query) => Step::new("sql_query", json!({"query": query.text, "columns_subset": query.columns})),
        Measure::Score(_) => return Err("only PyCharter has this score".to_owned()),
    };
    with_limits(step, limits)
}

fn with_limits(mut step: Step, limits: &[Limit]) -> ExportResult<Step> {
    for limit in limits {
        let written = match limit {
            Limit::Compare(comparison, value) => json!({comparison.name(): number(value)}),
            Limit::Range { low, high, inside } => {
                json!({if *inside { "between" } else { "outside" }: [number(low), number(high)]})
            }
        };
        if !super::merge(&mut step.arguments, &written) {
            return Err("a step takes one limit of each kind".to_owned());
        }
    }
    Ok(step)
}

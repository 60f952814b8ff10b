//! Exports a contract that Pointblank itself can load and run with the same resulting counts.

use serde_json::{Value, json};

use super::omissions::NO_SUCH_RULE;
use super::source::Source;
use super::step::{self, Step};
use super::{ExportResult, Omissions, merge, native, pruned};
use crate::dialect::syntax::write::bare;
use crate::model::values::iso8601::Stamp;
use crate::model::{
    Aggregate, CellTest, Check, ColumnType, Comparison, Contract, Dataset, Leeway, Level, Limit, Literal, Measure,
    NullPolicy, Operand, Rule, Scalar, SchemaMatch, Threshold, Tolerance, Tz, Zone,
};

pub fn write(contract: &Contract, dataset: &Dataset, omissions: &mut Omissions) -> Value {
    let (source, mut steps) = (Source::new(dataset), Vec::new());
    let schema = schema(dataset);
    if let Some(declared) = dataset.schema().filter(|_| schema.is_none()) {
        let needed = declared.columns.iter().filter(|column| !column.optional && !source.is_path(&column.name));
        let names: Vec<_> = needed.map(|column| &column.name).collect();
        steps.extend((!names.is_empty()).then(|| json!({"col_exists": {"columns": names}})));
        omissions.schema_part(dataset, "the schema, apart from which columns are required");
    }
    omissions.try_each(dataset, |check| {
        let written = steps_of(check, &source)?.into_iter().map(|step| with_options(step, check).into_value());
        steps.extend(written);
        Ok(())
    });
    omissions.mostly(dataset);
    omissions.native_settings(dataset);
    omissions.masking(dataset);

    let mut document = native::identity(contract, Some(dataset));
    merge(
        &mut document,
        &pruned(json!({"schema": schema, "steps": steps, "thresholds": pruned(json!(dataset.thresholds))})),
    );
    json!({"contract": document})
}

/// Returns the schema, if Pointblank can express it.
/// Pointblank matches every column in order, and each type by the name that Polars prints.
fn schema(dataset: &Dataset) -> Option<Value> {
    let schema = dataset.schema().filter(|schema| schema.matching == SchemaMatch::STRICT)?;
    let column = |column: &crate::model::SchemaColumn| {
        let is_misread = matches!(&*column.name, "columns" | "tbl" | "self");
        let names =
            column.types.iter().map(|kind| polars_names(kind.meaning.as_ref()?)).collect::<Option<Vec<_>>>()?.concat();
        let types = if let [only] = &names[..] { json!(only) } else { json!(names) };
        (!column.optional && !names.is_empty() && !is_misread).then(|| (column.name.clone(), types))
    };
    schema.columns.iter().map(column).collect()
}

fn polars_names(kind: &ColumnType) -> Option<Vec<String>> {
    match kind {
        ColumnType::Datetime { unit, zone } => {
            use crate::model::TimeUnit::{Microseconds, Milliseconds, Nanoseconds};
            let units = unit.map_or(vec![Microseconds, Milliseconds, Nanoseconds], |unit| vec![unit]);
            let zones = if *zone == Zone::Any { vec![Zone::Naive, Zone::Named(Tz::UTC)] } else { vec![*zone] };
            let each = |zone: &Zone| {
                units
                    .iter()
                    .map(|unit| ColumnType::Datetime { unit: Some(*unit), zone: *zone }.to_string())
                    .collect::<Vec<_>>()
            };
            Some(zones.iter().flat_map(each).collect())
        }
        ColumnType::List(Some(item)) => Some(polars_names(item)?.iter().map(|item| format!("List({item})")).collect()),
        ColumnType::Decimal { precision: Some(_), scale: Some(_) } | ColumnType::Duration { unit: Some(_) } => {
            Some(vec![kind.to_string()])
        }
        ColumnType::Decimal { .. } | ColumnType::Duration { .. } | ColumnType::Enum => None,
        other => (!other.is_stored_as_json()).then(|| vec![other.to_string()]),
    }
}

fn with_options(step: Step, check: &Check) -> Step {
    let options = native::shared_options(check, &step.method);
    let mut step = step.with(options);
    if check.severity.is_some() || check.thresholds.is_some() {
        let mut own = check.thresholds.unwrap_or_default();
        match check.severity {
            Some(Level::Warning) => own.warning = Some(Threshold(1.0)),
            Some(Level::Error) => own.error = Some(Threshold(1.0)),
            Some(Level::Critical) => own.critical = Some(Threshold(1.0)),
            None => {}
        }
        step.arguments["thresholds"] = pruned(json!(own));
    }
    step
}

fn steps_of(check: &Check, source: &Source) -> ExportResult<Vec<Step>> {
    source.require_exportable_columns(check)?;
    if check.when.is_some() || check.on_valid_rows {
        return Err("Pointblank can filter rows only in Python".to_owned());
    }
    if let Some(name) = check.named_columns().into_iter().find(|name| source.dataset.is_optional(name)) {
        return Err(format!("{name} is optional, and Pointblank evaluates no check on an absent column"));
    }
    let is_symmetric = |tolerance: &Tolerance| tolerance.below == tolerance.above;
    let rule = match &check.rule {
        Rule::Cell { column, test, nulls } => return cell(column, test, *nulls, source),
        Rule::Distinct { columns, skips_nulls } => {
            let names = source.names(columns).unwrap_or_default();
            if *skips_nulls && !source.are_never_null(&names) {
                return Err("Pointblank treats two nulls as duplicates".to_owned());
            }
            Rule::Distinct { columns: columns.clone(), skips_nulls: false }
        }
        Rule::Order(order) => match (&order.leeway, source.kind(&order.column)) {
            (Some(Leeway::Time(_)), _) => return Err(NO_SUCH_RULE.to_owned()),
            (Some(Leeway::Amount(amount)), Some(kind)) if *amount != 0 && !kind.is_numeric() => {
                return Err("Pointblank takes the tolerance in another unit".to_owned());
            }
            _ => check.rule.clone(),
        },
        Rule::Metric(metric) => match (&metric.measure, &metric.limits[..]) {
            (Measure::Rows, [Limit::Compare(comparison, count)])
                if !comparison.needs_order() && count.is_integer() && *count >= 0 =>
            {
                let count = bigdecimal::ToPrimitive::to_u64(count).ok_or(NO_SUCH_RULE)?;
                Rule::Aggregate(Aggregate::RowCount {
                    count,
                    tolerance: Tolerance::default(),
                    inverse: *comparison == Comparison::NotEqual,
                })
            }
            _ => return Err(NO_SUCH_RULE.to_owned()),
        },
        Rule::Aggregate(Aggregate::RowCount { tolerance, .. } | Aggregate::NullShare { tolerance, .. })
            if is_symmetric(tolerance) =>
        {
            check.rule.clone()
        }
        Rule::Complete(_) | Rule::ColumnExists(_) | Rule::ColumnCount { .. } => check.rule.clone(),
        _ => return Err(NO_SUCH_RULE.to_owned()),
    };
    Ok(vec![step::from_rule(&rule, source.dataset)?])
}

fn cell(column: &str, test: &CellTest, nulls: NullPolicy, source: &Source) -> ExportResult<Vec<Step>> {
    if nulls.null != nulls.absent {
        return Err(super::source::ABSENT_IS_NULL.to_owned());
    }
    let kind = source.kind(column);
    let step =
        |test: CellTest, null: bool| step::from_rule(&Rule::cell(column, test, NullPolicy::all(null)), source.dataset);
    let is_plain_text = kind.is_none_or(|kind| *kind == ColumnType::String);
    let mut steps = vec![match test {
        CellTest::Always | CellTest::Never => step(test.clone(), nulls.null)?,
        CellTest::Compare(..) | CellTest::Range { .. } => {
            let mut step = step(test.clone(), nulls.null)?;
            let names: &[&str] = if matches!(test, CellTest::Compare(..)) { &["value"] } else { &["left", "right"] };
            for (name, operand) in names.iter().zip(test.operands()) {
                bound(operand, kind)?.into_iter().for_each(|moment| step.arguments[name] = moment);
            }
            step
        }
        CellTest::Member { set, .. }
            if kind.is_none_or(|kind| is_plain_text || is_plain_number(kind)) && is_of_one_plain_kind(set, kind) =>
        {
            step(test.clone(), nulls.null)?
        }
        CellTest::Member { .. } => return Err("Pointblank's sets hold only plain numbers, or only text".to_owned()),
        CellTest::Pattern { .. } if is_plain_text => step(test.clone(), nulls.null)?,
        CellTest::Format(spec) if spec.name.to_lowercase().starts_with("iban") => {
            return Err("Pointblank does not verify an IBAN's check digits".to_owned());
        }
        CellTest::Format(spec) if is_plain_text && !spec.name.starts_with("iso_") => step(test.clone(), nulls.null)?,
        CellTest::Length { min, max } if is_plain_text => {
            let pattern =
                format!("(?s)^.{{{},{}}}$", min.unwrap_or(0), max.map(|max| max.to_string()).unwrap_or_default());
            step(
                CellTest::Pattern { regex: regex::Regex::new(&pattern).or(Err(NO_SUCH_RULE))?, found: true },
                nulls.null,
            )?
        }
        _ => return Err(NO_SUCH_RULE.to_owned()),
    }];
    // With `inverse`, Pointblank passes null whatever `na_pass` says.
    if matches!(test, CellTest::Pattern { found: false, .. }) && !nulls.null {
        steps[0].arguments["na_pass"] = true.into();
        steps.push(step(CellTest::Always, false)?);
    }
    // Pointblank's `na_pass` also lets NaN pass, so a separate step rejects it.
    if nulls.null && !nulls.nan && !test.operands().is_empty() && matches!(kind, Some(ColumnType::Float { .. })) {
        steps
            .push(Step::new("col_vals_not_in_set", json!({"columns": column, "set": [bare(".nan")], "na_pass": true})));
    }
    Ok(steps)
}

fn is_plain_number(kind: &ColumnType) -> bool {
    matches!(kind, ColumnType::Integer { .. } | ColumnType::Float { bits: 64 })
}

fn is_of_one_plain_kind(set: &[Literal], kind: Option<&ColumnType>) -> bool {
    let is_text = |member: &Literal| member.as_text().is_some() && (kind.is_some() || member.stamp().is_none());
    let is_whole = |member: &Literal| matches!(member.scalar, Scalar::Number(crate::model::Number::Integer(_)));
    // Polars infers a list's type from its first member.
    set.iter().all(is_text)
        || set.iter().all(is_whole)
        || set.iter().all(|member| member.number().is_some() && !is_whole(member))
}

/// Returns the bound's value if Pointblank needs it written differently from a native step, and otherwise `None`.
fn bound(operand: &Operand, kind: Option<&ColumnType>) -> ExportResult<Option<Value>> {
    let Operand::Value(literal) = operand else {
        return Err("Pointblank compares two columns only in Python".to_owned());
    };
    let is_utc = |zone: &Zone| *zone == Zone::Named(Tz::UTC);
    match (literal.stamp(), kind) {
        (None, Some(kind))
            if kind.is_text() || matches!(kind, ColumnType::Integer { .. } | ColumnType::Float { .. }) =>
        {
            Ok(None)
        }
        (None, None) if matches!(literal.scalar, Scalar::Number(_) | Scalar::Text) && literal.time().is_none() => {
            Ok(None)
        }
        (Some(Stamp { time: None, .. }), Some(ColumnType::Date) | None) => Ok(None),
        (Some(stamp @ Stamp { offset: None, .. }), Some(ColumnType::Datetime { zone: Zone::Naive, .. })) => {
            Ok(Some(bare(&stamp.to_string())))
        }
        (Some(stamp), Some(ColumnType::Datetime { zone, .. })) if is_utc(zone) => {
            let instant = Stamp {
                time: Some(stamp.wall_clock().time()),
                offset: stamp.offset.or(chrono::FixedOffset::east_opt(0)),
                ..stamp
            };
            Ok(Some(bare(&instant.to_string())))
        }
        _ => Err(format!("Pointblank cannot compare a column of this type with {literal}")),
    }
}

//! Runs a plan on Spark. Checks are bound and their outcomes decided as in a local run; only the counting is done on
//! Spark.

mod aggregates;
mod arithmetic;
mod condition;
mod counts;
mod pattern;
mod query_result;
mod rows;
mod scan;
mod table;

use std::io;

use sluice_contract::model::{Check, ColumnType, Plan, Rule};
use sluice_contract::report::{Outcome, ValidationResult};

use crate::columns::Columns;
use crate::history::lookups::RunInputs;
use crate::input::Layout;
use crate::{Settings, bind};
use counts::Counts;
use query_result::QueryResult;
use scan::Scan;

pub use table::quoted_name;

/// The Spark session settings that the queries rely on.
pub const SESSION: [(&str, &str); 12] = [
    ("parquet.page.verify-checksum.enabled", "true"),
    ("spark.sql.ansi.enabled", "true"),
    ("spark.sql.caseSensitive", "true"),
    // With constraint propagation, each additional flag column doubles the time and memory that planning takes.
    ("spark.sql.constraintPropagation.enabled", "false"),
    ("spark.sql.decimalOperations.allowPrecisionLoss", "false"),
    ("spark.sql.files.ignoreCorruptFiles", "false"),
    ("spark.sql.files.ignoreMissingFiles", "false"),
    // With aggregate pushdown, a count would come from a file's statistics, and no page would be read.
    ("spark.sql.parquet.aggregatePushdown", "false"),
    ("spark.sql.parquet.mergeSchema", "true"),
    ("spark.sql.session.timeZone", "UTC"),
    ("spark.sql.timestampType", "TIMESTAMP_LTZ"),
    ("spark.sql.variable.substitute", "false"),
];

/// Validates a table on Spark. `table` is the SQL that refers to it, and `run_query` returns a query's result as Arrow
/// streams.
pub fn validate<E: From<io::Error>>(
    plan: &Plan,
    table: &str,
    settings: &Settings,
    mut run_query: impl FnMut(&str) -> Result<Vec<Vec<u8>>, E>,
) -> Result<ValidationResult, E> {
    let mut run_query = |query: &str| Ok::<_, E>(QueryResult::of(&run_query(query)?)?);
    let layout = table::layout(run_query(&format!("SELECT * FROM {table} LIMIT 0"))?.columns, plan);
    if layout.columns.is_empty() || layout.columns.len() > settings.limits.columns {
        let (found, limit) = (layout.columns.len(), settings.limits.columns);
        return Ok(ValidationResult::unreadable(format!("the table has {found} columns, and must have 1 to {limit}")));
    }
    let columns = Columns::new(&layout, &plan.dataset);
    let scan = scan_of(plan, &columns, settings);
    let mut counts = Counts::for_scan(&scan, plan);
    counts.take(run_query(&scan.count_query(table, counts.aggregates()))?)?;
    if let Some(index) = counts.column_exceeding_precision() {
        let name = &layout.columns[index].name;
        return Ok(ValidationResult::unreadable(format!(
            "column `{name}` holds a number with more digits than its stored or declared decimal type allows"
        )));
    }
    let mut conclusion = counts.conclude(plan, &scan, &layout, settings);
    let failed: Vec<_> =
        scan.flagged_checks().map(|(index, _)| index).filter(|index| conclusion.wants_samples(*index)).collect();
    if settings.samples > 0 && !failed.is_empty() {
        let limit = settings.samples.min((counts::MAX_SAMPLES / failed.len()).max(1));
        conclusion.add_samples(run_query(&scan.sample_query(table, plan, &failed, limit))?, &scan, &layout, plan)?;
    }
    Ok(conclusion.validation_result(plan, settings))
}

fn scan_of<'a>(plan: &'a Plan, columns: &'a Columns<'a>, settings: &Settings) -> Scan<'a> {
    let needs_tables = |rule: &Rule| matches!(rule.innermost(), Rule::ForeignKey(_)) || rule.memory().is_some();
    let aborted = plan.checks().enumerate().filter(|(_, check)| needs_tables(&check.rule));
    let aborted =
        aborted.map(|(index, _)| (index, "references and remembered values are not sent to Spark".to_owned()));
    Scan::of(plan, bind::bind(plan, columns.layout, &RunInputs::without_tables(settings), &aborted.collect()), columns)
}

/// The queries for a table that has the dataset's name and declared types.
pub struct Script<'a> {
    pub text: String,
    /// Each check that the queries leave out, with the reason.
    pub left_out: Vec<(&'a Check, String)>,
}

/// Translates a plan for `sluice convert`. There is no table to inspect, so only the declared types are used.
pub fn script<'a>(plan: &'a Plan, settings: &Settings) -> Script<'a> {
    let declared = plan.dataset.schema().into_iter().flat_map(|schema| &schema.columns);
    let typed = declared.filter_map(|column| Some((column.name.clone(), column.only_type()?.clone())));
    let layout: Layout = table::layout(typed.filter(|(_, kind)| *kind != ColumnType::Json).collect(), plan);
    let columns = Columns::new(&layout, &plan.dataset);
    let (scan, table) = (scan_of(plan, &columns, settings), quoted_name(&plan.dataset.name));
    let mut text: String = SESSION.iter().map(|(name, value)| format!("SET {name} = {value};\n")).collect();
    let flagged_checks: Vec<_> = scan.flagged_checks().map(|(index, _)| index).collect();
    for index in &flagged_checks {
        let id = scan.checks[*index].check.id.replace(|c: char| !c.is_alphanumeric() && !":_-. ".contains(c), "?");
        text += &format!("-- f{index}: {id}\n");
    }
    if !layout.columns.is_empty() {
        text += &format!("\n{};\n", scan.count_query(&table, Counts::for_scan(&scan, plan).aggregates()));
    }
    if !flagged_checks.is_empty() {
        text += &format!("\n{};\n", scan.sample_query(&table, plan, &flagged_checks, settings.samples));
    }
    let left_out = scan.checks.iter().zip(plan.checks()).filter_map(|(bound, check)| match &bound.evaluator {
        Err(Outcome::NotEvaluated(reason)) => {
            Some((check, reason.replace("in the batch", "in the schema, with one type")))
        }
        _ => None,
    });
    Script { text, left_out: left_out.collect() }
}

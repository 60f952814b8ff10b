//! Runs a plan on Spark. Checks are bound and concluded as they are locally; only the counting is done there.

mod answer;
mod arithmetic;
mod condition;
mod figures;
mod pattern;
mod rows;
mod scan;
mod table;
mod tallying;

use std::io;

use sluice_contract::model::{Check, ColumnType, Plan, Rule};
use sluice_contract::report::{Outcome, ValidationResult};

use crate::columns::Columns;
use crate::history::lookups::RunInputs;
use crate::input::Layout;
use crate::{Settings, bind};
use answer::Answer;
use scan::Scan;
use tallying::Counts;

pub use table::quoted_name;

/// What the queries assume of their session.
pub const SESSION: [(&str, &str); 12] = [
    ("parquet.page.verify-checksum.enabled", "true"),
    ("spark.sql.ansi.enabled", "true"),
    ("spark.sql.caseSensitive", "true"),
    // With it, planning takes twice the time and memory for each further flag.
    ("spark.sql.constraintPropagation.enabled", "false"),
    ("spark.sql.decimalOperations.allowPrecisionLoss", "false"),
    ("spark.sql.files.ignoreCorruptFiles", "false"),
    ("spark.sql.files.ignoreMissingFiles", "false"),
    // With it, a count would come from the statistics of a file, and no page would be read.
    ("spark.sql.parquet.aggregatePushdown", "false"),
    ("spark.sql.parquet.mergeSchema", "true"),
    ("spark.sql.session.timeZone", "UTC"),
    ("spark.sql.timestampType", "TIMESTAMP_LTZ"),
    ("spark.sql.variable.substitute", "false"),
];

/// `table` is SQL, and `ask` gives a query's result as Arrow streams.
pub fn validate<E: From<io::Error>>(
    plan: &Plan,
    table: &str,
    settings: &Settings,
    mut ask: impl FnMut(&str) -> Result<Vec<Vec<u8>>, E>,
) -> Result<ValidationResult, E> {
    let mut ask = |query: &str| Ok::<_, E>(Answer::of(&ask(query)?)?);
    let layout = table::layout(ask(&format!("SELECT * FROM {table} LIMIT 0"))?.columns, plan);
    if layout.columns.is_empty() || layout.columns.len() > settings.limits.columns {
        let (found, most) = (layout.columns.len(), settings.limits.columns);
        return Ok(ValidationResult::unreadable(format!("the table has {found} columns, and must have 1 to {most}")));
    }
    let columns = Columns::new(&layout, &plan.dataset);
    let scan = scan_of(plan, &columns, settings);
    let mut counts = Counts::wanted_for(&scan, plan);
    counts.take(ask(&scan.counting(table, counts.aggregates()))?)?;
    if let Some(place) = counts.column_past_its_precision() {
        let name = &layout.columns[place].name;
        return Ok(ValidationResult::unreadable(format!(
            "column `{name}` holds a decimal with more digits than its type allows"
        )));
    }
    let mut conclusion = counts.conclude(plan, &scan, &layout, settings);
    let failed: Vec<_> =
        scan.flagging().map(|(place, _)| place).filter(|place| conclusion.wants_samples(*place)).collect();
    if settings.samples > 0 && !failed.is_empty() {
        let most = settings.samples.min((tallying::MAX_SAMPLES / failed.len()).max(1));
        conclusion.add_samples(ask(&scan.sampling(table, plan, &failed, most))?, &scan, &layout, plan)?;
    }
    Ok(conclusion.validation_result(plan, settings))
}

fn scan_of<'a>(plan: &'a Plan, columns: &'a Columns<'a>, settings: &Settings) -> Scan<'a> {
    let needs_tables = |rule: &Rule| matches!(rule.innermost(), Rule::ForeignKey(_) | Rule::Restatement(_));
    let given_up = plan.checks().enumerate().filter(|(_, check)| needs_tables(&check.rule));
    let given_up =
        given_up.map(|(place, _)| (place, "references and remembered values are not sent to Spark".to_owned()));
    Scan::of(plan, bind::bind(plan, columns.layout, &RunInputs::without_tables(settings), &given_up.collect()), columns)
}

/// The queries for a table that has the dataset's name and declared types.
pub struct Script<'a> {
    pub text: String,
    /// Each check that they leave out, and why.
    pub left_out: Vec<(&'a Check, String)>,
}

pub fn script<'a>(plan: &'a Plan, settings: &Settings) -> Script<'a> {
    let declared = plan.dataset.schema().into_iter().flat_map(|schema| &schema.columns);
    let typed = declared.filter_map(|column| Some((column.name.clone(), column.only_type()?.clone())));
    let layout: Layout = table::layout(typed.filter(|(_, kind)| *kind != ColumnType::Json).collect(), plan);
    let columns = Columns::new(&layout, &plan.dataset);
    let (scan, table) = (scan_of(plan, &columns, settings), quoted_name(&plan.dataset.name));
    let mut text: String = SESSION.iter().map(|(name, value)| format!("SET {name} = {value};\n")).collect();
    let flagging: Vec<_> = scan.flagging().map(|(place, _)| place).collect();
    for place in &flagging {
        let id = scan.checks[*place].check.id.replace(|c: char| !c.is_alphanumeric() && !":_-. ".contains(c), "?");
        text += &format!("-- f{place}: {id}\n");
    }
    if !layout.columns.is_empty() {
        text += &format!("\n{};\n", scan.counting(&table, Counts::wanted_for(&scan, plan).aggregates()));
    }
    if !flagging.is_empty() {
        text += &format!("\n{};\n", scan.sampling(&table, plan, &flagging, settings.samples));
    }
    let left_out = scan.checks.iter().zip(plan.checks()).filter_map(|(bound, check)| match &bound.runner {
        Err(Outcome::NotEvaluated(reason)) => {
            Some((check, reason.replace("in the batch", "in the schema, with one type")))
        }
        _ => None,
    });
    Script { text, left_out: left_out.collect() }
}

//! `sluice convert`: writes a contract in another dialect.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use sluice_contract::dialect::export::{self, LeftOut, Target};
use sluice_contract::model::{Check, Plan, Scope};
use sluice_contract::report::text::printable;
use sluice_engine::{Settings, spark};

use crate::cli::contract_file::{DialectArg, parse_enum};
use crate::cli::limits::ContractLimits;
use crate::cli::{print_json, print_verbatim};
use crate::exit::{Exit, Outcome};

#[derive(Debug, Args)]
pub struct ConvertArgs {
    /// The contract, in any dialect
    file: PathBuf,
    /// yaml (also called native) or json for the native contract; pointblank, odcs, jsonschema, frictionless or dbt; or
    /// spark-sql for the queries that Spark would run
    #[arg(long, value_name = "DIALECT", value_parser = form)]
    to: Form,
    /// Convert only this dataset
    #[arg(long, value_name = "NAME")]
    dataset: Option<String>,
    /// Print a JSON object with the text and what was left out
    #[arg(long)]
    json: bool,
    /// Exit with 1 if anything was left out
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    from: DialectArg,
    #[command(flatten)]
    limits: ContractLimits,
}

#[derive(Debug, Clone, Copy)]
enum Form {
    Dialect(Target),
    SparkSql,
}

const SPARK_SQL: &str = "spark-sql";

fn form(name: &str) -> Result<Form, String> {
    if name == SPARK_SQL {
        return Ok(Form::SparkSql);
    }
    parse_enum(name).map(Form::Dialect).map_err(|error| format!("{error}, `{SPARK_SQL}`"))
}

pub fn run(arguments: &ConvertArgs) -> Outcome {
    let contract = arguments.from.read(&arguments.file, &arguments.limits.limits(), arguments.json)?;
    let (dialect, text, left_out) = match arguments.to {
        Form::Dialect(target) => {
            let export = export::export(&contract, target, arguments.dataset.as_deref())?;
            (json!(export.dialect), export.text, export.left_out)
        }
        Form::SparkSql => {
            let scope = Scope { dataset: arguments.dataset.clone(), ..Scope::default() };
            let plan = Plan::new(contract.into(), Vec::new(), scope)?;
            let script = spark::script(&plan, &Settings::at(crate::clock::now()));
            let dataset = &plan.dataset.name;
            let left_out = |(check, reason): (&Check, _)| LeftOut {
                dataset: dataset.clone(),
                id: Some(check.id.clone()),
                rule: check.description(),
                reason,
            };
            (json!(SPARK_SQL), script.text, script.left_out.into_iter().map(left_out).collect())
        }
    };
    if arguments.json {
        print_json(&json!({"dialect": dialect, "text": text, "left_out": left_out}))?;
    } else {
        print_verbatim(&text)?;
        left_out.iter().for_each(|omission| anstream::eprintln!("left out: {}", printable(&omission.to_string())));
    }
    Ok(if arguments.strict && !left_out.is_empty() { Exit::Failed } else { Exit::Success })
}

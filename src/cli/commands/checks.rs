//! `sluice checks`: lists the check methods, or the checks that a contract would run.

use std::path::PathBuf;

use clap::Args;
use sluice_contract::model::catalogue::reference::{self, CatalogueEntry};
use sluice_contract::model::{Plan, closest};
use sluice_contract::report::text::printable;

use crate::cli::contract_file::DialectArg;
use crate::cli::limits::ContractLimits;
use crate::cli::run_args::ScopeArgs;
use crate::cli::{print, print_json, print_verbatim};
use crate::exit::{Exit, Failure, Outcome};
use crate::registry::routes::catalogue::{Catalogue, CheckSelection};

#[derive(Debug, Args)]
pub struct ChecksArgs {
    /// Show only this method or category
    #[arg(conflicts_with_all = ["contract", "markdown", "schema"])]
    name: Option<String>,
    /// Print JSON
    #[arg(long, group = "form")]
    json: bool,
    /// Print the check reference in Markdown
    #[arg(long, group = "form", conflicts_with = "contract")]
    markdown: bool,
    /// Print a JSON Schema of the native contract, for editors
    #[arg(long, group = "form", conflicts_with = "contract")]
    schema: bool,
    /// List the checks that a run of this contract would make, in place of the methods
    #[arg(long, value_name = "FILE")]
    contract: Option<PathBuf>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    dialect: DialectArg,
    #[command(flatten)]
    limits: ContractLimits,
}

pub fn run(arguments: &ChecksArgs) -> Outcome {
    let scope = arguments.scope.scope()?;
    match &arguments.contract {
        Some(path) => {
            let contract = arguments.dialect.read(path, &arguments.limits.limits(), arguments.json)?;
            let selection = CheckSelection::from(&Plan::new(contract.into(), Vec::new(), scope)?);
            if arguments.json { print_json(&selection) } else { print(&selection_text(&selection)) }
        }
        None if scope != Default::default() => Err(Failure::usage_error("a dataset or a tag filter needs --contract")),
        None if arguments.markdown => print_verbatim(&reference::markdown()),
        None if arguments.schema => print_json(&reference::editor_schema()),
        None => {
            let catalogue = catalogue(arguments.name.as_deref())?;
            if arguments.json {
                print_json(&catalogue)
            } else {
                print(&catalogue.items.iter().map(entry_text).collect::<Vec<_>>().join("\n"))
            }
        }
    }
    .map(|()| Exit::Success)
}

fn catalogue(wanted: Option<&str>) -> Result<Catalogue, Failure> {
    let mut catalogue = Catalogue::whole();
    let Some(wanted) = wanted else { return Ok(catalogue) };
    let near = closest(wanted, catalogue.items.iter().map(|entry| entry.name.as_str()))
        .map(|near| format!("; did you mean `{near}`?"));
    catalogue.items.retain(|entry| entry.name == wanted || entry.category == wanted);
    if catalogue.items.is_empty() {
        return Err(Failure::usage_error(format!(
            "`{wanted}` is neither a method nor a category{}",
            near.unwrap_or_default()
        )));
    }
    Ok(catalogue)
}

fn entry_text(entry: &CatalogueEntry) -> String {
    let CatalogueEntry { name, category, description, parameters, nulls, example } = entry;
    let marked = parameters.iter().map(|one| if one.required { one.name.clone() } else { format!("[{}]", one.name) });
    let (bold, arguments) = (anstyle::Style::new().bold(), marked.collect::<Vec<_>>().join(", "));
    format!(
        "{bold}{name}{bold:#} ({category})\n  {description}\n  arguments: {arguments}\n  nulls:     {nulls}\n  example:   - {example}\n"
    )
}

fn selection_text(selection: &CheckSelection) -> String {
    let lines = selection.checks.iter().map(|check| printable(&format!("{}  {}", check.id, check.description)) + "\n");
    let tally = format!("{} selected, {} filtered out\n", selection.checks.len(), selection.filtered_out.len());
    lines.chain([tally]).collect()
}

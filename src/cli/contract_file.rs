//! Reads a contract from a local file, and prints its problems.

use std::path::Path;

use clap::Args;
use serde::Serialize;
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use sluice_contract::dialect::{self, Identity, Linted};
use sluice_contract::limits::Limits;
use sluice_contract::model::{Contract, Diagnostic, Dialect, label_problem};

use super::render::diagnostics;
use super::{print_json, read_file};
use crate::error::ServiceError;
use crate::exit::Failure;

#[derive(Debug, Args)]
pub struct DialectArg {
    /// The contract's format: native, expectations, odcs, pycharter, invaract, jsonschema, frictionless, dbt or gx
    /// [default: detected]
    #[arg(long, value_parser = parse_enum::<Dialect>)]
    pub dialect: Option<Dialect>,
}

/// Reads an enum by the name that it has in the API.
pub fn parse_enum<T: DeserializeOwned>(name: &str) -> Result<T, value::Error> {
    T::deserialize(name.into_deserializer())
}

impl DialectArg {
    /// Lints a contract. In a dialect without names, the contract is named after the file.
    pub fn lint(&self, path: &Path, text: &[u8], limits: &Limits) -> Linted<Contract> {
        let identity = Identity { dialect: self.dialect, fallback_name: Some(name_of(path)), ..Identity::default() };
        dialect::read_contract(text, identity, limits)
    }

    pub fn read(&self, path: &Path, limits: &Limits, as_json: bool) -> Result<Contract, Failure> {
        let is_data =
            |ending: &str| ["csv", "tsv", "parquet", "ndjson", "jsonl", "xlsx", "arrow", "sql"].contains(&ending);
        let linted = self.lint(path, &read_file(path)?, limits);
        if linted.value.is_none() && path.extension().and_then(|ending| ending.to_str()).is_some_and(is_data) {
            return Err(Failure::usage_error(format!("{} is no contract; name the contract first", path.display())));
        }
        require_usable(path, "contract", linted, as_json)
    }
}

/// Derives a contract's name from its file name, such as `orders` from `orders.schema.json`.
pub fn name_of(path: &Path) -> &str {
    let name = path.file_name().and_then(|name| name.to_str()?.split('.').next());
    name.filter(|name| label_problem(name).is_none()).unwrap_or("contract")
}

/// Prints a file's problems, and fails if one is an error.
pub fn require_usable<T>(path: &Path, what: &'static str, linted: Linted<T>, as_json: bool) -> Result<T, Failure> {
    anstream::eprint!("{}", diagnostics::text(&path.display().to_string(), &linted.errors, &linted.warnings));
    if as_json && linted.value.is_none() {
        print_json(&LintProblems { errors: &linted.errors, warnings: &linted.warnings })?;
    }
    Ok(ServiceError::require_valid(what, linted)?.0)
}

/// What `--json` prints in place of a result.
#[derive(Serialize)]
struct LintProblems<'a> {
    errors: &'a [Diagnostic],
    warnings: &'a [Diagnostic],
}

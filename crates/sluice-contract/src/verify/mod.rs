//! Checks a transformation against a contract with inputs and outputs, without any data.
//!
//! SQL and OpenLineage events each become a [`job::Job`], and only that is compared with the contract.

mod columns;
mod compare;
mod conditions;
mod expr;
mod findings;
mod job;
mod lineage;
mod location;
mod nested;
mod query;
mod relation;
mod rules;
mod statement;
mod tables;
mod types;

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::model::{Contract, Dataset, Direction, ScopeError, digest_of};
use crate::report::{ENGINE_VERSION, Verdict};

pub use findings::{DerivedColumn, DerivedOutput, Findings, Violation, ViolationType};

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = VerificationOptions)]
pub struct Options {
    /// The only output that must be written, and the one that a bare SELECT is for.
    pub dataset: Option<String>,
    pub allow_undeclared_inputs: bool,
    pub reject_undeclared_fields: bool,
    /// Whatever would be listed under `not_checked` fails, and so does a CONTROL input that feeds a column.
    pub strict: bool,
    /// What each `ref://` id stands for.
    pub locations: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = TransformationKind)]
pub enum Kind {
    Sql,
    Openlineage,
}

/// Whether a transformation keeps to a contract.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Verification {
    pub id: Uuid,
    /// `passed` or `failed`.
    pub verdict: Verdict,
    pub contract: String,
    pub version: Option<String>,
    pub contract_digest: String,
    pub kind: Kind,
    /// SHA-256 of the SQL or the events.
    pub digest: String,
    pub options: Options,
    #[serde(flatten)]
    pub findings: Findings,
    pub submitted_by: String,
    pub submitted_at: DateTime<Utc>,
    pub engine_version: String,
}

/// A contract's datasets, split into a transformation's inputs and outputs, along with the verification options.
pub struct VerifyContext<'c> {
    pub inputs: Vec<&'c Dataset>,
    pub outputs: Vec<&'c Dataset>,
    options: &'c Options,
}

impl<'c> VerifyContext<'c> {
    pub fn new(inputs: Vec<&'c Dataset>, outputs: Vec<&'c Dataset>, options: &'c Options) -> Self {
        Self { inputs, outputs, options }
    }

    pub fn findings_of_sql(&self, sql: &str) -> Findings {
        compare::check_job(self, &statement::job_of(sql, self))
    }
}

/// Verifies a transformation against `contract`. `text` is SQL, or OpenLineage run events in JSON.
pub fn verify(
    contract: &Contract,
    text: &str,
    options: Options,
    (at, by): (DateTime<Utc>, &str),
) -> Result<Verification, ScopeError> {
    let is_input = |dataset: &&Dataset| dataset.direction.unwrap_or(contract.direction) == Direction::Source;
    let (inputs, outputs): (Vec<_>, Vec<_>) = contract.datasets.iter().map(|dataset| &**dataset).partition(is_input);
    let chosen = options.dataset.as_deref().map(|name| contract.dataset(Some(name))).transpose()?;
    if chosen.is_some_and(|dataset| is_input(&&**dataset)) {
        return Err(ScopeError::Dataset("`dataset` must name one of the contract's outputs".to_owned()));
    }
    let options = Options { dataset: chosen.map(|dataset| dataset.name.clone()), ..options };
    let context = VerifyContext::new(inputs, outputs, &options);
    let is_json = text.trim_start().starts_with(['{', '[']) && !text.trim_start().starts_with("{{");
    let (kind, mut job) = if is_json {
        (Kind::Openlineage, lineage::job_of(text, &context))
    } else {
        (Kind::Sql, statement::job_of(text, &context))
    };
    job.writes.iter_mut().for_each(|write| write.is_expected = rules::expects_change(contract, &write.change));
    let mut findings = compare::check_job(&context, &job);
    rules::check(contract, &job, &mut findings);
    if options.strict {
        findings.fail_unchecked();
    }
    Ok(Verification {
        id: Uuid::now_v7(),
        verdict: if findings.violations.is_empty() { Verdict::Passed } else { Verdict::Failed },
        contract: contract.name.clone(),
        version: contract.version.clone(),
        contract_digest: contract.digest.clone(),
        kind,
        digest: digest_of(text.as_bytes()),
        findings,
        options,
        submitted_by: by.to_owned(),
        submitted_at: at,
        engine_version: ENGINE_VERSION.to_owned(),
    })
}

//! What a verification found.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::Dataset;

/// Invaract's names, and `OUTPUT_FIELD_SENSITIVITY_MISMATCH`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ViolationType {
    InvalidContract,
    UnverifiableWrite,
    UnsupportedContractFeature,
    MissingInput,
    UndeclaredInput,
    InputFormatMismatch,
    MissingInputField,
    InputFieldTypeMismatch,
    UndeclaredInputColumn,
    MissingInputCatalogRegistration,
    InputCatalogMismatch,
    MissingOutput,
    OutputLocationMismatch,
    OutputFormatMismatch,
    OutputSaveModeMismatch,
    OutputPartitioningMismatch,
    MissingOutputField,
    OutputFieldTypeMismatch,
    OutputFieldNullabilityMismatch,
    OutputFieldSensitivityMismatch,
    UndeclaredOutputColumn,
    MissingOutputCatalogRegistration,
    OutputCatalogMismatch,
    RoleConsistencyViolation,
    RuleUnverifiableDml,
    RuleMergeConditionViolation,
    RuleUnconditionalDelete,
    RuleDisallowedUpdateColumn,
    RuleRequiredGroupByViolation,
    RuleCrossJoinViolation,
    RuleRequiredJoinColumnsViolation,
    RuleRequiredFilterColumnsViolation,
}

impl fmt::Display for ViolationType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Violation {
    #[serde(rename = "type")]
    pub kind: ViolationType,
    #[schema(example = "`total` of totals is decimal(28,2), and the contract says decimal(18,2)")]
    pub message: String,
    #[schema(example = "write CAST(… AS decimal(18,2))")]
    pub remediation: String,
    /// The contract may well be met, but that cannot be proved.
    pub unverifiable: bool,
    pub location: Option<String>,
    pub column: Option<String>,
    pub expected: Option<String>,
    pub actual: Option<String>,
    pub rule: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = VerificationFindings)]
pub struct Findings {
    pub violations: Vec<Violation>,
    /// What the contract says of things that the transformation does not decide, such as an existing table's format.
    pub not_checked: Vec<String>,
    /// The tables and paths that it reads.
    pub inputs: Vec<String>,
    pub outputs: Vec<DerivedOutput>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct DerivedOutput {
    pub dataset: String,
    pub location: Option<String>,
    pub save_mode: Option<String>,
    pub columns: Vec<DerivedColumn>,
}

/// A null means that it could not be derived.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct DerivedColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub nullable: Option<bool>,
    /// The input columns whose values flow into it, as `input.column`.
    pub from: Vec<String>,
}

impl Violation {
    pub fn new(kind: ViolationType, message: impl Into<String>, remediation: impl Into<String>) -> Self {
        let (message, remediation, unverifiable) = (message.into(), remediation.into(), false);
        Self {
            kind,
            message,
            remediation,
            unverifiable,
            location: None,
            column: None,
            expected: None,
            actual: None,
            rule: None,
        }
    }

    /// Creates a violation for something that may satisfy the contract, but cannot be proved to.
    pub fn unproved(message: impl Into<String>, remediation: impl Into<String>) -> Self {
        Self { unverifiable: true, ..Self::new(ViolationType::UnverifiableWrite, message, remediation) }
    }

    pub fn unsupported(message: impl Into<String>, remediation: impl Into<String>) -> Self {
        Self { kind: ViolationType::UnsupportedContractFeature, ..Self::unproved(message, remediation) }
    }

    /// Creates a violation for a sensitive input column that flows into an output column that is not marked sensitive.
    pub(super) fn leak((input, from): (&Dataset, &str), (output, into): (&Dataset, &str)) -> Self {
        let message = format!(
            "the sensitive column `{from}` of {} flows into `{into}` of {}, which is not marked as sensitive",
            input.name, output.name
        );
        let remedy = "mark it as sensitive, or leave that column out";
        Self::new(ViolationType::OutputFieldSensitivityMismatch, message, remedy).of_column(into)
    }

    pub fn at(self, location: &str) -> Self {
        Self { location: Some(location.to_owned()), ..self }
    }

    pub fn of_column(self, column: &str) -> Self {
        Self { column: Some(column.to_owned()), ..self }
    }

    /// Sets the expected and the actual value.
    pub fn between(self, expected: impl Into<String>, actual: impl Into<String>) -> Self {
        Self { expected: Some(expected.into()), actual: Some(actual.into()), ..self }
    }
}

impl Findings {
    pub(super) fn add(&mut self, violation: Violation) {
        if !self.violations.contains(&violation) {
            self.violations.push(violation);
        }
    }

    pub(super) fn leave_unchecked(&mut self, what: String) {
        if !self.not_checked.contains(&what) {
            self.not_checked.push(what);
        }
    }

    /// Turns each entry of `not_checked` into a violation, for strict mode.
    pub(super) fn fail_unchecked(&mut self) {
        for what in std::mem::take(&mut self.not_checked) {
            self.add(Violation::unsupported(
                format!("{what} cannot be checked"),
                "state it in the transformation, or verify without `strict`",
            ));
        }
    }
}

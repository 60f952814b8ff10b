//! Exit statuses, which scripts depend on.

use std::path::Path;

use sluice_contract::model::ScopeError;
use sluice_contract::report::{Summary, Verdict};

use crate::error::ServiceError;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    /// The command succeeded, or the batch passed or is degraded.
    Success = 0,
    Failed = 1,
    /// The contract is invalid, or the command was used wrongly.
    Unusable = 2,
    Unreadable = 3,
    /// Sluice or its server failed.
    Fault = 4,
}

impl From<&Summary> for Exit {
    fn from(summary: &Summary) -> Self {
        match summary.verdict {
            Some(Verdict::Passed | Verdict::Degraded) => Self::Success,
            Some(Verdict::Failed) => Self::Failed,
            Some(Verdict::Unreadable) => Self::Unreadable,
            None => Self::Fault,
        }
    }
}

/// The error of a command that ended without a result.
#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
}

pub type Outcome = Result<Exit, Failure>;

impl Failure {
    pub fn new(exit: Exit, message: impl Into<String>) -> Self {
        Self { exit, message: message.into() }
    }

    pub fn usage_error(message: impl Into<String>) -> Self {
        Self::new(Exit::Unusable, message)
    }

    pub fn cannot_write(path: &Path, cause: &dyn std::fmt::Display) -> Self {
        Self::usage_error(format!("cannot write {}: {cause}", path.display()))
    }

    pub fn cannot_read(path: &Path, error: &std::io::Error) -> Self {
        Self::usage_error(format!("cannot read {}: {error}", path.display()))
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::new(Exit::Fault, format!("{error:#}"))
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::new(Exit::Fault, error.to_string())
    }
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::Internal(cause) => cause.into(),
            other => Self::usage_error(other.to_string()),
        }
    }
}

impl From<ScopeError> for Failure {
    fn from(error: ScopeError) -> Self {
        ServiceError::from(error).into()
    }
}

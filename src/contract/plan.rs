//! What one run checks: one dataset's checks that the filter selects, and the request's own.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Check, Contract, Dataset, FilterError, Origin, TagFilter};

/// How much of a contract a run applies.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    pub dataset: Option<String>,
    pub tag_filter: Option<TagFilter>,
    pub coerce: bool,
}

impl Default for Scope {
    fn default() -> Self {
        Self { dataset: None, tag_filter: None, coerce: true }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ScopeError {
    #[error(transparent)]
    Filter(#[from] FilterError),
    #[error("{0}")]
    Dataset(String),
}

#[derive(Debug, Clone)]
pub struct Plan {
    pub contract: Arc<Contract>,
    pub dataset: Arc<Dataset>,
    local: Vec<Check>,
    /// With the dataset named.
    pub scope: Scope,
}

impl Plan {
    pub fn new(contract: Arc<Contract>, local: Vec<Check>, scope: Scope) -> Result<Self, ScopeError> {
        let dataset = contract.dataset(scope.dataset.as_deref())?.clone();
        let plan = Self { contract, local, scope: Scope { dataset: Some(dataset.name.clone()), ..scope }, dataset };
        let selects_a_step = |filter: &TagFilter| plan.checks().any(|check| filter.selects(&check.tags));
        if plan.scope.tag_filter.as_ref().is_some_and(|filter| !selects_a_step(filter)) {
            return Err(FilterError::SelectsNothing.into());
        }
        Ok(plan)
    }

    /// A filter chooses among the contract's steps: the schema and the request's own steps always run.
    fn runs(&self, check: &Check) -> bool {
        check.origin != Origin::Step || self.scope.tag_filter.as_ref().is_none_or(|filter| filter.selects(&check.tags))
    }

    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        self.dataset.checks.iter().chain(&self.local).filter(|check| self.runs(check))
    }

    pub fn filtered_out(&self) -> impl Iterator<Item = &Check> {
        self.dataset.checks.iter().filter(|check| !self.runs(check))
    }
}

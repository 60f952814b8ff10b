//! What one run checks: the contract's checks that the filter selects, and the request's own.

use std::sync::Arc;

use super::{Check, Contract, FilterError, Origin, TagFilter};

#[derive(Debug, Clone)]
pub struct Plan {
    pub contract: Arc<Contract>,
    local: Vec<Check>,
    pub filter: Option<TagFilter>,
}

impl Plan {
    pub fn new(contract: Arc<Contract>, local: Vec<Check>, filter: Option<TagFilter>) -> Result<Self, FilterError> {
        let plan = Self { contract, local, filter };
        let selects_a_step = |filter: &TagFilter| plan.checks().any(|check| filter.selects(&check.tags));
        if plan.filter.as_ref().is_some_and(|filter| !selects_a_step(filter)) {
            return Err(FilterError::SelectsNothing);
        }
        Ok(plan)
    }

    /// A filter chooses among the contract's steps: the schema and the request's own steps always run.
    fn runs(&self, check: &Check) -> bool {
        check.origin != Origin::Step || self.filter.as_ref().is_none_or(|filter| filter.selects(&check.tags))
    }

    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        self.contract.checks.iter().chain(&self.local).filter(|check| self.runs(check))
    }

    pub fn filtered_out(&self) -> impl Iterator<Item = &Check> {
        self.contract.checks.iter().filter(|check| !self.runs(check))
    }
}

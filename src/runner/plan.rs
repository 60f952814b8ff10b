//! Builds a run's plan from a contract, the request's extra steps and its scope.

use std::sync::Arc;

use sluice_contract::dialect;
use sluice_contract::limits::Limits;
use sluice_contract::model::{Contract, Plan, Scope};
use sluice_engine::input::Part;
use sluice_engine::{Run, Settings};

use super::Runner;
use crate::blocking::run_blocking;
use crate::error::{Result, ServiceError};

/// A plan, with the text of the extra steps that were submitted for its run.
#[derive(Clone)]
pub struct PreparedPlan {
    pub plan: Plan,
    pub steps: Option<String>,
}

pub fn prepare(contract: Arc<Contract>, steps: Option<String>, scope: Scope, limits: &Limits) -> Result<PreparedPlan> {
    let local = match &steps {
        Some(text) => {
            let dataset = contract.dataset(scope.dataset.as_deref())?;
            ServiceError::require_valid(
                "steps",
                dialect::read_local_steps(text.as_bytes(), &contract, dataset, limits),
            )?
            .0
        }
        None => Vec::new(),
    };
    Ok(PreparedPlan { plan: Plan::new(contract, local, scope)?, steps })
}

/// Like [`prepare`], but for `steps` that were already accepted with an earlier submission.
pub fn prepare_stored(contract: Arc<Contract>, steps: Option<String>, scope: Scope) -> Result<PreparedPlan> {
    let dataset = contract.dataset(scope.dataset.as_deref())?;
    let local = steps.as_ref().map(|text| dialect::open_stored_steps(text.as_bytes(), &contract, dataset));
    Ok(PreparedPlan { plan: Plan::new(contract, local.unwrap_or_default(), scope)?, steps })
}

impl Runner {
    pub async fn prepare(&self, contract: Arc<Contract>, steps: Option<String>, scope: Scope) -> Result<PreparedPlan> {
        let limits = self.limits;
        match steps {
            Some(_) => run_blocking(move || prepare(contract, steps, scope, &limits)).await?,
            None => prepare(contract, None, scope, &limits),
        }
    }

    /// Runs [`prepare_stored`], on a blocking thread if there are steps to parse.
    pub async fn prepare_from_stored(
        &self,
        contract: Arc<Contract>,
        steps: Option<String>,
        scope: Scope,
    ) -> Result<PreparedPlan> {
        match steps {
            Some(_) => run_blocking(move || prepare_stored(contract, steps, scope)).await?,
            None => prepare_stored(contract, None, scope),
        }
    }
}

impl PreparedPlan {
    pub fn into_run(self, input: Vec<Part>, settings: Settings) -> Run {
        Run { plan: self.plan, local_steps: self.steps, input, settings, outputs: Vec::new() }
    }
}

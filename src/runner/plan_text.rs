//! A plan in the form of its source texts, which is how it is sent to a child process.

use std::io;

use serde::{Deserialize, Serialize};
use sluice_contract::dialect::{self, Identity};
use sluice_contract::model::{Dialect, Plan, Scope};

use super::plan::{self, PreparedPlan};

#[derive(Serialize, Deserialize)]
pub struct PlanText {
    text: String,
    dialect: Dialect,
    name: String,
    version: Option<String>,
    steps: Option<String>,
    scope: Scope,
}

impl PlanText {
    pub fn of(plan: &Plan, steps: Option<&str>) -> io::Result<Self> {
        let contract = &plan.contract;
        let text = dialect::decode(&contract.source).map_err(|problem| io::Error::other(problem.message))?.into_owned();
        let (name, version) = (contract.name.clone(), contract.version.clone());
        Ok(Self {
            text,
            dialect: contract.dialect,
            name,
            version,
            steps: steps.map(str::to_owned),
            scope: plan.scope.clone(),
        })
    }

    /// Rebuilds the plan. The parent process has already checked the texts against the limits.
    pub fn read(&self) -> io::Result<PreparedPlan> {
        let identity = Identity::known(self.dialect, &self.name, self.version.as_deref());
        let contract = dialect::open_stored_contract(self.text.as_bytes(), identity);
        plan::prepare_stored(contract.into(), self.steps.clone(), self.scope.clone()).map_err(io::Error::other)
    }
}

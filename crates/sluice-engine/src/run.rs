//! One validation, with everything that it reads and writes.

use sluice_contract::model::Plan;
use sluice_contract::report::ValidationResult;

use crate::input::Part;
use crate::output::{Export, RowFiles};
use crate::{Control, EngineError, Settings};

pub struct Run {
    pub plan: Plan,
    /// The text of the checks that the request added to the plan, from which another process can make the plan again.
    pub local_steps: Option<String>,
    pub input: Vec<Part>,
    pub settings: Settings,
    /// The files to write the valid or invalid rows to.
    pub outputs: Vec<Export>,
}

impl Run {
    /// Validates the batch in this process. A damaged binary file can abort the process.
    pub fn execute(&self, control: &Control) -> Result<ValidationResult, EngineError> {
        if self.outputs.is_empty() {
            return crate::validate(&self.plan, &self.input, &self.settings, control);
        }
        let files = RowFiles::create(&self.outputs, &self.plan)?;
        let result = crate::validate_and_split(&self.plan, &self.input, &self.settings, control, Some(&files))?;
        files.finish()?;
        Ok(result)
    }

    /// Writes each output with no rows.
    pub fn clear_outputs(&self) -> Result<(), EngineError> {
        Ok(RowFiles::create(&self.outputs, &self.plan)?.finish()?)
    }
}

//! Searches a batch for a value, for an erasure.

use std::io;

use serde::{Deserialize, Serialize};
use sluice_contract::model::ReadOptions;
use sluice_engine::input::Part;
use sluice_engine::search::{self, Needle};
use sluice_engine::{Control, EngineError, Settings};

#[derive(Serialize, Deserialize)]
pub struct Search {
    pub value: String,
    pub read: ReadOptions,
    /// The names of the columns, if the batch has no header.
    pub names: Vec<String>,
}

impl Search {
    pub fn execute(
        &self,
        parts: &[Part],
        settings: &Settings,
        control: &Control,
    ) -> Result<Result<bool, String>, EngineError> {
        let needle = Needle::new(&self.value).ok_or_else(|| io::Error::other("the value cannot be searched for"))?;
        search::holds(parts, (&self.read, &self.names), &needle, settings, control)
    }
}

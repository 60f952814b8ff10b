//! Opens the reference tables that `--reference NAME=FILE` names.

use std::path::PathBuf;

use clap::Args;
use sluice_contract::limits::Limits;
use sluice_contract::model::Plan;
use sluice_contract::report::Summary;
use sluice_contract::report::state::{Pinned, PinnedReference};
use sluice_engine::history::prior_state::{PriorState, ReferenceTable};

use super::batch::LocalBatch;

use crate::exit::Failure;

#[derive(Debug, Args)]
pub struct ReferenceArgs {
    /// The file, folder or table of a reference that a check names; may be repeated
    #[arg(long, value_name = "NAME=FILE", value_parser = super::name_and_value::<PathBuf>)]
    reference: Vec<(String, PathBuf)>,
}

impl ReferenceArgs {
    /// Opens the references, and pins them in `summary`. The returned batches must outlive the prior state.
    pub fn open(
        &self,
        plan: &Plan,
        summary: &mut Summary,
        limits: &Limits,
    ) -> Result<(PriorState, Vec<LocalBatch>), Failure> {
        let (mut prior_state, mut pins, mut batches) = (PriorState::default(), Vec::new(), Vec::new());
        for (given, path) in self.reference.iter().rev() {
            let named: Vec<_> = plan.references().into_iter().filter(|name| name.to_string() == *given).collect();
            if named.is_empty() {
                anstream::eprintln!("warning: no check of this run names the reference {given:?}");
                continue;
            }
            let batch = LocalBatch::at(path, limits)?;
            let digest = batch.size_and_digest()?.1;
            for name in named
                .into_iter()
                .filter(|name| !pins.iter().any(|pin: &PinnedReference| pin.reference == **name))
                .collect::<Vec<_>>()
            {
                // Another dataset of the contract is read as the contract describes it, as on the server.
                let sibling =
                    plan.contract.dataset(Some(given)).ok().filter(|dataset| dataset.name != plan.dataset.name);
                let table = ReferenceTable {
                    parts: batch.parts.clone(),
                    digest: digest.clone(),
                    read: sibling.map(|dataset| dataset.read.clone()).unwrap_or_default(),
                    names: sibling.iter().flat_map(|dataset| dataset.headerless_columns()).map(str::to_owned).collect(),
                    dropped: None,
                };
                prior_state.references.push((name.clone(), Ok(table)));
                pins.push(PinnedReference {
                    reference: name.clone(),
                    version: None,
                    validation: None,
                    digest: digest.clone(),
                });
            }
            batches.push(batch);
        }
        summary.pinned = (!pins.is_empty()).then_some(Pinned {
            at: summary.submitted_at,
            history: None,
            recalls: 0,
            last_accepted: None,
            inherited: Vec::new(),
            references: pins,
        });
        Ok((prior_state, batches))
    }
}

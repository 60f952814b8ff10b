//! Gives out unmasked data. Each download is in the audit log before its first byte is sent.

use serde_json::{Value, json};
use sluice_engine::output::{RowFormat, Selection};
use tempfile::NamedTempFile;
use uuid::Uuid;

use crate::app::service::{Result, Service};
use crate::audit::{Event, Kind};
use crate::auth::rights::{Caller, Right};
use crate::blob::batches::LocalBatch;

impl Service {
    pub async fn download_rows(&self, id: Uuid, selection: Selection, caller: &Caller) -> Result<NamedTempFile> {
        let (file, report) = (self.rows(id, selection.clone()).await?, self.report(id).await?);
        // A check's id may hold a segment's value or an unknown heading.
        let sealed = report.without_values().findings;
        let check = report.findings.ids().zip(sealed.ids()).find(|(own, _)| Some(*own) == selection.check.as_deref());
        let details = json!({
            "what": "rows",
            "kind": selection.kind,
            "format": selection.format,
            "check": check.map(|(_, sealed)| sealed),
        });
        self.log_download(&report.summary.contract.name, id, details, caller).await.map(|()| file)
    }

    pub async fn download_dead_letters(&self, id: Uuid, caller: &Caller) -> Result<LocalBatch> {
        let (letters, contract) = (self.own_dead_letters(id).await?, self.report(id).await?.summary.contract.name);
        self.log_download(&contract, id, json!({"what": "dead_letters"}), caller).await.map(|()| letters)
    }

    pub async fn download_output(&self, id: Uuid, format: RowFormat, caller: &Caller) -> Result<NamedTempFile> {
        let run = self.stored_run(id).await?.run;
        run.target.iter().try_for_each(|target| caller.require(Right::Values, Some(&target.contract)))?;
        let file = self.released_rows(&run, format).await?;
        if let Some(target) = &run.target {
            let details = json!({"what": "pipeline_output", "format": format, "validation": target.validation});
            self.log_download(&target.contract, id, details, caller).await?;
        }
        Ok(file)
    }

    pub async fn log_download(
        &self,
        contract: &str,
        subject: impl ToString,
        details: Value,
        caller: &Caller,
    ) -> Result<()> {
        let event = Event::new(Kind::Download, subject, (self.now(), &caller.name), &details).of_contract(contract);
        let mut tx = self.database.begin().await?;
        tx.log(&event).await?;
        Ok(tx.commit().await?)
    }
}

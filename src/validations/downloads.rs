//! Downloads of unmasked data. Each download is in the audit log before its first byte is sent.

use serde_json::{Value, json};
use sluice_engine::output::Selection;
use tempfile::NamedTempFile;
use uuid::Uuid;

use super::Validations;
use crate::audit::{self, Attribution};
use crate::auth::rights::Caller;
use crate::blob::batches::LocalBatch;
use crate::error::Result;

impl Validations {
    pub async fn download_rows(&self, id: Uuid, selection: Selection, caller: &Caller) -> Result<NamedTempFile> {
        let (file, report) = (self.rows(id, selection.clone()).await?, self.report(id).await?);
        // A check's id may contain a segment's value or an unknown column name, so the log gets the masked id.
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
        let (letters, contract) = (self.fetch_dead_letters(id).await?, self.report(id).await?.summary.contract.name);
        self.log_download(&contract, id, json!({"what": "dead_letters"}), caller).await.map(|()| letters)
    }

    async fn log_download(&self, contract: &str, id: Uuid, details: Value, caller: &Caller) -> Result<()> {
        Ok(audit::log_download(
            &self.database,
            contract,
            id,
            Attribution { at: self.clock.now(), by: &caller.name },
            details,
        )
        .await?)
    }
}

//! Stores and lists reference tables.

use sluice_contract::dialect::{self, Identity};

use sluice_contract::model::{Dialect, Scope, label_problem};
use sluice_contract::report::Verdict;

use uuid::Uuid;

use super::store::references::{Reference, StoredReference};
use super::{Feeds, store};
use crate::auth::rights::{Caller, Right};

use crate::blob::store::loose_files::BlobKind;
use crate::blob::upload::Upload;

use crate::error::{Result, ServiceError};
use crate::http::page::{Page, PageRequest};
use crate::parameters::require_storable;

use crate::runner::task::Task;

impl Feeds {
    /// Stores an upload as the reference's next version. Also returns whether the version is new, which it is not if
    /// the latest version has the same bytes and sheet.
    pub async fn put_reference(
        &self,
        name: String,
        upload: Upload,
        sheet: Option<String>,
        caller: &str,
    ) -> Result<(Reference, bool)> {
        if let Some(problem) = label_problem(&name) {
            return Err(ServiceError::Invalid(format!("the name {problem}")));
        }
        // The single `rows_complete` step makes the engine read every column.
        let reading =
            serde_json::json!({"name": "reference", "read": {"sheet": sheet}, "steps": [{"rows_complete": {}}]});
        let identity = Identity::known(Dialect::Native, "reference", None);
        let contract = dialect::open_stored_contract(reading.to_string().as_bytes(), identity).into();
        let prepared = self.runner.prepare(contract, None, Scope::default()).await?;
        let (upload, settings) = (self.blobs.spooled(upload).await?, self.runner.engine_settings(self.clock.now(), 0));
        let run = prepared.into_run(upload.parts(), settings);
        let (validation_result, upload) = self.runner.run(run.holding(upload)).await?;
        let broken = validation_result.findings.read_errors.iter().find(|errors| errors.column.is_none());
        let problem = match broken {
            _ if validation_result.verdict == Verdict::Unreadable => Some(validation_result.reasons.join("; ")),
            Some(errors) => Some(format!("{} of its {} rows cannot be split into cells", errors.failed, errors.units)),
            None => (validation_result.rows.total == 0).then(|| "it has no rows".to_owned()),
        };
        problem.map_or(Ok(()), |problem| Err(ServiceError::UnusableReference(problem)))?;

        let reference = Reference {
            name,
            version: 0,
            digest: upload.spooled.digest.clone(),
            bytes: upload.spooled.bytes,
            rows: validation_result.rows.total,
            columns: validation_result.findings.columns,
            sheet,
            stored_by: caller.to_owned(),
            stored_at: self.clock.now(),
        };
        let (mut stored, mut unstored) =
            (StoredReference { reference, file: Uuid::now_v7(), label: upload.label }, Some(upload.spooled));
        loop {
            let new = &mut stored.reference;
            let latest = store::references::reference_versions(&self.database, &new.name, None, None, 1).await?;
            match latest.into_iter().next().map(|latest| latest.reference) {
                Some(latest) if (&latest.digest, &latest.sheet) == (&new.digest, &new.sheet) => {
                    self.blobs.references.remove(stored.file).await?;
                    return Ok((latest, false));
                }
                latest => new.version = latest.map_or(1, |latest| latest.version + 1),
            }
            if let Some(spooled) = unstored.take() {
                self.blobs.store_file(BlobKind::References, stored.file, spooled).await?;
            }
            stored.reference.stored_at = self.clock.now();
            if store::references::add_reference(&self.database, &stored).await? {
                return Ok((stored.reference, true));
            }
        }
    }

    pub async fn list_references(&self, caller: &Caller, request: &PageRequest) -> Result<Page<Reference>> {
        let after = request.after()?;
        require_storable(&[], &[&after])?;
        let all = store::references::references(
            &self.database,
            &caller.patterns(Right::Read).collect::<Vec<_>>(),
            after,
            request.rows_to_fetch()?,
        )
        .await?;
        Ok(request.page(all.into_iter().map(|stored| (stored.reference.name.clone(), stored.reference)).collect()))
    }

    pub async fn reference_versions(&self, name: &str, request: &PageRequest) -> Result<Page<Reference>> {
        require_storable(&[], &[&Some(name.to_owned())])?;
        let latest = request.after::<u64>()?.map(|last| last.saturating_sub(1));
        let all =
            store::references::reference_versions(&self.database, name, latest, None, request.rows_to_fetch()?).await?;
        if all.is_empty() {
            return Err(ServiceError::NotFound(format!("no reference is stored under the name {name:?}")));
        }
        Ok(request.page(all.into_iter().map(|stored| (stored.reference.version, stored.reference)).collect()))
    }
}

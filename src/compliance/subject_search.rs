//! Finds the stored data that contains a data subject's value.

use std::io::{BufRead, BufReader};
use std::sync::Arc;

use anyhow::Context;
use sluice_contract::model::ReadOptions;
use sluice_contract::report::{Report, Verdict};
use sluice_engine::history::value_history;
use sluice_engine::input::Part;
use sluice_engine::search::Needle;
use tempfile::NamedTempFile;
use uuid::Uuid;

use super::store::erasure::HistoryFileRef;
use super::{Compliance, store};
use crate::blob::spool::Spooled;
use crate::blocking::run_blocking;
use crate::error::{Result, ServiceError};
use crate::feeds::store::references::StoredReference;
use crate::runner::execution::SearchTask;
use crate::runner::search::Search;
use crate::{blob, validations};

/// The value that identifies a data subject, prepared for searching.
#[derive(Clone)]
pub struct Subject {
    value: String,
    needle: Arc<Needle>,
}

impl Subject {
    pub fn new(value: String) -> Result<Self> {
        let invalid = || ServiceError::Invalid(format!("the `value` must have 1 to {} characters", Needle::LONGEST));
        Ok(Self { needle: Needle::new(&value).ok_or_else(invalid)?.into(), value })
    }
}

impl Compliance {
    /// Whether the validation's samples, dead letters or stored batch contain the value. A batch that cannot be
    /// searched counts as containing it.
    pub async fn validation_contains(&self, mut report: Report, subject: &Subject) -> Result<bool> {
        if report.findings.take_values().texts().any(|text| subject.needle.is_in(text)) {
            return Ok(true);
        }
        let summary = &report.summary;
        if validations::store::validations::has_dead_letters(&self.database, summary.id).await? {
            let (letters, needle) = (self.validations.fetch_dead_letters(summary.id).await?, subject.needle.clone());
            if run_blocking(move || dead_letters_contain(letters.path(), &needle))
                .await?
                .context("cannot read dead letters")?
            {
                return Ok(true);
            }
        }
        if summary.primary.is_some() {
            return Ok(false);
        }
        if summary.verdict.is_none_or(|verdict| verdict == Verdict::Unreadable) {
            return Ok(blob::store::kept_batches::stored_batch(&self.database, summary.id).await?.is_some());
        }
        let Some((batch, kept)) = self.blobs.stored_batch(summary).await? else { return Ok(false) };
        let version = self.registry.version_of(summary).await?;
        let dataset = version.stored.contract.dataset(Some(&summary.contract.dataset))?;
        let names = dataset.headerless_columns().map(str::to_owned).collect();
        self.search(kept.contents.parts(batch.path()), report.findings.read, names, subject).await
    }

    pub async fn reference_contains(&self, stored: &StoredReference, subject: &Subject) -> Result<bool> {
        let file = self.blobs.references.fetch(stored.file, Some(&stored.reference.digest), &self.blobs.spool).await?;
        let read = ReadOptions { sheet: stored.reference.sheet.clone(), ..ReadOptions::default() };
        self.search(vec![Part::file(file.path(), stored.label)], read, Vec::new(), subject).await
    }

    async fn search(&self, parts: Vec<Part>, read: ReadOptions, names: Vec<String>, subject: &Subject) -> Result<bool> {
        let search = Search { value: subject.value.clone(), read, names };
        let task = SearchTask { search, input: parts, settings: self.runner.engine_settings(self.clock.now(), 0) };
        Ok(self.runner.run(task).await?.unwrap_or(true))
    }

    /// Returns a copy of the file without the subject's keys and values, or None if it contains none of them.
    pub async fn history_file_without(&self, file: &HistoryFileRef, subject: &Subject) -> Result<Option<Spooled>> {
        let old = self.blobs.remembered.fetch(file.file, Some(&file.digest), &self.blobs.spool).await?;
        let (needle, folder) = (subject.needle.clone(), self.blobs.spool.folder().to_owned());
        let rewrite = move || {
            let new = NamedTempFile::new_in(folder)?;
            let has_changed = value_history::copy_without(old.path(), new.as_file(), |text| needle.is_in(text))?;
            has_changed.then(|| Spooled::of(new)).transpose()
        };
        Ok(run_blocking(rewrite).await?.context("cannot rewrite remembered values")?)
    }

    /// Returns the contract's validations that contain the value, and those that have not ended and so were not
    /// searched.
    pub async fn validations_containing(&self, contract: &str, subject: &Subject) -> Result<(Vec<Uuid>, Vec<Uuid>)> {
        let (mut containing, mut unended, mut after) = (Vec::new(), Vec::new(), Uuid::nil());
        while let page @ [.., last] = &store::erasure::validations_with_data(&self.database, contract, after).await?[..]
        {
            for id in page {
                let report = self.validations.report(*id).await?;
                if !report.summary.state.is_final() {
                    unended.push(*id);
                } else if self.validation_contains(report, subject).await? {
                    containing.push(*id);
                }
            }
            after = *last;
        }
        Ok((containing, unended))
    }
}

fn dead_letters_contain(file: &std::path::Path, needle: &Needle) -> std::io::Result<bool> {
    for line in BufReader::new(std::fs::File::open(file)?).lines() {
        let letter: serde_json::Value = serde_json::from_str(&line?)?;
        if needle.is_in_json(&letter["record"]) || needle.is_in_json(&letter["raw"]) {
            return Ok(true);
        }
    }
    Ok(false)
}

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
use crate::blob::batches::LostFile;
use crate::blob::spool::Spooled;
use crate::blocking::run_blocking;
use crate::error::{Result, ServiceError};
use crate::feeds::store::references::StoredReference;
use crate::runner::execution::SearchTask;
use crate::runner::search::Search;
use crate::{blob, feeds, validations};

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

/// Whether stored data contains a subject's value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    Absent,
    /// The data could not be searched.
    Unknown,
    Found,
}

impl Match {
    /// Turns the failures that concern one file into a match, so that the search goes on with the others.
    pub fn of(contains: Result<bool>) -> Result<Self> {
        match contains {
            Ok(true) => Ok(Self::Found),
            Ok(false) => Ok(Self::Absent),
            Err(ServiceError::ValidationTimedOut(_)) => Ok(Self::Unknown),
            Err(error) => match lost_file(&error).ok_or(error)? {
                LostFile::Missing => Ok(Self::Unknown),
                // A damaged file is of no use, and may well hold the value.
                LostFile::Changed => Ok(Self::Found),
            },
        }
    }
}

pub fn lost_file(error: &ServiceError) -> Option<LostFile> {
    if let ServiceError::Internal(cause) = error { cause.downcast_ref().copied() } else { None }
}

impl Compliance {
    /// Searches the validation's samples, dead letters and stored batch.
    async fn search_validation(&self, mut report: Report, subject: &Subject) -> Result<Match> {
        if report.findings.take_values().texts().any(|text| subject.needle.is_in(text)) {
            return Ok(Match::Found);
        }
        match Match::of(self.dead_letters_contain(report.summary.id, subject).await)? {
            Match::Found => Ok(Match::Found),
            in_letters => Ok(in_letters.max(Match::of(self.batch_contains(report, subject).await)?)),
        }
    }

    async fn dead_letters_contain(&self, validation: Uuid, subject: &Subject) -> Result<bool> {
        if !validations::store::validations::has_dead_letters(&self.database, validation).await? {
            return Ok(false);
        }
        let (letters, needle) = (self.validations.fetch_dead_letters(validation).await?, subject.needle.clone());
        Ok(run_blocking(move || dead_letters_contain(letters.path(), &needle))
            .await?
            .context("cannot read dead letters")?)
    }

    /// A batch that cannot be parsed counts as containing the value.
    async fn batch_contains(&self, report: Report, subject: &Subject) -> Result<bool> {
        let summary = &report.summary;
        // A table stays at its source, and Sluice has no copy to erase.
        if summary.primary.is_some() || summary.batch.table.is_some() {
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
        Ok(self.runner.run_in_background(task).await?.unwrap_or(true))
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

    /// Returns the contract's deliveries whose profiles have the value, each with the columns that have it. The other columns
    /// keep their values, so that erasing one subject does not blind `like_history`.
    pub async fn search_profiles(&self, contract: &str, subject: &Subject) -> Result<Vec<(Uuid, Vec<String>)>> {
        let (mut matches, mut after) = (Vec::new(), Uuid::nil());
        while let page @ [.., (last, _)] =
            &feeds::store::profiles::profiles_with_values(&self.database, contract, after).await?[..]
        {
            let searched =
                page.iter().map(|(id, profile)| (*id, profile.columns_with(|text| subject.needle.is_in(text))));
            matches.extend(searched.filter(|(_, columns)| !columns.is_empty()));
            after = *last;
        }
        Ok(matches)
    }

    /// Searches the contract's validations, and leaves out those without the value. One that has not ended has no match.
    pub async fn search_validations(&self, contract: &str, subject: &Subject) -> Result<Vec<(Uuid, Option<Match>)>> {
        let (mut matches, mut after) = (Vec::new(), Uuid::nil());
        while let page @ [.., last] = &store::erasure::validations_with_data(&self.database, contract, after).await?[..]
        {
            for id in page {
                let report = self.validations.report(*id).await?;
                if !report.summary.state.is_final() {
                    matches.push((*id, None));
                } else if let found @ (Match::Found | Match::Unknown) = self.search_validation(report, subject).await? {
                    matches.push((*id, Some(found)));
                }
            }
            after = *last;
        }
        Ok(matches)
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

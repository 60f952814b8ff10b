//! Exports the audit log, either whole or for one feed and a range of dates.

use std::ops::RangeInclusive;

use anyhow::Context;
use chrono::NaiveDate;
use sluice_contract::model::digest_of;
use tokio::io::{AsyncSeekExt, AsyncWriteExt, BufWriter};

use super::log::bundle::{Document, Extract, FORMAT, Header, Record};
use super::log::checkpoint::head_of;
use super::log::days::Days;
use super::log::tree::{Hash, Nodes};
use super::store::evidence::LoggedRow;
use super::{Compliance, store};
use crate::audit::{Entry, VALUES};
use crate::error::{Result, ServiceError};
use crate::parameters::require_storable;
use crate::postgres::Tx;

pub struct FeedExportRequest {
    pub contract: String,
    pub from: Option<NaiveDate>,
    pub to: Option<NaiveDate>,
    /// The size of an earlier checkpoint. The export then includes a proof that the log extends it.
    pub extends: Option<u64>,
}

pub struct Bundle {
    pub header: Header,
    /// The records that follow the header, one per line.
    pub records: tokio::fs::File,
}

struct RecordWriter {
    file: BufWriter<tokio::fs::File>,
    count: u64,
}

impl RecordWriter {
    async fn add(&mut self, record: &Record) -> anyhow::Result<()> {
        self.count += 1;
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        Ok(self.file.write_all(&line).await?)
    }
}

/// Converts a row into an export record. Unless `shown` is set, each document is replaced by its digest. Cell values
/// and keys' secrets are always replaced.
fn record_of(row: LoggedRow, shown: bool) -> Record {
    let mut record = Record {
        entry: Document::of(&row.entry),
        unsealed: row.leaf.is_none(),
        hash: row.leaf.map(|leaf| Hash(leaf.try_into().unwrap_or_default()).to_string()),
        proof: Vec::new(),
        checkpoint: row.checkpoint,
        documents: Default::default(),
        digests: Default::default(),
    };
    for (name, document) in
        row.names.into_iter().zip(row.documents).filter_map(|(name, document)| Some((name, document?)))
    {
        if shown && name != VALUES && name != "secret" {
            record.documents.insert(name, Document::of(&document));
        } else {
            record.digests.insert(name, digest_of(&document));
        }
    }
    record
}

impl Compliance {
    /// Exports one feed's evidence, or the whole log if `feed` is None.
    pub async fn evidence(&self, feed: Option<FeedExportRequest>, with_documents: bool) -> Result<Bundle> {
        let feed = match feed {
            Some(feed) => {
                self.registry.known_versions(&feed.contract).await?;
                // A feed's export cannot contain unsealed events and must not omit them silently, so sealing has to
                // succeed.
                self.seal().await?;
                Some((self.dates_of(&feed).await?, feed))
            }
            None => self.seal_if_possible().await.map(|_| None)?,
        };
        let file = tempfile::tempfile_in(self.blobs.spool.folder()).context("cannot make a file for the export")?;
        let (keys, mut lines) =
            (self.audit_keys().await?, RecordWriter { file: BufWriter::new(file.into()), count: 0 });
        let mut tx = self.database.begin_snapshot().await?;
        let checkpoint = self.checkpoint_in(&mut tx).await?;
        let (feed, unlogged) = match feed {
            Some((dates, feed)) => {
                let (size, _) = head_of(&checkpoint).context("the last checkpoint is malformed")?;
                (Some(write_feed(&mut tx, feed, dates, size, with_documents, &mut lines).await?), Vec::new())
            }
            None => {
                write_log(&mut tx, with_documents, &mut lines).await?;
                (None, store::evidence::unlogged(&mut tx).await?)
            }
        };
        lines.file.rewind().await.context("cannot write the export")?;
        let header = Header { format: FORMAT.to_owned(), checkpoint, keys, records: lines.count, unlogged, feed };
        Ok(Bundle { header, records: lines.file.into_inner() })
    }

    /// Resolves and checks the export's range of dates. By default it runs from the first logged day until today.
    async fn dates_of(
        &self,
        FeedExportRequest { contract, from, to, .. }: &FeedExportRequest,
    ) -> Result<RangeInclusive<NaiveDate>> {
        require_storable(&[from, to].map(|date| Some((*date)?.and_time(Default::default()).and_utc())), &[])?;
        let to = to.unwrap_or(self.clock.now().date_naive());
        let from = match from {
            Some(from) => *from,
            None => store::evidence::first_logged_day(&self.database, contract).await?.unwrap_or(to).min(to),
        };
        if !(0..Days::MAX_DAYS).contains(&(to - from).num_days()) {
            return Err(ServiceError::Invalid(format!(
                "the export would run from {from} to {to}, but `from` must be at most 100 years before `to`, and not after it"
            )));
        }
        Ok(from..=to)
    }
}

/// Writes every sealed entry, followed by the events that are not sealed yet.
async fn write_log(tx: &mut Tx, with_documents: bool, lines: &mut RecordWriter) -> Result<()> {
    for is_sealed in [true, false] {
        let mut after = i64::MIN;
        loop {
            let page = if is_sealed {
                store::evidence::log_page(tx, after).await
            } else {
                store::evidence::unsealed_page(tx, after).await
            }?;
            let Some(last) = page.last() else { break };
            after = last.position;
            for row in page {
                lines.add(&record_of(row, with_documents)).await?;
            }
        }
    }
    Ok(())
}

/// Writes a feed's entries with their inclusion proofs, and returns the feed's part of the header. `size` is the size
/// of the log's checkpoint.
async fn write_feed(
    tx: &mut Tx,
    FeedExportRequest { contract, extends, .. }: FeedExportRequest,
    dates: RangeInclusive<NaiveDate>,
    size: u64,
    with_documents: bool,
    lines: &mut RecordWriter,
) -> Result<Extract> {
    let (from, to) = dates.into_inner();
    let consistency = match extends.filter(|earlier| (1..=size).contains(earlier)) {
        Some(earlier) => {
            store::log::with_nodes(tx, |nodes| nodes.consistency(earlier, size)).await?.0.unwrap_or_default()
        }
        None => Vec::new(),
    };
    let (whole_from, mut days, mut after) =
        (store::evidence::entry_before(tx, &contract, from).await?, Days::new(from, to), 0);
    loop {
        let page = store::evidence::feed_page(tx, &contract, whole_from, after).await?;
        let Some(last) = page.last() else { break };
        after = last.position;
        // A damaged entry is exported as it is, so that the verifier can report it.
        let prove = |nodes: &Nodes| {
            page.iter().map(|row| nodes.inclusion(row.position as u64, size).unwrap_or_default()).collect::<Vec<_>>()
        };
        let (proofs, _) = store::log::with_nodes(tx, prove).await?;
        for (mut row, proof) in page.into_iter().zip(proofs) {
            let entry = serde_json::from_slice::<Entry>(&row.entry).ok();
            entry
                .iter()
                .filter(|entry| entry.contract_position >= Some(whole_from))
                .for_each(|entry| days.add(&entry.event));
            if !entry.is_some_and(|entry| days.needs_documents(&entry.event)) {
                row.documents.clear();
            }
            lines.add(&Record { proof, ..record_of(row, with_documents) }).await?;
        }
    }
    let days = days.finish();
    Ok(Extract {
        contract,
        from,
        to,
        days_without_delivery: Extract::dates_without_delivery(&days),
        days,
        whole_from,
        consistency,
    })
}

//! Numbering the committed events, and signing the log that they then make.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, anyhow};
use tokio::sync::OnceCell;

use super::log::checkpoint::{Signer, Trust};
use super::log::tree::{Head, Nodes, leaf_hash};
use super::store::log::{AuditFilter, Sealed};
use crate::app::service::{Result, Service, ServiceError, require_storable};
use crate::audit::Entry;
use crate::http::page::{Page, PageRequest};
use crate::postgres::Tx;

const MOST_AT_ONCE: usize = 5000;

#[derive(Default)]
pub struct AuditSigner {
    /// Fetched when it is first needed, so that a store that is down does not keep Sluice from starting.
    signer: OnceCell<Signer>,
    /// The size of the longest log that this process has signed.
    signed: AtomicU64,
}

impl Service {
    async fn signer(&self) -> Result<&Signer> {
        let find = async || match &self.config.audit_key {
            Some(secret) => Ok(Signer::of(secret)),
            None => self.batches.shared_secret("audit-key").await.map(|secret| Signer::of(&secret)).map_err(|cause| {
                tracing::warn!(cause = format!("{cause:#}"), "cannot read the audit key");
                ServiceError::Unavailable("the audit key cannot be read from the batch store")
            }),
        };
        self.notary.signer.get_or_try_init(find).await
    }

    /// The current one first.
    pub async fn audit_keys(&self) -> Result<Vec<String>> {
        Ok([self.signer().await?.public_key.clone()]
            .into_iter()
            .chain(self.config.retired_audit_keys.clone())
            .collect())
    }

    /// Returns once all that was committed before the call is in the log.
    pub async fn seal(&self) -> Result<()> {
        while self.database.unsealed_span().await? > 0 && self.seal_some().await? == MOST_AT_ONCE {}
        Ok(())
    }

    async fn seal_some(&self) -> Result<usize> {
        let (signer, trust) =
            (self.signer().await?, Trust::of(&self.audit_keys().await?).map_err(|problem| anyhow!(problem))?);
        let mut tx = self.database.begin().await?;
        tx.lock_log().await?;
        let events = tx.take_events(MOST_AT_ONCE).await?;
        if events.is_empty() {
            return Ok(0);
        }
        let (mut position, mut previous, mut nodes) = self.sound_end(&mut tx, &trust).await?;
        let mut counts =
            tx.entry_counts(&events.iter().filter_map(|event| event.contract.as_deref()).collect::<Vec<_>>()).await?;
        let mut sealed = Vec::with_capacity(events.len());
        for event in events {
            position += 1;
            let contract_position =
                event.contract.clone().map(|name| *counts.entry(name).and_modify(|count| *count += 1).or_insert(1));
            let entry = Entry { position, contract_position, previous, event };
            let bytes = serde_json::to_vec(&entry).context("an entry is no JSON")?;
            let leaf = leaf_hash(&bytes);
            previous = Some(leaf.to_string());
            sealed.push(Sealed { entry, bytes, nodes: nodes.append(position, leaf).context("the tree has a gap")? });
        }
        let head: Head = (position, nodes.root(position).context("the tree has a gap")?);
        tx.append(&sealed, (position, &signer.sign(head))).await?;
        tx.commit().await?;
        self.notary.signed.fetch_max(position, Ordering::Relaxed);
        Ok(sealed.len())
    }

    /// The log's size, last leaf and peaks. Signing on top of anything else would bless a forgery.
    async fn sound_end(&self, tx: &mut Tx, trust: &Trust) -> Result<(u64, Option<String>, Nodes)> {
        let last = tx.last_checkpoint().await?.map(|note| trust.open(&note)).transpose().map_err(|problem| {
            anyhow!("the last checkpoint {problem}; after a change of key, put the old public one in SLUICE_RETIRED_AUDIT_KEYS")
        })?;
        let (size, signed) = (last.map_or(0, |(size, _)| size), self.notary.signed.load(Ordering::Relaxed));
        if size < signed {
            return Err(anyhow!("the log has {size} entries, and had {signed}; after a restore, restart Sluice").into());
        }
        let Some((_, root)) = last else { return Ok((0, None, Nodes::default())) };
        match tx.with_nodes(|nodes| (nodes.root(size), nodes.leaf(size))).await? {
            ((Ok(found), Ok(leaf)), nodes) if found == root => Ok((size, Some(leaf.to_string()), nodes)),
            _ => Err(anyhow!("the log no longer matches its last checkpoint; run `sluice audit verify`").into()),
        }
    }

    /// For those who read the log. One that cannot grow must still be open to inspection.
    pub async fn seal_if_possible(&self) -> Result<()> {
        match self.seal().await {
            Err(ServiceError::Internal(cause)) => tracing::error!(cause = format!("{cause:#}"), "cannot seal the log"),
            other => other?,
        }
        Ok(())
    }

    pub async fn checkpoint_in(&self, tx: &mut Tx) -> Result<String> {
        match tx.last_checkpoint().await? {
            Some(note) => Ok(note),
            None => Ok(self.signer().await?.sign((0, Nodes::default().root(0).context("an empty tree has a root")?))),
        }
    }

    pub async fn checkpoint(&self) -> Result<String> {
        self.seal_if_possible().await?;
        self.checkpoint_in(&mut self.database.snapshot().await?).await
    }

    pub async fn audit_entries(&self, filter: &AuditFilter, request: &PageRequest) -> Result<Page<Entry>> {
        require_storable(&[], &[&filter.subject])?;
        self.seal_if_possible().await?;
        let entries = self.database.audit_entries(filter, request.after()?, request.rows_to_fetch()?).await?;
        Ok(request.page(entries.into_iter().map(|entry| (entry.position, entry)).collect()))
    }
}

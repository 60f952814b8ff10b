//! Seals the audit log: appends committed events as numbered entries, and signs a checkpoint over them.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, anyhow};
use tokio::sync::OnceCell;

use super::log::checkpoint::{Signer, Trust};
use super::log::tree::{Head, Nodes, leaf_hash};
use super::store::log::{AuditFilter, SealedEntry};
use super::{Compliance, store};
use crate::audit::Entry;
use crate::error::{Result, ServiceError};
use crate::http::page::{Page, PageRequest};
use crate::parameters::require_storable;
use crate::postgres::Tx;
use crate::random::random_bytes;

const MAX_BATCH_SIZE: usize = 5000;

#[derive(Default)]
pub struct AuditSigner {
    /// The key is fetched on first use, so that an unavailable store does not keep Sluice from starting.
    signer: OnceCell<Signer>,
    /// The size of the longest log that this process has signed.
    signed: AtomicU64,
}

impl Compliance {
    async fn signer(&self) -> Result<&Signer> {
        let find = async || match &self.audit_key {
            Some(secret) => Ok(Signer::of(secret)),
            None => self
                .blobs
                .batches
                .audit_secret(hex::encode(random_bytes::<32>()))
                .await
                .map(|secret| Signer::of(&secret))
                .map_err(|cause| {
                    tracing::warn!(cause = format!("{cause:#}"), "cannot read the audit key");
                    ServiceError::Unavailable("the audit key cannot be read from the batch store")
                }),
        };
        self.audit_signer.signer.get_or_try_init(find).await
    }

    /// Returns the current public key, followed by the retired ones.
    pub async fn audit_keys(&self) -> Result<Vec<String>> {
        Ok([self.signer().await?.public_key.clone()].into_iter().chain(self.retired_audit_keys.clone()).collect())
    }

    /// Seals events until every one that was committed before the call is in the log.
    pub async fn seal(&self) -> Result<()> {
        while store::log::unsealed_span(&self.database).await? > 0
            && self.seal_batch().await.inspect_err(|_| _ = self.metrics.seal_failures.inc())? == MAX_BATCH_SIZE
        {
        }
        Ok(())
    }

    /// Seals up to [`MAX_BATCH_SIZE`] events in one transaction, and returns how many there were.
    async fn seal_batch(&self) -> Result<usize> {
        let (signer, trust) =
            (self.signer().await?, Trust::of(&self.audit_keys().await?).map_err(|problem| anyhow!(problem))?);
        let mut tx = self.database.begin().await?;
        store::log::lock_log(&mut tx).await?;
        let events = store::log::take_events(&mut tx, MAX_BATCH_SIZE).await?;
        if events.is_empty() {
            return Ok(0);
        }
        let (mut position, mut previous, mut nodes) = self.verified_tail(&mut tx, &trust).await?;
        let mut counts = store::log::entry_counts(
            &mut tx,
            &events.iter().filter_map(|event| event.contract.as_deref()).collect::<Vec<_>>(),
        )
        .await?;
        let mut sealed = Vec::with_capacity(events.len());
        for event in events {
            position += 1;
            let contract_position =
                event.contract.clone().map(|name| *counts.entry(name).and_modify(|count| *count += 1).or_insert(1));
            let entry = Entry { position, contract_position, previous, event };
            let bytes = serde_json::to_vec(&entry).context("cannot serialize an audit entry")?;
            let leaf = leaf_hash(&bytes);
            previous = Some(leaf.to_string());
            sealed.push(SealedEntry {
                entry,
                bytes,
                nodes: nodes.append(position, leaf).context("the tree has a gap")?,
            });
        }
        let head: Head = (position, nodes.root(position).context("the tree has a gap")?);
        store::log::append(&mut tx, &sealed, position, &signer.sign(head)).await?;
        tx.commit().await?;
        self.audit_signer.signed.fetch_max(position, Ordering::Relaxed);
        Ok(sealed.len())
    }

    /// Checks the log against its last checkpoint, and returns its size, last leaf and subtree roots. Signing on top of
    /// an unverified log would endorse a forgery.
    async fn verified_tail(&self, tx: &mut Tx, trust: &Trust) -> Result<(u64, Option<String>, Nodes)> {
        let last = store::log::last_checkpoint(tx).await?.map(|note| trust.open(&note)).transpose().map_err(|problem| {
            anyhow!("the last checkpoint {problem}; after a change of key, put the old public one in SLUICE_RETIRED_AUDIT_KEYS")
        })?;
        let (size, signed) = (last.map_or(0, |(size, _)| size), self.audit_signer.signed.load(Ordering::Relaxed));
        if size < signed {
            return Err(anyhow!("the log has {size} entries, and had {signed}; after a restore, restart Sluice").into());
        }
        let Some((_, root)) = last else { return Ok((0, None, Nodes::default())) };
        match store::log::with_nodes(tx, |nodes| (nodes.root(size), nodes.leaf(size))).await? {
            ((Ok(found), Ok(leaf)), nodes) if found == root => Ok((size, Some(leaf.to_string()), nodes)),
            _ => Err(anyhow!("the log no longer matches its last checkpoint; run `sluice audit verify`").into()),
        }
    }

    /// Seals the log before it is read, but only logs an internal error. A log that cannot grow must still be open to
    /// inspection.
    pub async fn seal_if_possible(&self) -> Result<()> {
        match self.seal().await {
            Err(ServiceError::Internal(cause)) => tracing::error!(cause = format!("{cause:#}"), "cannot seal the log"),
            other => other?,
        }
        Ok(())
    }

    /// Returns the last checkpoint that `tx` sees, or signs one for the empty log.
    pub async fn checkpoint_in(&self, tx: &mut Tx) -> Result<String> {
        match store::log::last_checkpoint(tx).await? {
            Some(note) => Ok(note),
            None => Ok(self.signer().await?.sign((0, Nodes::default().root(0).context("an empty tree has a root")?))),
        }
    }

    pub async fn checkpoint(&self) -> Result<String> {
        self.seal_if_possible().await?;
        self.checkpoint_in(&mut self.database.begin_snapshot().await?).await
    }

    pub async fn audit_entries(&self, filter: &AuditFilter, request: &PageRequest) -> Result<Page<Entry>> {
        require_storable(&[], &[&filter.subject])?;
        self.seal_if_possible().await?;
        let entries =
            store::log::audit_entries(&self.database, filter, request.after()?, request.rows_to_fetch()?).await?;
        Ok(request.page(entries.into_iter().map(|entry| (entry.position, entry)).collect()))
    }
}

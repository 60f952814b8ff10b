//! Bounds the documents that are being parsed, by refusing further requests before their bodies are read.

use std::sync::Arc;

use axum::extract::{FromRef, FromRequestParts};
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use axum::http::request::Parts;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::body::text_of;
use super::problem::{Answer, Failure};
use crate::error::ServiceError;

/// What the smallest request counts for, which bounds the number of requests too.
const MIN_BYTES: u32 = 64 << 10;

/// The budgets for requests in progress. Each has one permit for a byte.
pub struct PendingBytes {
    documents: Arc<Semaphore>,
    /// Previews last as long as a validation, so they have a budget of their own and cannot shut out the others.
    previews: Arc<Semaphore>,
    budget: u32,
    max_document: u64,
}

impl PendingBytes {
    pub fn new(budget: u64, max_document: usize) -> Self {
        let budget = u32::try_from(budget).unwrap_or(u32::MAX).max(MIN_BYTES);
        let [documents, previews] = [(); 2].map(|()| Arc::new(Semaphore::new(budget as usize)));
        Self { documents, previews, budget, max_document: max_document as u64 }
    }

    /// Counts a body of unknown size as the largest document, and any other as at most `max_documents` of those.
    fn reserve(&self, budget: &Arc<Semaphore>, parts: &Parts, max_documents: u64) -> Answer<OwnedSemaphorePermit> {
        let stated = text_of(&parts.headers, CONTENT_LENGTH).parse::<u64>().ok();
        let stated = stated.filter(|_| !parts.headers.contains_key(CONTENT_ENCODING));
        let bytes =
            stated.map_or(self.max_document, |bytes| bytes.min(self.max_document.saturating_mul(max_documents)));
        let permits = u32::try_from(bytes).unwrap_or(u32::MAX).clamp(MIN_BYTES, self.budget);
        Ok(budget.clone().try_acquire_many_owned(permits).or(Err(ServiceError::TooManyDocuments))?)
    }
}

/// A handler that takes contracts or SQL holds this until it has answered.
pub struct DocumentPermit {
    _permit: OwnedSemaphorePermit,
}

/// Like [`DocumentPermit`], for a request that also has a batch.
pub struct PreviewPermit {
    _permit: OwnedSemaphorePermit,
}

impl<S: Sync> FromRequestParts<S> for DocumentPermit
where
    Arc<PendingBytes>: FromRef<S>,
{
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let pending = Arc::<PendingBytes>::from_ref(state);
        // A diff has two documents.
        Ok(Self { _permit: pending.reserve(&pending.documents, parts, 2)? })
    }
}

impl<S: Sync> FromRequestParts<S> for PreviewPermit
where
    Arc<PendingBytes>: FromRef<S>,
{
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let pending = Arc::<PendingBytes>::from_ref(state);
        Ok(Self { _permit: pending.reserve(&pending.previews, parts, 1)? })
    }
}

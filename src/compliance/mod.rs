//! The signed audit log, erasure, legal holds and retention.

pub mod erasure;
pub mod erasure_jobs;
pub mod evidence;
pub mod legal_holds;
pub mod log;
pub mod rerun;
pub mod retention;
pub mod routes;
pub mod sealing;
pub mod store;
pub mod subject_search;

use std::sync::Arc;

use crate::blob::Blobs;
use crate::clock::Clock;
use crate::metrics::Metrics;
use crate::postgres::Database;
use crate::queue::Queue;
use crate::registry::Registry;
use crate::runner::Runner;
use crate::validations::Validations;
use retention::Retention;
use sealing::AuditSigner;

/// Signs and exports the audit log, and deletes data on request or when it is due.
pub struct Compliance {
    pub database: Database,
    pub clock: Clock,
    pub metrics: Arc<Metrics>,
    pub queue: Arc<Queue>,
    pub blobs: Arc<Blobs>,
    pub runner: Arc<Runner>,
    pub registry: Arc<Registry>,
    pub validations: Arc<Validations>,
    pub audit_signer: AuditSigner,
    /// The secret that signs the log. Without one, a secret is kept in the batch store.
    pub audit_key: Option<String>,
    pub retired_audit_keys: Vec<String>,
    pub retention: Retention,
}

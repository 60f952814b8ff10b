//! A unit of background work, and the lease under which a worker runs it.

use uuid::Uuid;

/// The attempts that a validation, a pipeline run, an erasure or one batch of a replay gets.
pub const MAX_ATTEMPTS: i32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum JobKind {
    Validation,
    Replay,
    PipelineRun,
    WebhookMessage,
    Erasure,
}

impl JobKind {
    pub const ALL: [Self; 5] = [Self::Validation, Self::Replay, Self::PipelineRun, Self::WebhookMessage, Self::Erasure];

    /// The value in the `kind` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Validation => "validation",
            Self::Replay => "replay",
            Self::PipelineRun => "pipeline_run",
            Self::WebhookMessage => "webhook_message",
            Self::Erasure => "erasure",
        }
    }
}

/// A worker's right to a job. It is lost once another worker claims the job.
#[derive(Debug, Clone, Copy)]
pub struct Lease {
    /// The job's id, which is also that of the validation, replay, run, message or erasure.
    pub id: Uuid,
    /// The fencing token. It goes up with every claim and release.
    pub claim: i32,
}

pub struct Job {
    pub lease: Lease,
    /// The number of this attempt, from 1.
    pub attempt: i32,
    pub group: String,
    pub lane: Lane,
    /// A JSON document for the job's worker. It is empty for the kinds that need none.
    pub instructions: Vec<u8>,
}

/// Which jobs a worker's permit is good for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    General,
    /// Reserved for jobs that may be small, so that they need not wait for large ones.
    Reserved,
}

/// Whether an attempt that did not finish counts towards the job's limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    Counted,
    /// The job was not at fault, as in an outage or a shutdown.
    Refunded,
}

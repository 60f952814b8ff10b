//! The clock that services read, which tests can replace.

use std::sync::Arc;

use chrono::{DateTime, SubsecRound, Utc};

#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> DateTime<Utc> + Send + Sync>);

impl Clock {
    pub fn new(now: impl Fn() -> DateTime<Utc> + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    pub fn system() -> Self {
        Self::new(now)
    }

    pub fn now(&self) -> DateTime<Utc> {
        self.0()
    }
}

/// The current time, truncated to the microseconds that reports and PostgreSQL store.
pub fn now() -> DateTime<Utc> {
    Utc::now().trunc_subsecs(6)
}

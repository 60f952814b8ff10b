//! A piece of CPU-bound work that can be cancelled.

use chrono::{DateTime, Utc};
use sluice_engine::{Control, EngineError};

use crate::clock::Clock;

/// The server runs a task through the [`Runner`](super::Runner), and the command line runs it directly.
pub trait Task: Sized + Send + 'static {
    type Output: Send + 'static;

    /// Blocks until the work is done. A task that reads a binary format does so in a child process.
    fn run(self, control: &Control) -> Result<Self::Output, EngineError>;

    /// Keeps temporary `files` until the work has really stopped, and then returns them with its output.
    ///
    /// Otherwise a cancelled request would delete an output file, and the work that is still running would recreate it.
    fn holding<F: Send + 'static>(self, files: F) -> impl Task<Output = (Self::Output, F)> {
        Holding(self, files)
    }

    /// Also returns the time at which the work began, after any wait for a slot.
    fn timed(self, clock: Clock) -> impl Task<Output = (Self::Output, DateTime<Utc>)> {
        Timed(self, clock)
    }
}

struct Holding<T, F>(T, F);

impl<T: Task, F: Send + 'static> Task for Holding<T, F> {
    type Output = (T::Output, F);

    fn run(self, control: &Control) -> Result<Self::Output, EngineError> {
        Ok((self.0.run(control)?, self.1))
    }
}

struct Timed<T>(T, Clock);

impl<T: Task> Task for Timed<T> {
    type Output = (T::Output, DateTime<Utc>);

    fn run(self, control: &Control) -> Result<Self::Output, EngineError> {
        let started_at = self.1.now();
        Ok((self.0.run(control)?, started_at))
    }
}

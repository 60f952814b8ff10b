//! The SQL of `feeds`.

pub mod acceptances;
pub mod failure_streaks;
pub mod history;
pub mod marks;
pub mod profiles;
pub mod recalls;
pub mod references;
pub mod windows;

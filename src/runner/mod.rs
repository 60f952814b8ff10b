//! Runs the engine's work on a bounded pool of threads, or in a child process.

pub mod draft;
pub mod execution;
pub mod inference;
pub mod isolation;
pub mod options;
pub mod pool;
pub mod spark;
pub mod transform;

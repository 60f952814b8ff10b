//! The SQL of `blob`.

pub mod kept_batches;
pub mod loose_files;

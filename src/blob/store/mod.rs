//! The database queries of the `blob` module.

pub mod backups;
pub mod kept_batches;
pub mod loose_files;

//! The service over HTTP: the real binary on a real PostgreSQL.

mod conventions;
mod database;
mod dialects;
mod files;
mod lifecycle;
mod queue;
mod registry;
mod replays;
mod s3;
mod urls;
mod validations;

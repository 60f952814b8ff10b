//! The Sluice server and command line. `docs/architecture.md` describes the modules and their order.

mod alerts;
pub mod app;
mod audit;
pub mod auth;
pub mod blob;
mod blocking;
pub mod cli;
mod client;
pub mod clock;
pub mod compliance;
mod error;
mod exit;
mod feeds;
mod gate;
mod http;
mod isolation;
#[cfg(feature = "kafka")]
mod kafka;
mod metrics;
mod net;
mod parameters;
mod pipelines;
pub mod postgres;
mod queue;
mod random;
mod registry;
mod replays;
pub mod runner;
mod signals;
mod tables;
mod ui;
mod validations;

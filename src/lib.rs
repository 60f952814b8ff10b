//! The Sluice server and command line. `docs/architecture.md` describes the modules and their order.

pub mod alerts;
pub mod app;
pub mod audit;
pub mod auth;
pub mod blob;
pub mod cli;
pub mod client;
pub mod clock;
pub mod compliance;
pub mod error;
pub mod exit;
pub mod feeds;
pub mod gate;
pub mod http;
#[cfg(feature = "kafka")]
pub mod kafka;
pub mod metrics;
pub mod net;
pub mod pipelines;
pub mod postgres;
pub mod registry;
pub mod replays;
pub mod runner;
pub mod signals;
pub mod ui;
pub mod validations;

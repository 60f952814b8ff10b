//! Sluice guards data handoffs: it keeps versioned contracts, judges batches and stores the reports.
//!
//! A module imports only from those listed before it; `docs/architecture.md` says why.

pub mod access;
pub mod audit;
pub mod clock;

pub mod render;

pub mod outbound;
pub mod store;

pub mod service;
pub mod ui;
pub mod worker;

pub mod cli;
pub mod http;

//! Data contracts and validation reports as plain data. This crate does no I/O and builds without Polars.

pub mod dialect;
pub mod history;
pub mod limits;
pub mod model;
pub mod report;
pub mod verify;

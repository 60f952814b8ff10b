//! The SQL of `registry`.

pub mod contracts;
pub mod lifecycle;
pub mod owners;

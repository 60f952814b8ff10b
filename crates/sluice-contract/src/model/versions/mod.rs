//! A contract's version numbers and their lifecycle.

pub mod lifecycle;
pub mod version;
pub(super) mod versioning;

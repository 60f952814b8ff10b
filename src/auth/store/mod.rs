//! The SQL of `auth`.

pub mod keys;
pub mod sessions;

//! The audit log's data structures and its verifier. They do no I/O.

pub mod bundle;
pub mod checkpoint;
pub mod days;
pub mod tree;
pub mod verify;

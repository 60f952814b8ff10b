//! Batches on disk and in object stores, and every request that the server sends out.

pub mod batches;
pub mod cache;
mod deletion;
pub mod download;
pub mod guard;
mod object_version;
mod objects;
pub mod oidc;
pub mod sources;
pub mod spark;
pub mod spool;
mod stage;
pub mod webhooks;

pub use objects::{Credentials, is_outage};

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

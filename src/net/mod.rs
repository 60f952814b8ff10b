//! Batches on disk and in object stores, and every request that the server sends out.

use crate::alerts::client as webhooks;
use crate::auth::oidc;
use crate::blob::{batches, cache, deletion, download, object_version, objects, sources, spool, stage};
use crate::runner::spark;

pub mod guard;

pub use crate::blob::objects::{Credentials, is_outage};

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

//! Who is calling, and what they may do: keys, tokens, sessions and rights.

pub mod authentication;
pub mod guard;
pub mod key;
pub mod keys;
pub mod middleware;
pub mod oidc;
pub mod rights;
pub mod routes;
pub mod scope;
pub mod sessions;
pub mod store;

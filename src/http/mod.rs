//! What all routes share: problems, middleware, extractors and request bodies.

pub mod base_path;
pub mod body;
pub mod encoded;
pub mod extract;
pub mod layers;
pub mod page;
pub mod pending;
pub mod problem;
pub mod queries;
pub mod schemas;
pub mod wait;

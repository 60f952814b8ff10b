//! What all routes share: problems, middleware, extractors and request bodies.

pub mod body;
pub mod encoded;
pub mod extract;
pub mod layers;
pub mod page;
pub mod problem;
pub mod queries;
pub mod schemas;
pub mod wait;

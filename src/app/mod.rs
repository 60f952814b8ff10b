//! Builds the features from the settings, and connects them to the routes and the workers.

pub mod maintenance;
pub mod openapi;
pub mod operations;
pub mod routes;
pub mod service;
pub mod workers;

//! Validates Kafka topics in windows, as a client of the server.

pub mod brokers;
pub mod consumer;
pub mod message;
pub mod producer;
pub mod registry;
pub mod runner;
pub mod topic;
pub mod validation;

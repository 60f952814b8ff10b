//! Contracts around a transformation.

mod pipelines;
mod verifying;

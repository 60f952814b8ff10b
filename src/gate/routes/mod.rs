//! The HTTP handlers of the `gate` feature.

pub mod partitions;
pub mod waivers;

//! The SQL of `gate`.

pub mod holds;
pub mod partitions;
pub mod waivers;

//! The SQL of `gate`.

pub mod partitions;
pub mod waivers;

//! Whether a partition may be loaded: deliveries, holds and waivers.

pub mod partitions;
pub mod routes;
pub mod store;
pub mod waivers;

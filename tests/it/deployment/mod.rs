//! Sluice beside the other systems of a real site: databases, poolers, proxies and object stores, and under load.

mod backups;
mod jobs;
mod load;
mod postgres;
mod proxies;
mod stores;

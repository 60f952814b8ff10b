//! The profiles of deliveries, and what `like_history` finds when it compares one with those before it.

pub mod baseline;
mod categories;
pub mod compare;
mod date_parts;
pub mod figure;
mod forecast;
pub mod profile;
pub mod series;

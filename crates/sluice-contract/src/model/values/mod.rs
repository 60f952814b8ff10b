//! The types of columns, and the values that a contract can write.

pub mod coercion;
pub mod duration;
pub mod iso8601;
pub(super) mod literal;
pub mod path;
pub mod strptime;
pub(super) mod time_zone;
pub(super) mod type_name;
pub(super) mod types;

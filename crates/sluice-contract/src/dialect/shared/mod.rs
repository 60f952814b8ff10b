//! Helpers that several dialects share.

pub mod arguments;
pub mod backend_types;
mod identity;
pub mod java_time;
pub mod keywords;
pub mod patterns;
pub mod queries;
pub mod records;
pub mod schema_keywords;
pub mod service_levels;
pub mod sql_type;
mod table;
pub mod unused;
pub mod values;

pub use identity::Identity;
pub use table::Table;

//! Avro: schemas, single values and container files. `apache-avro` decodes the values.

mod arrays;
mod container;
mod file;
mod json;
mod schema;

pub use container::records_as_json;
pub(super) use file::AvroFile;
pub use schema::{AvroSchema, Decoder};

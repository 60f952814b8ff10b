//! Tables, Hive folders and Avro. Which rows a table has is compared with other readers in `reference_tools`.

mod avro;
mod hive;
mod reference_tools;
mod server;

//! Reading batches: formats, spellings, faults, and the rows that are handed on.

mod autodetection;
mod binary;
mod errors;
mod folders;
mod inference;
mod nested;
mod options;
mod properties;
mod rows;
mod value_formats;
mod values;

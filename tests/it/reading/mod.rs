//! Reading batches: file formats, number and date formats, read errors, and the rows that are written out.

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

//! Reading batches: file formats, number and date formats, read errors, and the rows that are written out.

mod archives;
mod autodetection;
mod binary;
mod errors;
mod folders;
mod headings;
mod inference;
mod nested;
mod options;
mod physical_types;
mod properties;
mod quoting;
mod rows;
mod surroundings;
mod times;
mod value_formats;
mod values;

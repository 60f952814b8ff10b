//! Reading batches: formats, spellings, faults, and the rows that are handed on.

mod binary;
mod faults;
mod folders;
mod inference;
mod laws;
mod nested;
mod options;
mod ordinary;
mod rows;
mod spellings;
mod values;

//! The engine's results for contracts and batches that the reference cases do not cover.

mod aggregates;
mod catalogue;
mod chunking;
mod definitions;
mod values;
mod verdicts;
mod volume;

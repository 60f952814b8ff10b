//! What the engine makes of a contract and a batch, beyond the reference cases.

mod aggregates;
mod catalogue;
mod chunking;
mod definitions;
mod values;
mod verdicts;
mod volume;

//! What the engine makes of a contract and a batch, beyond the reference cases.

mod aggregates;
mod chunking;
mod conditions;
mod values;
mod verdicts;
mod volume;

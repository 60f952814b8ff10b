//! The kernels that compare each key's value with those that earlier deliveries stored.

pub mod change;
pub mod restatement;
mod rows;

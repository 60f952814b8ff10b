//! One module for each subcommand.

pub mod audit;
pub mod backup;
pub mod checks;
pub mod convert;
pub mod decisions;
pub mod diff;
pub mod gate;
pub mod infer;
pub mod keys;
pub mod lint;
pub mod lists;
pub mod pipeline;
pub mod push;
pub mod replay;
pub mod serve;
pub mod stream;
pub mod submit;
pub mod validate;
pub mod verify;

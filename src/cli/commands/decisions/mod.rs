//! The commands with which someone reads a stored report and decides on its batch.

pub mod decide;
pub mod report;
pub mod rows;
pub mod waivers;

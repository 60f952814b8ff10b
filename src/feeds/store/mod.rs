//! The SQL of `feeds`.

pub mod acceptances;
pub mod marks;
pub mod references;
pub mod windows;

//! A feed's history, reference tables and service-level windows.

pub mod check_history;
pub mod inheritance;
pub mod prior_state;
pub mod references;
pub mod routes;
pub mod store;
pub mod value_history;
pub mod windows;

//! Cell values in the forms in which checks compare, hash and count them.

pub(crate) mod bits;
pub(crate) mod canonical;
pub(crate) mod constant;
pub(crate) mod frame;
pub(crate) mod keys;

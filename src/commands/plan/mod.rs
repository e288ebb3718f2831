//! Describes the difference between two states of an install directory, without secrets.

pub(crate) mod diff;
pub(crate) mod redact;

//! Kubernetes objects, their names and the APIs that each release serves.

pub(crate) mod addons;
pub(crate) mod apis;
pub(crate) mod machines;
pub(crate) mod manifest_set;
pub(crate) mod mirror_set;
pub(crate) mod names;
pub(crate) mod object;
pub(crate) mod parse;
pub(crate) mod prerequisites;
pub(crate) mod removed_apis;
mod scalars;
pub(crate) mod target;

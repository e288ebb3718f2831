//! Offline checks. Rules return findings and never print.

pub(crate) mod cluster;
pub(crate) mod directory;
pub(crate) mod install_config;
pub(crate) mod manifests;
pub(crate) mod platform;

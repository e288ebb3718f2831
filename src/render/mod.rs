//! Pure functions from models to files.

pub(crate) mod addons;
pub(crate) mod boot;
pub(crate) mod helper;
pub(crate) mod ignition;
pub(crate) mod infra;
pub(crate) mod manifests;
pub(crate) mod node_network;

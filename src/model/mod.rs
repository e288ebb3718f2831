//! Typed descriptions of a cluster, its install-config, its release and its topology.

pub(crate) mod boot_paths;
pub(crate) mod bootstrap_ign;
pub(crate) mod build_context;
pub(crate) mod cloud_credentials;
pub(crate) mod cluster;
pub(crate) mod cluster_status;
pub(crate) mod csr;
pub(crate) mod file_kind;
pub(crate) mod ignition;
pub(crate) mod image_set;
pub(crate) mod install_config;
pub(crate) mod install_plan;
pub(crate) mod installer_state;
pub(crate) mod kubernetes;
pub(crate) mod placement;
pub(crate) mod release;
pub(crate) mod snapshot;
pub(crate) mod topology;

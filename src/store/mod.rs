//! State on disk and subprocesses: install directory, cache, bundle and installer.

pub(crate) mod bundle;
pub(crate) mod cache;
pub(crate) mod cloud_files;
pub(crate) mod cluster_file;
pub(crate) mod deploy_state;
pub(crate) mod helm;
pub(crate) mod helper;
pub(crate) mod image_layers;
pub(crate) mod image_store;
pub(crate) mod install_dir;
pub(crate) mod install_state;
pub(crate) mod installer;
pub(crate) mod kubeconfig;
pub(crate) mod live_iso;
pub(crate) mod manifest_loader;
pub(crate) mod release_image;
pub(crate) mod terraform_state;

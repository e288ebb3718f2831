//! `.openshift_install_state.json`, in which the installer records its assets by Go type name.
//!
//! The installer treats a file as edited if the state lacks it or has different bytes, and then
//! discards every asset that was generated from it.

mod assets;
mod identity;
mod release;
mod state_file;

pub(crate) use assets::*;
pub(crate) use identity::ClusterIdentity;
pub(crate) use release::detect_release;
pub(crate) use state_file::{InstallerState, format_missing_asset};

//! Ignition configs and the MachineConfigs that embed them.

pub(crate) mod config;
pub(crate) mod data_url;
pub(crate) mod machine_config;
pub(crate) mod paths;
mod spec_2;

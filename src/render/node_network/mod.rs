//! A node's network, as kernel arguments for the initramfs and as NetworkManager profiles.

mod kernel_arguments;
mod model;
mod profiles;
mod resolver;

pub(crate) use kernel_arguments::render_network_arguments;
pub(crate) use profiles::{KEYFILE_FORMAT, NetworkProfileRenderer, ProfileFormat};
pub(crate) use resolver::NodeNetworkResolver;

//! What the site needs around the nodes.

pub(crate) mod network;
pub(crate) mod platform;

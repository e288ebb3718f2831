//! Ignition configs for each role and node, and for the live system.

pub(crate) mod disk_guard;
pub(crate) mod live_system;
pub(crate) mod nodes;
pub(crate) mod pointers;

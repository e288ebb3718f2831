//! The subnets, devices, DNS records, ports and servers that a cluster depends on.

pub(crate) mod device_conflict;
pub(crate) mod devices;
pub(crate) mod load_balancer;
pub(crate) mod records;
pub(crate) mod servers;
pub(crate) mod subnets;
pub(crate) mod virtual_adapters;

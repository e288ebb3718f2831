//! A Redfish client for one computer system: power, MAC addresses, virtual media and boot order.
//!
//! Vendors' deviations from the standard are those that openstack/sushy e61dca9 and
//! openstack/ironic bf69e2ff2 (`ironic/drivers/modules/{redfish,drac}`) work around.

mod boot;
mod client;
mod dell;
mod error;
mod interfaces;
mod media;
mod poll;
mod resource;
mod system;
mod tls;

pub(crate) use boot::BootTarget;
pub(crate) use client::Credentials;
pub(crate) use error::{RedfishError, is_transient_error};
pub(crate) use poll::wait_until;
pub(crate) use system::{POWER_TIMEOUT, PowerState, RedfishSystem};
pub(crate) use tls::BmcTrust;

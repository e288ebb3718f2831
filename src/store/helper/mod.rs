//! The helper host: its file system layout, its services, and the record of what is installed.

mod config_lines;
mod host;
mod layout;
mod programs;
mod record;

pub(crate) use config_lines::{ConfigLine, read_dnsmasq_lines, read_haproxy_lines};
pub(crate) use host::HelperHost;
pub(crate) use layout::{FILE_PREFIX, Layout, Service};
pub(crate) use programs::{HostCommand, HostPrograms};
pub(crate) use record::{ClusterRecord, HelperRecord, read_alternate_root, write_alternate_root};

//! HTTP and container registry clients and servers.

pub(crate) mod http;
pub(crate) mod kubernetes;
pub(crate) mod redfish;
pub(crate) mod registry;
pub(crate) mod update_graph;

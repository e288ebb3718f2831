//! Protocol clients that behave as a node's do. They return results and errors, never findings.

pub(crate) mod resolver;
pub(crate) mod route;
pub(crate) mod sntp;
pub(crate) mod socket;
pub(crate) mod tftp;
pub(crate) mod tls;
pub(crate) mod trust;
pub(crate) mod tunnel;

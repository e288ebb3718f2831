//! How far an install has come, derived from API objects: each node's phase, and what the
//! installer's `wait-for` would still wait for.

mod conditions;
mod nodes;
mod phase;

use std::fmt;

pub(crate) use conditions::{
    find_bootstrap_blocker, list_install_blockers, waits_for_etcd_member_removal,
};
pub(crate) use nodes::{JoinedNodes, RegisteredNode};
pub(crate) use phase::{NodePhase, describe_stalled_node};
use serde::Serialize;

/// Something that the install is waiting for.
#[derive(Clone, Serialize)]
pub(crate) struct Blocker {
    #[serde(flatten)]
    pub subject: BlockerSubject,
    pub problem: String,
    /// What to look at.
    pub help: String,
}

/// The names are part of the JSON output.
#[derive(Clone, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub(crate) enum BlockerSubject {
    Api,
    Bootstrap,
    /// `phase` is the last one that the node completed.
    Node {
        name: String,
        phase: NodePhase,
    },
    Bmc {
        name: String,
    },
    ClusterVersion,
    Operator {
        name: String,
    },
    /// An object of `post-install/`.
    Object {
        name: String,
    },
}

impl fmt::Display for BlockerSubject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Api => formatter.write_str("the Kubernetes API"),
            Self::Bootstrap => formatter.write_str("bootstrap"),
            Self::Node { name, phase } => {
                write!(formatter, "node {name} (last completed phase: {})", phase.name())
            }
            Self::Bmc { name } => write!(formatter, "the BMC of node {name}"),
            Self::ClusterVersion => formatter.write_str("the ClusterVersion"),
            Self::Operator { name } => write!(formatter, "operator {name}"),
            Self::Object { name } => formatter.write_str(name),
        }
    }
}

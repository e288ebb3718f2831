//! The phases of a node's install, and what to look at when one stalls.

use serde::{Serialize, Serializer};

use super::{Blocker, BlockerSubject, RegisteredNode};
use crate::model::cluster::Node;

/// In order. Those before `ClientCsrApproved` are known only if `serve` or `deploy` saw them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NodePhase {
    Pending,
    Powered,
    MediaRead,
    ConfigFetched,
    Installed,
    ClientCsrApproved,
    Registered,
    ServingCsrApproved,
    Ready,
    /// The bootstrap node's last phase.
    Removed,
}

impl NodePhase {
    /// Part of the JSON output.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Powered => "powered",
            Self::MediaRead => "media-read",
            Self::ConfigFetched => "config-fetched",
            Self::Installed => "installed",
            Self::ClientCsrApproved => "client-csr-approved",
            Self::Registered => "registered",
            Self::ServingCsrApproved => "serving-csr-approved",
            Self::Ready => "ready",
            Self::Removed => "removed",
        }
    }
}

impl Serialize for NodePhase {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// What `node` has not done since `phase`. `registered` is its Node object, if it has one.
pub(crate) fn describe_stalled_node(
    node: &Node,
    phase: NodePhase,
    registered: Option<&RegisteredNode>,
) -> Blocker {
    let name = &node.name;
    let host = node.addresses.first().map_or(node.fqdn.clone(), ToString::to_string);
    let (problem, help) = match (registered, phase) {
        (Some(_), NodePhase::Ready) => (
            "it has no approved serving CSR".to_owned(),
            "run `oc-upi status`, which shows why each CSR is pending".to_owned(),
        ),
        (Some(object), _) => (
            format!("its Node is not Ready: {}", object.ready_summary),
            format!("run `oc describe node {}`", object.object_name),
        ),
        (None, NodePhase::Pending) => (
            "no boot request, CSR or Node of it has been seen".to_owned(),
            "check that the machine is powered on, and read its console".to_owned(),
        ),
        (None, NodePhase::Powered) => (
            "it has not read its ISO or its network boot kernel".to_owned(),
            "read its console; check its boot order, and the DHCP server's log or the BMC's route \
             to bootServer"
                .to_owned(),
        ),
        (None, NodePhase::MediaRead) => (
            "its boot image was read, but the install has not started or finished".to_owned(),
            "read its console; check its boot order, its network settings and `disk`".to_owned(),
        ),
        (None, NodePhase::ConfigFetched) => (
            "it has not reported that CoreOS is on its disk".to_owned(),
            format!(
                "read the output of coreos-installer on its console; `oc-upi build --replace-node \
                 {name}` lets it be erased and installed again"
            ),
        ),
        (None, NodePhase::Installed) => (
            "its kubelet has no approved CSR".to_owned(),
            format!(
                "check on its console that it boots from its disk and reaches port 22623 of api-int; \
                 then run `ssh core@{host} journalctl -b`"
            ),
        ),
        (None, _) => (
            "its kubelet has not registered a Node".to_owned(),
            format!("run `ssh core@{host} journalctl -b -u kubelet`"),
        ),
    };
    Blocker { subject: BlockerSubject::Node { name: name.clone(), phase }, problem, help }
}

//! What the API server knows about the inventory's nodes.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use serde_json::Value;

use super::NodePhase;
use super::conditions::Condition;
use crate::base::yaml::{as_list, as_text};
use crate::model::csr::{
    CertificateKind, CsrRejection, CsrState, NodeIdentities, SigningRequest, review_request,
};

/// The parts of a Node object that matter here.
pub(crate) struct RegisteredNode {
    pub object_name: String,
    pub labels: Value,
    pub is_ready: bool,
    /// The Ready condition, for messages.
    pub ready_summary: String,
    addresses: Vec<IpAddr>,
}

impl RegisteredNode {
    fn from_object(object: &Value) -> Self {
        let ready = Condition::find_in(object, "Ready");
        let addresses = as_list(&object["status"]["addresses"]).iter();
        Self {
            object_name: as_text(&object["metadata"]["name"]).to_owned(),
            labels: object["metadata"]["labels"].clone(),
            is_ready: ready.is_true(),
            ready_summary: ready.format_summary(),
            addresses: addresses
                .filter_map(|entry| entry["address"].as_str()?.parse().ok())
                .collect(),
        }
    }
}

/// All keys are the names of inventory nodes.
#[derive(Default)]
pub(crate) struct JoinedNodes {
    registered: HashMap<String, RegisteredNode>,
    /// The API server deletes a CSR an hour after its approval.
    approved: HashSet<(String, CertificateKind)>,
}

impl JoinedNodes {
    pub(crate) fn new(
        identities: &NodeIdentities,
        node_objects: &[Value],
        requests: &[SigningRequest],
    ) -> Self {
        let mut joined = Self::default();
        for node in node_objects.iter().map(RegisteredNode::from_object) {
            // A node may have left a stale object under its other name.
            if let Some(name) = identities.find_node_name(&node.object_name)
                && (node.is_ready || !joined.registered.contains_key(name))
            {
                joined.registered.insert(name.to_owned(), node);
            }
        }
        for request in requests.iter().filter(|request| request.get_state() == CsrState::Approved) {
            if let Some(kind) = request.get_kind()
                && let Some(host_name) = request.parse_host_name()
                && let Some(name) = identities.find_node_name(&host_name)
                // A kubelet renews its client certificate as itself, and is not joining then.
                && (kind == CertificateKind::Serving || !request.is_from_node())
            {
                joined.record_approval(name, kind);
            }
        }
        joined
    }

    pub(crate) fn find_registered(&self, node_name: &str) -> Option<&RegisteredNode> {
        self.registered.get(node_name)
    }

    pub(crate) fn has_registered_nodes(&self) -> bool {
        !self.registered.is_empty()
    }

    pub(crate) fn record_approval(&mut self, node_name: &str, kind: CertificateKind) {
        self.approved.insert((node_name.to_owned(), kind));
    }

    /// Whether the node has joined recently, and has no serving certificate yet.
    pub(crate) fn lacks_serving_certificate(&self, node_name: &str) -> bool {
        self.is_approved(node_name, CertificateKind::Client)
            && !self.is_approved(node_name, CertificateKind::Serving)
    }

    /// See [`review_request`].
    pub(crate) fn review_request<'a>(
        &self,
        request: &SigningRequest,
        identities: &'a NodeIdentities,
    ) -> Result<(&'a str, CertificateKind), CsrRejection> {
        review_request(request, identities, |name| Some(&self.find_registered(name)?.addresses))
    }

    /// `None` if the API server has no trace of the node.
    pub(crate) fn get_phase(&self, node_name: &str) -> Option<NodePhase> {
        match self.find_registered(node_name) {
            Some(node) if node.is_ready => Some(NodePhase::Ready),
            Some(_) if self.is_approved(node_name, CertificateKind::Serving) => {
                Some(NodePhase::ServingCsrApproved)
            }
            Some(_) => Some(NodePhase::Registered),
            None => (self.is_approved(node_name, CertificateKind::Client))
                .then_some(NodePhase::ClientCsrApproved),
        }
    }

    fn is_approved(&self, node_name: &str, kind: CertificateKind) -> bool {
        self.approved.contains(&(node_name.to_owned(), kind))
    }
}

//! Approves the pending CSRs that fit the inventory, and reports each decision once.

use std::collections::HashMap;

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use serde_json::json;

use super::{EventSink, WaitEvent};
use crate::commands::status::ObservedCluster;
use crate::commands::status::queries::get_csrs_path;
use crate::model::cluster::Node;
use crate::model::cluster_status::JoinedNodes;
use crate::model::csr::{CsrCheck, CsrRejection, SigningRequest};
use crate::net::kubernetes::{KubernetesClient, encode_segment, is_stale_request};

const MAX_CONCURRENT_APPROVALS: usize = 16;

pub(super) struct CsrApprover<'a> {
    cluster: &'a ObservedCluster,
    client: &'a KubernetesClient,
    report_event: EventSink<'a>,
    /// Why each CSR stayed pending in the last poll, by its name.
    rejections: HashMap<String, CsrRejection>,
}

impl<'a> CsrApprover<'a> {
    pub(super) fn new(
        cluster: &'a ObservedCluster,
        client: &'a KubernetesClient,
        report_event: EventSink<'a>,
    ) -> Self {
        Self { cluster, client, report_event, rejections: HashMap::new() }
    }

    /// Approves those of the `pending` CSRs that fit one of `nodes`, and records them in `joined`.
    pub(super) async fn review_requests(
        &mut self,
        pending: &[SigningRequest],
        nodes: &[&Node],
        joined: &mut JoinedNodes,
    ) -> Result<()> {
        let mut accepted = Vec::new();
        let reported_rejections = std::mem::take(&mut self.rejections);
        for request in pending {
            let rejection = match joined.review_request(request, &self.cluster.identities) {
                Ok((name, kind)) if nodes.iter().any(|node| node.name == name) => {
                    accepted.push((request, name, kind));
                    continue;
                }
                Ok((name, _)) => CsrRejection {
                    check: CsrCheck::Inventory,
                    message: format!("node {name} is not one of the nodes being deployed"),
                },
                Err(rejection) => rejection,
            };
            let csr = request.name().to_owned();
            if reported_rejections.get(&csr) != Some(&rejection) {
                let rejection = rejection.clone();
                (self.report_event)(WaitEvent::CsrPending { csr: csr.clone(), rejection });
            }
            self.rejections.insert(csr, rejection);
        }

        let approver = &*self;
        let mut approvals = stream::iter(accepted)
            .map(|(request, name, kind)| async move {
                (request, name, kind, approver.approve_request(request, name).await)
            })
            .buffer_unordered(MAX_CONCURRENT_APPROVALS);
        let mut outcome = Ok(());
        while let Some((request, name, kind, result)) = approvals.next().await {
            let csr = request.name().to_owned();
            match result {
                Ok(()) => {
                    joined.record_approval(name, kind);
                    (self.report_event)(WaitEvent::CsrApproved {
                        csr,
                        node: name.to_owned(),
                        kind,
                    });
                }
                // Until bootstrap is complete, the bootstrap node approves CSRs too.
                Err(error) if is_stale_request(&error) => {}
                Err(error) => outcome = Err(error).with_context(|| format!("approving CSR {csr}")),
            }
        }
        outcome
    }

    /// The object's `resourceVersion` ensures that the approval is for the request that was reviewed.
    async fn approve_request(&self, request: &SigningRequest, node_name: &str) -> Result<()> {
        let mut object = request.object.clone();
        object["status"] = json!({"conditions": [{
            "type": "Approved",
            "status": "True",
            "reason": "MatchesInventory",
            "message": format!("oc-upi approved this CSR for inventory node {node_name}"),
        }]});
        let collection = get_csrs_path(&self.cluster.context.resolved.release);
        let path = format!("{collection}/{}/approval", encode_segment(request.name()));
        self.client.replace_object(&path, &object).await
    }
}

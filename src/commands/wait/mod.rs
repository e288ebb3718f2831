//! `wait`: follows an install, and approves the CSRs of the inventory's nodes.

mod access;
mod approver;
mod labels;
mod waiter;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;
use tokio::time::Instant;

pub(crate) use self::waiter::{ClusterProgress, ClusterWaiter};
use crate::base::format::format_truncated_list;
use crate::commands::status::{ClusterLocation, ObservedCluster};
use crate::model::cluster::{Platform, Role};
use crate::model::cluster_status::{Blocker, NodePhase};
use crate::model::csr::{CertificateKind, CsrRejection};
use crate::net::http;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum WaitTarget {
    /// The conditions of `openshift-install wait-for bootstrap-complete`.
    Bootstrap,
    /// Every node is Ready.
    Nodes,
    /// `Nodes`, and the conditions of `openshift-install wait-for install-complete`.
    Install,
}

/// The names are part of the JSON output.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub(crate) enum WaitEvent {
    NodePhase {
        node: String,
        phase: NodePhase,
    },
    ApiAvailable,
    ApiError {
        message: String,
    },
    CsrApproved {
        csr: String,
        node: String,
        kind: CertificateKind,
    },
    CsrPending {
        csr: String,
        #[serde(flatten)]
        rejection: CsrRejection,
    },
    NodeLabelled {
        node: String,
    },
    RoutersPlaced,
    BootstrapComplete,
    IngressCaAdded {
        kubeconfig: PathBuf,
    },
}

pub(crate) type EventSink<'a> = &'a dyn Fn(WaitEvent);

/// The last event of a run.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub(crate) enum WaitOutcome {
    Complete { target: WaitTarget, console_url: Option<String> },
    TimedOut { blockers: Vec<Blocker> },
}

pub(crate) fn wait_for_cluster(
    location: ClusterLocation,
    target: WaitTarget,
    timeout: Duration,
    report_event: EventSink,
) -> Result<WaitOutcome> {
    let cluster = ObservedCluster::load_directory(location)?;
    if target != WaitTarget::Bootstrap {
        ensure_nodes_identifiable(&cluster)?;
    }
    http::block_on(async {
        let client = cluster.create_client().await?;
        let nodes = cluster.list_nodes().iter().collect();
        let mut waiter = ClusterWaiter::new(&cluster, &client, target, nodes, report_event);
        Ok(waiter.wait_until(Instant::now() + timeout).await)
    })
}

/// On AWS, a node's name follows from its address, which only the Terraform state records.
fn ensure_nodes_identifiable(cluster: &ObservedCluster) -> Result<()> {
    let is_aws = cluster.context.cluster.spec.platform == Platform::Aws;
    let unknown_names: Vec<_> = (cluster.list_nodes().iter())
        .filter(|node| is_aws && node.role != Role::Bootstrap)
        .map(|node| &node.name)
        .filter(|name| !cluster.identities.has_known_address(name))
        .collect();
    ensure!(
        unknown_names.is_empty(),
        "AWS names nodes by their addresses, and {}/infra/terraform.tfstate has none for {}; run \
         `terraform apply` first. With CloudFormation or a remote backend, approve the CSRs with \
         `oc` and run `openshift-install wait-for install-complete`",
        cluster.root.display(),
        format_truncated_list(unknown_names)
    );
    Ok(())
}

//! Decides which nodes `deploy` installs. It never selects an installed node of this cluster.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use time::OffsetDateTime;
use tokio::time::{Instant, sleep};

use super::ErasedNode;
use crate::base::format::{format_timestamp, format_truncated_list};
use crate::commands::build::staleness::ensure_nodes_current;
use crate::commands::status::{ObservedCluster, queries};
use crate::model::cluster::{Node, Platform, Role};
use crate::model::cluster_status::JoinedNodes;
use crate::model::csr::SigningRequest;
use crate::model::install_plan::describe_erased_disks;
use crate::net::http::RequestError;
use crate::net::kubernetes::KubernetesClient;
use crate::render::ignition::nodes::runs_bootstrap;
use crate::store::install_state::InstallStatus;

/// How long an API server that should be running may be restarting.
const API_TIMEOUT: Duration = Duration::from_secs(15);
const API_RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct DeployPlan<'a> {
    /// The nodes that this run waits for.
    pub nodes: Vec<&'a Node>,
    /// Those of `nodes` that are not installed.
    pub nodes_to_install: Vec<&'a Node>,
    /// Whether the user named `nodes`, to add them to a running cluster.
    pub adds_nodes: bool,
    pub is_bootstrap_complete: bool,
}

/// What the API server showed before the run.
struct ApiEvidence {
    joined: JoinedNodes,
    pending_requests: Vec<SigningRequest>,
    is_bootstrap_complete: bool,
}

/// The nodes with `names`, or all nodes if there are no names.
pub(super) fn select_nodes<'a>(
    cluster: &'a ObservedCluster,
    names: &[String],
) -> Result<Vec<&'a Node>> {
    let root = cluster.root.display();
    match cluster.context.cluster.spec.platform {
        Platform::BareMetal => {}
        platform @ (Platform::Vsphere | Platform::Aws | Platform::Gcp | Platform::Aro) => bail!(
            "`deploy` installs bare-metal machines, but the platform is {}; create the machines with \
             the files in {root}/infra, then run `oc-upi wait --dir {root}`",
            platform.name()
        ),
    }
    ensure!(
        cluster.context.identity.bootstrap.is_some() || cluster.kubeconfig_path.exists(),
        "{root} has no bootstrap.ign, which the release's installer generates; run \
         `oc-upi build --dir {root} --fetch`"
    );
    ensure_nodes_current(&cluster.root, &cluster.context.cluster)?;
    let inventory = &cluster.context.cluster.inventory;
    let mut named_nodes = Vec::new();
    for name in names {
        let node = inventory.find_node_by_name(name).with_context(|| {
            format!("selecting a node of {root}, which has the nodes of the last `oc-upi build`")
        })?;
        let is_replaced = node.role != Role::Bootstrap && is_reinstall_requested(cluster, node);
        ensure!(
            node.role == Role::Worker || is_replaced,
            "node {} has the role {}, but `deploy NODE` adds workers; omit NODE to install the cluster",
            node.name,
            node.role.name()
        );
        named_nodes.push(&node.name);
    }
    let nodes = inventory.nodes.iter();
    Ok(nodes.filter(|node| names.is_empty() || named_nodes.contains(&&node.name)).collect())
}

impl<'a> DeployPlan<'a> {
    pub(super) async fn decide_installs(
        cluster: &'a ObservedCluster,
        client: &KubernetesClient,
        nodes: Vec<&'a Node>,
        adds_nodes: bool,
    ) -> Result<Self> {
        let mut nodes_to_install = nodes.clone();
        nodes_to_install.retain(|node| !cluster.install_state.is_installed(node));
        let mut is_bootstrap_complete = cluster.deploy_state.is_bootstrap_removed();
        if !nodes_to_install.is_empty()
            && let Some(evidence) = read_evidence(cluster, client, adds_nodes).await?
        {
            ensure!(
                !adds_nodes || evidence.is_bootstrap_complete,
                "the cluster has not finished bootstrapping; omit NODE to continue its install"
            );
            evidence.ensure_old_nodes_deleted(cluster, &nodes_to_install)?;
            nodes_to_install.retain(|node| !evidence.shows_installed(cluster, node));
            is_bootstrap_complete = evidence.is_bootstrap_complete;
        }
        check_installable(cluster, &nodes_to_install)?;
        Ok(Self { nodes, nodes_to_install, adds_nodes, is_bootstrap_complete })
    }

    pub(super) fn list_erased_nodes(&self, cluster: &ObservedCluster) -> Vec<ErasedNode> {
        let describe_node = |node: &&Node| ErasedNode {
            name: node.name.clone(),
            role: node.role,
            mac: node.mac.map(|mac| mac.to_string()),
            disks: describe_erased_disks(node, &cluster.context.resolved).unwrap_or_default(),
        };
        self.nodes_to_install.iter().map(describe_node).collect()
    }
}

impl ApiEvidence {
    /// The install state misses a node that was installed without `serve`, or whose report was lost.
    fn shows_installed(&self, cluster: &ObservedCluster, node: &Node) -> bool {
        let has_read_media = cluster.install_state.get_events(node).media_read.is_some()
            && cluster.deploy_state.read_boot_record(node).is_some();
        if runs_bootstrap(&cluster.context, node) {
            // The API server started on this node.
            return has_read_media
                || self.is_bootstrap_complete
                || self.joined.has_registered_nodes();
        }
        let is_from_node = |request| {
            let review = self.joined.review_request(request, &cluster.identities);
            review.is_ok_and(|(name, _)| name == node.name)
        };
        self.joined.find_registered(&node.name).is_some()
            || (has_read_media && self.pending_requests.iter().any(is_from_node))
    }

    /// The old Node of a replaced machine would keep the new one's client CSR pending.
    fn ensure_old_nodes_deleted(&self, cluster: &ObservedCluster, nodes: &[&Node]) -> Result<()> {
        let replaced = nodes.iter().filter(|node| {
            is_reinstall_requested(cluster, node)
                && cluster.deploy_state.read_boot_record(node).is_none()
        });
        let registered = replaced.filter_map(|node| self.joined.find_registered(&node.name));
        let names: Vec<_> = registered.map(|object| object.object_name.as_str()).collect();
        ensure!(
            names.is_empty(),
            "the cluster still has the Node of {}, which is to be reinstalled; drain it and run \
             `oc delete node {}`, or cancel the reinstall with `oc-upi build --keep-node NAME`",
            format_truncated_list(&names),
            names.join(" ")
        );
        Ok(())
    }
}

fn is_reinstall_requested(cluster: &ObservedCluster, node: &Node) -> bool {
    cluster.install_state.get_status(node) == InstallStatus::ReinstallRequested
}

/// `None` if this cluster's API server is not running, and need not be.
async fn read_evidence(
    cluster: &ObservedCluster,
    client: &KubernetesClient,
    adds_nodes: bool,
) -> Result<Option<ApiEvidence>> {
    // A response with any status passed TLS verification, so it is from this cluster.
    let has_responded = match queries::probe_api(client).await {
        Ok(()) => true,
        Err(error) => RequestError::find_in(&error).is_some_and(|error| error.status.is_some()),
    };
    let reason = if has_responded {
        "the cluster's API server is running"
    } else if adds_nodes {
        "`deploy NODE` adds to a running cluster"
    } else if cluster.deploy_state.is_past_bootstrap(&cluster.context.cluster.inventory) {
        "the cluster has finished bootstrapping"
    } else {
        ensure_bootstrap_config_valid(cluster)?;
        return Ok(None);
    };
    let deadline = Instant::now() + API_TIMEOUT;
    loop {
        match query_evidence(cluster, client).await {
            Ok(evidence) => return Ok(Some(evidence)),
            Err(_) if Instant::now() < deadline => sleep(API_RETRY_INTERVAL).await,
            Err(error) => bail!(
                "{reason}, so no machine is changed until the API lists its nodes: {error:#}\n\
                 help: check that `oc get nodes` works with {}",
                cluster.kubeconfig_path.display()
            ),
        }
    }
}

async fn query_evidence(
    cluster: &ObservedCluster,
    client: &KubernetesClient,
) -> Result<ApiEvidence> {
    queries::probe_api(client).await?;
    let (joined, pending_requests) = queries::read_nodes(client, cluster).await?;
    let blocker = queries::read_bootstrap_blocker(client, &cluster.context).await?;
    Ok(ApiEvidence { joined, pending_requests, is_bootstrap_complete: blocker.is_none() })
}

fn ensure_bootstrap_config_valid(cluster: &ObservedCluster) -> Result<()> {
    let root = cluster.root.display();
    let Some(bootstrap) = &cluster.context.identity.bootstrap else {
        bail!(
            "{root} has no bootstrap.ign, and the cluster's API server is unreachable; for a new \
             cluster, run `oc-upi build --dir {root} --fetch`"
        );
    };
    let now = OffsetDateTime::now_utc();
    ensure!(
        now < bootstrap.expires,
        "the certificates in {root}/bootstrap.ign expired on {}, and the cluster's API server is \
         unreachable. If the cluster exists, restore access to its API. Otherwise `oc-upi build \
         --dir {root} --fresh` creates a new cluster, whose install erases every node",
        format_timestamp(bootstrap.expires)
    );
    if now > bootstrap.get_boot_deadline() {
        log::warn!(
            "the nodes should have booted by {}; certificate rotation may break this install",
            format_timestamp(bootstrap.get_boot_deadline())
        );
    }
    Ok(())
}

fn check_installable(cluster: &ObservedCluster, nodes: &[&Node]) -> Result<()> {
    let root = cluster.root.display();
    ensure!(
        nodes.is_empty() || cluster.context.cluster.spec.boot_server.is_some(),
        "`deploy` serves the boot files at `bootServer`, which the cluster file does not set; set \
         it to a URL of this host and build again, or boot the nodes yourself and run `oc-upi wait \
         --dir {root}`"
    );
    let resolved = &cluster.context.resolved;
    let diskless = nodes.iter().filter(|node| describe_erased_disks(node, resolved).is_none());
    let names: Vec<_> = diskless.map(|node| &node.name).collect();
    ensure!(
        names.is_empty(),
        "no `disk` is set for {}; set it on the node or in `nodeDefaults`, and build again",
        format_truncated_list(&names)
    );
    Ok(())
}

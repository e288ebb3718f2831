//! `status`: one look at each node's phase and the cluster's conditions. It changes nothing.

mod cluster;
pub(crate) mod queries;

use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio::time::timeout;

pub(crate) use self::cluster::{ClusterLocation, ObservedCluster};
use crate::commands::power::{MAX_CONCURRENT_MACHINES, Machine, PowerState};
use crate::model::cluster::{Node, Role};
use crate::model::cluster_status::{Blocker, JoinedNodes, NodePhase};
use crate::model::csr::CsrRejection;
use crate::net::http;

const BMC_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClusterStatus {
    pub nodes: Vec<NodeStatus>,
    pub api_available: bool,
    pub bootstrap_complete: bool,
    /// Whether the installer's conditions hold, whatever the nodes' phases.
    pub install_complete: bool,
    pub pending_csrs: Vec<PendingCsr>,
    /// What keeps the first of the three values above false.
    pub blockers: Vec<Blocker>,
}

#[derive(Serialize)]
pub(crate) struct NodeStatus {
    pub name: String,
    pub role: Role,
    pub phase: NodePhase,
}

#[derive(Serialize)]
pub(crate) struct PendingCsr {
    pub name: String,
    /// `None` if `wait` would approve it.
    pub rejection: Option<CsrRejection>,
}

pub(crate) fn read_cluster_status(location: ClusterLocation) -> Result<ClusterStatus> {
    let cluster = ObservedCluster::load_directory(location)?;
    http::block_on(async {
        let (mut status, joined) = read_api_status(&cluster).await.unwrap_or_else(|error| {
            let blockers = vec![queries::describe_unavailable_api(format!("{error:#}"))];
            (ClusterStatus { blockers, ..ClusterStatus::default() }, JoinedNodes::default())
        });
        let nodes = cluster.list_nodes().iter();
        status.nodes = stream::iter(nodes.map(|node| read_node_status(&cluster, node, &joined)))
            .buffered(MAX_CONCURRENT_MACHINES)
            .collect()
            .await;
        Ok(status)
    })
}

/// Everything but `nodes`.
async fn read_api_status(cluster: &ObservedCluster) -> Result<(ClusterStatus, JoinedNodes)> {
    let client = cluster.create_client().await?;
    queries::probe_api(&client).await?;
    let ((joined, requests), bootstrap_blocker, install_blockers) = tokio::try_join!(
        queries::read_nodes(&client, cluster),
        queries::read_bootstrap_blocker(&client, &cluster.context),
        queries::read_install_blockers(&client, &cluster.context.resolved.release),
    )?;
    let pending_csrs = requests.iter().map(|request| PendingCsr {
        name: request.name().to_owned(),
        rejection: joined.review_request(request, &cluster.identities).err(),
    });
    let status = ClusterStatus {
        nodes: Vec::new(),
        api_available: true,
        bootstrap_complete: bootstrap_blocker.is_none(),
        install_complete: install_blockers.is_empty(),
        pending_csrs: pending_csrs.collect(),
        blockers: bootstrap_blocker.map_or(install_blockers, |blocker| vec![blocker]),
    };
    Ok((status, joined))
}

async fn read_node_status(
    cluster: &ObservedCluster,
    node: &Node,
    joined: &JoinedNodes,
) -> NodeStatus {
    let mut phase = cluster.get_node_phase(node, joined);
    if phase <= NodePhase::Powered {
        match read_power_state(cluster, node).await {
            Ok(Some(PowerState::On)) => phase = NodePhase::Powered,
            Ok(Some(PowerState::Off)) => phase = NodePhase::Pending,
            Ok(None) => {}
            Err(error) => log::warn!("{error:#}"),
        }
    }
    NodeStatus { name: node.name.clone(), role: node.role, phase }
}

/// `None` for a node without a BMC.
async fn read_power_state(cluster: &ObservedCluster, node: &Node) -> Result<Option<PowerState>> {
    let machine = Machine::from_node(&cluster.context.cluster, node)?;
    let Some(machine) = machine else { return Ok(None) };
    let response = timeout(BMC_TIMEOUT, machine.get_power_state()).await;
    machine.close_session().await;
    let Ok(state) = response else {
        anyhow::bail!(
            "the BMC of node {} did not respond in {} s",
            node.name,
            BMC_TIMEOUT.as_secs()
        );
    };
    state.map(Some)
}

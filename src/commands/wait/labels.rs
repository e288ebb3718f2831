//! Sets the labels of registered nodes, and moves the ingress routers to the infra nodes.

use anyhow::{Context, Result};
use serde_json::json;

use super::{EventSink, WaitEvent};
use crate::commands::status::queries::NODES_PATH;
use crate::model::cluster::{Inventory, Node};
use crate::model::cluster_status::{JoinedNodes, RegisteredNode};
use crate::net::kubernetes::{KubernetesClient, encode_segment};

const INGRESS_CONTROLLER_PATH: &str = "/apis/operator.openshift.io/v1/namespaces/openshift-ingress-operator/ingresscontrollers/default";

pub(super) async fn label_nodes(
    client: &KubernetesClient,
    nodes: &[&Node],
    joined: &JoinedNodes,
    report_event: EventSink<'_>,
) -> Result<()> {
    for node in nodes {
        let Some(object) = joined.find_registered(&node.name) else { continue };
        if has_labels(node, object) {
            continue;
        }
        let path = format!("{NODES_PATH}/{}", encode_segment(&object.object_name));
        let patch = json!({"metadata": {"labels": node.list_labels()}});
        let result = client.merge_object(&path, &patch).await;
        result.with_context(|| format!("labelling node {}", node.name))?;
        report_event(WaitEvent::NodeLabelled { node: node.name.clone() });
    }
    Ok(())
}

/// The load balancer sends ingress traffic only to infra nodes, so the install can't finish until
/// the routers run there. A node selector that the user has set is kept.
pub(super) async fn place_routers(
    client: &KubernetesClient,
    inventory: &Inventory,
    joined: &JoinedNodes,
    report_event: EventSink<'_>,
) -> Result<()> {
    let Some(placement) = inventory.build_router_placement() else { return Ok(()) };
    if inventory.iter_infra_nodes().any(|node| joined.find_registered(&node.name).is_none()) {
        return Ok(());
    }
    let controller = client.get_object(INGRESS_CONTROLLER_PATH).await?;
    if controller.is_some_and(|object| object["spec"]["nodePlacement"]["nodeSelector"].is_null()) {
        let result =
            client.merge_object(INGRESS_CONTROLLER_PATH, &json!({"spec": placement})).await;
        result.context("moving the ingress routers to the infra nodes")?;
        report_event(WaitEvent::RoutersPlaced);
    }
    Ok(())
}

fn has_labels(node: &Node, object: &RegisteredNode) -> bool {
    node.list_labels().into_iter().all(|(key, value)| object.labels[key] == value)
}

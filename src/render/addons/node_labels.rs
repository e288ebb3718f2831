//! The nodes' labels, and the placement of the routers on infra nodes.
//!
//! A kubelet may set only a fixed list of `kubernetes.io` labels on itself, and no role
//! (kubernetes/kubernetes 1c7b3d9180, `staging/src/k8s.io/kubelet/pkg/apis/well_known_labels.go`),
//! so labels go through the API. The placement is deferred with them: routers then never wait for a
//! label, and adding the first infra node to a cluster changes no bootstrap manifest.

use serde_json::{Value, json};

use super::manifest::{build_manifest, create_addon};
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;
use crate::model::cluster::{Cluster, INFRA_LABEL, Node, Role};
use crate::model::kubernetes::addons::{Addon, Phase};
use crate::model::kubernetes::names::{is_label_key, is_label_value};
use crate::model::kubernetes::object::{KubernetesObject, ObjectId};

rules! {
    ROUTER_PLACEMENT = "router-placement": "`manifests` defines the default IngressController without selecting the infra nodes, which are the load balancer's only ingress backends.";
}

const OPERATOR_GROUP: &str = "operator.openshift.io";
const INGRESS_NAMESPACE: &str = "openshift-ingress-operator";

/// Partial objects, which `oc apply` merges into the existing ones. `existing` are the add-ons so far.
pub(super) fn render_node_labels(
    cluster: &Cluster,
    existing: &[Addon],
    report: &mut Report,
) -> Vec<Addon> {
    if !cluster.spec.platform.is_on_premises() {
        return Vec::new();
    }
    let create_deferred = |field: Field, value| {
        let mut addon = create_addon(cluster, &field, value);
        addon.phase = Some(Phase::PostInstall);
        addon
    };
    let mut addons: Vec<_> = (cluster.inventory.nodes.iter())
        .filter_map(|node| Some((node, build_node_object(node)?)))
        .map(|(node, object)| create_deferred(cluster.get_node_field(node, "labels"), object))
        .collect();
    let Some(placement) = cluster.inventory.build_router_placement() else { return addons };
    match existing.iter().find(|addon| is_default_ingress_controller(&addon.object)) {
        Some(addon) => check_user_placement(&addon.object, &placement, report),
        None => addons.push(create_deferred(
            cluster.get_field("nodes"),
            build_manifest(
                &format!("{OPERATOR_GROUP}/v1"),
                "IngressController",
                INGRESS_NAMESPACE,
                "default",
                placement,
            ),
        )),
    }
    addons
}

pub(super) fn is_infra_node(object: &KubernetesObject) -> bool {
    object.is_kind("", "Node")
        && object.get_field("metadata.labels").get_child(INFRA_LABEL).is_set()
}

fn is_default_ingress_controller(object: &KubernetesObject) -> bool {
    object.id() == ObjectId::new(OPERATOR_GROUP, "IngressController", INGRESS_NAMESPACE, "default")
}

fn build_node_object(node: &Node) -> Option<Value> {
    let mut labels = node.list_labels();
    // The rule `node-label` reports the others, which the linter would otherwise report again.
    labels.retain(|key, value| is_label_key(key) && is_label_value(value));
    if labels.is_empty() {
        return None;
    }
    // If this object is applied before the node registers, the kubelet doesn't add its role to it.
    if node.role == Role::Worker {
        labels.entry("node-role.kubernetes.io/worker").or_default();
    }
    let metadata = json!({"name": node.host_name(), "labels": labels});
    Some(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}))
}

fn check_user_placement(controller: &KubernetesObject, placement: &Value, report: &mut Report) {
    let path = "nodePlacement.nodeSelector.matchLabels";
    let expected = &placement["nodePlacement"]["nodeSelector"]["matchLabels"][INFRA_LABEL];
    if controller.get_field("spec").get_field(path).get_child(INFRA_LABEL).value != expected {
        let message = "the default IngressController does not select the infra nodes, which are \
                       the only ingress backends";
        let help = format!("set `spec.{path}` to {{{INFRA_LABEL}: {expected}}}");
        report.add_error(&ROUTER_PLACEMENT, controller.locate_name(), message, help);
    }
}

//! The objects with which OpenShift reports an install's progress, each with its API path.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

pub(crate) const NODES_PATH: &str = "/api/v1/nodes";
pub(crate) const CSRS_PATH: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
pub(crate) const CONSOLE_HOST: &str = "console.apps.test";

pub(crate) struct ApiObject {
    pub collection_path: String,
    pub value: Value,
}

impl ApiObject {
    /// `resource` is the plural of `kind`, and `name` may start with `NAMESPACE/`.
    pub(crate) fn new(
        api_version: &str,
        kind: &str,
        resource: &str,
        name: &str,
        body: Value,
    ) -> Self {
        let mut value =
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
        let prefix = if api_version == "v1" { "api" } else { "apis" };
        let mut collection_path = format!("/{prefix}/{api_version}/{resource}");
        if let Some((namespace, name)) = name.split_once('/') {
            value["metadata"] = json!({"name": name, "namespace": namespace});
            collection_path = format!("/{prefix}/{api_version}/namespaces/{namespace}/{resource}");
        }
        json_patch::merge(&mut value, &body);
        Self { collection_path, value }
    }

    pub(crate) fn format_path(&self) -> String {
        format!("{}/{}", self.collection_path, self.value["metadata"]["name"].as_str().unwrap())
    }
}

/// A `status` from text such as `Available=True Failing=False`. Each changed in the year 2020.
fn build_status(conditions: &str) -> Value {
    let entries = conditions.split_whitespace().map(|entry| {
        let (name, status) = entry.split_once('=').unwrap();
        json!({"type": name, "status": status, "lastTransitionTime": "2020-01-01T00:00:00Z"})
    });
    json!({"status": {"conditions": Value::from_iter(entries)}})
}

pub(crate) fn build_node(host_name: &str, is_ready: bool) -> ApiObject {
    let status = build_status(if is_ready { "Ready=True" } else { "Ready=False" });
    ApiObject::new("v1", "Node", "nodes", host_name, status)
}

fn build_config_map(name: &str, data: Value) -> ApiObject {
    ApiObject::new("v1", "ConfigMap", "configmaps", name, json!({"data": data}))
}

pub(crate) fn build_bootstrap_config_map() -> ApiObject {
    build_config_map("kube-system/bootstrap", json!({"status": "complete"}))
}

pub(crate) fn build_etcd() -> ApiObject {
    let status = build_status("EtcdBootstrapMemberRemoved=True");
    ApiObject::new("operator.openshift.io/v1", "Etcd", "etcds", "cluster", status)
}

pub(crate) fn build_cluster_version(conditions: &str) -> ApiObject {
    let status = build_status(conditions);
    ApiObject::new("config.openshift.io/v1", "ClusterVersion", "clusterversions", "version", status)
}

pub(crate) fn build_operator(name: &str, conditions: &str) -> ApiObject {
    let status = build_status(conditions);
    ApiObject::new("config.openshift.io/v1", "ClusterOperator", "clusteroperators", name, status)
}

pub(crate) fn build_ingress_ca(name: &str, certificate_pem: &str) -> ApiObject {
    let name = format!("openshift-config-managed/{name}");
    build_config_map(&name, json!({"ca-bundle.crt": certificate_pem}))
}

pub(crate) fn build_worker_user_data(config: &Value) -> ApiObject {
    let data = json!({"data": {"userData": BASE64_STANDARD.encode(config.to_string())}});
    ApiObject::new(
        "v1",
        "Secret",
        "secrets",
        "openshift-machine-api/worker-user-data-managed",
        data,
    )
}

pub(crate) fn build_boot_images(stream: &Value) -> ApiObject {
    let name = "openshift-machine-config-operator/coreos-bootimages";
    build_config_map(name, json!({"stream": stream.to_string()}))
}

/// What makes `wait-for install-complete` succeed.
pub(crate) fn list_install_complete_objects() -> [ApiObject; 3] {
    let ingress =
        json!({"host": CONSOLE_HOST, "conditions": [{"type": "Admitted", "status": "True"}]});
    let status = json!({"status": {"ingress": [ingress]}});
    [
        ApiObject::new(
            "route.openshift.io/v1",
            "Route",
            "routes",
            "openshift-console/console",
            status,
        ),
        build_operator("ingress", "Available=True Progressing=False"),
        build_cluster_version("Available=True Failing=False Progressing=False"),
    ]
}

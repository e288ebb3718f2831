//! The cluster's network and its proxy.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::context::ManifestSet;
use super::objects::{OPERATOR_API, build_config_object, build_object, merge_fields};
use crate::model::install_config::ResolvedConfig;
use crate::model::install_config::resolved::{Platform, Proxy, TrustBundlePolicy};

pub(crate) const PROXY_PATH: &str = "manifests/cluster-proxy-01-config.yaml";

/// AWS edge zones reach their region with an MTU of 1300; these subtract the plugin's overhead.
const OVN_EDGE_MTU: u32 = 1200;
const SDN_EDGE_MTU: u32 = 1250;

const METADATA_SERVICE_ADDRESS: &str = "169.254.169.254";

pub(crate) fn render_network(config: &ResolvedConfig, manifests: &mut ManifestSet) {
    let networking = &config.networking;
    let cidrs = json!({
        "clusterNetwork": networking.cluster_networks,
        "serviceNetwork": networking.service_networks,
    });
    let observability = networking.observability_policy.as_ref();
    let settings = json!({
        "networkType": networking.network_type,
        "externalIP": {"policy": {}},
        "networkObservability": observability.map(|policy| json!({"installationPolicy": policy})),
    });
    let body = json!({"spec": merge_fields(cidrs.clone(), settings)});
    manifests
        .insert("manifests/cluster-network-02-config.yml", build_config_object("Network", body));

    if let Some(plugin_config) = build_plugin_config(config) {
        let mut spec = json!({
            "managementState": "Managed",
            "defaultNetwork": plugin_config,
            "disableNetworkDiagnostics": false,
        });
        if config.release.repeats_networks_for_operator() {
            spec = merge_fields(spec, cidrs);
        }
        let body = json!({"spec": spec, "status": {"readyReplicas": 0}});
        let operator_config = build_object(OPERATOR_API, "Network", "cluster", body);
        manifests.insert("manifests/cluster-network-03-config.yml", operator_config);
    }
    manifests.insert(PROXY_PATH, build_proxy(config));
}

/// `defaultNetwork` of the network operator, if it differs from the operator's defaults.
fn build_plugin_config(config: &ResolvedConfig) -> Option<Value> {
    let networking = &config.networking;
    let aws = config.platform.as_aws();
    let has_edge_pool = aws.is_some_and(|aws| aws.pools.edge.is_some());
    if networking.network_type == "OpenShiftSDN" {
        let plugin_config =
            json!({"type": "OpenShiftSDN", "openshiftSDNConfig": {"mtu": SDN_EDGE_MTU}});
        return has_edge_pool.then_some(plugin_config);
    }
    let supports_mtu = aws.is_some() && networking.network_type == "OVNKubernetes";
    let mtu = networking.cluster_network_mtu.or(has_edge_pool.then_some(OVN_EDGE_MTU));
    let mtu = mtu.filter(|_| supports_mtu);
    let ipv4 = networking.ovn_join_subnet.map(|cidr| json!({"internalJoinSubnet": cidr}));
    if mtu.is_none() && ipv4.is_none() {
        return None;
    }
    Some(json!({"type": "OVNKubernetes", "ovnKubernetesConfig": {"mtu": mtu, "ipv4": ipv4}}))
}

fn build_proxy(config: &ResolvedConfig) -> Value {
    let mut body = json!({"spec": merge_fields(json!({}), json!(config.proxy))});
    let trusts_bundle = config.proxy.is_some()
        || config.additional_trust_bundle_policy == TrustBundlePolicy::Always;
    if trusts_bundle && config.additional_trust_bundle.is_some() {
        body["spec"]["trustedCA"] = json!({"name": "user-ca-bundle"});
    }
    if let Some(proxy) = get_active_proxy(config) {
        let mut status = proxy.clone();
        if proxy.no_proxy.as_deref() != Some("*") {
            status.no_proxy = Some(Vec::from_iter(list_no_proxy_hosts(config, proxy)).join(","));
        }
        body["status"] = json!(status);
    }
    build_config_object("Proxy", body)
}

/// The proxy settings, if they have a URL.
pub(crate) fn get_active_proxy(config: &ResolvedConfig) -> Option<&Proxy> {
    config.proxy.as_ref().filter(|proxy| proxy.http_proxy.is_some() || proxy.https_proxy.is_some())
}

/// The user's noProxy entries, the cluster's names and networks, and the cloud's metadata service.
pub(crate) fn list_no_proxy_hosts(config: &ResolvedConfig, proxy: &Proxy) -> BTreeSet<String> {
    let mut hosts = BTreeSet::new();
    hosts.extend(["127.0.0.1", "localhost", ".svc", ".cluster.local"].map(String::from));
    hosts.insert(format!("api-int.{}", config.cluster_domain()));
    hosts.extend(config.networking.list_cidrs().map(|cidr| cidr.to_string()));
    // The installer does not trim the entries.
    let user_entries = proxy.no_proxy.as_deref().unwrap_or_default().split(',');
    hosts.extend(user_entries.filter(|entry| !entry.is_empty()).map(String::from));
    match &config.platform {
        Platform::Aws(aws) => {
            hosts.insert(METADATA_SERVICE_ADDRESS.to_owned());
            hosts.insert(match aws.region.as_str() {
                "us-east-1" => ".ec2.internal".to_owned(),
                region => format!(".{region}.compute.internal"),
            });
        }
        Platform::Gcp(_) => {
            let names = ["metadata", "metadata.google.internal", "metadata.google.internal."];
            hosts.insert(METADATA_SERVICE_ADDRESS.to_owned());
            hosts.extend(names.map(String::from));
        }
        Platform::None | Platform::Vsphere(_) | Platform::Other(_) => {}
    }
    hosts
}

//! Everything that only 4.2 needs. [`convert_manifests`] rewrites the current format as the
//! installer of release-4.2 (github.com/openshift/installer, 308f97fa1006) has it.

mod etcd;
mod machine_pools;
mod platform;

use anyhow::Result;
pub(crate) use etcd::generate_etcd_keys;
use serde_json::{Value, json};

use super::context::{ManifestSet, RenderContext};
use super::objects::build_object;
use super::{certificates, cluster, credentials, mirrors, network};
use crate::base::paths;
use crate::base::pki::Certificate;
use crate::model::install_config::ResolvedConfig;
use crate::model::installer_state::{self, InstallerState};

const UPDATE_GRAPH: &str = "https://api.openshift.com/api/upgrades_info/v1/graph";

pub(crate) fn convert_manifests(
    context: &RenderContext,
    manifests: &mut ManifestSet,
    state: &mut InstallerState,
) -> Result<()> {
    let config = context.config;
    manifests.remove(cluster::FEATURE_GATE_PATH);
    manifests.remove(installer_state::VERSION_FILE);
    manifests.insert("manifests/cluster-network-01-crd.yml", build_network_crd());
    patch_config_objects(config, manifests);
    convert_proxy(config, manifests);
    convert_trust_bundle(config, manifests)?;
    split_content_policy(config, manifests);
    platform::convert_provider_config(context, manifests)?;
    machine_pools::convert_machine_pools(config, manifests, state);
    etcd::render_etcd(context, manifests, state)
}

/// Unlike later installers, it keeps repeated and trailing hyphens.
pub(crate) fn format_infra_prefix(cluster_name: &str, max_length: usize) -> String {
    let mut prefix =
        cluster_name.replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    prefix.truncate(max_length);
    prefix
}

fn patch_config_objects(config: &ResolvedConfig, manifests: &mut ManifestSet) {
    let infrastructure = json!({
        "spec": {"platformSpec": null},
        "status": {
            "controlPlaneTopology": null,
            "infrastructureTopology": null,
            "cpuPartitioning": null,
            "etcdDiscoveryDomain": config.cluster_domain(),
        },
    });
    for (path, patch) in [
        (paths::INFRASTRUCTURE, infrastructure),
        (paths::CLUSTER_VERSION, json!({"spec": {"upstream": UPDATE_GRAPH}})),
        (cluster::INGRESS_PATH, json!({"spec": {"loadBalancer": null}, "status": null})),
        (credentials::READER_ROLE_PATH, json!({"apiVersion": "rbac.authorization.k8s.io/v1beta1"})),
    ] {
        manifests.patch_object(path, &patch);
    }
}

fn build_network_crd() -> Value {
    let spec = json!({
        "group": "operator.openshift.io",
        "names": {
            "kind": "Network",
            "listKind": "NetworkList",
            "plural": "networks",
            "singular": "network",
        },
        "scope": "Cluster",
        "versions": [{"name": "v1", "served": true, "storage": true}],
    });
    build_object(
        "apiextensions.k8s.io/v1beta1",
        "CustomResourceDefinition",
        "networks.operator.openshift.io",
        json!({"spec": spec}),
    )
}

/// The etcd members' names are exempt too, and `*` is an entry like any other.
fn convert_proxy(config: &ResolvedConfig, manifests: &mut ManifestSet) {
    let Some(proxy) = network::get_active_proxy(config) else { return };
    let mut hosts = network::list_no_proxy_hosts(config, proxy);
    let domain = config.cluster_domain();
    hosts.extend((0..config.control_plane.replicas).map(|index| format!("etcd-{index}.{domain}")));
    let no_proxy = Vec::from_iter(hosts).join(",");
    manifests.patch_object(network::PROXY_PATH, &json!({"status": {"noProxy": no_proxy}}));
}

/// Only CA certificates are kept.
fn convert_trust_bundle(config: &ResolvedConfig, manifests: &mut ManifestSet) -> Result<()> {
    let bundle = certificates::parse_trust_bundle(config)?.unwrap_or_default();
    let authorities = bundle.iter().filter(|certificate| certificate.is_ca);
    let pem: String = authorities.map(Certificate::to_pem).collect();
    let patch = json!({"data": {"ca-bundle.crt": pem}});
    manifests.patch_object(certificates::TRUST_BUNDLE_PATH, &patch);
    Ok(())
}

/// Each mirror rule has its own ImageContentSourcePolicy.
fn split_content_policy(config: &ResolvedConfig, manifests: &mut ManifestSet) {
    manifests.remove(mirrors::CONTENT_POLICY_PATH);
    let rules = &config.image_content_sources;
    let index_width = rules.len().to_string().len();
    for (index, rule) in rules.chunks(1).enumerate() {
        let suffix = format!("{index:0index_width$}");
        let policy = mirrors::build_content_policy(&format!("image-policy-{suffix}"), rule);
        manifests.insert(format!("manifests/image-content-source-policy-{suffix}.yaml"), policy);
    }
}

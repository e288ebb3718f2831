//! The objects that configure every cluster.

use serde_json::{Value, json};

use super::context::{ManifestSet, RenderContext};
use super::objects::{
    CONFIG_API, OPERATOR_API, build_config_map, build_config_object, build_object, build_secret,
    merge_fields,
};
use super::platform::PlatformSettings;
use crate::base::{paths, yaml};
use crate::model::install_config::ResolvedConfig;
use crate::model::install_config::resolved::{FeatureSelection, Platform};
use crate::model::installer_state;
use crate::model::release::Release;

pub(crate) const FEATURE_GATE_PATH: &str = "openshift/99_feature-gate.yaml";
pub(crate) const INGRESS_PATH: &str = "manifests/cluster-ingress-02-config.yml";
pub(crate) const PROVIDER_CONFIG_PATH: &str = "manifests/cloud-provider-config.yaml";

const SINGLE_REPLICA: &str = "SingleReplica";
const HIGHLY_AVAILABLE: &str = "HighlyAvailable";
const OKD_UPDATE_GRAPH: &str = "https://amd64.origin.releases.ci.openshift.org/graph";

pub(crate) fn render_cluster_config(
    context: &RenderContext,
    platform: &PlatformSettings,
    manifests: &mut ManifestSet,
) {
    let config = context.config;
    manifests.insert(
        paths::CLUSTER_CONFIG,
        build_install_config_map(&config.recorded.to_redacted(&config.release)),
    );
    let dns_spec =
        merge_fields(json!({"baseDomain": config.cluster_domain()}), platform.dns.clone());
    let dns = build_config_object("DNS", json!({"spec": dns_spec}));
    manifests.insert("manifests/cluster-dns-02-config.yml", dns);
    let scheduler = json!({"spec": {"mastersSchedulable": config.compute_replicas() == 0}});
    manifests.insert(paths::SCHEDULER, build_config_object("Scheduler", scheduler));
    manifests.insert(paths::CLUSTER_VERSION, build_cluster_version(context));
    manifests.insert(FEATURE_GATE_PATH, build_feature_gate(&config.features));
    manifests.insert(installer_state::VERSION_FILE, build_version_config_map(context.release));
    render_infrastructure(context, platform, manifests);
    render_ingress(config, platform, manifests);
    render_secrets(context, manifests);
}

pub(crate) fn build_install_config_map(redacted_config: &Value) -> Value {
    let data = json!({"install-config": yaml::to_string(redacted_config)});
    build_config_map("kube-system/cluster-config-v1", data)
}

fn build_cluster_version(context: &RenderContext) -> Value {
    let spec = json!({
        "upstream": context.release.is_okd().then_some(OKD_UPDATE_GRAPH),
        "channel": context.release.default_cluster_channel(),
        "clusterID": context.identity.cluster_id,
        "capabilities": context.config.capabilities,
    });
    let name = "openshift-cluster-version/version";
    build_object(CONFIG_API, "ClusterVersion", name, json!({"spec": spec}))
}

fn build_feature_gate(features: &FeatureSelection) -> Value {
    let custom_gates = features.list_custom_gates().filter(|_| !features.feature_gates.is_empty());
    let spec = json!({"featureSet": features.feature_set, "customNoUpgrade": custom_gates});
    build_config_object("FeatureGate", json!({"spec": spec}))
}

fn build_version_config_map(release: &Release) -> Value {
    let version = release.exact_version().map_or(release.minor_version(), str::to_owned);
    let data = json!({"invoker": "user", "version": version});
    build_config_map("openshift-config/openshift-install-manifests", data)
}

fn select_control_plane_topology(config: &ResolvedConfig) -> &'static str {
    if config.arbiter.is_some() && config.control_plane.replicas >= 2 {
        return "HighlyAvailableArbiter";
    }
    match config.control_plane.replicas {
        2 if config.release.has_dual_replica_topology() => "DualReplica",
        ..3 => SINGLE_REPLICA,
        _ => HIGHLY_AVAILABLE,
    }
}

fn select_infrastructure_topology(config: &ResolvedConfig) -> &'static str {
    match config.compute_replicas() {
        0 if select_control_plane_topology(config) == SINGLE_REPLICA => SINGLE_REPLICA,
        1 => SINGLE_REPLICA,
        _ => HIGHLY_AVAILABLE,
    }
}

fn render_infrastructure(
    context: &RenderContext,
    platform: &PlatformSettings,
    manifests: &mut ManifestSet,
) {
    let config = context.config;
    let mut spec = json!({});
    if let Some(data) = &platform.provider_config {
        let config_map = build_config_map("openshift-config/cloud-provider-config", data.clone());
        manifests.insert(PROVIDER_CONFIG_PATH, config_map);
        spec["cloudConfig"] = json!({"name": "cloud-provider-config", "key": "config"});
    }
    let platform_key = config.platform.name();
    spec["platformSpec"] = json!({"type": platform.api_type, platform_key: platform.spec});
    let domain = config.cluster_domain();
    let status = json!({
        "infrastructureName": context.identity.infra_id,
        "apiServerURL": format!("https://api.{domain}:6443"),
        "apiServerInternalURI": format!("https://api-int.{domain}:6443"),
        "platform": platform.api_type,
        "platformStatus": {"type": platform.api_type, platform_key: platform.status},
        "controlPlaneTopology": select_control_plane_topology(config),
        "infrastructureTopology": select_infrastructure_topology(config),
        "cpuPartitioning": match config.cpu_partitioning_mode.as_deref() {
            Some("AllNodes") => "AllNodes",
            _ => "None",
        },
    });
    let body = json!({"spec": spec, "status": status});
    manifests.insert(paths::INFRASTRUCTURE, build_config_object("Infrastructure", body));
}

fn render_ingress(
    config: &ResolvedConfig,
    platform: &PlatformSettings,
    manifests: &mut ManifestSet,
) {
    let is_single_host = matches!(config.platform, Platform::None)
        && select_control_plane_topology(config) == SINGLE_REPLICA;
    let body = json!({
        "spec": {
            "domain": format!("apps.{}", config.cluster_domain()),
            "loadBalancer": platform.ingress_load_balancer,
        },
        "status": {"defaultPlacement": if is_single_host { "ControlPlane" } else { "Workers" }},
    });
    manifests.insert(INGRESS_PATH, build_config_object("Ingress", body));

    if !config.is_private() && platform.ingress_parameters.is_none() {
        return;
    }
    let load_balancer = json!({
        "scope": if config.is_private() { "Internal" } else { "External" },
        "providerParameters": platform.ingress_parameters,
    });
    let strategy = json!({"type": "LoadBalancerService", "loadBalancer": load_balancer});
    let body = json!({
        "spec": {"endpointPublishingStrategy": strategy, "tuningOptions": {"reloadInterval": "0s"}},
        "status": {"availableReplicas": 0},
    });
    let controller =
        build_object(OPERATOR_API, "IngressController", "openshift-ingress-operator/default", body);
    manifests.insert("manifests/cluster-ingress-default-ingresscontroller.yaml", controller);
}

fn render_secrets(context: &RenderContext, manifests: &mut ManifestSet) {
    let cloud_config = build_secret("kube-system/kube-cloud-cfg", Some("Opaque"), [("config", "")]);
    manifests.insert("manifests/kube-cloud-config.yaml", cloud_config);
    let pull_secret = build_secret(
        "openshift-config/pull-secret",
        Some("kubernetes.io/dockerconfigjson"),
        [(".dockerconfigjson", context.config.pull_secret.expose())],
    );
    manifests.insert("manifests/openshift-config-secret-pull-secret.yaml", pull_secret);
    let hash = context.identity.kubeadmin_password_hash.as_str();
    let kubeadmin = build_secret("kube-system/kubeadmin", None, [("kubeadmin", hash)]);
    manifests.insert(paths::KUBEADMIN_SECRET, kubeadmin);
}

//! Lowers cluster.yaml into install-config, recording the origin of each value.

mod connectivity;
mod nodes;
mod overrides;

use indexmap::IndexSet;
use serde_json::{Value, json};

use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::{self, Document};
use crate::model::cluster::Cluster;
use crate::model::install_config::platform;

rules! {
    UNUSABLE = "unusable-input": "A CA file or mirror credentials file that cluster.yaml specifies has the wrong content for its field.";
    INCOMPLETE = "incomplete-setting": "A setting in cluster.yaml requires another one that is missing.";
    TOO_NEW = "too-new-for-release": "cluster.yaml uses a feature that the release does not support yet.";
}

/// The pull secret that OKD's installation guide prescribes when no registry needs credentials:
/// the installer requires one entry.
const OKD_PLACEHOLDER_PULL_SECRET: &str = r#"{"auths":{"fake":{"auth":"aWQ6cGFzcwo="}}}"#;

pub(crate) fn lower_cluster(cluster: &Cluster, report: &mut Report) -> Document {
    let spec = &cluster.spec;
    let mut config = cluster.document.with_value(json!({
        "apiVersion": "v1",
        "baseDomain": spec.base_domain,
        "metadata": {"name": spec.name},
    }));
    config.record_origin("metadata", "name");
    config.record_origin("metadata.name", "name");
    nodes::lower_machine_pools(cluster, &mut config);
    nodes::lower_fencing(cluster, &mut config, report);
    lower_networking(cluster, &mut config);
    platform::lower_platform(cluster, &mut config, report);
    nodes::lower_bootstrap_in_place(cluster, &mut config);
    if let Some(stream) = &spec.os_image_stream {
        config.value["osImageStream"] = stream.trim().to_lowercase().into();
    }
    if spec.fips {
        config.value["fips"] = true.into();
    }
    lower_pull_secret(cluster, &mut config.value, report);
    lower_ssh_key(cluster, &mut config.value, report);
    connectivity::lower_trust_bundle(cluster, &mut config, report);
    connectivity::lower_mirror(cluster, &mut config, report);
    let overrides = overrides::resolve_overrides(cluster, report);
    connectivity::lower_proxy(cluster, &overrides, &mut config, report);
    overrides::apply_overrides(overrides, &mut config);
    check_release_support(cluster, &config, report);
    config
}

fn lower_networking(cluster: &Cluster, config: &mut Document) {
    config.record_origin("networking", "network");
    let machine_cidrs = &cluster.spec.network.machine;
    let Some(primary) = machine_cidrs.first() else { return };
    if !cluster.spec.release.has_machine_network() {
        config.value["networking"] = json!({"machineCIDR": primary});
        return config.record_origin("networking.machineCIDR", "network.machine[0]");
    }
    let entries: Vec<_> = machine_cidrs.iter().map(|cidr| json!({"cidr": cidr})).collect();
    config.value["networking"] = json!({"machineNetwork": entries});
    config.record_origin("networking.machineNetwork", "network.machine");
    for index in 0..machine_cidrs.len() {
        let path = format!("networking.machineNetwork[{index}].cidr");
        config.record_origin(path.as_str(), format!("network.machine[{index}]").as_str());
    }
    // The installer's defaults are IPv4 only.
    let families: IndexSet<_> = machine_cidrs.iter().map(|cidr| cidr.addr().is_ipv6()).collect();
    if families.contains(&true) {
        let (pod_networks, service_networks): (Vec<_>, Vec<_>) =
            families.into_iter().map(get_default_internal_networks).unzip();
        let networking = json!({
            "networkType": "OVNKubernetes",
            "clusterNetwork": pod_networks,
            "serviceNetwork": service_networks,
        });
        yaml::apply_merge_patch(&mut config.value["networking"], &networking);
    }
}

/// The pod network and service CIDR of one address family, as in OpenShift's documentation.
fn get_default_internal_networks(is_ipv6: bool) -> (Value, &'static str) {
    if is_ipv6 {
        (json!({"cidr": "fd01::/48", "hostPrefix": 64}), "fd02::/112")
    } else {
        (json!({"cidr": "10.128.0.0/14", "hostPrefix": 23}), "172.30.0.0/16")
    }
}

fn lower_pull_secret(cluster: &Cluster, config: &mut Value, report: &mut Report) {
    let Some(source) = &cluster.spec.pull_secret else {
        if cluster.spec.release.is_okd() {
            config["pullSecret"] = OKD_PLACEHOLDER_PULL_SECRET.into();
        }
        return;
    };
    if let Some(secret) = cluster.read_secret(source, "pullSecret", report) {
        // Invalid JSON is passed through, so that the `pull-secret` rule reports it.
        let compact = serde_json::from_str(secret.expose()).map(|parsed: Value| parsed.to_string());
        config["pullSecret"] = compact.unwrap_or_else(|_| secret.expose().to_owned()).into();
    }
}

fn lower_ssh_key(cluster: &Cluster, config: &mut Value, report: &mut Report) {
    let Some(input) = &cluster.spec.ssh_key else { return };
    if let Some(text) = cluster.read_text(input, "sshKey", report) {
        let keys =
            text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        config["sshKey"] = keys.collect::<Vec<_>>().join("\n").into();
    }
}

/// Reports settings that an older installer would ignore, or fail on during the install.
fn check_release_support(cluster: &Cluster, config: &Document, report: &mut Report) {
    let spec = &cluster.spec;
    let release = &spec.release;
    let mut require_support = |path: &str, is_supported: bool, feature: &str| {
        let field = cluster.get_field(path);
        if !is_supported && field.is_set() {
            let message = format!("release {release} does not support {feature}");
            report.add_error(
                &TOO_NEW,
                field,
                message,
                "choose a newer release, or remove the setting",
            );
        }
    };
    require_support("proxy", release.has_proxy_and_mirrors(), "a proxy");
    require_support("mirror", release.has_proxy_and_mirrors(), "a mirror registry");
    require_support("trustBundle", release.has_proxy_and_mirrors(), "a trust bundle");
    require_support(
        "network.machine[1]",
        release.has_machine_network(),
        "a second machine network",
    );
    if spec.fips {
        require_support("fips", release.has_fips(), "FIPS mode");
    }
    let inventory_path = if spec.nodes.is_empty() { "masters" } else { "nodes" };
    if config.get_field("bootstrapInPlace").is_set() {
        let feature = "one master without a bootstrap node";
        require_support(inventory_path, release.has_bootstrap_in_place(), feature);
    }
    if config.get_field("arbiter").is_set() || config.get_field("controlPlane.fencing").is_set() {
        require_support(inventory_path, release.has_two_node_topologies(), "an arbiter or fencing");
    }
}

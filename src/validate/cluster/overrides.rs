//! `installConfig:` overrides that contradict the fields from which DNS, DHCP and boot files are
//! generated.

use crate::base::diagnostics::{Report, rules};
use crate::base::format::format_count;
use crate::base::yaml::Field;
use crate::model::cluster::{Cluster, Node, Platform, Role};
use crate::model::install_config::InstallConfig;

rules! {
    CONFLICTING_OVERRIDE = "conflicting-override": "`installConfig:` overrides a value that has a dedicated cluster.yaml field, so the cluster would not match the generated DNS, DHCP and boot files.";
}

pub(crate) fn check_overrides(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    if !cluster.spec.install_config.is_empty() {
        check_dedicated_fields(cluster, config, report);
        check_platform(cluster, config, report);
        check_compute_replicas(cluster, config, report);
        check_arbiter_count(cluster, config, report);
        check_fencing_targets(cluster, config, report);
        check_replaced_inputs(cluster, report);
    }
}

fn check_dedicated_fields(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    let spec = &cluster.spec;
    let base_domain = config.get_field("baseDomain").as_text().trim_end_matches('.');
    let architecture = config.get_field("controlPlane.architecture").as_text();
    let master_count = usize::try_from(config.master_replicas());
    let has_same_masters = master_count == Ok(cluster.inventory.master_count());
    let subnets: Vec<_> = config.machine_networks().into_iter().map(|(cidr, _)| cidr).collect();
    let has_same_subnets = spec.network.machine.is_empty() || subnets == spec.network.machine;
    for (path, dedicated_field, is_consistent) in [
        ("metadata.name", "`name`", config.cluster_name() == spec.name),
        ("baseDomain", "`baseDomain`", base_domain == spec.base_domain),
        (
            "controlPlane.architecture",
            "`architecture`",
            architecture == spec.architecture.go_name(),
        ),
        ("controlPlane.replicas", "`nodes` or `masters`", has_same_masters),
        ("networking.machineNetwork", "`network.machine`", has_same_subnets),
    ] {
        if !is_consistent {
            let field = cluster.get_field("installConfig").get_field(path);
            let message = format!("`{}` contradicts the top-level {dedicated_field}", field.path);
            let help = format!("remove `{}`, and set the value with {dedicated_field}", field.path);
            report.add_error(&CONFLICTING_OVERRIDE, field, message, help);
        }
    }
}

fn check_platform(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    let platform = cluster.spec.platform;
    let expected = if platform == Platform::BareMetal { "none" } else { platform.name() };
    let actual = config.platform_name();
    if actual != expected && !actual.is_empty() {
        let message = format!(
            "`installConfig.platform` selects `{actual}`, but `platform: {}` requires `{expected}`",
            platform.name()
        );
        let help = format!(
            "remove `installConfig.platform.{actual}`; to use a platform that cluster.yaml does \
             not support, write an install-config.yaml and run `oc-upi manifests`"
        );
        let field = cluster.get_field("installConfig.platform");
        report.add_error(&CONFLICTING_OVERRIDE, field, message, help);
    }
}

/// The cluster waits for `arbiter.replicas` nodes, and only listed nodes get boot files.
fn check_arbiter_count(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    let listed = cluster.inventory.iter_role(Role::Arbiter).count();
    let replicas = config.get_field("arbiter.replicas").as_i64().unwrap_or_default();
    if !cluster.spec.nodes.is_empty() && usize::try_from(replicas) != Ok(listed) {
        let message = format!(
            "`installConfig.arbiter` has {replicas} replicas, but `nodes` lists {}",
            format_count(listed, "arbiter")
        );
        let help =
            "list each arbiter with `role: arbiter`, and remove `installConfig.arbiter.replicas`";
        let field = cluster.get_field("installConfig.arbiter");
        report.add_error(&CONFLICTING_OVERRIDE, field, message, help);
    }
}

/// A fencing entry applies to the master with its `hostName` or `macAddress`.
fn check_fencing_targets(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    let entries: Vec<_> =
        config.get_field("controlPlane.fencing.credentials").iter_items().collect();
    if entries.is_empty() || cluster.spec.nodes.is_empty() {
        return;
    }
    for master in cluster.inventory.iter_role(Role::Master) {
        if !entries.iter().any(|entry| may_match_node(entry, master)) {
            let message = format!("no fencing credentials match master {}", master.name);
            let help = format!("set one entry's `hostName` to {}", master.fqdn);
            let location =
                config.get_field("controlPlane.fencing.credentials").location().with_key_focus();
            report.add_warning(&CONFLICTING_OVERRIDE, location, message, help);
        }
    }
}

fn may_match_node(entry: &Field, node: &Node) -> bool {
    let host_name = entry.get_child("hostName").as_text();
    let has_matching_mac = entry.get_child("macAddress").as_str().is_some_and(|address| {
        node.mac.is_none_or(|mac| mac.to_string().eq_ignore_ascii_case(address))
    });
    host_name == node.name || host_name == node.fqdn || has_matching_mac
}

/// An override replaces the whole value, including the parts that other fields contribute.
fn check_replaced_inputs(cluster: &Cluster, report: &mut Report) {
    for (key, discarded_path, dedicated_key) in [
        ("additionalTrustBundle", "trustBundle", "trustBundle"),
        ("additionalTrustBundle", "proxy.ca", "trustBundle"),
        ("additionalTrustBundle", "mirror.ca", "trustBundle"),
        ("pullSecret", "mirror.auth", "pullSecret"),
    ] {
        let field = cluster.get_field("installConfig").get_child(key);
        if field.is_set() && cluster.get_field(discarded_path).is_set() {
            let message = format!("`{}` would discard `{discarded_path}`", field.path);
            let help = format!("move it to the top-level `{dedicated_key}`, where both are merged");
            report.add_error(
                &CONFLICTING_OVERRIDE,
                field.location().with_key_focus(),
                message,
                help,
            );
        }
    }
}

/// A `compute` list replaces the generated one, and `replicas` defaults to 3.
fn check_compute_replicas(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    let expected = cluster.inventory.machine_set_workers;
    let mut pools = config.get_field("compute").iter_items();
    let Some(pool) = pools.find(|pool| pool.get_child("name").as_text() == "worker") else {
        return;
    };
    let field = pool.get_child("replicas");
    if let Some(actual) = field.as_i64().filter(|actual| usize::try_from(*actual) != Ok(expected)) {
        let message = format!(
            "the worker pool in `installConfig` has {actual} replicas; expected {expected}"
        );
        let help = format!("set `replicas: {expected}`; `nodes` or `workers` defines the workers");
        report.add_warning(&CONFLICTING_OVERRIDE, field, message, help);
    }
}

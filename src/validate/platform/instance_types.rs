//! Rules on AWS and GCP instance types, judged by their names. The installer queries the cloud,
//! but only for the types that are in install-config.

use std::collections::HashSet;

use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;
use crate::model::cluster::{Cluster, Node, Role};
use crate::model::install_config::InstallConfig;
use crate::model::install_config::platform::get_pool_setting;
use crate::model::install_config::platform::instance_types::{
    InstanceFamily, InstanceTypeTraits, list_gcp_disk_types, select_gcp_family,
};
use crate::model::install_config::platform::machine_size::compute_cloud_cpu_count;
use crate::model::release::Architecture;

rules! {
    INSTANCE_TYPE = "instance-type": "An instance type belongs to another cloud or architecture, is too small for the node, or does not support the disk type.";
}

/// The installer's minimums on GCP, in whole GiB; on AWS they are 16 and 8 (openshift/installer
/// ca2b0eb131, pkg/asset/installconfig/gcp/validation.go).
const MIN_CONTROL_PLANE_MEMORY_GIB: u32 = 15;
const MIN_WORKER_MEMORY_GIB: u32 = 8;

pub(super) fn check_instance_types(
    cluster: &Cluster,
    config: &InstallConfig,
    default_family: &InstanceFamily,
    parse_type: fn(&str) -> Option<InstanceTypeTraits>,
    report: &mut Report,
) {
    // Nodes share the fields of `nodeDefaults` and of their pool.
    let mut reported = HashSet::new();
    for node in &cluster.inventory.nodes {
        let field = get_type_field(cluster, config, node);
        let Some(name) = field.as_str() else {
            check_default_type(cluster, node, default_family, report);
            continue;
        };
        let Some((message, help)) = find_type_problem(cluster, node.role, name, parse_type(name))
        else {
            continue;
        };
        if reported.insert((field.location().path.to_string(), message.clone())) {
            report.add_warning(&INSTANCE_TYPE, &field, message, help);
        }
    }
}

fn get_type_field<'a>(cluster: &'a Cluster, config: &'a InstallConfig, node: &Node) -> Field<'a> {
    let node_field = cluster.get_node_field(node, "instanceType");
    if node_field.is_set() { node_field } else { get_pool_setting(config, node.role, "type") }
}

/// The message and help of a finding.
fn find_type_problem(
    cluster: &Cluster,
    role: Role,
    name: &str,
    traits: Option<InstanceTypeTraits>,
) -> Option<(String, String)> {
    let cloud = cluster.spec.platform.name().to_uppercase();
    let architecture = cluster.spec.architecture;
    let Some(traits) = traits else {
        let help = "correct it, or remove it to get a general-purpose type".to_owned();
        return Some((format!("`{name}` is not an instance type on {cloud}"), help));
    };
    if traits.is_arm != (architecture == Architecture::Arm64) {
        let message = format!("the instance type `{name}` does not run {}", architecture.go_name());
        return Some((message, "change the instance type or `architecture`".to_owned()));
    }
    let min_cpu_count = u32::from(role.min_cpu_count());
    let (subject, min_memory_gib) = if role == Role::Worker {
        ("a worker", MIN_WORKER_MEMORY_GIB)
    } else {
        ("the control plane", MIN_CONTROL_PLANE_MEMORY_GIB)
    };
    let is_too_small = traits.max_cpu_count.is_some_and(|count| count < min_cpu_count)
        || traits.max_memory_gib.is_some_and(|gib| gib < min_memory_gib);
    is_too_small.then(|| {
        let help = format!(
            "use one with at least {min_cpu_count} vCPUs and {min_memory_gib} GiB of memory"
        );
        (format!("the instance type `{name}` is too small for {subject}"), help)
    })
}

fn check_default_type(
    cluster: &Cluster,
    node: &Node,
    family: &InstanceFamily,
    report: &mut Report,
) {
    if compute_cloud_cpu_count(&cluster.inventory, node) <= family.max_cpu_count {
        return;
    }
    let has_excess_cpus =
        node.settings.cpus.is_some_and(|cpus| u32::from(cpus) > family.max_cpu_count);
    let key = if has_excess_cpus { "cpus" } else { "memoryGiB" };
    let message = format!(
        "`{key}` of node {} exceeds the largest type of the default family, {}",
        node.name,
        family.format_instance_type(family.max_cpu_count)
    );
    let help = "set `instanceType` to a type of another family";
    report.add_error(&INSTANCE_TYPE, cluster.get_node_field(node, key), message, help);
}

pub(super) fn check_gcp_disk_types(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    let default_family = select_gcp_family(cluster.spec.architecture).name;
    let mut reported = HashSet::new();
    for node in &cluster.inventory.nodes {
        let field = get_pool_setting(config, node.role, "osDisk.diskType");
        let machine_type = get_type_field(cluster, config, node).as_str().unwrap_or(default_family);
        if let Some(disk_type) = field.as_str()
            && let Some(supported) = list_gcp_disk_types(machine_type)
            && !supported.contains(&disk_type)
            && reported.insert((disk_type, machine_type))
        {
            let message =
                format!("{machine_type} machines do not support the disk type {disk_type}");
            let help = format!("use one of: {}", supported.join(", "));
            report.add_warning(&INSTANCE_TYPE, field, message, help);
        }
    }
}

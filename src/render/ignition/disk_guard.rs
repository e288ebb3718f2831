//! The shell code that decides whether a machine may be installed, and on which disk.
//!
//! After an install, the cluster ID is written to the disk's boot file system. Before an install,
//! all disks are searched for it. Install scripts and the live system's units run the same
//! functions on the same variables.

use anyhow::Result;
use serde_json::json;

use crate::base::template::{quote_shell_argument, template};
use crate::model::boot_paths::{
    format_boot_url, get_install_report_prefix, get_reinstall_query_prefix,
};
use crate::model::build_context::BuildContext;
use crate::model::cluster::Node;
use crate::model::cluster::storage::{SELECTED_DISK_LINK, normalize_wwn};
use crate::model::ignition::config::IgnitionConfig;
use crate::model::install_plan::layout::{compute_min_disk_size_gib, compute_partition_space_gib};
use crate::model::install_plan::{InstallPlan, describe_hints, verifies_disks};

/// If this file exists in the live system, an installed machine is erased.
pub(super) const REINSTALL_FLAG_PATH: &str = "/etc/oc-upi-reinstall";

/// Shell functions that expect the variables of [`format_plan_variables`].
pub(crate) fn render_guard_functions(context: &BuildContext) -> Result<String> {
    let cluster_id = &context.identity.cluster_id;
    let bootstrap = context.identity.bootstrap.as_ref();
    let format_url = |path: String| format_boot_url(&context.cluster, &path).unwrap_or_default();
    let mut functions = template!("boot/disk-guard.sh").render(json!({
        "cluster_id": cluster_id,
        "cluster_domain": context.cluster.domain(),
        "creation_time": format_optional(bootstrap.map(|config| config.issued.unix_timestamp())),
        "report_url_prefix": format_url(get_install_report_prefix(cluster_id)),
    }))?;
    if context.cluster.inventory.nodes.iter().any(verifies_disks) {
        let variables = json!({"selected_disk_link": SELECTED_DISK_LINK});
        functions += &template!("boot/disk-selection.sh").render(variables)?;
    }
    Ok(functions)
}

/// The URL at which `serve` tells whether the node whose name follows it may be reinstalled.
pub(super) fn format_reinstall_url_prefix(context: &BuildContext) -> Option<String> {
    format_boot_url(&context.cluster, &get_reinstall_query_prefix(&context.identity.cluster_id))
}

/// The shell assignments that describe the machine and its disks, one on each line.
pub(crate) fn format_plan_variables(plan: &InstallPlan) -> String {
    let node = plan.node;
    let mut variables = vec![
        ("node_name", node.name.clone()),
        ("node_mac", format_optional(node.mac)),
        ("install_disk", format_optional(plan.disk_path)),
        ("verifies_disks", verifies_disks(node).to_string()),
    ];
    if verifies_disks(node) {
        variables.extend(list_disk_variables(node));
    }
    let lines =
        variables.iter().map(|(name, value)| format!("{name}={}\n", quote_shell_argument(value)));
    lines.collect()
}

fn list_disk_variables(node: &Node) -> [(&'static str, String); 10] {
    let storage = &node.settings.storage;
    let hints = storage.disk_hints().cloned().unwrap_or_default();
    let min_size = compute_min_disk_size_gib(node);
    let mirror_disks = storage.mirror_disks().iter().map(|disk| format!("{disk},{min_size}"));
    let partition_disks = (storage.list_partition_disks().into_iter())
        .map(|disk| format!("{disk},{}", compute_partition_space_gib(node, Some(disk))));
    [
        ("disk_hints", describe_hints(&hints)),
        ("hint_wwn", format_optional(hints.wwn.as_deref().and_then(normalize_wwn))),
        ("hint_serial_number", format_optional(hints.serial_number)),
        ("hint_model", format_optional(hints.model)),
        ("hint_min_size_gib", format_optional(hints.min_size_gib)),
        ("hint_rotational", format_optional(hints.rotational.map(u8::from))),
        ("layout_size_gib", min_size.to_string()),
        ("additional_disks", mirror_disks.chain(partition_disks).collect::<Vec<_>>().join(" ")),
        ("uses_multipath", storage.uses_multipath().to_string()),
        ("uses_tpm", storage.uses_tpm().to_string()),
    ]
}

fn format_optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Returns the live config `bytes` with the check disabled, for a requested reinstall.
pub(crate) fn allow_reinstall(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut config = IgnitionConfig::parse(bytes)?;
    config.add_file(REINSTALL_FLAG_PATH, 0o644, "true\n");
    Ok(config.into_value().to_string().into_bytes())
}

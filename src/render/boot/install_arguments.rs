//! The kernel arguments that make a boot image install a node.

use serde::Serialize;

use super::legacy;
use crate::model::boot_paths::{
    BootImageKind, INSTALL_SCRIPT_DIRECTORY, LIVE_CONFIG_PATH, LIVE_CONFIG_QUERY_KEY,
    format_boot_url, get_node_config_path,
};
use crate::model::build_context::BuildContext;
use crate::model::cluster::Node;
use crate::model::install_plan::InstallPlan;
use crate::render::ignition::live_system::NODE_KERNEL_ARGUMENT;
use crate::render::ignition::nodes::is_in_place_node;

/// The URL of `path`, with a placeholder host if the cluster has no `bootServer`.
pub(super) fn format_url_or_placeholder(context: &BuildContext, path: &str) -> String {
    format_boot_url(&context.cluster, path).unwrap_or_else(|| format!("http://YOUR-SERVER/{path}"))
}

/// The URL of the live config that all nodes share. `serve` needs the name for a reinstall.
pub(super) fn format_shared_config_url(context: &BuildContext, node: &Node) -> String {
    let path = format!("{LIVE_CONFIG_PATH}?{LIVE_CONFIG_QUERY_KEY}={}", node.name);
    format_url_or_placeholder(context, &path)
}

/// The path of the node's own live config, if its network boot needs one.
pub(super) fn get_live_config_path(context: &BuildContext, plan: &InstallPlan) -> Option<String> {
    let is_required = !plan.fits_kernel_arguments()
        && plan.has_install_disk()
        && plan.node.mac.is_some()
        && context.resolved.release.has_installer_config()
        && !is_in_place_node(context, plan.node);
    is_required.then(|| format!("{INSTALL_SCRIPT_DIRECTORY}/{}.ign", plan.node.name))
}

/// The arguments that carry out `plan`, without its network and [`InstallSourceArguments`].
pub(super) fn build_install_arguments(context: &BuildContext, plan: &InstallPlan) -> Vec<String> {
    let node = plan.node;
    let disk = plan.disk_path.unwrap_or("YOUR-DISK");
    let config_url = format_url_or_placeholder(context, &get_node_config_path(node));
    if !context.resolved.release.has_live_boot_images() {
        return legacy::build_install_arguments(disk, &config_url);
    }
    if is_in_place_node(context, node) {
        // The live system is the bootstrap node, and its config specifies the disk.
        return build_live_config_arguments(&config_url);
    }
    if let Some(path) = get_live_config_path(context, plan) {
        return build_live_config_arguments(&format_url_or_placeholder(context, &path));
    }
    // Without this config the live system stops in the initramfs, so no install skips the guard.
    let mut arguments = build_live_config_arguments(&format_shared_config_url(context, node));
    arguments.extend([
        format!("{NODE_KERNEL_ARGUMENT}={}", node.name),
        format!("coreos.inst.install_dev={disk}"),
        format!("coreos.inst.ignition_url={config_url}"),
    ]);
    arguments
}

fn build_live_config_arguments(url: &str) -> Vec<String> {
    vec![
        "ignition.firstboot".to_owned(),
        "ignition.platform.id=metal".to_owned(),
        format!("ignition.config.url={url}"),
    ]
}

/// The kernel argument that specifies the image to install from, for each type of firmware.
#[derive(Serialize)]
pub(super) struct InstallSourceArguments {
    bios: String,
    uefi: String,
}

impl InstallSourceArguments {
    pub(crate) fn new(context: &BuildContext) -> Self {
        let [bios, uefi] =
            BootImageKind::list_install_sources(&context.resolved.release).map(|kind| {
                let key = if kind == BootImageKind::Rootfs {
                    "coreos.live.rootfs_url"
                } else {
                    legacy::IMAGE_URL_ARGUMENT
                };
                format!("{key}={}", format_url_or_placeholder(context, &kind.get_url_path(context)))
            });
        Self { bios, uefi }
    }
}

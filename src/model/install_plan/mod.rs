//! The one description of a node's install, from which its boot entries, its install script and
//! its ISO are rendered.

pub(crate) mod layout;
pub(crate) mod node_files;
pub(crate) mod pools;

use self::pools::{RequirementsByPool, is_network_request};
use crate::model::cluster::storage::{DiskHints, MULTIPATH_ARGUMENT, SELECTED_DISK_LINK};
use crate::model::cluster::{Node, Role};
use crate::model::install_config::ResolvedConfig;

/// Red Hat's arguments for a root file system directly on a partition of a multipath device.
const MULTIPATH_ROOT_ARGUMENTS: [&str; 2] = ["root=/dev/disk/by-label/dm-mpath-root", "rw"];

/// The prefixes of the node's own kernel arguments that the live system needs too: they select
/// its console, and the names of its interfaces.
const LIVE_ARGUMENT_PREFIXES: [&str; 5] =
    ["console=", "biosdevname=", "ifname=", "net.ifnames=", "net.naming"];

pub(crate) struct InstallPlan<'a> {
    pub node: &'a Node,
    /// The path in `disk`, which for a single node `installConfig` may have replaced.
    pub disk_path: Option<&'a str>,
    /// The kernel arguments of the live system and of the first boot, in which Ignition runs.
    pub network_arguments: Vec<String>,
    /// The kernel arguments of every boot from the disk.
    pub persistent_arguments: Vec<String>,
}

impl<'a> InstallPlan<'a> {
    pub(crate) fn new(
        node: &'a Node,
        config: &'a ResolvedConfig,
        pools: &RequirementsByPool,
        mut network_arguments: Vec<String>,
    ) -> Self {
        let storage = &node.settings.storage;
        let pool = pools.get_requirements(node.role);
        let mut persistent_arguments = Vec::new();
        let needs_network = pool.is_some_and(|pool| pool.needs_network)
            || !storage.tang_servers().is_empty()
            || storage.kernel_arguments().iter().any(|argument| is_network_request(argument));
        if needs_network && has_custom_network(node) {
            persistent_arguments.clone_from(&network_arguments);
        }
        if storage.uses_multipath() {
            persistent_arguments.push(MULTIPATH_ARGUMENT.to_owned());
            // A root file system inside LUKS has no such link; CoreOS then sets `root=` itself.
            if storage.active_encryption().is_none()
                && !pool.is_some_and(|pool| pool.recreates_root)
            {
                persistent_arguments.extend(MULTIPATH_ROOT_ARGUMENTS.map(str::to_owned));
            }
        }
        let generated_count = persistent_arguments.len();
        for argument in storage.kernel_arguments() {
            // The user's own arguments may repeat: `hugepages=` follows each `hugepagesz=`.
            if !persistent_arguments[..generated_count].contains(argument) {
                persistent_arguments.push(argument.clone());
            }
            if LIVE_ARGUMENT_PREFIXES.iter().any(|prefix| argument.starts_with(prefix)) {
                network_arguments.push(argument.clone());
            }
        }
        let disk_path = find_disk_path(node, config);
        Self { node, disk_path, network_arguments, persistent_arguments }
    }

    pub(crate) fn has_install_disk(&self) -> bool {
        self.disk_path.is_some() || self.node.settings.storage.disk.is_some()
    }

    /// Whether the `coreos.inst.*` kernel arguments can express this install.
    pub(crate) fn fits_kernel_arguments(&self) -> bool {
        self.persistent_arguments.is_empty() && !verifies_disks(self.node)
    }
}

/// Whether the initramfs needs arguments to reach the network. Without any, it uses DHCP.
pub(crate) fn has_custom_network(node: &Node) -> bool {
    !node.uses_dhcp() || node.settings.bond.is_some() || node.settings.vlan.is_some()
}

/// Whether the live system selects or verifies the node's disks before it installs.
pub(crate) fn verifies_disks(node: &Node) -> bool {
    let storage = &node.settings.storage;
    storage.disk_hints().is_some()
        || storage.uses_multipath()
        || !storage.mirror_disks().is_empty()
        || !storage.partitions().is_empty()
        || storage.uses_tpm()
        // The disk is then what identifies the machine.
        || (node.mac.is_none() && storage.find_disk_id().is_some())
}

fn find_disk_path<'a>(node: &'a Node, config: &'a ResolvedConfig) -> Option<&'a str> {
    let in_place_disk = find_in_place_disk(config)
        .filter(|disk| node.role == Role::Master && *disk != SELECTED_DISK_LINK);
    in_place_disk.or(node.settings.storage.disk_path())
}

/// The device in the `installationDisk` of a single node. The installer passes that field to a
/// shell unquoted, so it may include options.
fn find_in_place_disk(config: &ResolvedConfig) -> Option<&str> {
    let arguments = config.bootstrap_in_place.as_ref()?.installation_disk.split_whitespace();
    arguments.map(|token| token.trim_matches(['"', '\''])).rfind(|token| token.starts_with("/dev/"))
}

/// The disks that installing `node` erases, in words. `None` if it has no install disk.
pub(crate) fn describe_erased_disks(node: &Node, config: &ResolvedConfig) -> Option<String> {
    let storage = &node.settings.storage;
    let install_disk = match storage.disk_hints() {
        Some(hints) => format!("the disk with {}", describe_hints(hints)),
        None => find_disk_path(node, config)?.to_owned(),
    };
    let mut disks = vec![install_disk.as_str()];
    disks.extend(storage.mirror_disks().iter().map(String::as_str));
    disks.extend(storage.list_partition_disks());
    Some(disks.join(" and "))
}

pub(crate) fn describe_hints(hints: &DiskHints) -> String {
    let values = [
        ("wwn", hints.wwn.clone()),
        ("serialNumber", hints.serial_number.clone()),
        ("model", hints.model.clone()),
        ("minSizeGiB", hints.min_size_gib.map(|size| size.to_string())),
        ("rotational", hints.rotational.map(|is_rotational| is_rotational.to_string())),
    ];
    let pairs = values.into_iter().filter_map(|(key, value)| Some(format!("{key} {}", value?)));
    pairs.collect::<Vec<_>>().join(", ")
}

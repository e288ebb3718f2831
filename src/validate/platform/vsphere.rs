//! Rules on vSphere.

use std::collections::HashSet;
use std::net::IpAddr;

use super::common::{check_node_zones, find_node_settings, warn_unused_field};
use super::module_support::{check_module_support, report_unsupported};
use super::module_support_tables::VSPHERE_SETTINGS;
use crate::base::diagnostics::{Report, rules};
use crate::model::cluster::{Cluster, MacAddress, Role};
use crate::model::install_config::InstallConfig;
use crate::model::install_config::platform::machine_size::select_cpu_count;
use crate::model::install_config::platform::{GENERATED_FAILURE_DOMAIN, get_pool_setting};
use crate::model::release::Release;

rules! {
    STATIC_ADDRESS = "vsphere-static-address": "On this release a vSphere machine needs DHCP to fetch its config.";
    MAC_RANGE = "vsphere-mac": "A virtual machine's MAC address is outside VMware's ranges, which Red Hat requires for every interface.";
    DATA_DISK = "data-disk": "A node has two data disks with one name, or more than its SCSI controller supports.";
}

/// A SCSI controller has 15 disks, and the module uses one controller.
const MAX_DATA_DISK_COUNT: usize = 14;

/// Source: openshift/openshift-docs 0040049c1f, `modules/installation-network-user-infra.adoc`.
const VMWARE_OUIS: [[u8; 3]; 4] =
    [[0x00, 0x05, 0x69], [0x00, 0x0c, 0x29], [0x00, 0x1c, 0x14], [0x00, 0x50, 0x56]];

pub(super) fn check_vsphere(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    let [generated_name, ..] = GENERATED_FAILURE_DOMAIN;
    let domains = config.get_field("platform.vsphere.failureDomains").iter_items();
    let names = domains.map(|domain| domain.get_child("name").as_text());
    let names: Vec<_> = names.filter(|name| *name != generated_name).collect();
    check_node_zones(cluster, &names, "failureDomains", report);

    if let Some(field) = find_node_settings(cluster, "instanceType").next() {
        let help = "size machines with `cpus`, `memoryGiB` and `diskGiB`";
        warn_unused_field(cluster, &field, help, report);
    }
    check_static_addresses(cluster, &config.release, report);
    check_module_support(cluster, config, &VSPHERE_SETTINGS, report);
    check_hardware(cluster, config, report);
    check_mac_addresses(cluster, report);
    check_data_disks(cluster, config, report);
    check_hosts(cluster, config, report);
    check_host_groups(cluster, config, report);
}

fn check_static_addresses(cluster: &Cluster, release: &Release, report: &mut Report) {
    let static_node = cluster.inventory.nodes.iter().find(|node| !node.uses_dhcp());
    if let Some(node) = static_node.filter(|_| !release.reads_guestinfo_network()) {
        let message = format!("on {release}, a static address applies only after Ignition has run");
        let help = format!(
            "provide a DHCP server for the first boot, or install {} or later",
            Release::find_first_version(Release::reads_guestinfo_network)
        );
        report.add_warning(&STATIC_ADDRESS, cluster.get_node_field(node, "ip"), message, help);
    }
}

fn check_hardware(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    for node in &cluster.inventory.nodes {
        let pool_cpus = get_pool_setting(config, node.role, "cpus").as_i64();
        let pool_cpus =
            pool_cpus.and_then(|cpus| u32::try_from(cpus).ok()).filter(|cpus| *cpus > 0);
        let cpu_count = select_cpu_count(&cluster.inventory, node, pool_cpus);
        let cores = get_pool_setting(config, node.role, "coresPerSocket");
        if cores.as_i64().is_some_and(|cores| cores > 0 && i64::from(cpu_count) % cores != 0) {
            let help = format!("use a divisor of {cpu_count}, the CPU count of node {}", node.name);
            report_unsupported(&cores, VSPHERE_SETTINGS.module, &help, report);
        }
        let disks = get_pool_setting(config, node.role, "dataDisks");
        if disks.iter_items().count() > MAX_DATA_DISK_COUNT {
            let help = format!("use at most {MAX_DATA_DISK_COUNT} data disks");
            report_unsupported(&disks, VSPHERE_SETTINGS.module, &help, report);
        }
    }
}

fn check_mac_addresses(cluster: &Cluster, report: &mut Report) {
    let networks = find_node_settings(cluster, "networks").flat_map(|field| field.iter_entries());
    let network_macs = networks.map(|(_, network)| network.get_child("mac"));
    for field in find_node_settings(cluster, "mac").chain(network_macs) {
        if let Ok(mac) = field.as_text().parse::<MacAddress>()
            && !VMWARE_OUIS.iter().any(|oui| mac.0.starts_with(oui))
        {
            let message = format!("MAC address {mac} is outside VMware's OUI ranges");
            let help =
                "use an address from 00:50:56:00:00:00 to 00:50:56:3f:ff:ff, or remove `mac`";
            report.add_warning(&MAC_RANGE, field, message, help);
        }
    }
}

/// A node's `dataDisks` follow those of its machine pool.
fn check_data_disks(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    let mut checked_lists = HashSet::new();
    for node in cluster.inventory.nodes.iter().filter(|node| !node.data_disks().is_empty()) {
        let list = cluster.get_node_field(node, "dataDisks");
        let pool_disks = get_pool_setting(config, node.role, "dataDisks");
        let mut names: Vec<_> =
            pool_disks.iter_items().map(|disk| disk.get_child("name").as_text()).collect();
        if !checked_lists.insert((list.path.to_string(), names.clone())) {
            continue;
        }
        let disk_count = names.len() + node.data_disks().len();
        if disk_count > MAX_DATA_DISK_COUNT {
            let message = format!("node {} has {disk_count} data disks", node.name);
            let help = format!("use at most {MAX_DATA_DISK_COUNT}, with those of its machine pool");
            report.add_error(&DATA_DISK, list, message, help);
            continue;
        }
        for name in list.iter_items().map(|disk| disk.get_child("name")) {
            if names.contains(&name.as_text()) {
                let message =
                    format!("node {} has two data disks named {}", node.name, name.as_text());
                report.add_error(&DATA_DISK, &name, message, "rename one of them");
            }
            names.push(name.as_text());
        }
    }
}

/// `hosts` assigns static addresses to the installer's machines, and the module creates `nodes`.
fn check_hosts(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    for host in config.get_field("platform.vsphere.hosts").iter_items() {
        let role = match host.get_child("role").as_text() {
            "bootstrap" if cluster.inventory.bootstrap_node().is_some() => Role::Bootstrap,
            "control-plane" => Role::Master,
            "compute" if !cluster.spec.keep_machine_sets => Role::Worker,
            _ => continue,
        };
        let cidr = host.get_field("networkDevice.ipAddrs[0]").as_text();
        let address = cidr.split('/').next().and_then(|address| address.parse::<IpAddr>().ok());
        let Some(address) = address else { continue };
        if !cluster.inventory.iter_role(role).any(|node| node.addresses.contains(&address)) {
            let help = format!(
                "it takes addresses from `nodes`; add a node with `role: {}` and `ip: {address}`",
                role.name()
            );
            report_unsupported(&host, VSPHERE_SETTINGS.module, &help, report);
        }
    }
}

/// Terraform sets all members of a VM group, so it would remove those that MachineSets add.
fn check_host_groups(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    for domain in config.get_field("platform.vsphere.failureDomains").iter_items() {
        let zone_type = domain.get_child("zoneType");
        if cluster.spec.keep_machine_sets && zone_type.as_text() == "HostGroup" {
            let help = "it can't share a VM group with MachineSets; remove `keepMachineSets`, and \
                        list the workers in `nodes`";
            report_unsupported(&zone_type, VSPHERE_SETTINGS.module, help, report);
        }
    }
}

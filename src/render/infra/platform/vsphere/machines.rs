//! The name and hardware of each node's virtual machine.

use std::collections::BTreeMap;

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::guestinfo::list_advanced_settings;
use crate::model::cluster::vsphere::{DataDiskSpec, ProvisioningMode};
use crate::model::cluster::{MacAddress, Node, Role};
use crate::model::install_config::platform::machine_size::{
    select_cpu_count, select_disk_gib, select_memory_mib, select_pool,
};
use crate::model::install_config::resolved::{VsphereDataDisk, VspherePlatform};
use crate::model::topology::devices::NodeDevices;
use crate::model::topology::virtual_adapters::{
    DomainAdapters, VirtualAdapter, list_virtual_adapters,
};
use crate::render::ignition::nodes::NodeConfigRenderer;
use crate::render::infra::platform::inputs::ModuleInputs;

/// vmware/terraform-provider-vsphere db77c097, virtual_machine_config_structure.go.
const MAX_VM_NAME_LENGTH: usize = 80;

#[derive(Serialize)]
pub(crate) struct VirtualMachine<'a> {
    pub role: Role,
    pub vm_name: String,
    /// The name of its failure domain.
    pub placement: &'a str,
    cpus: u32,
    cores_per_socket: Option<u32>,
    memory_mib: u64,
    disk_gib: u32,
    data_disks: Vec<DataDisk<'a>>,
    /// The address of its first adapter.
    mac: Option<MacAddress>,
    /// The adapters that follow those of its failure domain.
    adapters: Vec<VirtualAdapter<'a>>,
    guestinfo: BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
struct DataDisk<'a> {
    name: &'a str,
    size_gib: u32,
    thin: bool,
    eager: bool,
}

/// By node name, in the order of creation.
pub(crate) fn list_virtual_machines<'a>(
    inputs: &'a ModuleInputs,
    vsphere: &'a VspherePlatform,
    node_configs: &NodeConfigRenderer,
) -> Result<IndexMap<&'a str, VirtualMachine<'a>>> {
    let mut machines = IndexMap::new();
    let domain_adapters = DomainAdapters::from_config(inputs.config);
    for node in inputs.iter_nodes() {
        let mac = domain_adapters.select_machine_mac(node);
        let pool = select_pool(&vsphere.pools, node.role);
        let cpus = select_cpu_count(&inputs.context.cluster.inventory, node, pool.cpus);
        let machine = VirtualMachine {
            role: node.role,
            vm_name: format_vm_name(node),
            placement: inputs.get_placement(node)?,
            cpus,
            cores_per_socket: pool.cores_per_socket,
            memory_mib: select_memory_mib(node, pool.memory_mb, cpus),
            disk_gib: select_disk_gib(node, pool.os_disk.disk_size_gb),
            data_disks: (pool.data_disks.iter().map(DataDisk::from_pool_disk))
                .chain(node.data_disks().iter().map(DataDisk::from_node_disk))
                .collect(),
            mac,
            adapters: list_virtual_adapters(&NodeDevices::new(node, mac)?),
            guestinfo: list_advanced_settings(inputs, node, node_configs)?,
        };
        machines.insert(node.name.as_str(), machine);
    }
    Ok(machines)
}

/// The node's FQDN. One that is too long is truncated, and ends in a hash to stay unique.
fn format_vm_name(node: &Node) -> String {
    if node.fqdn.len() <= MAX_VM_NAME_LENGTH {
        return node.fqdn.clone();
    }
    let suffix = format!("-{}", hex::encode(&Sha256::digest(&node.fqdn)[..4]));
    let prefix: String = node.fqdn.chars().take(MAX_VM_NAME_LENGTH - suffix.len()).collect();
    prefix + &suffix
}

impl<'a> DataDisk<'a> {
    fn from_node_disk(disk: &'a DataDiskSpec) -> Self {
        Self {
            name: &disk.name,
            size_gib: disk.size_gib,
            thin: disk.provisioning_mode == ProvisioningMode::Thin,
            eager: disk.provisioning_mode == ProvisioningMode::EagerlyZeroed,
        }
    }

    fn from_pool_disk(disk: &'a VsphereDataDisk) -> Self {
        let mode = disk.provisioning_mode.as_deref().unwrap_or("Thin");
        Self {
            name: &disk.name,
            size_gib: disk.size_gib,
            thin: mode == "Thin",
            eager: mode == "EagerlyZeroed",
        }
    }
}

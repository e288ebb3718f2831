//! The size of a node's machine: the node's setting, else its machine pool's, else a default.

use crate::model::cluster::{Inventory, Node, Role};
use crate::model::install_config::resolved::PlatformPools;

const DEFAULT_CPU_COUNT: u32 = 4;
const SINGLE_MASTER_CPU_COUNT: u32 = 8;
const DEFAULT_DISK_GIB: u32 = 120;

/// The ratio of the clouds' general-purpose instance types, and the default on vSphere.
const MEMORY_GIB_PER_CPU: u32 = 4;
const MAX_DEFAULT_MEMORY_GIB: u32 = 32;

/// The bootstrap node has the control plane's settings.
pub(crate) fn select_pool<T>(pools: &PlatformPools<T>, role: Role) -> &T {
    if role == Role::Worker { &pools.worker } else { &pools.control_plane }
}

pub(crate) fn select_cpu_count(inventory: &Inventory, node: &Node, pool_cpus: Option<u32>) -> u32 {
    let is_single_master = node.role == Role::Master && inventory.master_count() == 1;
    let default = if is_single_master { SINGLE_MASTER_CPU_COUNT } else { DEFAULT_CPU_COUNT };
    node.settings.cpus.map(u32::from).or(pool_cpus).unwrap_or(default)
}

pub(crate) fn select_memory_mib(node: &Node, pool_memory_mib: Option<u64>, cpu_count: u32) -> u64 {
    let default_gib = cpu_count.saturating_mul(MEMORY_GIB_PER_CPU).min(MAX_DEFAULT_MEMORY_GIB);
    let node_memory_mib = node.settings.memory_gib.map(|gib| u64::from(gib) << 10);
    node_memory_mib.or(pool_memory_mib).unwrap_or(u64::from(default_gib) << 10)
}

pub(crate) fn select_disk_gib(node: &Node, pool_disk_gib: Option<u32>) -> u32 {
    node.settings.disk_gib.or(pool_disk_gib).unwrap_or(DEFAULT_DISK_GIB)
}

/// The vCPUs that a general-purpose instance type needs for the node's `cpus` and `memoryGiB`.
pub(crate) fn compute_cloud_cpu_count(inventory: &Inventory, node: &Node) -> u32 {
    let cpus_for_memory = node.settings.memory_gib.unwrap_or(0).div_ceil(MEMORY_GIB_PER_CPU);
    select_cpu_count(inventory, node, None).max(cpus_for_memory)
}

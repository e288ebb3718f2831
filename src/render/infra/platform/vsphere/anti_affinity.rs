//! The DRS rules that keep masters on separate hosts.

use indexmap::IndexMap;
use serde::Serialize;

use super::inventory::InventoryObjects;
use super::machines::VirtualMachine;
use crate::model::cluster::Role;
use crate::render::infra::platform::inputs::ModuleInputs;

#[derive(Serialize)]
pub(super) struct AntiAffinityRule<'a> {
    /// A failure domain in the rule's compute cluster.
    placement: &'a str,
    nodes: Vec<&'a str>,
    vm_names: Vec<&'a str>,
}

/// One rule for each compute cluster that has several masters.
pub(super) fn list_anti_affinity_rules<'a>(
    inputs: &ModuleInputs,
    inventories: &IndexMap<&str, InventoryObjects>,
    machines: &'a IndexMap<&str, VirtualMachine>,
) -> Vec<AntiAffinityRule<'a>> {
    let section = inputs.context.cluster.spec.vsphere.as_ref();
    if section.is_some_and(|section| section.anti_affinity == Some(false)) {
        return Vec::new();
    }
    let mut rules = IndexMap::new();
    for (name, machine) in machines.iter().filter(|(_, machine)| machine.role == Role::Master) {
        if let Some(inventory) = inventories.get(machine.placement)
            && let Some(compute_cluster) = &inventory.compute_cluster
        {
            let rule = rules.entry((&inventory.vcenter, compute_cluster)).or_insert_with(|| {
                let placement = machine.placement;
                AntiAffinityRule { placement, nodes: Vec::new(), vm_names: Vec::new() }
            });
            rule.nodes.push(*name);
            rule.vm_names.push(machine.vm_name.as_str());
        }
    }
    rules.into_values().filter(|rule| rule.nodes.len() > 1).collect()
}

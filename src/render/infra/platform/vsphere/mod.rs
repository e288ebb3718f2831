//! vSphere: each node's guestinfo values, and the Terraform module and govc script that set them.

mod anti_affinity;
mod govc;
mod guestinfo;
mod inventory;
mod machines;
mod ova;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::Serialize;

use self::anti_affinity::{AntiAffinityRule, list_anti_affinity_rules};
use self::inventory::{InventoryObjects, resolve_inventories};
use self::machines::{VirtualMachine, list_virtual_machines};
use super::inputs::ModuleInputs;
use super::outputs::{Outputs, build_outputs};
use super::terraform::render_cluster_module;
use crate::base::file_set::{FileMode, FileSet};
use crate::base::template::template;
use crate::model::install_config::resolved::VspherePlatform;
use crate::render::ignition::nodes::NodeConfigRenderer;

#[derive(Serialize)]
struct VsphereVariables<'a> {
    vcenter: &'a str,
    placements: &'a IndexMap<&'a str, InventoryObjects>,
    nodes: &'a IndexMap<&'a str, VirtualMachine<'a>>,
    anti_affinity_rules: &'a [AntiAffinityRule<'a>],
}

pub(crate) fn render_vsphere_files(
    inputs: &ModuleInputs,
    vsphere: &VspherePlatform,
) -> Result<FileSet> {
    let node_configs = NodeConfigRenderer::new(inputs.context)?;
    let inventories = resolve_inventories(inputs, vsphere);
    let machines = list_virtual_machines(inputs, vsphere, &node_configs)?;
    let (_, first) = inventories.first().context("install-config has no failure domain")?;
    let rules = list_anti_affinity_rules(inputs, &inventories, &machines);
    let variables = VsphereVariables {
        vcenter: &first.vcenter,
        placements: &inventories,
        nodes: &machines,
        anti_affinity_rules: &rules,
    };
    let mut files =
        render_cluster_module(inputs.context, &[template!("vsphere/main.tf")], variables)?;
    files.merge(guestinfo::render_guestinfo_files(inputs, &node_configs)?);
    let script = govc::render_govc_script(inputs, vsphere, &inventories, &machines, &rules)?;
    files.add("infra/govc.sh", FileMode::Executable, script);
    Ok(files)
}

/// The outputs describe the first failure domain.
pub(crate) fn collect_vsphere_outputs(inputs: &ModuleInputs, vsphere: &VspherePlatform) -> Outputs {
    let inventories = resolve_inventories(inputs, vsphere);
    let Some((_, inventory)) = inventories.first() else { return Outputs::new() };
    build_outputs([
        ("vcenter", inventory.vcenter.as_str()),
        ("datacenter", &inventory.datacenter),
        ("datastore", &inventory.datastore),
        ("resource_pool", inventory.resource_pool.as_deref().unwrap_or_default()),
        ("network", inventory.networks.first().map_or("", String::as_str)),
        ("folder", &inventory.folder),
        ("template", &inventory.template),
        ("ova_url", &ova::find_ova(inputs, vsphere).unwrap_or_default().url),
    ])
}

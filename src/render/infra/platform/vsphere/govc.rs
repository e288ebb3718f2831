//! `infra/govc.sh`, which creates the machines without Terraform.

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;

use super::anti_affinity::AntiAffinityRule;
use super::inventory::InventoryObjects;
use super::machines::VirtualMachine;
use super::ova::find_ova;
use crate::base::template::template;
use crate::model::install_config::resolved::VspherePlatform;
use crate::render::infra::platform::inputs::ModuleInputs;
use crate::render::infra::platform::terraform::hash_bootstrap_ignition;

#[derive(Serialize)]
struct ScriptContext<'a> {
    infra_id: &'a str,
    /// Empty until bootstrap.ign exists.
    bootstrap_sha256: String,
    /// A Unix timestamp.
    bootstrap_expires: i64,
    ova_url: String,
    ova_sha256: String,
    failure_domains: Vec<ScriptFailureDomain<'a>>,
    /// A list, since the template's maps would lose the order of creation.
    nodes: Vec<(&'a &'a str, &'a VirtualMachine<'a>)>,
    anti_affinity_rules: &'a [AntiAffinityRule<'a>],
}

#[derive(Serialize)]
struct ScriptFailureDomain<'a> {
    name: &'a str,
    inventory: &'a InventoryObjects,
    network_patterns: Vec<String>,
    /// JSON for `govc import.ova -options`.
    import_options: String,
}

pub(super) fn render_govc_script(
    inputs: &ModuleInputs,
    vsphere: &VspherePlatform,
    inventories: &IndexMap<&str, InventoryObjects>,
    machines: &IndexMap<&str, VirtualMachine>,
    anti_affinity_rules: &[AntiAffinityRule],
) -> Result<String> {
    let bootstrap = inputs.context.identity.bootstrap.as_ref();
    let ova = find_ova(inputs, vsphere).unwrap_or_default();
    let disk_type = vsphere.disk_type.as_deref().unwrap_or("thin");
    template!("vsphere/govc.sh").render(ScriptContext {
        infra_id: inputs.infra_id(),
        bootstrap_sha256: bootstrap.map(hash_bootstrap_ignition).unwrap_or_default(),
        bootstrap_expires: bootstrap.map_or(0, |bootstrap| bootstrap.expires.unix_timestamp()),
        ova_url: ova.url,
        ova_sha256: ova.sha256,
        failure_domains: inventories
            .iter()
            .map(|(name, inventory)| ScriptFailureDomain::new(name, inventory, disk_type))
            .collect(),
        nodes: machines.iter().collect(),
        anti_affinity_rules,
    })
}

impl<'a> ScriptFailureDomain<'a> {
    fn new(name: &'a str, inventory: &'a InventoryObjects, disk_type: &str) -> Self {
        // govc interprets a name as a glob pattern, and port group names often contain brackets.
        let network_patterns: Vec<_> =
            inventory.networks.iter().map(|network| network.replace('[', "\\[")).collect();
        let import_options = json!({
            "DiskProvisioning": disk_type,
            "MarkAsTemplate": true,
            "NetworkMapping": [{"Name": "VM Network", "Network": network_patterns.first()}],
        });
        Self { name, inventory, network_patterns, import_options: import_options.to_string() }
    }
}

//! The configuration file of vSphere's cloud provider, as YAML or INI.

use anyhow::{Context, Result};
use indexmap::IndexSet;
use serde_json::{Value, json};

use super::ini::quote_value;
use crate::base::template::template;
use crate::base::yaml;
use crate::model::install_config::resolved::{
    NodeNetworkSelector, NodeNetworking, Vcenter, VspherePlatform,
};
use crate::render::manifests::builtin::context::RenderContext;
use crate::render::manifests::builtin::objects::omit_empty;

pub(crate) fn render_provider_config(
    context: &RenderContext,
    vsphere: &VspherePlatform,
) -> Result<String> {
    let RenderContext { config, release, .. } = context;
    let is_yaml = release.has_vsphere_yaml_config()
        || (release.has_vsphere_multi_gates()
            && config.features.is_gate_enabled("VSphereMultiVCenters", true));
    if is_yaml {
        Ok(render_yaml_config(context, vsphere))
    } else {
        render_ini_config(context, vsphere)
    }
}

/// How nodes select their addresses: `nodeNetworking`, or else by the machine networks. `None` if
/// the release or its feature gates lack the setting.
pub(crate) fn select_node_networking(
    RenderContext { config, release, .. }: &RenderContext,
    vsphere: &VspherePlatform,
) -> Option<NodeNetworking> {
    let is_default = release.enables_vsphere_node_networking();
    let is_enabled = release.always_has_vsphere_node_networking()
        || (release.has_vsphere_multi_gates()
            && config.features.is_gate_enabled("VSphereMultiNetworks", is_default));
    if !is_enabled {
        return None;
    }
    vsphere.node_networking.clone().or_else(|| {
        let cidrs = config.networking.machine_networks.iter().map(ToString::to_string).collect();
        let selector = NodeNetworkSelector { network_subnet_cidr: cidrs, ..Default::default() };
        Some(NodeNetworking { external: selector.clone(), internal: selector })
    })
}

fn has_multiple_zones(vsphere: &VspherePlatform) -> bool {
    vsphere.failure_domains.len() > 1
}

fn render_yaml_config(context: &RenderContext, vsphere: &VspherePlatform) -> String {
    let mut config = json!({
        "global": {
            "insecureFlag": true,
            "secretName": "vsphere-creds",
            "secretNamespace": "kube-system",
        },
        "vcenter": {},
    });
    let is_compact = context.release.has_compact_vsphere_config();
    for vcenter in &vsphere.vcenters {
        let mut settings = json!({
            "server": vcenter.server,
            "port": vcenter.port,
            "datacenters": omit_empty(&vcenter.datacenters),
        });
        if !is_compact {
            settings["port"] = vcenter.port.unwrap_or(443).into();
            settings["insecureFlag"] = true.into();
            settings["soapRoundtripCount"] = 0.into();
        }
        config["vcenter"][&vcenter.server] = settings;
    }
    if has_multiple_zones(vsphere) {
        config["labels"] = json!({"zone": "openshift-zone", "region": "openshift-region"});
    }
    if !is_compact {
        let zero_values = json!({"port": 0, "soapRoundtripCount": 0, "apiDisable": false});
        yaml::apply_merge_patch(&mut config["global"], &zero_values);
    } else if let Some(networking) = select_node_networking(context, vsphere) {
        config["nodes"] = build_nodes_section(&networking);
    }
    yaml::to_string(&yaml::remove_nulls(config))
}

fn build_nodes_section(NodeNetworking { external, internal }: &NodeNetworking) -> Value {
    json!({
        "externalVmNetworkName": external.network,
        "externalNetworkSubnetCidr": join_cidrs(&external.network_subnet_cidr),
        "excludeExternalNetworkSubnetCidr": join_cidrs(&external.exclude_network_subnet_cidr),
        "internalVmNetworkName": internal.network,
        "internalNetworkSubnetCidr": join_cidrs(&internal.network_subnet_cidr),
        "excludeInternalNetworkSubnetCidr": join_cidrs(&internal.exclude_network_subnet_cidr),
    })
}

fn join_cidrs(cidrs: &[String]) -> Option<String> {
    omit_empty(cidrs).map(|cidrs| cidrs.join(","))
}

fn render_ini_config(context: &RenderContext, vsphere: &VspherePlatform) -> Result<String> {
    let vcenters = vsphere.vcenters.iter().map(|vcenter| {
        json!({
            "server": quote_value(&vcenter.server),
            "port": vcenter.port,
            "datacenters": quote_value(&list_datacenters(vsphere, vcenter).join(",")),
        })
    });
    let domain =
        vsphere.failure_domains.first().context("platform.vsphere has no failure domain")?;
    let topology = &domain.topology;
    let default_folder = format!("/{}/vm/{}", topology.datacenter, context.identity.infra_id);
    let workspace = [
        ("server", Some(&domain.server)),
        ("datacenter", Some(&topology.datacenter)),
        ("default-datastore", topology.datastore.as_ref()),
        ("folder", topology.folder.as_ref().or(Some(&default_folder))),
        ("resourcepool-path", topology.resource_pool.as_ref()),
    ];
    let workspace =
        workspace.into_iter().filter_map(|(key, value)| Some((key, quote_value(value?))));
    template!("manifests/vsphere.conf").render(json!({
        "vcenters": Value::from_iter(vcenters),
        "workspace": Vec::from_iter(workspace),
        "has_zones": has_multiple_zones(vsphere),
    }))
}

/// The datacenters that `vcenter` lists, and those of its failure domains.
fn list_datacenters<'a>(vsphere: &'a VspherePlatform, vcenter: &'a Vcenter) -> Vec<&'a str> {
    let domains = vsphere.failure_domains.iter().filter(|domain| domain.server == vcenter.server);
    let names = vcenter.datacenters.iter().chain(domains.map(|domain| &domain.topology.datacenter));
    names.map(String::as_str).collect::<IndexSet<_>>().into_iter().collect()
}

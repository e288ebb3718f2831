//! vSphere's part of the Infrastructure.

use anyhow::Result;
use serde_json::{Value, json};

use super::settings::PlatformSettings;
use super::vsphere_provider_config::{render_provider_config, select_node_networking};
use crate::model::install_config::resolved::{FailureDomain, VspherePlatform};
use crate::render::manifests::builtin::context::RenderContext;
use crate::render::manifests::builtin::objects::{merge_fields, omit_empty};

pub(crate) fn build_vsphere_settings(
    context: &RenderContext,
    vsphere: &VspherePlatform,
) -> Result<PlatformSettings> {
    let has_custom_image = vsphere.cluster_os_image.is_some()
        || vsphere.failure_domains.iter().any(|domain| domain.topology.template.is_some());
    Ok(PlatformSettings {
        api_type: "VSphere",
        spec: Some(build_platform_spec(context, vsphere)),
        status: build_platform_status(context, vsphere),
        provider_config: Some(json!({"config": render_provider_config(context, vsphere)?})),
        has_custom_boot_image: has_custom_image && context.release.keeps_vsphere_boot_images(),
        ..PlatformSettings::default()
    })
}

fn build_platform_spec(context: &RenderContext, vsphere: &VspherePlatform) -> Value {
    let vcenters = vsphere.vcenters.iter().map(|vcenter| {
        json!({
            "server": vcenter.server,
            "port": vcenter.port,
            "datacenters": omit_empty(&vcenter.datacenters),
        })
    });
    // The failure domain converted from a minimal flat config has no location for machines.
    let domains = vsphere.failure_domains.iter().filter(|domain| {
        domain.topology.compute_cluster.is_some() && !domain.topology.networks.is_empty()
    });
    let domains = domains.map(|domain| build_failure_domain(context, domain));
    let mut spec = json!({
        "vcenters": Value::from_iter(vcenters),
        "failureDomains": Value::from_iter(domains),
        "nodeNetworking": select_node_networking(context, vsphere),
    });
    if context.release.has_vsphere_networks_in_spec() {
        spec = merge_fields(spec, build_vip_fields(vsphere));
        spec["machineNetworks"] = list_machine_networks(context, vsphere).into();
    }
    spec
}

fn build_platform_status(context: &RenderContext, vsphere: &VspherePlatform) -> Option<Value> {
    let has_networks = context.release.has_vsphere_networks_in_spec();
    let machine_networks = has_networks.then(|| list_machine_networks(context, vsphere));
    let mut status = json!({"machineNetworks": machine_networks});
    if vsphere.api_vips.is_empty() {
        return has_networks.then_some(status);
    }
    if !context.release.counts_vips_as_networks() {
        status["apiServerInternalIP"] = json!(vsphere.api_vips.first());
        status["ingressIP"] = json!(vsphere.ingress_vips.first());
    }
    status = merge_fields(status, build_vip_fields(vsphere));
    status["loadBalancer"] = json!(vsphere.load_balancer);
    status["dnsRecordsType"] = json!(vsphere.dns_records_type);
    Some(status)
}

fn build_vip_fields(vsphere: &VspherePlatform) -> Value {
    json!({
        "apiServerInternalIPs": omit_empty(&vsphere.api_vips),
        "ingressIPs": omit_empty(&vsphere.ingress_vips),
    })
}

fn list_machine_networks(context: &RenderContext, vsphere: &VspherePlatform) -> Vec<String> {
    let machine_networks = context.config.networking.machine_networks.iter();
    let mut cidrs: Vec<_> = machine_networks.map(ToString::to_string).collect();
    if context.release.counts_vips_as_networks() {
        for vip in vsphere.api_vips.iter().chain(&vsphere.ingress_vips) {
            let cidr = format!("{vip}/{}", if vip.contains(':') { 128 } else { 32 });
            if !cidrs.contains(&cidr) {
                cidrs.push(cidr);
            }
        }
    }
    cidrs
}

fn build_failure_domain(context: &RenderContext, domain: &FailureDomain) -> Value {
    let topology = &domain.topology;
    let has_template = context.release.has_vsphere_networks_in_spec();
    let mut entry = json!({
        "name": domain.name,
        "region": domain.region,
        "zone": domain.zone,
        "server": domain.server,
        "topology": {
            "datacenter": topology.datacenter,
            "computeCluster": topology.compute_cluster,
            "networks": topology.networks,
            "datastore": topology.datastore,
            "resourcePool": topology.resource_pool,
            "folder": topology.folder,
            "template": has_template.then(|| select_template(context, domain)),
        },
    });
    if domain.zone_type.as_deref() == Some("HostGroup") && supports_host_groups(context) {
        let name = format!("{}-{}", context.identity.infra_id, domain.name);
        let group = json!({"hostGroup": topology.host_group, "vmGroup": name, "vmHostRule": name});
        entry["regionAffinity"] = json!({"type": domain.region_type});
        entry["zoneAffinity"] = json!({"type": "HostGroup", "hostGroup": group});
    }
    entry
}

/// The inventory path of the user's RHCOS template, or of the one that the installer would import.
fn select_template(context: &RenderContext, domain: &FailureDomain) -> String {
    if let Some(template) = &domain.topology.template {
        return template.clone();
    }
    let suffix = if context.release.names_templates_by_domain() {
        domain.name.clone()
    } else {
        format!("{}-{}", domain.region, domain.zone)
    };
    format!("/{}/vm/{}-rhcos-{suffix}", domain.topology.datacenter, context.identity.infra_id)
}

fn supports_host_groups(RenderContext { config, release, .. }: &RenderContext) -> bool {
    let is_default = release.enables_vsphere_host_groups();
    release.always_has_vsphere_host_groups()
        || config.features.is_gate_enabled("VSphereHostVMGroupZonal", is_default)
}

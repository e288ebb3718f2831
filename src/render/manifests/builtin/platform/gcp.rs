//! GCP.

use anyhow::Result;
use md5::{Digest, Md5};
use serde_json::{Value, json};

use super::ini::quote_value_if_needed;
use super::settings::{CsiDriverConfig, PlatformSettings, build_load_balancer_config};
use crate::base::template::template;
use crate::model::install_config::resolved::{FirewallRulesManagement, GcpKmsKey, GcpPlatform};
use crate::render::manifests::builtin::context::{ManifestSet, RenderContext};
use crate::render::manifests::builtin::objects::{build_config_map, build_object, omit_empty};

pub(crate) fn render_gcp_manifests(
    context: &RenderContext,
    gcp: &GcpPlatform,
    manifests: &mut ManifestSet,
) {
    // The cloud controller includes this in the names of its load balancer resources.
    let uid = hex::encode(&Md5::digest(&context.identity.infra_id)[..8]);
    let uid_map =
        build_config_map("kube-system/ingress-uid", json!({"provider-uid": uid, "uid": uid}));
    manifests.insert("manifests/cloud-controller-uid-config.yml", uid_map);

    if let Some(key) = get_default_kms_key(gcp)
        && context.release.encrypts_gcp_image_registry()
    {
        let path = "openshift/99_openshift-imageregistry_cluster-config.yaml";
        manifests.insert(path, build_image_registry_config(context, gcp, key));
    }
}

pub(crate) fn build_gcp_settings(
    context: &RenderContext,
    gcp: &GcpPlatform,
) -> Result<PlatformSettings> {
    let mut status = json!({
        "projectID": gcp.project_id,
        "region": gcp.region,
        "resourceLabels": omit_empty(&gcp.user_labels),
        "resourceTags": omit_empty(&gcp.user_tags),
    });
    if context.release.has_gcp_dns_type() {
        status["cloudLoadBalancerConfig"] = build_load_balancer_config(gcp.user_provisioned_dns);
    }
    let csi_driver = get_default_kms_key(gcp).map(|key| CsiDriverConfig {
        name: "pd.csi.storage.gke.io",
        settings: json!({"driverType": "GCP", "gcp": {"kmsKey": key}}),
    });
    Ok(PlatformSettings {
        api_type: "GCP",
        status: Some(status),
        provider_config: Some(json!({"config": render_provider_config(context, gcp)?})),
        dns: build_dns_zones(context, gcp),
        csi_driver,
        has_custom_boot_image: gcp.pools.worker.os_image.is_some(),
        ..PlatformSettings::default()
    })
}

/// The key of the default machine platform, which also encrypts the cluster's storage.
fn get_default_kms_key(gcp: &GcpPlatform) -> Option<&GcpKmsKey> {
    gcp.pools.default.os_disk.encryption_key.kms_key.as_ref()
}

fn build_image_registry_config(
    context: &RenderContext,
    gcp: &GcpPlatform,
    key: &GcpKmsKey,
) -> Value {
    let bucket = json!({
        "region": gcp.region,
        "projectID": gcp.project_id,
        "keyID": gcp.format_kms_key_path(key),
    });
    let request_limits = json!({"maxWaitInQueue": "0s"});
    let body = json!({
        "spec": {
            "managementState": "Managed",
            "replicas": if context.config.control_plane.replicas == 1 { 1 } else { 2 },
            "requests": {"read": request_limits, "write": request_limits},
            "storage": {"gcs": bucket},
        },
        "status": {"readyReplicas": 0, "storage": {}, "storageManaged": false},
    });
    build_object("imageregistry.operator.openshift.io/v1", "Config", "cluster", body)
}

fn render_provider_config(context: &RenderContext, gcp: &GcpPlatform) -> Result<String> {
    let infra_id = &context.identity.infra_id;
    let roles: &[&str] = if context.release.has_gcp_control_plane_tag() {
        &["master", "control-plane", "worker"]
    } else {
        &["master", "worker"]
    };
    let default_subnet = format!("{infra_id}-worker-subnet");
    let firewall_management = gcp.firewall_rules_management.map(|management| match management {
        FirewallRulesManagement::Managed => "Enabled",
        FirewallRulesManagement::Unmanaged => "Disabled",
    });
    template!("manifests/gcp.conf").render(json!({
        "project": quote_value_if_needed(&gcp.project_id),
        "infra_id": infra_id,
        "roles": roles,
        "subnet": quote_value_if_needed(gcp.compute_subnet.as_ref().unwrap_or(&default_subnet)),
        "network_project": gcp.network_project_id.as_deref().map(quote_value_if_needed),
        "firewall_management": firewall_management,
    }))
}

fn build_dns_zones(context: &RenderContext, gcp: &GcpPlatform) -> Value {
    if !context.config.uses_cloud_dns_zones() {
        return Value::Null;
    }
    // The installer reads `dns.privateZone` only on a shared VPC.
    let specified_zone = gcp.has_shared_vpc().then_some(&gcp.dns.private_zone);
    let default_name = format!("{}-private-zone", context.identity.infra_id);
    let name = specified_zone.and_then(|zone| zone.name.as_ref()).unwrap_or(&default_name);
    let project = specified_zone.and_then(|zone| zone.project_id.as_ref());
    let public_zone = context.get_public_zone();
    json!({
        "publicZone": public_zone.map(|name| build_zone_reference(context, &gcp.project_id, name)),
        "privateZone": build_zone_reference(context, project.unwrap_or(&gcp.project_id), name),
    })
}

fn build_zone_reference(context: &RenderContext, project: &str, name: &str) -> Value {
    if context.release.has_gcp_zone_projects() {
        json!({"id": format!("projects/{project}/managedZones/{name}")})
    } else {
        json!({"id": name})
    }
}

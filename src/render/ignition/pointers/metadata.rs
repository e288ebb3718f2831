//! metadata.json, by which `openshift-install destroy` and scripts find the cluster's resources.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::base::yaml;
use crate::model::install_config::ResolvedConfig;
use crate::model::install_config::resolved::{AwsPlatform, GcpPlatform, Platform, VspherePlatform};
use crate::model::installer_state::{self, InstallerState};
use crate::model::release::Release;

/// On a platform that only the installer renders, the result has just the cluster's name and IDs;
/// the installer adds the rest when it writes bootstrap.ign.
pub(super) fn render_metadata(state: &InstallerState, release: &Release) -> Result<Value> {
    let config = &state.resolve_install_config(release)?;
    let (cluster_id, infra_id) = state.get_cluster_ids()?;
    let mut metadata =
        json!({"clusterName": config.cluster_name, "clusterID": cluster_id, "infraID": infra_id});
    match &config.platform {
        Platform::Aws(aws) => {
            metadata["aws"] = build_aws_metadata(config, aws, cluster_id, infra_id)
        }
        Platform::Gcp(gcp) => metadata["gcp"] = build_gcp_metadata(config, gcp),
        Platform::Vsphere(vsphere) => {
            if release.has_vsphere_metadata() {
                metadata["vsphere"] = build_vsphere_metadata(release, vsphere)?;
            }
        }
        Platform::None | Platform::Other(_) => {}
    }
    if release.has_feature_set_metadata() {
        metadata["featureSet"] = config.features.feature_set.as_deref().unwrap_or_default().into();
        metadata["customFeatureSet"] = json!(config.features.list_custom_gates());
    }
    Ok(yaml::remove_nulls(metadata))
}

fn build_aws_metadata(
    config: &ResolvedConfig,
    aws: &AwsPlatform,
    cluster_id: &str,
    infra_id: &str,
) -> Value {
    let mut tags = vec![
        json!({format!("kubernetes.io/cluster/{infra_id}"): "owned"}),
        json!({"openshiftClusterID": cluster_id}),
    ];
    if config.release.has_aws_cluster_api_tag() {
        tags.push(
            json!({format!("sigs.k8s.io/cluster-api-provider-aws/cluster/{infra_id}"): "owned"}),
        );
    }
    json!({
        "region": aws.region,
        "serviceEndpoints": (!aws.service_endpoints.is_empty()).then_some(&aws.service_endpoints),
        "identifier": tags,
        "clusterDomain": config.release.has_aws_domain_metadata().then(|| config.cluster_domain()),
        "hostedZoneRole": aws.hosted_zone_role,
    })
}

fn build_gcp_metadata(config: &ResolvedConfig, gcp: &GcpPlatform) -> Value {
    let has_domain = gcp.has_shared_vpc() || config.release.always_names_gcp_private_domain();
    let zone_project = gcp.dns.private_zone.project_id.as_ref().unwrap_or(&gcp.project_id);
    json!({
        "region": gcp.region,
        "projectID": gcp.project_id,
        "networkProjectID": gcp.network_project_id,
        "privateZoneDomain": has_domain.then(|| format!("{}.", config.cluster_domain())),
        "privateZoneProjectID": config.release.has_gcp_zone_projects().then_some(zone_project),
        "endpoint": gcp.endpoint,
        "firewallRulesManagement": gcp.firewall_rules_management,
    })
}

fn build_vsphere_metadata(release: &Release, vsphere: &VspherePlatform) -> Result<Value> {
    let mut credentials = vsphere.vcenters.iter().map(|vcenter| {
        json!({
            "vCenter": vcenter.server,
            "username": vcenter.user,
            "password": vcenter.password.expose(),
        })
    });
    let mut metadata = if release.lists_vcenters_in_metadata() {
        json!({"VCenters": Value::from_iter(credentials)})
    } else {
        credentials.next().with_context(|| installer_state::format_missing_asset("vCenter"))?
    };
    metadata["terraform_platform"] = "vsphere".into();
    Ok(metadata)
}

//! Lowers the `aws` and `gcp` sections.

use serde_json::json;

use super::lowering::PlatformLowering;
use crate::model::cluster::Cluster;
use crate::model::cluster::aws::Aws;
use crate::model::cluster::cloud::{CloudSettings, CredentialsMode};
use crate::model::cluster::gcp::Gcp;
use crate::model::release::Release;

/// The ID (AWS) or name (GCP) of the base domain's public zone, which install-config has no field for.
pub(crate) fn get_public_zone(cluster: &Cluster) -> Option<&str> {
    let zone = cluster.spec.cloud_settings()?.public_zone.as_deref()?;
    // An ID is often pasted as the AWS CLI prints it.
    Some(zone.trim().trim_start_matches("/hostedzone/"))
}

pub(super) fn lower_aws(aws: &Aws, lowering: &mut PlatformLowering) {
    let spec = &lowering.cluster.spec;
    lowering.set_value("platform.aws", json!({}), "aws");
    lower_cloud_settings(&aws.cloud, None, lowering);
    if spec.release.has_aws_vpc_subnets() {
        for index in 0..aws.subnets.len() {
            let path = format!("platform.aws.vpc.subnets[{index}].id");
            lowering.copy_value(&path, &format!("aws.subnets[{index}]"));
        }
        lowering.config.record_origin("platform.aws.vpc.subnets", "aws.subnets");
    } else if spec.release.has_existing_cloud_networks() {
        lowering.copy_value("platform.aws.subnets", "aws.subnets");
    } else {
        lowering.reject_as_too_new("aws.subnets", Release::has_existing_cloud_networks);
    }
    lowering.copy_value("platform.aws.hostedZone", "aws.privateZone");
    lowering.copy_value("platform.aws.userTags", "aws.tags");
    if spec.keep_machine_sets {
        lowering.copy_value("compute[0].platform.aws.amiID", "aws.image");
        lowering.copy_value("compute[0].platform.aws.type", "nodeDefaults.instanceType");
    }
}

pub(super) fn lower_gcp(gcp: &Gcp, lowering: &mut PlatformLowering) {
    let spec = &lowering.cluster.spec;
    lowering.set_value("platform.gcp", json!({}), "gcp");
    lowering.copy_value("platform.gcp.projectID", "gcp.project");
    // On a shared VPC the installer requires a credentials mode other than `Mint`.
    let is_shared = gcp.network.as_ref().is_some_and(|network| network.project.is_some());
    lower_cloud_settings(&gcp.cloud, is_shared.then_some(CredentialsMode::Passthrough), lowering);
    if spec.release.has_existing_cloud_networks() {
        lowering.copy_value("platform.gcp.network", "gcp.network.name");
        lowering.copy_value("platform.gcp.networkProjectID", "gcp.network.project");
        lowering.copy_value("platform.gcp.controlPlaneSubnet", "gcp.network.controlPlaneSubnet");
        lowering.copy_value("platform.gcp.computeSubnet", "gcp.network.computeSubnet");
    } else {
        lowering.reject_as_too_new("gcp.network", Release::has_existing_cloud_networks);
    }
    for (index, (key, value)) in gcp.labels.iter().enumerate() {
        let path = format!("platform.gcp.userLabels[{index}]");
        lowering.set_value(&path, json!({"key": key, "value": value}), "gcp.labels");
    }
    if spec.keep_machine_sets {
        lowering.copy_value("compute[0].platform.gcp.type", "nodeDefaults.instanceType");
    }
}

fn lower_cloud_settings(
    cloud: &CloudSettings,
    default_mode: Option<CredentialsMode>,
    lowering: &mut PlatformLowering,
) {
    let spec = &lowering.cluster.spec;
    let name = spec.platform.name();
    lowering.copy_value(&format!("platform.{name}.region"), &format!("{name}.region"));
    for pool in ["controlPlane", "compute[0]"] {
        lowering.copy_value(&format!("{pool}.platform.{name}.zones"), &format!("{name}.zones"));
    }
    if spec.release.has_existing_cloud_networks() {
        lowering.set_value(
            "publish",
            cloud.private.then_some("Internal"),
            &format!("{name}.private"),
        );
    } else {
        lowering
            .reject_as_too_new(&format!("{name}.private"), Release::has_existing_cloud_networks);
    }
    let manual = cloud.ccoctl.as_ref().map(|_| CredentialsMode::Manual);
    let mode = cloud.credentials_mode.or(manual).or(default_mode);
    lowering.set_value("credentialsMode", json!(mode), &format!("{name}.credentialsMode"));
}

//! Rules on GCP.

use super::cloud::{
    check_cloud_zones, check_existing_network, check_new_network, check_node_network_settings,
    check_region, list_cluster_zones,
};
use super::common::{IDENTIFIER, has_finding_at};
use super::credentials::check_cloud_credentials;
use super::instance_types::{check_gcp_disk_types, check_instance_types};
use super::module_support::check_module_support;
use super::module_support_tables::GCP_SETTINGS;
use crate::base::diagnostics::Report;
use crate::model::cluster::Cluster;
use crate::model::install_config::InstallConfig;
use crate::model::install_config::platform::get_public_zone;
use crate::model::install_config::platform::instance_types::{
    parse_gcp_machine_type, select_gcp_family,
};

/// An instance name has at most 63 characters, of which the infra ID and a hyphen take up to 28.
const MAX_NODE_NAME_LENGTH: usize = 35;

pub(super) fn check_gcp(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    let region = config.get_field("platform.gcp.region");
    check_cloud_credentials(cluster, config, report);
    check_module_support(cluster, config, &GCP_SETTINGS, report);
    check_region(&region, "us-central1", report);
    check_cloud_zones(cluster, &list_cluster_zones(config), region.as_text(), report);
    if config.get_field("platform.gcp.network").as_str().is_some() {
        check_existing_network(config, &cluster.get_field("gcp.network"), report);
    } else {
        check_new_network(config, 4..=27, report);
    }
    check_project_ids(config, report);
    check_public_zone(cluster, report);
    check_node_names(cluster, report);
    check_node_network_settings(cluster, report);
    let family = select_gcp_family(cluster.spec.architecture);
    check_instance_types(cluster, config, &family, parse_gcp_machine_type, report);
    check_gcp_disk_types(cluster, config, report);
}

/// A domain-scoped ID, such as `example.com:project`, also has dots and a colon.
fn check_project_ids(config: &InstallConfig, report: &mut Report) {
    for path in ["projectID", "networkProjectID", "dns.privateZone.projectID"] {
        let field = config.get_field("platform.gcp").get_field(path);
        let is_valid = (field.as_text().bytes())
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.' | b':'));
        if !is_valid && !has_finding_at(report, &field) {
            let message = format!("`{}` is not a GCP project ID", field.as_text());
            let help = "use the PROJECT_ID that `gcloud projects list` shows, not the name";
            report.add_error(&IDENTIFIER, field, message, help);
        }
    }
}

fn check_public_zone(cluster: &Cluster, report: &mut Report) {
    let Some(zone) = get_public_zone(cluster) else { return };
    if zone.contains(['.', '/']) {
        let message = format!("`{zone}` is not the name of a Cloud DNS zone");
        let help = "use the NAME that `gcloud dns managed-zones list` shows";
        report.add_error(&IDENTIFIER, cluster.get_field("gcp.publicZone"), message, help);
    }
}

fn check_node_names(cluster: &Cluster, report: &mut Report) {
    for node in &cluster.inventory.nodes {
        if node.name.contains('.') || node.name.len() > MAX_NODE_NAME_LENGTH {
            let message = format!("`{}` can't be part of a GCP instance name", node.name);
            let help = format!("use at most {MAX_NODE_NAME_LENGTH} characters, and no dots");
            report.add_error(&IDENTIFIER, cluster.get_node_field(node, "name"), message, help);
        }
    }
}

//! Rules on AWS.

use super::cloud::{
    check_cloud_zones, check_existing_network, check_new_network, check_node_network_settings,
    check_region, list_cluster_zones,
};
use super::common::{IDENTIFIER, check_node_zones, has_finding_at};
use super::credentials::check_cloud_credentials;
use super::instance_types::check_instance_types;
use super::module_support::{check_module_support, report_unsupported};
use super::module_support_tables::AWS_SETTINGS;
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;
use crate::model::cluster::{Cluster, Role};
use crate::model::install_config::InstallConfig;
use crate::model::install_config::platform::instance_types::{
    parse_aws_instance_type, select_aws_family,
};
use crate::model::install_config::platform::{get_public_zone, list_pool_zones};

rules! {
    MACHINE_SET_ZONES = "machine-set-zones": "With `keepMachineSets`, MachineSets would exist for zones in which the new VPC has no subnet.";
}

pub(super) fn check_aws(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    let region = config.get_field("platform.aws.region");
    let zones = list_cluster_zones(config);
    let has_existing_vpc = ["platform.aws.vpc.subnets[0]", "platform.aws.subnets[0]"]
        .into_iter()
        .any(|path| config.get_field(path).is_set());

    check_cloud_credentials(cluster, config, report);
    check_module_support(cluster, config, &AWS_SETTINGS, report);
    check_region(&region, "us-east-2", report);
    if has_existing_vpc {
        check_cloud_zones(cluster, &zones, region.as_text(), report);
        check_existing_network(config, &cluster.get_field("aws.subnets"), report);
    } else {
        // A new VPC has subnets only in the listed zones.
        check_node_zones(cluster, &zones, "zones", report);
        let max_prefix_length = if zones.len() > 3 { 23 } else { 24 };
        check_new_network(config, 16..=max_prefix_length, report);
        check_machine_set_zones(cluster, config, report);
    }
    check_dual_stack(config, has_existing_vpc, report);
    check_edge_pool(cluster, config, has_existing_vpc, report);
    check_identifiers(cluster, report);
    check_node_network_settings(cluster, report);
    let family = select_aws_family(cluster.spec.architecture, &config.release);
    check_instance_types(cluster, config, &family, parse_aws_instance_type, report);
}

fn check_machine_set_zones(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    if cluster.spec.keep_machine_sets && list_pool_zones(config, Role::Worker).is_empty() {
        let message = "the installer would create a MachineSet for every zone of the region";
        let help = "list the cluster's zones in `aws.zones`";
        report.add_error(&MACHINE_SET_ZONES, cluster.get_field("keepMachineSets"), message, help);
    }
}

/// bootstrap.ign must contain the IPv6 machine network, which AWS assigns only with the VPC.
fn check_dual_stack(config: &InstallConfig, has_existing_vpc: bool, report: &mut Report) {
    let family = config.get_field("platform.aws.ipFamily");
    let has_ipv6_network = config.machine_networks().iter().any(|(cidr, _)| cidr.addr().is_ipv6());
    if family.as_text().starts_with("DualStack") && !(has_existing_vpc && has_ipv6_network) {
        let help = "create a dual-stack VPC first, list its subnets in `aws.subnets`, and add its \
                    IPv6 CIDR to `network.machine`";
        report_unsupported(&family, AWS_SETTINGS.module, help, report);
    }
}

fn check_edge_pool(
    cluster: &Cluster,
    config: &InstallConfig,
    has_existing_vpc: bool,
    report: &mut Report,
) {
    let mut pools = config.get_field("compute").iter_items();
    let edge_pool = pools.find(|pool| pool.get_child("name").as_text() == "edge");
    if let Some(pool) = edge_pool.filter(|_| !(has_existing_vpc && cluster.spec.keep_machine_sets))
    {
        let help = "it creates no edge subnets or machines; list existing subnets in \
                    `aws.subnets` and set `keepMachineSets: true`, or remove the pool";
        report_unsupported(&pool, AWS_SETTINGS.module, help, report);
    }
}

fn check_identifiers(cluster: &Cluster, report: &mut Report) {
    let aws = cluster.get_field("aws");
    for subnet in aws.get_child("subnets").iter_items() {
        check_identifier(&subnet, subnet.as_text(), "subnet-", report);
    }
    let public_zone = get_public_zone(cluster).unwrap_or_default();
    check_identifier(&aws.get_child("publicZone"), public_zone, "", report);
    for (key, prefix) in [("privateZone", ""), ("image", "ami-")] {
        let field = aws.get_child(key);
        check_identifier(&field, field.as_text(), prefix, report);
    }
}

/// `id` is the value of `field`. Hosted zone IDs have no `prefix`.
fn check_identifier(field: &Field, id: &str, prefix: &str, report: &mut Report) {
    let suffix = id.strip_prefix(prefix).unwrap_or_default();
    let is_valid = !suffix.is_empty() && suffix.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if field.is_set() && !is_valid && !has_finding_at(report, field) {
        let example = if prefix.is_empty() { "Z0A1B2C" } else { "0a1b2c" };
        let help = format!("specify the ID, such as {prefix}{example}, not the name");
        report.add_error(&IDENTIFIER, field, format!("`{}` is not an AWS ID", field.path), help);
    }
}

//! Rules on the platform's part of cluster.yaml.

mod aro;
mod aro_sizes;
mod aws;
mod cloud;
mod common;
mod credentials;
mod gcp;
mod instance_types;
mod module_support;
mod module_support_tables;
mod node_settings;
mod vsphere;

pub(crate) use aro::check_aro;
pub(crate) use credentials::{CREDENTIALS, check_cloud_credentials};
pub(crate) use module_support::UNSUPPORTED_BY_MODULE;

use crate::base::diagnostics::{Report, rules};
use crate::model::cluster::{Cluster, Platform};
use crate::model::install_config::InstallConfig;

rules! {
    IN_PLACE = "platform-single-node": "A single node bootstraps in place from a live image, which is possible only on bare metal.";
}

pub(crate) fn check_platform(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    common::check_common_settings(cluster, report);
    node_settings::check_node_settings(cluster, report);
    let platform = cluster.spec.platform;
    let check_section = match platform {
        Platform::Vsphere => vsphere::check_vsphere,
        Platform::Aws => aws::check_aws,
        Platform::Gcp => gcp::check_gcp,
        // Bare metal has no section, and ARO no install-config.
        Platform::BareMetal | Platform::Aro => return,
    };
    // Lowering has reported the missing section.
    if config.platform_name() != platform.name() {
        return;
    }
    if config.is_bootstrap_in_place() {
        let message = format!("a single node can't bootstrap in place on {}", platform.name());
        let help = "add a node with `role: bootstrap`, or use `platform: bare-metal`";
        report.add_error(&IN_PLACE, cluster.get_field("nodes"), message, help);
    }
    check_section(cluster, config, report);
}

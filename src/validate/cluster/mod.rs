//! Rules on cluster.yaml and its inventory, for problems that install-config does not show.

mod addresses;
mod bmc;
mod bond;
mod counts;
mod external_hosts;
mod hardware;
mod labels;
mod networks;
mod node_fields;
mod node_identity;
mod overrides;
mod storage;

pub(crate) use self::counts::BootstrapNodePolicy;
use super::install_config::remove_duplicate_findings;
use crate::base::diagnostics::Report;
use crate::base::environment::Environment;
use crate::model::cluster::Cluster;
use crate::model::install_config::InstallConfig;

/// Checks `cluster` and `config`, the install-config derived from it. `environment` is that of the
/// host on which `oc` will run.
pub(crate) fn validate_cluster_file(
    cluster: &Cluster,
    config: &InstallConfig,
    environment: &Environment,
    bootstrap_policy: BootstrapNodePolicy,
    report: &mut Report,
) {
    report.append_report(cluster.parse_warnings.clone());
    let mut cluster_report = Report::default();
    counts::check_node_counts(cluster, config, bootstrap_policy, &mut cluster_report);
    node_identity::check_node_identities(cluster, &mut cluster_report);
    addresses::check_addresses(cluster, config, &mut cluster_report);
    hardware::check_hardware(cluster, config, &mut cluster_report);
    storage::check_storage(cluster, &mut cluster_report);
    bmc::check_bmcs(cluster, &mut cluster_report);
    for node in &cluster.inventory.nodes {
        bond::check_machine_bond(cluster, node, &mut cluster_report);
    }
    networks::check_networks(cluster, config, &mut cluster_report);
    labels::check_labels(cluster, &mut cluster_report);
    external_hosts::check_external_hosts(cluster, config, environment, &mut cluster_report);
    overrides::check_overrides(cluster, config, &mut cluster_report);
    remove_duplicate_findings(&mut cluster_report);
    report.append_report(cluster_report);
}

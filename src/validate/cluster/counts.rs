//! The number of nodes of each role, and where workloads run.

use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::format::format_count;
use crate::model::cluster::{Cluster, Platform, Role};
use crate::model::install_config::InstallConfig;
use crate::validate::install_config::networking;

rules! {
    NODE_COUNT = "node-count": "`masters` or `workers` does not match `nodes`, or the number of workers is not specified.";
    BOOTSTRAP = "bootstrap-node": "An install requires exactly one bootstrap node, unless a single node bootstraps in place. The node may be removed after the install.";
    MASTERS_SCHEDULABLE = "masters-schedulable": "`mastersSchedulable: false` leaves too few nodes for the two ingress routers, so the console and OAuth server are unavailable or degraded.";
}

/// How to report a missing bootstrap node. cluster.yaml does not say whether the cluster is installed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BootstrapNodePolicy {
    /// The cluster is about to be installed: an error.
    Required,
    /// The install state is unknown: a warning.
    Expected,
    /// The cluster may be installed already: no finding.
    Optional,
}

pub(crate) fn check_node_counts(
    cluster: &Cluster,
    config: &InstallConfig,
    bootstrap_policy: BootstrapNodePolicy,
    report: &mut Report,
) {
    let spec = &cluster.spec;
    check_declared_counts(cluster, report);
    check_bootstrap_node(cluster, bootstrap_policy, report);
    if spec.keep_machine_sets && spec.platform == Platform::BareMetal {
        let message = "`keepMachineSets` is set, but platform `bare-metal` has no MachineSets";
        let help = "remove `keepMachineSets`, and list the workers under `nodes`";
        report.add_error(&NODE_COUNT, cluster.get_field("keepMachineSets"), message, help);
    }
    if spec.nodes.is_empty() && spec.workers.is_none() {
        let message = "neither `nodes` nor `workers` is set, so the worker count defaults to 0";
        let help = "add `workers: COUNT`; it determines whether the masters are schedulable";
        report.add_warning(&NODE_COUNT, cluster.get_field("platform"), message, help);
    } else {
        check_router_scheduling(cluster, report);
    }
    let inventory = &cluster.inventory;
    let arbiter_count = inventory.iter_role(Role::Arbiter).count();
    let node_count = inventory.master_count() + arbiter_count + inventory.worker_count();
    networking::check_node_capacity(config, node_count, report);
}

fn check_declared_counts(cluster: &Cluster, report: &mut Report) {
    let spec = &cluster.spec;
    let masters = spec.masters.map(usize::from);
    // With `keepMachineSets`, `workers` counts the machines that the cluster provisions itself.
    let workers = spec.workers.filter(|_| !spec.keep_machine_sets).map(usize::from);
    for (role, key, declared) in
        [(Role::Master, "masters", masters), (Role::Worker, "workers", workers)]
    {
        let listed = cluster.inventory.iter_role(role).count();
        if let Some(declared) = declared.filter(|declared| *declared != listed) {
            let listed = format_count(listed, role.name());
            let message = format!("`{key}` is {declared}, but `nodes` lists {listed}");
            let help = format!("list every node under `nodes`, and remove `{key}`");
            report.add_error(&NODE_COUNT, cluster.get_field(key), message, help);
        }
    }
}

fn check_bootstrap_node(cluster: &Cluster, policy: BootstrapNodePolicy, report: &mut Report) {
    let inventory = &cluster.inventory;
    let mut bootstrap_nodes = inventory.iter_role(Role::Bootstrap);
    if let Some(first) = bootstrap_nodes.next() {
        for extra in bootstrap_nodes {
            let message =
                format!("nodes {} and {} both have `role: bootstrap`", first.name, extra.name);
            let help = "keep exactly one bootstrap node";
            report.add_error(&BOOTSTRAP, cluster.get_node_field(extra, "role"), message, help);
        }
        return;
    }
    let is_in_place =
        inventory.bootstraps_in_place() && cluster.spec.platform == Platform::BareMetal;
    if !is_in_place && policy != BootstrapNodePolicy::Optional {
        report.add_finding(
            Severity::error_if(policy == BootstrapNodePolicy::Required),
            &BOOTSTRAP,
            cluster.get_field("nodes"),
            "`nodes` has no bootstrap node",
            "add a node with `role: bootstrap`; it may be removed only after the install",
        );
    }
}

fn check_router_scheduling(cluster: &Cluster, report: &mut Report) {
    let worker_count = cluster.inventory.worker_count();
    if worker_count < 2 && !cluster.inventory.masters_schedulable() {
        let message = format!(
            "`mastersSchedulable` is false and the cluster has {}, but the ingress routers \
             require 2 schedulable nodes",
            format_count(worker_count, "worker")
        );
        report.add_finding(
            Severity::error_if(worker_count == 0),
            &MASTERS_SCHEDULABLE,
            cluster.get_field("mastersSchedulable"),
            message,
            "remove `mastersSchedulable`, or use at least 2 workers",
        );
    }
}

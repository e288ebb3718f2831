//! The machine pools: `controlPlane`, `compute` and `arbiter`.

use std::collections::HashSet;

use super::constraints::{
    MISSING_FIELD, check_enum, check_format, check_range, check_unique, check_unvalidated_enum,
    filter_supported, quote_value, reject_field, require_enum, require_fields, select_fields,
};
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;
use crate::model::install_config::{InstallConfig, fields};

rules! {
    MASTER_COUNT = "master-count": "The number of masters is not supported by the platform, by etcd or by a single-node install.";
    COMPUTE_REPLICAS = "compute-replicas": "On platform `none`, compute replicas provision no machines. They only determine whether the masters are schedulable.";
}

pub(crate) fn list_pools(config: &InstallConfig) -> impl Iterator<Item = Field<'_>> {
    let single_pools = [config.get_field("controlPlane"), config.get_field("arbiter")];
    single_pools.into_iter().filter(Field::is_set).chain(config.get_field("compute").iter_items())
}

pub(crate) fn get_pool_name<'a>(pool: &Field<'a>) -> &'a str {
    pool.get_child("name").as_text()
}

pub(crate) fn check_pools(config: &InstallConfig, report: &mut Report) {
    for pool in list_pools(config) {
        check_range(&pool.get_child("replicas"), 0..=i64::MAX, report);
        check_enum(config, &pool.get_child("hyperthreading"), &["Enabled", "Disabled"], report);
        check_architecture(config, &pool, report);
        check_pool_platform(config, &pool, report);
        check_disk_setup(&pool, report);
        check_machine_management(config, &pool, report);
    }
    check_compute_names(config, report);
    check_master_count(config, report);
    check_bootstrap_in_place(config, report);
    check_compute_replicas(config, report);
}

fn check_architecture(config: &InstallConfig, pool: &Field, report: &mut Report) {
    let release = &config.release;
    let field = pool.get_child("architecture");
    let master_field = config.get_field("controlPlane.architecture");
    let is_different = field.value != master_field.value;
    if is_different || field.path == master_field.path {
        let supports_ibm = config.platform_name() != "aws";
        let architectures = filter_supported(&[
            ("amd64", true),
            ("arm64", release.has_arm64()),
            ("ppc64le", supports_ibm),
            ("s390x", supports_ibm),
        ]);
        check_enum(config, &field, &architectures, report);
    }
    let may_differ = match config.platform_name() {
        "aws" | "gcp" => release.has_mixed_cloud_architectures(),
        "baremetal" => release.has_mixed_bare_metal_architectures(),
        _ => get_pool_name(pool) == "arbiter",
    };
    if is_different && !may_differ {
        let condition =
            format!("with a different control plane architecture{}", quote_value(&master_field));
        let help = "use one architecture, and add nodes of others after the install";
        reject_field(&field, condition, help, report);
    }
}

fn check_pool_platform(config: &InstallConfig, pool: &Field, report: &mut Report) {
    let platform = config.platform_name();
    for (name, settings) in pool.get_child("platform").iter_entries() {
        if name != platform && !matches!(platform, "" | "powervc") {
            reject_field(&settings, format!("on platform `{platform}`"), "remove it", report);
        }
    }
}

fn check_disk_setup(pool: &Field, report: &mut Report) {
    let mut seen_types = HashSet::new();
    for disk in pool.get_child("diskSetup").iter_items() {
        let disk_type = disk.get_child("type");
        match disk_type.as_text() {
            "user-defined" => {
                require_fields(&disk, &["userDefined"], report);
                let id = disk.get_field("userDefined.platformDiskID");
                check_format(&id, |id| id.len() <= 12, "at most 12 characters", report);
            }
            "etcd" if get_pool_name(pool) != "master" => {
                let condition = "with the value `etcd` outside the control plane";
                reject_field(&disk_type, condition, "remove this disk", report);
            }
            name @ ("etcd" | "swap") if seen_types.insert(name) => {
                require_fields(&disk, &[name], report)
            }
            name @ ("etcd" | "swap") => {
                let condition = format!("with the value `{name}` twice in one pool");
                reject_field(&disk_type, condition, "remove this disk", report);
            }
            _ => {}
        }
    }
}

fn check_machine_management(config: &InstallConfig, pool: &Field, report: &mut Report) {
    let field = pool.get_child("management");
    check_unvalidated_enum(&field, &["ClusterAPI", "MachineAPI"], report);
    let supports_cluster_api = config.platform_name() == "aws" && get_pool_name(pool) != "master";
    if field.as_text() == "ClusterAPI"
        && config.release.checks_machine_management()
        && !supports_cluster_api
    {
        let condition = "with the value `ClusterAPI` except in AWS compute pools";
        reject_field(&field, condition, "remove it", report);
    }
}

fn check_compute_names(config: &InstallConfig, report: &mut Report) {
    let has_edge_pools = config.platform_name() == "aws" && config.release.has_edge_pools();
    let names = filter_supported(&[("worker", true), ("edge", has_edge_pools)]);
    let compute = config.get_field("compute");
    for name in select_fields(&compute, "[].name") {
        require_enum(config, &name, &names, report);
    }
    check_unique(&compute, "[].name", report);
}

fn check_master_count(config: &InstallConfig, report: &mut Report) {
    let field = config.get_field("controlPlane.replicas");
    let platform = config.platform_name();
    let supports_single_master = match platform {
        "aws" | "azure" | "gcp" | "ibmcloud" | "none" | "powervs" | "" => true,
        "external" if config.is_bootstrap_in_place() => true,
        _ => !config.release.limits_single_node_platforms(),
    };
    match config.master_replicas() {
        0 => report.add_error(&MASTER_COUNT, field, "the cluster has no masters", "use 3 or 1"),
        1 if !supports_single_master => {
            let message = format!("platform `{platform}` does not support a single master");
            let help = "use 3 masters, or platform `none` (`bare-metal` in cluster.yaml)";
            report.add_error(&MASTER_COUNT, field, message, help);
        }
        2 if !config.release.has_two_node_topologies() => {
            let message = "with 2 masters, etcd loses quorum when either one fails";
            report.add_warning(&MASTER_COUNT, field, message, "use 3 or 1");
        }
        count @ 6.. => {
            let message = format!("the cluster has {count} masters; at most 5 are supported");
            report.add_warning(&MASTER_COUNT, field, message, "use 3");
        }
        _ => {}
    }
}

fn check_bootstrap_in_place(config: &InstallConfig, report: &mut Report) {
    let field = config.get_field("bootstrapInPlace");
    if !field.is_set() {
        return;
    }
    let master_count = config.master_replicas();
    let is_rejected_platform = config.platform_name() == "baremetal"
        && config.release.rejects_bare_metal_bootstrap_in_place();
    // The two warnings are errors only for `create single-node-ignition-config`.
    if master_count != 1 {
        let message =
            format!("`bootstrapInPlace` requires 1 master, but the cluster has {master_count}");
        report.add_warning(&MASTER_COUNT, field, message, "remove it, or use one master");
    } else if is_rejected_platform {
        reject_field(&field, "on platform `baremetal`", "use platform `none`", report);
    } else if field.get_child("installationDisk").as_str().is_none() {
        let message = "`bootstrapInPlace` has no installation disk";
        let help =
            "set `nodeDefaults.disk` in cluster.yaml, or `installationDisk` in install-config.yaml";
        report.add_warning(&MISSING_FIELD, field, message, help);
    }
}

fn check_compute_replicas(config: &InstallConfig, report: &mut Report) {
    let field = config.normalized.get_field("compute[0].replicas");
    if config.platform_name() == "none"
        && !fields::is_from_cluster_file(&config.raw)
        && let Some(count @ 1..) = field.as_i64()
    {
        let message = format!(
            "`compute[0].replicas` is {count}, which provisions no machines on platform `none` but \
             makes the masters unschedulable"
        );
        let help = "boot at least 2 workers, or the ingress routers cannot be scheduled";
        report.add_warning(&COMPUTE_REPLICAS, field, message, help);
    }
}

/// On AWS and GCP, a zone's name begins with the name of its region.
pub(crate) fn check_zones_in_region(config: &InstallConfig, settings: &Field, report: &mut Report) {
    let Some((_, platform)) = config.platform() else { return };
    let region = platform.get_child("region");
    for zone in settings.get_child("zones").iter_items() {
        let expected = format!("a zone in the cluster's region{}", quote_value(&region));
        check_format(&zone, |zone| zone.starts_with(region.as_text()), expected, report);
    }
}

//! Lowers the node inventory: machine pools, fencing and bootstrap in place.

use serde_json::{Value, json};

use super::INCOMPLETE;
use crate::base::diagnostics::Report;
use crate::base::yaml::{Document, KeyPath};
use crate::model::cluster::storage::MULTIPATH_ARGUMENT;
use crate::model::cluster::{Cluster, Node, Role};

pub(super) fn lower_machine_pools(cluster: &Cluster, config: &mut Document) {
    let inventory = &cluster.inventory;
    config.value["controlPlane"] =
        build_machine_pool(cluster, Role::Master, inventory.master_count());
    // The user boots the workers; replicas only size MachineSets.
    let workers = build_machine_pool(cluster, Role::Worker, inventory.machine_set_workers);
    config.value["compute"] = json!([workers]);
    config.record_origin("controlPlane", "nodes");
    config.record_origin("controlPlane.architecture", "architecture");
    config.record_origin("compute", "nodes");
    config.record_origin("compute[0].architecture", "architecture");
    let mut arbiters = inventory.iter_role(Role::Arbiter).peekable();
    if let Some(first) = arbiters.peek() {
        let origin = cluster.get_node_field(first, "role").path;
        config.value["arbiter"] = build_machine_pool(cluster, Role::Arbiter, arbiters.count());
        config.record_origin("arbiter", origin.clone());
        config.record_origin("arbiter.replicas", origin);
        config.record_origin("arbiter.architecture", "architecture");
    }
}

fn build_machine_pool(cluster: &Cluster, role: Role, replicas: usize) -> Value {
    let mut pool = json!({"name": role.name(), "replicas": replicas});
    if cluster.get_field("architecture").is_set() {
        pool["architecture"] = cluster.spec.architecture.go_name().into();
    }
    pool
}

pub(super) fn lower_bootstrap_in_place(cluster: &Cluster, config: &mut Document) {
    config.record_origin("bootstrapInPlace", "nodes");
    if cluster.inventory.bootstraps_in_place()
        && let Some(master) = cluster.inventory.iter_role(Role::Master).next()
    {
        let storage = &master.settings.storage;
        let mut disk = storage.get_installer_device().unwrap_or_default().to_owned();
        // The first boot needs this already, before a MachineConfig adds the other arguments.
        if storage.multipath == Some(true) && !disk.is_empty() {
            disk = format!("--append-karg {MULTIPATH_ARGUMENT} {disk}");
        }
        config.value["bootstrapInPlace"] = json!({"installationDisk": disk});
        let origin = cluster.get_node_field(master, "disk").path;
        config.record_origin("bootstrapInPlace.installationDisk", origin);
    }
}

/// Two masters without an arbiter keep quorum by powering each other off through their BMCs.
pub(super) fn lower_fencing(cluster: &Cluster, config: &mut Document, report: &mut Report) {
    let masters: Vec<_> = cluster.inventory.iter_role(Role::Master).collect();
    let has_arbiter =
        config.get_field("arbiter").is_set() || cluster.get_field("installConfig.arbiter").is_set();
    let is_fenced = masters.len() == 2
        && !has_arbiter
        && (masters.iter().filter_map(|master| master.settings.bmc.as_ref()))
            .any(|bmc| bmc.address.is_some());
    if !is_fenced {
        return;
    }
    let mut credentials = Vec::new();
    for (index, master) in masters.into_iter().enumerate() {
        credentials.push(build_fencing_credential(cluster, master, report));
        let path = KeyPath::from("controlPlane.fencing.credentials").with_index(index);
        config.record_origin(path.clone(), cluster.get_node_field(master, "bmc").path);
        config
            .record_origin(path.with_key("hostName"), cluster.get_node_field(master, "name").path);
        for key in ["address", "username", "password"] {
            let origin = cluster.get_node_field(master, &format!("bmc.{key}")).path;
            config.record_origin(path.with_key(key), origin);
        }
    }
    config.value["controlPlane"]["fencing"] = json!({"credentials": credentials});
}

fn build_fencing_credential(cluster: &Cluster, master: &Node, report: &mut Report) -> Value {
    let get_field = |key: &str| cluster.get_node_field(master, &format!("bmc.{key}"));
    for key in ["address", "username", "password"] {
        if !get_field(key).is_set() {
            let message =
                format!("master {} has no `bmc.{key}`, which fencing requires", master.name);
            let help = "set it on the node or in `nodeDefaults`";
            report.add_error(&INCOMPLETE, get_field(key), message, help);
        }
    }
    // The etcd operator looks up the credentials by the node's name in the cluster.
    let mut credential = json!({"hostName": master.host_name()});
    let Some(bmc) = &master.settings.bmc else { return credential };
    if let Some(address) = &bmc.address {
        credential["address"] = address.trim().into();
    }
    if let Some(input) = &bmc.username
        && let Some(username) =
            cluster.read_text(input, &get_field("username").path.to_string(), report)
    {
        credential["username"] = username.trim().into();
    }
    if let Some(source) = &bmc.password {
        credential["password"] =
            cluster.inputs.read_source(source, &get_field("password"), report).into();
    }
    if bmc.verify_certificate == Some(false) {
        credential["certificateVerification"] = "Disabled".into();
    }
    credential
}

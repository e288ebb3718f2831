//! The load balancer's pools, monitors and members.

use super::table::{Table, join_or_unknown};
use crate::model::cluster::{Cluster, Role};
use crate::model::topology::records::RecordPurpose;
use crate::render::infra::network::listeners::Listener;

pub(super) fn build_tables(cluster: &Cluster, listeners: &[Listener]) -> Vec<Table> {
    vec![build_pool_table(cluster, listeners), build_member_table(cluster, listeners)]
}

fn format_pool_name(cluster: &Cluster, listener: &Listener) -> String {
    format!("{}-{}", cluster.spec.name, listener.port.name)
}

/// The monitors' values are from openshift/openshift-docs 0040049c1f,
/// `modules/installation-network-user-infra.adoc`.
fn build_pool_table(cluster: &Cluster, listeners: &[Listener]) -> Table {
    let rows = listeners.iter().map(|listener| {
        let port = listener.port;
        let clients =
            if port.host == RecordPurpose::InternalApi { "nodes only" } else { "nodes, users" };
        let (monitor, persistence) = match port.health_path {
            Some(path) => (format!("HTTPS GET {path}"), "none"),
            None => ("TCP".to_owned(), "source address"),
        };
        [
            &port.number.to_string(),
            &join_or_unknown(listener.addresses),
            &format_pool_name(cluster, listener),
            "TCP passthrough",
            clients,
            persistence,
            &monitor,
            "5 s",
            "2 passes",
            "3 failures",
        ]
        .map(str::to_owned)
    });
    let heading = [
        "PORT",
        "ADDRESS",
        "POOL",
        "MODE",
        "CLIENTS",
        "PERSISTENCE",
        "MONITOR",
        "INTERVAL",
        "UP AFTER",
        "DOWN AFTER",
    ];
    let title = "Load balancer pools. Don't terminate TLS. Monitors expect status 200, and can't \
                 verify the certificate.";
    Table::new("load-balancer-pools", title, heading, rows)
}

fn build_member_table(cluster: &Cluster, listeners: &[Listener]) -> Table {
    let rows = listeners.iter().flat_map(|listener| {
        let pool = format_pool_name(cluster, listener);
        listener.backends.iter().map(move |backend| {
            let needed = if backend.node.role == Role::Bootstrap { "install" } else { "always" };
            [
                pool.clone(),
                backend.fqdn.to_owned(),
                join_or_unknown(backend.address.map(|address| address.ip())),
                listener.port.number.to_string(),
                needed.to_owned(),
            ]
        })
    });
    let title = "Load balancer pool members. Remove a bootstrap node once bootstrap is complete.";
    Table::new("load-balancer-members", title, ["POOL", "NODE", "ADDRESS", "PORT", "NEEDED"], rows)
}

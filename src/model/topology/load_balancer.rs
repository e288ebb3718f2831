//! The load balancer's four ports, and the nodes behind each.

use serde::Serialize;

use super::records::RecordPurpose;
use crate::model::cluster::{Inventory, Node, Role};

#[derive(Serialize)]
pub(crate) struct LoadBalancerPort {
    pub name: &'static str,
    pub number: u16,
    /// The DNS name that clients connect to.
    pub host: RecordPurpose,
    /// The HTTPS path of the backends' health check. `None` means a TCP check.
    pub health_path: Option<&'static str>,
}

pub(crate) const LOAD_BALANCER_PORTS: [LoadBalancerPort; 4] = [
    LoadBalancerPort {
        name: "api",
        number: 6443,
        host: RecordPurpose::Api,
        health_path: Some("/readyz"),
    },
    LoadBalancerPort {
        name: "machine-config",
        number: 22623,
        host: RecordPurpose::InternalApi,
        health_path: Some("/healthz"),
    },
    LoadBalancerPort {
        name: "ingress-http",
        number: 80,
        host: RecordPurpose::Ingress,
        health_path: None,
    },
    LoadBalancerPort {
        name: "ingress-https",
        number: 443,
        host: RecordPurpose::Ingress,
        health_path: None,
    },
];

impl LoadBalancerPort {
    /// The nodes behind this port. Infra nodes, if there are any, are the only ingress backends.
    pub(crate) fn list_backends<'a>(
        &self,
        inventory: &'a Inventory,
        masters_schedulable: bool,
    ) -> Vec<&'a Node> {
        let nodes = inventory.nodes.iter();
        if self.host != RecordPurpose::Ingress {
            return nodes
                .filter(|node| matches!(node.role, Role::Master | Role::Bootstrap))
                .collect();
        }
        let infra_nodes: Vec<_> = inventory.iter_infra_nodes().collect();
        if !infra_nodes.is_empty() {
            return infra_nodes;
        }
        let is_schedulable = |node: &&Node| {
            node.role == Role::Worker || (node.role == Role::Master && masters_schedulable)
        };
        nodes.filter(is_schedulable).collect()
    }
}

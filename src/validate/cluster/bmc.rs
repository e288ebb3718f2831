//! A node's `bmc`. Its credentials are read only by the commands that use them.

use std::collections::HashMap;

use crate::base::diagnostics::{Report, rules};
use crate::model::cluster::bmc::{
    BmcAddress, BmcProtocol, BmcSpec, CommandVariables, PowerCommands,
};
use crate::model::cluster::{Cluster, Node};

rules! {
    ADDRESS = "bmc-address": "A BMC's address is not one of Metal3's forms, or two nodes have the same one.";
    TRUST = "bmc-trust": "A BMC's `fingerprint` is malformed, or its `ca` or `fingerprint` would have no effect.";
    COMMAND = "power-command": "A power command is empty or has an unknown placeholder, or an IPMI address has no commands.";
    UNUSED = "unused-bmc": "A `bmc` has no effect, because the platform is a cloud or the node has no BMC address or commands.";
}

pub(super) fn check_bmcs(cluster: &Cluster, report: &mut Report) {
    let mut nodes_by_url = HashMap::new();
    for node in &cluster.inventory.nodes {
        let Some(bmc) = &node.settings.bmc else { continue };
        if !cluster.spec.platform.is_on_premises() {
            let message =
                format!("`bmc` has no effect on platform {}", cluster.spec.platform.name());
            return report.add_warning(
                &UNUSED,
                cluster.get_node_field(node, "bmc"),
                message,
                "remove it",
            );
        }
        let address = match bmc.parse_address() {
            Ok(address) => address,
            Err(cause) => {
                let message = format!("`bmc.address` of node {} is invalid: {cause}", node.name);
                let help = "write it as redfish-virtualmedia://HOST to boot the node's ISO, or as \
                            redfish://HOST to boot from the network";
                report.add_error(
                    &ADDRESS,
                    cluster.get_node_field(node, "bmc.address"),
                    message,
                    help,
                );
                continue;
            }
        };
        check_trust(cluster, node, bmc, address.as_ref(), report);
        match (&bmc.commands, address) {
            (Some(commands), address) => {
                check_commands(cluster, node, commands, address.as_ref(), report)
            }
            (None, None) => check_missing_address(cluster, node, report),
            (None, Some(address)) if address.protocol == BmcProtocol::Ipmi => {
                let message = format!(
                    "node {} has an IPMI address, which `power` and `deploy` can use only through `bmc.commands`",
                    node.name
                );
                let help = "use a Redfish address such as redfish://HOST, or add commands that run \
                            ipmitool; see `oc-upi explain nodeDefaults.bmc.commands`";
                report.add_warning(
                    &COMMAND,
                    cluster.get_node_field(node, "bmc.address"),
                    message,
                    help,
                );
            }
            (None, Some(address)) => {
                if let Some(other) = nodes_by_url.insert(address.url, &node.name) {
                    let message =
                        format!("node {} has the same `bmc.address` as node {other}", node.name);
                    let help = "give each node its own BMC, or its own system path on a shared one";
                    report.add_error(
                        &ADDRESS,
                        cluster.get_node_field(node, "bmc.address"),
                        message,
                        help,
                    );
                }
            }
        }
    }
}

/// Credentials in `nodeDefaults` are fine for a node that is powered on manually.
fn check_missing_address(cluster: &Cluster, node: &Node, report: &mut Report) {
    let listed_node = node.index.and_then(|index| cluster.spec.nodes.get(index));
    if listed_node.is_some_and(|listed_node| listed_node.settings.bmc.is_some()) {
        let message =
            format!("`bmc` of node {} has no effect without `address` or `commands`", node.name);
        report.add_warning(
            &UNUSED,
            cluster.get_node_field(node, "bmc"),
            message,
            "add one of them, or remove `bmc`",
        );
    }
}

fn check_trust(
    cluster: &Cluster,
    node: &Node,
    bmc: &BmcSpec,
    address: Option<&BmcAddress>,
    report: &mut Report,
) {
    let key = match (&bmc.fingerprint, &bmc.ca) {
        (Some(_), _) => "bmc.fingerprint",
        (None, Some(_)) => "bmc.ca",
        (None, None) => return,
    };
    let field = cluster.get_node_field(node, key);
    if let Err(cause) = bmc.parse_fingerprint() {
        let message = format!("`bmc.fingerprint` of node {} is invalid: {cause}", node.name);
        let help = "remove it and run `oc-upi preflight`, which prints the BMC's fingerprint";
        report.add_error(&TRUST, field, message, help);
    } else if bmc.fingerprint.is_some() && bmc.ca.is_some() {
        let message = format!("node {} has both `bmc.fingerprint` and `bmc.ca`", node.name);
        report.add_error(&TRUST, field, message, "remove one of them");
    } else if bmc.commands.is_none()
        && address.is_some_and(|address| address.url.scheme() == "http")
    {
        let message = format!(
            "`{key}` has no effect for node {}, whose `bmc.address` uses plain HTTP",
            node.name
        );
        report.add_error(
            &TRUST,
            field,
            message,
            format!("use HTTPS in the address, or remove `{key}`"),
        );
    }
}

fn check_commands(
    cluster: &Cluster,
    node: &Node,
    commands: &PowerCommands,
    address: Option<&BmcAddress>,
    report: &mut Report,
) {
    let variables = CommandVariables::new(&node.name, node.mac, address);
    for (key, arguments) in commands.iter_commands() {
        let iso_url = (key == "bootIso").then_some("");
        let mut expanded =
            arguments.iter().map(|argument| variables.expand_argument(argument, iso_url));
        let (problem, help) = match (arguments, expanded.find_map(Result::err)) {
            (_, Some(cause)) => (
                cause,
                "correct the placeholder; credentials are in the environment variables \
                 OC_UPI_BMC_USERNAME and OC_UPI_BMC_PASSWORD",
            ),
            ([], _) => ("the list is empty".to_owned(), "list the program and its arguments"),
            ([program], _) if program.contains(' ') && !program.starts_with(['/', '.']) => (
                "it is one string, which no shell will split".to_owned(),
                "write each argument as a list item, as in [virsh, start, \"{name}\"]",
            ),
            _ if key == "bootNetwork" && commands.boot_iso.is_some() => {
                ("`bootIso` is set too".to_owned(), "remove one of them")
            }
            _ => continue,
        };
        let path = format!("bmc.commands.{key}");
        let message = format!("`{path}` of node {} is invalid: {problem}", node.name);
        report.add_error(&COMMAND, cluster.get_node_field(node, &path), message, help);
    }
}

//! Each node's BMC or power commands. Nothing is changed, apart from one login and its logout.

use std::time::Duration;

use anyhow::{Error, Result};
use futures_util::{StreamExt, stream};
use tokio::time::timeout;

use crate::base::diagnostics::{Report, Rule, rules};
use crate::commands::power::{
    MAX_CONCURRENT_MACHINES, MacError, Machine, MachineError, suggest_fix,
};
use crate::commands::preflight::report::{Check, ProbeReport};
use crate::model::cluster::{Cluster, Node};
use crate::net::redfish::RedfishError;

rules! {
    UNUSABLE = "bmc-unusable": "A node's BMC is unreachable or responds with an error, or its `status` command fails.";
    CERTIFICATE = "bmc-certificate": "A BMC's TLS certificate is not trusted, so it is not sent the password.";
    CREDENTIALS = "bmc-login": "A BMC rejects the user name and password.";
    MAC = "bmc-mac": "A BMC does not list its node's MAC address, so it may control another machine.";
    VIRTUAL_MEDIA = "bmc-virtual-media": "A BMC whose address selects virtual media has no virtual CD or DVD drive.";
}

/// For all requests to one BMC, each of which may take seconds.
const PROBE_TIMEOUT: Duration = Duration::from_secs(90);

pub(crate) async fn probe_bmcs(cluster: &Cluster) -> ProbeReport {
    let probes = stream::iter(&cluster.inventory.nodes).map(|node| probe_node(cluster, node));
    let reports: Vec<_> = probes.buffered(MAX_CONCURRENT_MACHINES).collect().await;
    let mut report: ProbeReport = reports.into_iter().collect();
    // Nodes share their credentials, and so an error in reading them.
    report.remove_duplicates();
    report.truncate_findings();
    report
}

async fn probe_node(cluster: &Cluster, node: &Node) -> ProbeReport {
    let mut report = ProbeReport::default();
    let result = match Machine::from_node(cluster, node) {
        Ok(None) => return report,
        Ok(Some(machine)) => {
            let result = timeout(PROBE_TIMEOUT, check_machine(node, &machine, &mut report)).await;
            machine.close_session().await;
            result.unwrap_or_else(|_| {
                let awaited = format!("the BMC of node {}", node.name);
                Err(RedfishError::Timeout { awaited, timeout: PROBE_TIMEOUT }.into())
            })
        }
        Err(error) => Err(error),
    };
    match result.map_err(Error::downcast::<Report>) {
        Ok(()) => {}
        Err(Ok(input_errors)) => report.diagnostics.append_report(input_errors),
        Err(Err(error)) => report_machine_error(cluster, node, &error, &mut report),
    }
    report
}

async fn check_machine(node: &Node, machine: &Machine, report: &mut ProbeReport) -> Result<()> {
    let state = machine.get_power_state().await?;
    report.add_passed(
        Check::BmcPowerState,
        format!("node {} reports that it is powered {state}", node.name),
    );
    machine.confirm_mac().await?;
    if machine.verifies_mac() {
        report.add_passed(
            Check::BmcMac,
            format!("the BMC of node {} lists its MAC address", node.name),
        );
    } else {
        let subject = format!("the MAC address of node {}", node.name);
        report.add_untested(
            Check::BmcMac,
            subject,
            "it has `bmc.commands` or `bmc.verifyMac: false`",
        );
    }
    machine.confirm_virtual_drive().await
}

fn report_machine_error(cluster: &Cluster, node: &Node, error: &Error, report: &mut ProbeReport) {
    let (message, cause) = match error.downcast_ref::<MachineError>() {
        Some(error) => (error.describe_problem(), &error.cause),
        None => (format!("{error:#}"), error),
    };
    let has_commands = node.settings.bmc.as_ref().is_some_and(|bmc| bmc.commands.is_some());
    let (rule, key): (&Rule, _) = match cause.downcast_ref() {
        Some(RedfishError::UntrustedCertificate { .. }) => (&CERTIFICATE, "bmc.address"),
        Some(RedfishError::Unauthorized) => (&CREDENTIALS, "bmc.username"),
        Some(RedfishError::NoVirtualDrive) => (&VIRTUAL_MEDIA, "bmc.address"),
        _ if cause.is::<MacError>() => (&MAC, "mac"),
        _ if has_commands => (&UNUSABLE, "bmc.commands.status"),
        _ => (&UNUSABLE, "bmc.address"),
    };
    let help = suggest_fix(cause).unwrap_or_else(|| "correct the node's `bmc`".to_owned());
    report.diagnostics.add_error(rule, cluster.get_node_field(node, key), message, help);
}

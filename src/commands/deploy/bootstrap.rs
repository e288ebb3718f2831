//! Retires the bootstrap node once the control plane runs.

use anyhow::Result;
use time::OffsetDateTime;

use super::machines::NodeMachine;
use super::{DeployEvent, DeployStep, Deployment};
use crate::commands::helper::BootstrapBackend;
use crate::model::cluster::Node;

/// Powers `node` off through `machine`, and drops it from the helper's load balancer. A failure of
/// either is a warning, because the cluster no longer depends on the node.
pub(super) async fn remove_bootstrap_node(
    deployment: &Deployment<'_>,
    node: &Node,
    machine: Option<&NodeMachine<'_>>,
) -> Result<()> {
    let cluster = deployment.cluster;
    deployment.report_step(DeployStep::RemoveBootstrap);
    if let Err(error) = deployment.sync_helper(BootstrapBackend::Removed) {
        log::warn!(
            "the bootstrap node stays in the load balancer, whose health check disables it: {error:#}"
        );
    }
    // Long after the install, the machine may have been reused for something else.
    let bootstrap_config = cluster.context.identity.bootstrap.as_ref();
    let is_recent_install =
        bootstrap_config.is_some_and(|config| OffsetDateTime::now_utc() < config.expires);
    let power_off_required = DeployEvent::PowerOffRequired { node: node.name.clone() };
    match machine.filter(|_| is_recent_install) {
        None => (deployment.report_event)(power_off_required),
        Some(machine) => {
            if let Err(error) = machine.retire_machine().await {
                log::warn!("{error:#}");
                (deployment.report_event)(power_off_required);
                return Ok(());
            }
        }
    }
    cluster.deploy_state.record_bootstrap_removal()
}

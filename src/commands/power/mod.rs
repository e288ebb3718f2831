//! `power`: controls the nodes' machines through their BMCs or power commands.

mod command;
mod error;
mod machine;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream};

pub(crate) use self::error::{MacError, MachineError, is_transient_error, suggest_fix};
pub(crate) use self::machine::{BootSource, Machine};
use crate::base::environment::Environment;
use crate::base::format::format_truncated_list;
use crate::commands::build::staleness::ensure_nodes_current;
use crate::commands::build::stored::load_stored_build;
use crate::commands::serve::get_iso_url;
use crate::model::boot_paths::{format_boot_url, uses_network_boot};
use crate::model::build_context::BuildContext;
pub(crate) use crate::model::cluster::bmc::BootMethod;
use crate::model::cluster::{Cluster, Node, Role};
use crate::model::install_plan::describe_erased_disks;
use crate::net::http;
pub(crate) use crate::net::redfish::PowerState;
use crate::store::deploy_state::DeployState;
use crate::store::install_state::{InstallState, InstallStatus};

/// Each machine needs a socket or three pipes, and the usual limit is 1,024 file descriptors.
pub(crate) const MAX_CONCURRENT_MACHINES: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PowerAction {
    Status,
    On,
    Off,
    Cycle,
    /// Boots the installer once on each node that is not installed.
    Boot,
    /// Undoes `Boot`, without a restart.
    Eject,
}

pub(crate) struct PowerOptions<'a> {
    pub install_directory: &'a Path,
    pub action: PowerAction,
    /// If empty, all nodes.
    pub node_names: &'a [String],
    pub environment: &'a Environment,
    /// Gets the disks that [`PowerAction::Boot`] will erase. An error cancels it.
    pub confirm_erase: &'a dyn Fn(&[ErasedDisks]) -> Result<()>,
}

pub(crate) struct ErasedDisks<'a> {
    pub node_name: &'a str,
    pub description: String,
}

pub(crate) struct NodeOutcome {
    pub name: String,
    pub result: NodeResult,
}

pub(crate) enum NodeResult {
    /// The state after the action.
    Reached(PowerState),
    Skipped(SkipReason),
    Failed(anyhow::Error),
}

#[derive(Clone, Copy)]
pub(crate) enum SkipReason {
    NoBmc,
    Installed,
}

/// Applies the action to all selected nodes concurrently. One node's failure stops no other.
pub(crate) fn apply_power_action(options: &PowerOptions) -> Result<Vec<NodeOutcome>> {
    let (context, _) = load_stored_build(options.install_directory, options.environment)?;
    let platform = context.cluster.spec.platform;
    ensure!(
        platform.is_on_premises(),
        "`power` controls machines through their BMCs or power commands, but the platform is {}; \
         use its own tools to start or stop an instance",
        platform.name()
    );
    let state = InstallState::for_build(options.install_directory, &context, options.environment);
    let mut targets = Vec::new();
    for (node, machine) in load_machines(&context.cluster, options.node_names)? {
        let is_skipped = options.action == PowerAction::Boot && state.is_installed(node);
        targets.push((
            node,
            if is_skipped { Err(SkipReason::Installed) } else { machine.ok_or(SkipReason::NoBmc) },
        ));
    }
    if options.action == PowerAction::Boot {
        ensure_nodes_current(options.install_directory, &context.cluster)?;
        let booted_nodes =
            targets.iter().filter(|(_, machine)| machine.is_ok()).map(|(node, _)| *node);
        ensure_not_running(options, &context, &state, booted_nodes.clone())?;
        (options.confirm_erase)(&list_erased_disks(&context, booted_nodes)?)?;
    }
    let runner = ActionRunner { action: options.action, context: &context, state: &state };
    let outcomes = stream::iter(&targets).map(async |(node, machine)| {
        let result = match machine {
            Ok(machine) => runner.run_in_session(node, machine).await,
            Err(reason) => NodeResult::Skipped(*reason),
        };
        NodeOutcome { name: node.name.clone(), result }
    });
    http::block_on(async { Ok(outcomes.buffered(MAX_CONCURRENT_MACHINES).collect().await) })
}

/// The nodes with `names`, which must all have a machine; or all nodes, of which one must.
fn load_machines<'a>(
    cluster: &'a Cluster,
    names: &[String],
) -> Result<Vec<(&'a Node, Option<Machine>)>> {
    let named_nodes = names.iter().map(|name| Ok(&cluster.inventory.find_node_by_name(name)?.name));
    let short_names = named_nodes.collect::<Result<Vec<_>>>()?;
    let selected = cluster
        .inventory
        .nodes
        .iter()
        .filter(|node| names.is_empty() || short_names.contains(&&node.name));
    let machines = selected
        .map(|node| Ok((node, Machine::from_node(cluster, node)?)))
        .collect::<Result<Vec<_>>>()?;
    let without_bmc: Vec<_> = machines
        .iter()
        .filter(|(_, machine)| machine.is_none())
        .map(|(node, _)| &node.name)
        .collect();
    ensure!(
        without_bmc.is_empty() || (names.is_empty() && without_bmc.len() < machines.len()),
        "no Redfish `bmc.address` or `bmc.commands` is set for {}; add one to the cluster file and run `oc-upi build`",
        format_truncated_list(without_bmc)
    );
    Ok(machines)
}

/// The install state misses nodes that were installed without `serve`. So in a bootstrapped cluster
/// only a named worker, or a node that is to be reinstalled, may be restarted into the installer.
fn ensure_not_running<'a>(
    options: &PowerOptions,
    context: &BuildContext,
    state: &InstallState,
    nodes: impl Iterator<Item = &'a Node>,
) -> Result<()> {
    let deploy_state = DeployState::new(options.install_directory, &context.identity.cluster_id);
    if !deploy_state.is_past_bootstrap(&context.cluster.inventory) {
        return Ok(());
    }
    let is_requested = |node: &Node| {
        (node.role == Role::Worker && !options.node_names.is_empty())
            || state.get_status(node) == InstallStatus::ReinstallRequested
    };
    let names: Vec<_> = nodes.filter(|node| !is_requested(node)).map(|node| &node.name).collect();
    ensure!(
        names.is_empty(),
        "the cluster has finished bootstrapping, so {} may be running in it\n\
         help: name the new workers to boot, or first run `oc-upi build --replace-node NAME`",
        format_truncated_list(&names)
    );
    Ok(())
}

/// Fails unless each of `nodes` can be installed, so that none is restarted in vain.
fn list_erased_disks<'a>(
    context: &BuildContext,
    nodes: impl Iterator<Item = &'a Node>,
) -> Result<Vec<ErasedDisks<'a>>> {
    ensure!(
        uses_network_boot(&context.cluster),
        "booting the installer needs `platform: bare-metal` and a `bootServer` in the cluster file"
    );
    let describe_node = |node: &'a Node| {
        let description = describe_erased_disks(node, &context.resolved).with_context(|| {
            format!(
                "node {} has no `disk` to install on; add one and run `oc-upi build`",
                node.name
            )
        })?;
        Ok(ErasedDisks { node_name: &node.name, description })
    };
    nodes.map(describe_node).collect()
}

struct ActionRunner<'a> {
    action: PowerAction,
    context: &'a BuildContext,
    state: &'a InstallState,
}

impl ActionRunner<'_> {
    async fn run_in_session(&self, node: &Node, machine: &Machine) -> NodeResult {
        let result = self.run_action(node, machine).await;
        machine.close_session().await;
        result.map_or_else(NodeResult::Failed, NodeResult::Reached)
    }

    async fn run_action(&self, node: &Node, machine: &Machine) -> Result<PowerState> {
        if self.action != PowerAction::Status {
            reject_other_machine(machine).await?;
        }
        match self.action {
            PowerAction::Status => machine.get_power_state().await,
            PowerAction::On => self.power_on(node, machine).await,
            PowerAction::Off => {
                machine.set_power_state(PowerState::Off).await.map(|()| PowerState::Off)
            }
            PowerAction::Cycle => {
                machine.set_power_state(PowerState::Off).await?;
                self.power_on(node, machine).await
            }
            PowerAction::Boot => {
                let source = match machine.boot_method() {
                    BootMethod::Network => BootSource::Network,
                    BootMethod::Iso => {
                        BootSource::Iso(get_iso_url(self.context, self.state, node)?)
                    }
                };
                machine.boot_once(&source).await.map(|()| PowerState::On)
            }
            PowerAction::Eject => {
                machine.boot_from_disk().await?;
                machine.get_power_state().await
            }
        }
    }

    /// An installed node must not boot its installer ISO again. Any other image is the user's.
    async fn power_on(&self, node: &Node, machine: &Machine) -> Result<PowerState> {
        if self.state.is_installed(node)
            && let Some(boot_server) = format_boot_url(&self.context.cluster, "")
            && machine.has_inserted_image(&boot_server).await?
        {
            machine.boot_from_disk().await?;
        }
        machine.set_power_state(PowerState::On).await.map(|()| PowerState::On)
    }
}

/// A change of power erases nothing, so it is allowed if there is no MAC address to compare.
async fn reject_other_machine(machine: &Machine) -> Result<()> {
    let result = machine.confirm_mac().await;
    let cause = result
        .as_ref()
        .err()
        .and_then(|error| error.downcast_ref::<MachineError>()?.cause.downcast_ref());
    match cause {
        Some(MacError::NotConfigured | MacError::NotReported { .. }) => Ok(()),
        Some(MacError::Mismatch { .. }) | None => result,
    }
}

//! Controls all machines of a deployment concurrently.

mod node_machine;

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures_util::future::{join_all, try_join_all};
use futures_util::{StreamExt, stream};
use tokio::sync::watch;
use tokio::time::sleep;

pub(super) use self::node_machine::NodeMachine;
use super::bootstrap::remove_bootstrap_node;
use super::events::DeployEventSink;
use super::plan::DeployPlan;
use super::{DeployEvent, Deployment};
use crate::commands::power::{BootMethod, BootSource, MAX_CONCURRENT_MACHINES, Machine};
use crate::commands::serve::get_iso_url;
use crate::commands::status::ObservedCluster;
use crate::commands::wait::ClusterProgress;
use crate::model::cluster::{Node, Role};
use crate::model::cluster_status::Blocker;

/// Short, because a BMC that ignores one-time boot restarts the installer at the next reboot.
const EVENT_POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct MachineSet<'a> {
    cluster: &'a ObservedCluster,
    /// The nodes with a BMC that this run may have to control.
    machines: Vec<NodeMachine<'a>>,
    /// The nodes to install that the user has to power on.
    manual_nodes: Vec<&'a Node>,
}

impl<'a> MachineSet<'a> {
    /// Contacts no BMC.
    pub(super) fn new(
        cluster: &'a ObservedCluster,
        plan: &DeployPlan<'a>,
        report_event: DeployEventSink<'a>,
    ) -> Result<Self> {
        let mut set = Self { cluster, machines: Vec::new(), manual_nodes: Vec::new() };
        for &node in &plan.nodes {
            let needs_install = plan.nodes_to_install.iter().any(|other| other.name == node.name);
            let needs_cleanup = cluster.deploy_state.read_boot_record(node).is_some()
                || (node.role == Role::Bootstrap && !cluster.deploy_state.is_bootstrap_removed());
            if !needs_install && !needs_cleanup {
                continue;
            }
            match Machine::from_node(&cluster.context.cluster, node)? {
                Some(machine) => {
                    let source = needs_install.then(|| select_boot_source(cluster, node, &machine));
                    let source = source.transpose()?;
                    set.machines.push(NodeMachine::new(
                        cluster,
                        node,
                        machine,
                        source,
                        report_event,
                    ));
                }
                None => set.manual_nodes.extend(needs_install.then_some(node)),
            }
        }
        Ok(set)
    }

    /// What the nodes will boot. A node without a BMC is expected to use its boot entry.
    pub(super) fn list_boot_sources(&self) -> Vec<&BootSource> {
        let manual =
            self.manual_nodes.iter().find_map(|node| node.mac.and(Some(&BootSource::Network)));
        self.machines.iter().flat_map(|machine| &machine.boot_source).chain(manual).collect()
    }

    /// Changes nothing, so that one wrong address stops the run before any machine is powered off.
    pub(super) async fn check_machines(&self) -> Result<()> {
        run_concurrently(self.machines.iter().map(NodeMachine::check_machine)).await
    }

    pub(super) async fn power_off_all(&self) -> Result<()> {
        run_concurrently(self.machines.iter().map(NodeMachine::power_off)).await
    }

    /// Boots the nodes, restores each one's disk boot after its install, and retires the bootstrap
    /// node. `is_resumable` says whether the boot server outlives this process.
    pub(super) async fn run_tasks(
        &self,
        deployment: &Deployment<'_>,
        is_resumable: bool,
        progress: watch::Receiver<ClusterProgress>,
    ) -> Result<()> {
        self.request_manual_boots(deployment.report_event);
        let boots = self.machines.iter().map(|machine| machine.boot_installer(is_resumable));
        run_concurrently(boots).await?;
        let installs = self.machines.iter().map(async |machine| {
            machine.retry_boot(is_resumable).await?;
            self.finish_install(machine, &progress).await
        });
        tokio::try_join!(
            try_join_all(installs),
            self.retire_bootstrap(deployment, progress.clone())
        )
        .map(drop)
    }

    /// After a timeout, lets the next run restart each machine that has requested nothing since its
    /// power-on. A BMC reads the ISO before that, when it is inserted.
    pub(super) fn abandon_stalled_boots(&self) -> Result<()> {
        let ObservedCluster { deploy_state, install_state, .. } = self.cluster;
        let is_stalled = |node: &&Node| {
            let media_read = install_state.get_events(node).media_read;
            let record = deploy_state.read_boot_record(node);
            record.is_some_and(|record| media_read <= Some(record.time))
        };
        let mut nodes = self.machines.iter().map(|machine| machine.node).filter(is_stalled);
        nodes.try_for_each(|node| deploy_state.record_boot(node, false))
    }

    pub(super) fn list_bmc_blockers(&self) -> Vec<Blocker> {
        self.machines.iter().filter_map(NodeMachine::find_bmc_blocker).collect()
    }

    pub(super) async fn close_sessions(&self) {
        join_all(self.machines.iter().map(NodeMachine::close_session)).await;
    }

    fn request_manual_boots(&self, report_event: DeployEventSink) {
        let install_state = &self.cluster.install_state;
        for node in self.manual_nodes.iter().filter(|node| !install_state.is_installed(node)) {
            report_event(DeployEvent::PowerOnRequired { node: node.name.clone() });
        }
    }

    async fn finish_install(
        &self,
        machine: &NodeMachine<'_>,
        progress: &watch::Receiver<ClusterProgress>,
    ) -> Result<()> {
        let node = machine.node;
        if self.cluster.deploy_state.read_boot_record(node).is_none() {
            return Ok(());
        }
        while !self.has_left_installer(node, &progress.borrow()) {
            sleep(EVENT_POLL_INTERVAL).await;
        }
        if !self.cluster.install_state.is_installed(node) {
            self.cluster.install_state.mark_installed(node)?;
        }
        // The disk guard still prevents a second install.
        if let Err(error) = machine.restore_disk_boot().await {
            log::warn!("node {} may boot the installer again: {error:#}", node.name);
        }
        Ok(())
    }

    /// The live system runs from the ISO, so that stays inserted until the disk is written.
    fn has_left_installer(&self, node: &Node, progress: &ClusterProgress) -> bool {
        let events = self.cluster.install_state.get_events(node);
        // A later read is a second boot of the installer, whose disk guard will report again.
        let has_reported =
            events.install_reported.is_some_and(|time| Some(time) >= events.media_read);
        let is_in_cluster = match node.role {
            Role::Bootstrap => progress.is_bootstrap_complete,
            Role::Master | Role::Arbiter | Role::Worker => {
                progress.registered_node_names.contains(&node.name)
            }
        };
        has_reported || is_in_cluster
    }

    async fn retire_bootstrap(
        &self,
        deployment: &Deployment<'_>,
        mut progress: watch::Receiver<ClusterProgress>,
    ) -> Result<()> {
        let node = deployment.plan.nodes.iter().find(|node| node.role == Role::Bootstrap);
        let Some(node) = node.filter(|_| !self.cluster.deploy_state.is_bootstrap_removed()) else {
            return Ok(());
        };
        progress.wait_for(|progress| progress.is_bootstrap_complete).await?;
        let machine = self.machines.iter().find(|machine| machine.node.role == Role::Bootstrap);
        remove_bootstrap_node(deployment, node, machine).await
    }
}

fn select_boot_source(
    cluster: &ObservedCluster,
    node: &Node,
    machine: &Machine,
) -> Result<BootSource> {
    match machine.boot_method() {
        BootMethod::Iso => {
            get_iso_url(&cluster.context, &cluster.install_state, node).map(BootSource::Iso)
        }
        BootMethod::Network => {
            ensure!(
                node.mac.is_some(),
                "node {} boots from the network, but has no `mac` for its boot entry; set `mac`, or \
                 use a redfish-virtualmedia address in `bmc`",
                node.name
            );
            Ok(BootSource::Network)
        }
    }
}

/// Fails with every error, so that one run shows each misconfigured BMC.
async fn run_concurrently(
    operations: impl Iterator<Item = impl Future<Output = Result<()>>>,
) -> Result<()> {
    let results: Vec<_> =
        stream::iter(operations).buffer_unordered(MAX_CONCURRENT_MACHINES).collect().await;
    let errors = results.into_iter().filter_map(Result::err);
    let messages: Vec<_> = errors.map(|error| format!("{error:#}")).collect();
    if messages.is_empty() {
        return Ok(());
    }
    bail!(messages.join("\n"))
}

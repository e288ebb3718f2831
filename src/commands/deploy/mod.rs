//! `deploy`: from power-off to a ready cluster.
//!
//! Every step first looks at what is already done, so a rerun continues after a kill. The install
//! state and the API server say which nodes are installed; `store::deploy_state` has the rest.

mod boot_server;
mod bootstrap;
mod events;
mod machines;
mod plan;
mod post_install;

use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::{Either, select};
use ipnet::IpNet;
use tokio::task::block_in_place;
use tokio::time::{Instant, timeout};

use self::events::DeployEventSink;
pub(crate) use self::events::{DeployEvent, DeployStep, ErasedNode};
use self::machines::MachineSet;
use self::plan::DeployPlan;
use crate::commands::helper::{BootstrapBackend, sync_helper};
use crate::commands::preflight::probe_stored_build;
use crate::commands::status::{ClusterLocation, ObservedCluster};
use crate::commands::wait::{ClusterWaiter, WaitOutcome, WaitTarget};
use crate::net::http;
use crate::net::http::server::StopSignals;
use crate::net::kubernetes::KubernetesClient;

/// How long the BMCs may take to eject media and stop the bootstrap node once the cluster is ready.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) struct DeployOptions {
    /// The workers to add to the running cluster. If there are none, the cluster is installed.
    pub node_names: Vec<String>,
    pub timeout: Duration,
    pub skips_preflight: bool,
    /// Install new workers from the build's boot images, whatever the cluster names.
    pub keeps_boot_images: bool,
    pub boot_image_site: Option<String>,
    /// These three are for a boot server that `deploy` starts.
    pub base_iso: Option<PathBuf>,
    pub image_directory: Option<PathBuf>,
    pub allowed_clients: Vec<IpNet>,
}

pub(crate) struct DeployHooks<'a> {
    /// Called before anything is changed. An error cancels the run.
    pub confirm_erase: &'a dyn Fn(&[ErasedNode]) -> Result<()>,
    pub report_event: DeployEventSink<'a>,
}

/// What every step works with.
struct Deployment<'a> {
    cluster: &'a ObservedCluster,
    client: &'a KubernetesClient,
    options: &'a DeployOptions,
    plan: &'a DeployPlan<'a>,
    report_event: DeployEventSink<'a>,
    deadline: Instant,
}

/// The disks that [`deploy_cluster`] would erase. Changes nothing.
pub(crate) fn list_erased_nodes(
    location: ClusterLocation,
    node_names: &[String],
) -> Result<Vec<ErasedNode>> {
    let cluster = ObservedCluster::load_directory(location)?;
    let nodes = plan::select_nodes(&cluster, node_names)?;
    http::block_on(async {
        let client = cluster.create_client().await?;
        let plan =
            DeployPlan::decide_installs(&cluster, &client, nodes, !node_names.is_empty()).await?;
        Ok(plan.list_erased_nodes(&cluster))
    })
}

pub(crate) fn deploy_cluster(
    location: ClusterLocation,
    options: &DeployOptions,
    hooks: &DeployHooks,
) -> Result<WaitOutcome> {
    let cluster = &ObservedCluster::load_directory(location)?;
    let nodes = plan::select_nodes(cluster, &options.node_names)?;
    let _lock = cluster.deploy_state.acquire_lock()?;
    http::block_on(async {
        let client = &cluster.create_client().await?;
        let adds_nodes = !options.node_names.is_empty();
        let plan = &DeployPlan::decide_installs(cluster, client, nodes, adds_nodes).await?;
        let machines = MachineSet::new(cluster, plan, hooks.report_event)?;
        (hooks.confirm_erase)(&plan.list_erased_nodes(cluster))?;

        let deadline = Instant::now() + options.timeout;
        let report_event = hooks.report_event;
        let deployment = Deployment { cluster, client, options, plan, report_event, deadline };
        let mut stop_signals = StopSignals::register()?;
        let result = tokio::select! {
            result = deployment.run_steps(&machines) => Some(result),
            () = stop_signals.wait_for_signal() => None,
        };
        tokio::select! {
            () = machines.close_sessions() => {}
            () = stop_signals.wait_for_signal() => {}
        }
        result.unwrap_or_else(|| bail!("interrupted; run the same command to continue"))
    })
}

impl Deployment<'_> {
    async fn run_steps(&self, machines: &MachineSet<'_>) -> Result<WaitOutcome> {
        let server = boot_server::ensure_boot_server(self).await?;
        let report_event = |event| (self.report_event)(DeployEvent::Wait(event));
        let target = if self.plan.adds_nodes { WaitTarget::Nodes } else { WaitTarget::Install };
        let nodes = self.plan.nodes.clone();
        let mut waiter =
            ClusterWaiter::new(self.cluster, self.client, target, nodes, &report_event);
        if !self.plan.nodes_to_install.is_empty() {
            self.prepare_boot(machines).await?;
        }

        let progress = waiter.subscribe_to_progress();
        // A node that this process serves can't finish its boot after the process has ended.
        let machine_tasks = pin!(machines.run_tasks(self, server.is_none(), progress));
        let outcome = match select(pin!(waiter.wait_until(self.deadline)), machine_tasks).await {
            Either::Left((outcome @ WaitOutcome::Complete { .. }, machine_tasks)) => {
                match timeout(CLEANUP_TIMEOUT, machine_tasks).await {
                    Ok(result) => result?,
                    Err(_) => log::warn!("a BMC is still unreachable; run `oc-upi deploy` again"),
                }
                outcome
            }
            Either::Left((outcome, _)) => outcome,
            Either::Right((result, waiting)) => {
                result?;
                waiting.await
            }
        };
        waiter.report_phases();

        let blockers = match outcome {
            WaitOutcome::TimedOut { blockers } => {
                machines.abandon_stalled_boots()?;
                machines.list_bmc_blockers().into_iter().chain(blockers).collect()
            }
            WaitOutcome::Complete { .. } if self.plan.adds_nodes => return Ok(outcome),
            WaitOutcome::Complete { .. } => match post_install::apply_post_install(self).await? {
                blockers if blockers.is_empty() => return Ok(outcome),
                blockers => blockers,
            },
        };
        Ok(WaitOutcome::TimedOut { blockers })
    }

    /// Checks what can be checked while the machines run, then powers them off and runs preflight.
    async fn prepare_boot(&self, machines: &MachineSet<'_>) -> Result<()> {
        self.report_step(DeployStep::CheckMachines);
        machines.check_machines().await?;
        boot_server::prepare_boot_files(self, machines).await?;
        self.sync_helper(if self.plan.is_bootstrap_complete {
            BootstrapBackend::Removed
        } else {
            BootstrapBackend::Present
        })?;

        self.report_step(DeployStep::PowerOff);
        machines.power_off_all().await?;
        if !self.options.skips_preflight {
            self.report_step(DeployStep::Preflight);
            self.run_preflight().await?;
        }
        self.report_step(DeployStep::Boot);
        Ok(())
    }

    async fn run_preflight(&self) -> Result<()> {
        let mut report = probe_stored_build(&self.cluster.root, &self.cluster.environment).await?;
        report.notes.clear();
        if report.has_errors() {
            report
                .add_note("no node was booted; --skip-preflight deploys in spite of these errors");
            return Err(report.into());
        }
        if !report.findings.is_empty() {
            log::info!("{report}");
        }
        Ok(())
    }

    fn sync_helper(&self, backend: BootstrapBackend) -> Result<()> {
        if block_in_place(|| sync_helper(&self.cluster.root, backend, &self.cluster.environment))? {
            (self.report_event)(DeployEvent::HelperUpdated);
        }
        Ok(())
    }

    fn report_step(&self, step: DeployStep) {
        (self.report_event)(DeployEvent::Step { step });
    }
}

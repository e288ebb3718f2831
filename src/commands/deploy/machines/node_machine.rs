//! Takes one machine with a BMC from any power state to an installed disk.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::Result;
use time::OffsetDateTime;
use tokio::time::sleep;

use crate::commands::deploy::events::{DeployEvent, DeployEventSink};
use crate::commands::power::{BootSource, Machine, MachineError, PowerState, is_transient_error};
use crate::commands::status::ObservedCluster;
use crate::model::cluster::Node;
use crate::model::cluster_status::{Blocker, BlockerSubject};

const BMC_RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// A boot that has shown no progress for this long is started again by the next run.
const BOOT_STALL_TIMEOUT: time::Duration = time::Duration::minutes(20);

#[derive(Clone, Copy, PartialEq, Eq)]
enum BootState {
    /// It has to be installed, and its power state is unknown.
    Unprepared,
    PoweredOff,
    /// It is installed, or is installing.
    Started,
}

pub(in crate::commands::deploy) struct NodeMachine<'a> {
    pub node: &'a Node,
    /// `None` for an installed node.
    pub boot_source: Option<BootSource>,
    machine: Machine,
    cluster: &'a ObservedCluster,
    report_event: DeployEventSink<'a>,
    run_start: OffsetDateTime,
    state: Cell<BootState>,
    /// The last request's error, if it was transient.
    bmc_error: RefCell<Option<String>>,
}

impl<'a> NodeMachine<'a> {
    pub(super) fn new(
        cluster: &'a ObservedCluster,
        node: &'a Node,
        machine: Machine,
        boot_source: Option<BootSource>,
        report_event: DeployEventSink<'a>,
    ) -> Self {
        let state = if boot_source.is_some() { BootState::Unprepared } else { BootState::Started };
        Self {
            node,
            boot_source,
            machine,
            cluster,
            report_event,
            run_start: OffsetDateTime::now_utc(),
            state: Cell::new(state),
            bmc_error: RefCell::new(None),
        }
    }

    pub(super) fn is_started(&self) -> bool {
        self.state.get() == BootState::Started
    }

    /// This and the next two leave an unreachable BMC to [`Self::retry_boot`].
    pub(super) async fn check_machine(&self) -> Result<()> {
        let checks = async {
            self.machine.confirm_mac().await?;
            self.machine.confirm_virtual_drive().await
        };
        self.attempt_if_reachable(checks).await
    }

    pub(super) async fn power_off(&self) -> Result<()> {
        self.attempt_if_reachable(self.prepare_machine()).await
    }

    pub(super) async fn boot_installer(&self, is_resumable: bool) -> Result<()> {
        self.attempt_if_reachable(self.start_install(is_resumable)).await
    }

    /// Returns once the node is installing, which may be because the user has powered it on.
    pub(super) async fn retry_boot(&self, is_resumable: bool) -> Result<()> {
        while !self.is_started() {
            sleep(BMC_RETRY_INTERVAL).await;
            if self.cluster.install_state.is_installed(self.node) {
                self.bmc_error.take();
                break;
            }
            // The failed attempt may have changed the power state.
            self.state.set(BootState::Unprepared);
            self.record_attempt(self.start_install(is_resumable).await)?;
        }
        Ok(())
    }

    /// Undoes the boot override and ejects the ISO, which a BMC may otherwise boot again.
    pub(super) async fn restore_disk_boot(&self) -> Result<()> {
        while !self.record_attempt(self.machine.boot_from_disk().await)? {
            sleep(BMC_RETRY_INTERVAL).await;
        }
        self.cluster.deploy_state.remove_boot_record(self.node)
    }

    /// Powers off the bootstrap node.
    pub(in crate::commands::deploy) async fn retire_machine(&self) -> Result<()> {
        self.machine.confirm_mac().await?;
        self.machine.set_power_state(PowerState::Off).await
    }

    pub(super) async fn close_session(&self) {
        self.machine.close_session().await;
    }

    pub(super) fn find_bmc_blocker(&self) -> Option<Blocker> {
        let name = &self.node.name;
        Some(Blocker {
            subject: BlockerSubject::Bmc { name: name.clone() },
            problem: self.bmc_error.borrow().clone()?,
            help: format!(
                "test it with `oc-upi power status {name}`, or boot the machine yourself"
            ),
        })
    }

    async fn attempt_if_reachable(&self, attempt: impl Future<Output = Result<()>>) -> Result<()> {
        if self.is_started() || self.bmc_error.borrow().is_some() {
            return Ok(());
        }
        self.record_attempt(attempt.await).map(drop)
    }

    /// Returns whether the attempt succeeded. Only a permanent error is returned as one.
    fn record_attempt(&self, result: Result<()>) -> Result<bool> {
        let message = match result {
            Ok(()) => None,
            Err(error) if is_transient_error(&error) => {
                error.downcast_ref().map(MachineError::describe_problem)
            }
            Err(error) => return Err(error),
        };
        let was_reachable = self.bmc_error.replace(message.clone()).is_none();
        let Some(message) = message else { return Ok(true) };
        if was_reachable {
            (self.report_event)(DeployEvent::BmcUnreachable {
                node: self.node.name.clone(),
                message,
            });
        }
        Ok(false)
    }

    /// Powers the machine off, unless it turns out to be installed or installing.
    async fn prepare_machine(&self) -> Result<()> {
        let install_state = &self.cluster.install_state;
        self.machine.confirm_mac().await?;
        let is_on = self.machine.get_power_state().await? == PowerState::On;
        if install_state.is_installed(self.node) || (is_on && self.has_live_boot()) {
            self.state.set(BootState::Started);
            return Ok(());
        }
        self.machine.set_power_state(PowerState::Off).await?;
        // The node was marked while it was being powered off, so its disk may be incomplete.
        if install_state.is_installed(self.node) {
            install_state.forget_node(self.node)?;
        }
        self.state.set(BootState::PoweredOff);
        Ok(())
    }

    async fn start_install(&self, is_resumable: bool) -> Result<()> {
        if self.state.get() == BootState::Unprepared {
            self.prepare_machine().await?;
        }
        let Some(source) = self.boot_source.as_ref().filter(|_| !self.is_started()) else {
            return Ok(());
        };
        // The user may have booted the machine since it was powered off.
        if !self.cluster.install_state.is_installed(self.node) {
            self.cluster.install_state.clear_events(self.node)?;
            // The machine is off, so a later run that finds it on knows that this boot started.
            self.cluster.deploy_state.record_boot(self.node, is_resumable)?;
            self.machine.boot_once(source).await?;
            self.cluster.deploy_state.record_boot(self.node, is_resumable)?;
        }
        self.state.set(BootState::Started);
        Ok(())
    }

    /// Whether a boot that this run did not start can still succeed.
    fn has_live_boot(&self) -> bool {
        let events = self.cluster.install_state.get_events(self.node);
        let last_request = events.media_read.max(events.config_fetched);
        let record = self.cluster.deploy_state.read_boot_record(self.node);
        let boot_time = record.filter(|record| record.is_resumable).map(|record| record.time);
        let last_progress = boot_time.map(|time| last_request.map_or(time, |last| last.max(time)));
        last_request > Some(self.run_start)
            || last_progress
                .is_some_and(|time| OffsetDateTime::now_utc() - time < BOOT_STALL_TIMEOUT)
    }
}

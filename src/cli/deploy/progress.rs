//! Prints the events of `deploy` and `wait`: as lines or JSON, with a live table on a terminal.

use std::cell::{OnceCell, RefCell};
use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexMap;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use time::OffsetDateTime;

use crate::base::format::format_table;
use crate::base::template::quote_shell_argument;
use crate::base::{paths, progress};
use crate::cli::options::OutputFormat;
use crate::cli::{Outcome, terminal};
use crate::commands::deploy::{DeployEvent, DeployStep};
use crate::commands::wait::{WaitEvent, WaitOutcome, WaitTarget};
use crate::model::cluster_status::{Blocker, NodePhase};

/// The live table has to fit on the screen.
const MAX_TABLE_ROWS: usize = 15;
const MAX_LISTED_BLOCKERS: usize = 20;

pub(super) struct ProgressPrinter {
    format: OutputFormat,
    has_live_table: bool,
    table: OnceCell<ProgressBar>,
    /// Each node's phase, and the time at which it was reported.
    phases: RefCell<IndexMap<String, (NodePhase, String)>>,
}

impl ProgressPrinter {
    pub(super) fn new(format: OutputFormat) -> Self {
        let is_terminal = io::stdout().is_terminal() && !progress::is_hidden();
        Self {
            format,
            has_live_table: is_terminal && matches!(format, OutputFormat::Text),
            table: OnceCell::new(),
            phases: RefCell::default(),
        }
    }

    pub(super) fn print_wait_event(&self, event: &WaitEvent) {
        match event {
            WaitEvent::NodePhase { node, phase } if self.has_live_table => {
                self.phases.borrow_mut().insert(node.clone(), (*phase, format_current_time()));
                self.table.get_or_init(create_table_bar).set_message(self.format_live_table());
            }
            _ => self.print_event(event, &describe_wait_event(event)),
        }
    }

    pub(super) fn print_deploy_event(&self, event: &DeployEvent) {
        let description = match event {
            DeployEvent::Wait(event) => return self.print_wait_event(event),
            DeployEvent::Step { step } => describe_step(*step).to_owned(),
            DeployEvent::HelperUpdated => {
                "Updated this host's DNS, DHCP and load balancer".to_owned()
            }
            DeployEvent::BmcUnreachable { node, message } => {
                format!("{node}: its BMC is unreachable, and will be retried: {message}")
            }
            DeployEvent::PowerOnRequired { node } => format!(
                "{node} has no `bmc`: power it on or restart it now, and boot it from the network or from the ISO \
                 that `oc-upi iso` writes"
            ),
            DeployEvent::PowerOffRequired { node } => {
                format!("{node} is no longer needed: power it off")
            }
            DeployEvent::ObjectApplied { object } => format!("Applied {object}"),
        };
        self.print_event(event, &description);
    }

    /// `root` is the install directory.
    pub(super) fn print_outcome(
        &self,
        outcome: &WaitOutcome,
        root: &Path,
        timeout: Duration,
    ) -> Result<Outcome> {
        if let Some(table) = self.table.get() {
            table.finish_and_clear();
            terminal::print_result(self.format_live_table())?;
        }
        if matches!(self.format, OutputFormat::Json) {
            terminal::print_result(serde_json::to_string(outcome)?)?;
        }
        match outcome {
            WaitOutcome::TimedOut { blockers } => anyhow::bail!(
                "timed out after {}; the same command continues to wait for:\n{}",
                humantime::format_duration(timeout),
                format_blockers(blockers)
            ),
            WaitOutcome::Complete { .. } if matches!(self.format, OutputFormat::Json) => {}
            WaitOutcome::Complete { target, console_url } => {
                terminal::print_result(describe_completion(*target, console_url.as_deref(), root))?;
            }
        }
        Ok(Outcome::Success)
    }

    fn print_event(&self, event: &impl Serialize, description: &str) {
        let line = match self.format {
            OutputFormat::Text => format!("{} {description}", format_current_time()),
            OutputFormat::Json => serde_json::to_string(event).unwrap_or_default(),
        };
        // The install continues after stdout is closed.
        let _ = progress::suspend_bars(|| terminal::print_result(line));
    }

    /// With too many nodes, it shows the least advanced ones.
    fn format_live_table(&self) -> String {
        let phases = self.phases.borrow();
        let mut entries: Vec<_> = phases.iter().collect();
        let omitted_count = entries.len().saturating_sub(MAX_TABLE_ROWS);
        if omitted_count > 0 {
            entries.sort_by_key(|(_, (phase, _))| *phase);
        }
        let rows: Vec<_> = (entries.iter().take(MAX_TABLE_ROWS))
            .map(|(name, (phase, since))| [name, phase.name(), since])
            .collect();
        let table = format_table(["NODE", "PHASE", "SINCE"], &rows);
        if omitted_count == 0 {
            return table;
        }
        let ready_count = phases.values().filter(|(phase, _)| *phase == NodePhase::Ready).count();
        format!("{table}\nand {omitted_count} more; {ready_count} of {} are ready", phases.len())
    }
}

fn create_table_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("\n{msg}\n{spinner} {elapsed_precise}");
    let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
    let bar = progress::register_bar(bar);
    bar.enable_steady_tick(Duration::from_millis(250));
    bar
}

fn format_current_time() -> String {
    let (hour, minute, second) = OffsetDateTime::now_utc().to_hms();
    format!("{hour:02}:{minute:02}:{second:02}Z")
}

fn describe_wait_event(event: &WaitEvent) -> String {
    match event {
        WaitEvent::NodePhase { node, phase } => format!("{node}: {}", phase.name()),
        WaitEvent::ApiAvailable => "The Kubernetes API is available".to_owned(),
        WaitEvent::ApiError { message } => format!("Waiting for the Kubernetes API: {message}"),
        WaitEvent::CsrApproved { csr, node, kind } => format!(
            "Approved {} CSR {}: its signer, requester, subject, usages and SANs fit node {node}",
            kind.name(),
            csr.escape_debug()
        ),
        WaitEvent::CsrPending { csr, rejection } => {
            format!("Left CSR {} pending: {}", csr.escape_debug(), rejection.message)
        }
        WaitEvent::NodeLabelled { node } => format!("Set the labels of node {node}"),
        WaitEvent::RoutersPlaced => "Moved the ingress routers to the infra nodes".to_owned(),
        WaitEvent::BootstrapComplete => "Bootstrap is complete".to_owned(),
        WaitEvent::IngressCaAdded { kubeconfig } => {
            format!("Added the ingress CA to {}", kubeconfig.display())
        }
    }
}

fn describe_step(step: DeployStep) -> &'static str {
    match step {
        DeployStep::CheckMachines => "Checking the BMCs and the boot files",
        DeployStep::PowerOff => "Powering off the nodes to install",
        DeployStep::Preflight => "Running preflight",
        DeployStep::Boot => "Booting the nodes",
        DeployStep::RemoveBootstrap => "Removing the bootstrap node",
        DeployStep::PostInstall => "Applying post-install/",
    }
}

fn describe_completion(target: WaitTarget, console_url: Option<&str>, root: &Path) -> String {
    let directory = quote_shell_argument(&root.to_string_lossy());
    match target {
        WaitTarget::Bootstrap => {
            format!("A bootstrap node can now be removed. Next: oc-upi wait --dir {directory}")
        }
        WaitTarget::Nodes => "The nodes are Ready.".to_owned(),
        WaitTarget::Install => {
            let mut lines = vec!["The cluster is ready.".to_owned()];
            lines.extend(console_url.map(|url| format!("  Console: {url}")));
            let password_path = root.join(paths::KUBEADMIN_PASSWORD);
            lines.push(format!(
                "  Login:   kubeadmin, with the password in {}",
                password_path.display()
            ));
            lines.push(format!("  Shell:   eval \"$(oc-upi env --dir {directory})\""));
            lines.join("\n")
        }
    }
}

pub(super) fn format_blockers(blockers: &[Blocker]) -> String {
    let mut lines: Vec<_> = (blockers.iter().take(MAX_LISTED_BLOCKERS))
        .map(|blocker| {
            format!("  {}: {}\n    help: {}", blocker.subject, blocker.problem, blocker.help)
        })
        .collect();
    if let omitted_count @ 1.. = blockers.len().saturating_sub(MAX_LISTED_BLOCKERS) {
        lines.push(format!("  and {omitted_count} more, which --format json lists"));
    }
    lines.join("\n")
}

//! `oc-upi power`.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::base::format::format_table;
use crate::base::secret::mask_secrets;
use crate::cli::options::{
    InstallDirArgs, OutputFormat, read_environment, require_existing_directory,
};
use crate::cli::{ERROR, Outcome, terminal};
use crate::commands::power::{
    ErasedDisks, NodeOutcome, NodeResult, PowerAction, PowerOptions, PowerState, SkipReason,
    apply_power_action,
};

#[derive(clap::Subcommand)]
pub(crate) enum PowerCommand {
    /// Print each node's power state
    #[command(after_help = "Example:\n  oc-upi power status --dir lab")]
    Status(PowerArgs),
    /// Power nodes on
    #[command(after_help = "Example:\n  oc-upi power on --dir lab cp1 cp2")]
    On(PowerArgs),
    /// Cut the nodes' power, without a shutdown
    #[command(after_help = "Example:\n  oc-upi power off --dir lab bootstrap")]
    Off(PowerArgs),
    /// Cut the nodes' power, then power them on
    #[command(after_help = "Example:\n  oc-upi power cycle --dir lab app1")]
    Cycle(PowerArgs),
    /// Boot the installer once on nodes that are not installed, which erases their disks
    ///
    /// This is the boot step of `deploy`. `oc-upi serve` must be running.
    #[command(after_help = "Example:\n  oc-upi power boot --dir lab app1")]
    Boot(BootArgs),
    /// Eject the virtual media and boot from the disk next, without a restart
    #[command(after_help = "Example:\n  oc-upi power eject --dir lab app1")]
    Eject(PowerArgs),
}

#[derive(clap::Args)]
pub(crate) struct PowerArgs {
    #[command(flatten)]
    dir: InstallDirArgs,
    /// The nodes [default: all that have a BMC or power commands]
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: OutputFormat,
}

#[derive(clap::Args)]
pub(crate) struct BootArgs {
    #[command(flatten)]
    power: PowerArgs,
    /// Don't ask for confirmation on a terminal
    #[arg(short, long)]
    yes: bool,
}

pub(super) fn run_power(command: PowerCommand) -> Result<Outcome> {
    let is_interactive = matches!(command, PowerCommand::Boot(BootArgs { yes: false, .. }))
        && io::stdin().is_terminal();
    let (action, args) = match command {
        PowerCommand::Status(args) => (PowerAction::Status, args),
        PowerCommand::On(args) => (PowerAction::On, args),
        PowerCommand::Off(args) => (PowerAction::Off, args),
        PowerCommand::Cycle(args) => (PowerAction::Cycle, args),
        PowerCommand::Boot(args) => (PowerAction::Boot, args.power),
        PowerCommand::Eject(args) => (PowerAction::Eject, args),
    };
    let outcomes = apply_power_action(&PowerOptions {
        install_directory: require_existing_directory(&args.dir.dir, "build")?,
        action,
        node_names: &args.nodes,
        environment: &read_environment(),
        confirm_erase: &|erased| confirm_erase(erased, is_interactive),
    })?;
    match args.format {
        OutputFormat::Text => print_outcomes(&outcomes)?,
        OutputFormat::Json => {
            let nodes: Vec<_> = outcomes.iter().map(build_outcome_json).collect();
            terminal::write_raw_output(format!("{:#}\n", json!({"nodes": nodes})))?;
        }
    }
    let has_failed = outcomes.iter().any(|outcome| matches!(outcome.result, NodeResult::Failed(_)));
    Ok(if has_failed { Outcome::Failure } else { Outcome::Success })
}

fn confirm_erase(erased: &[ErasedDisks], is_interactive: bool) -> Result<()> {
    for ErasedDisks { node_name, description } in erased {
        terminal::print_status(format_args!("{node_name}: the installer erases {description}"));
    }
    if is_interactive && !erased.is_empty() {
        ensure!(
            terminal::ask_confirmation("Boot the installer?")?,
            "cancelled; no node was booted"
        );
    }
    Ok(())
}

fn print_outcomes(outcomes: &[NodeOutcome]) -> io::Result<()> {
    let mut rows = Vec::new();
    for NodeOutcome { name, result } in outcomes {
        let description = match result {
            NodeResult::Reached(PowerState::On) => "on",
            NodeResult::Reached(PowerState::Off) => "off",
            NodeResult::Skipped(SkipReason::NoBmc) => "skipped: no BMC or power commands",
            NodeResult::Skipped(SkipReason::Installed) => "skipped: installed",
            NodeResult::Failed(error) => {
                terminal::print_status(format_args!("{ERROR}error{ERROR:#}: {error:#}"));
                "failed"
            }
        };
        rows.push([name.as_str(), description]);
    }
    terminal::print_result(format_table(["NODE", "POWER"], &rows))
}

fn build_outcome_json(NodeOutcome { name, result }: &NodeOutcome) -> Value {
    match result {
        NodeResult::Reached(state) => json!({"name": name, "power": state}),
        NodeResult::Skipped(SkipReason::NoBmc) => json!({"name": name, "skipped": "no-bmc"}),
        NodeResult::Skipped(SkipReason::Installed) => json!({"name": name, "skipped": "installed"}),
        NodeResult::Failed(error) => {
            json!({"name": name, "error": mask_secrets(&format!("{error:#}"))})
        }
    }
}

//! `oc-upi helper`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use similar::TextDiff;

use crate::cli::options::{InstallDirArgs, read_environment, require_existing_directory};
use crate::cli::{Outcome, terminal};
use crate::commands::helper::{
    FileChange, HelperOptions, HelperPlan, Service, SkippedParts, install_helper, uninstall_helper,
};

#[derive(clap::Subcommand)]
pub(crate) enum HelperCommand {
    /// Install or update a cluster's configuration for dnsmasq, HAProxy, chrony and `serve`
    ///
    /// It needs root, on Debian or RHEL. Your own configuration and other clusters' are kept. Each
    /// program's checker runs before its service is reloaded, and a failure restores the files.
    #[command(after_help = "Example:\n  oc-upi helper install --dir lab")]
    Install(InstallArgs),
    /// Remove what `helper install` has set up for a cluster
    #[command(after_help = "Example:\n  oc-upi helper uninstall --dir lab")]
    Uninstall(HelperArgs),
}

#[derive(clap::Args)]
pub(crate) struct HelperArgs {
    #[command(flatten)]
    dir: InstallDirArgs,
    /// Change the files under this directory instead, and no service
    #[arg(long, value_name = "PATH", default_value = "/", hide_default_value = true)]
    root: PathBuf,
    /// Print the changes as diffs, and make none
    #[arg(long)]
    dry_run: bool,
    /// Don't ask for confirmation on a terminal
    #[arg(short, long)]
    yes: bool,
}

#[derive(clap::Args)]
pub(crate) struct InstallArgs {
    #[command(flatten)]
    helper: HelperArgs,
    /// Leave out a service that another host provides
    #[arg(long, value_enum, value_name = "SERVICE", value_delimiter = ',')]
    skip: Vec<ServiceName>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ServiceName {
    /// DNS, DHCP and TFTP
    Dnsmasq,
    /// The load balancer
    Haproxy,
    /// NTP
    Chrony,
    /// The boot server
    Serve,
}

pub(super) fn run_helper(command: HelperCommand) -> Result<Outcome> {
    let (HelperCommand::Install(InstallArgs { helper: args, .. }) | HelperCommand::Uninstall(args)) =
        &command;
    let options = HelperOptions {
        install_directory: &args.dir.dir,
        root: &args.root,
        environment: &read_environment(),
        review_plan: &|plan| review_plan(plan, args),
    };
    match &command {
        HelperCommand::Install(InstallArgs { skip, .. }) => {
            require_existing_directory(options.install_directory, "build")?;
            let program = std::env::current_exe().context("locating the oc-upi executable")?;
            install_helper(&options, &collect_skipped_parts(skip), &program)?;
            if !args.dry_run {
                print_next_steps(args);
            }
        }
        HelperCommand::Uninstall(_) => uninstall_helper(&options)?,
    }
    Ok(Outcome::Success)
}

fn collect_skipped_parts(names: &[ServiceName]) -> SkippedParts {
    let mut skipped = SkippedParts::default();
    for name in names {
        match name {
            ServiceName::Dnsmasq => _ = skipped.services.insert(Service::Dnsmasq),
            ServiceName::Haproxy => _ = skipped.services.insert(Service::Haproxy),
            ServiceName::Chrony => _ = skipped.services.insert(Service::Chrony),
            ServiceName::Serve => skipped.serve_unit = true,
        }
    }
    skipped
}

/// Prints `plan`, and returns whether to apply it.
fn review_plan(plan: &HelperPlan, args: &HelperArgs) -> Result<bool> {
    if plan.is_empty() {
        terminal::print_result("No changes.")?;
        return Ok(!args.dry_run);
    }
    for change in &plan.changes {
        let verb = match (&change.before, &change.after) {
            (None, _) => "create",
            (_, None) => "remove",
            _ => "update",
        };
        let path = plan.root.join(change.path.strip_prefix("/").unwrap_or(&change.path));
        terminal::print_result(format_args!("{verb}  {}", path.display()))?;
        if let Some(diff) = format_diff(change).filter(|_| args.dry_run || change.is_edit) {
            terminal::print_result(diff.trim_end())?;
        }
    }
    for command in plan.stop_commands.iter().chain(&plan.start_commands) {
        terminal::print_result(format_args!("run     {command}"))?;
    }
    if !args.dry_run && !args.yes && io::stdin().is_terminal() {
        ensure!(
            terminal::ask_confirmation("Make these changes?")?,
            "cancelled; the helper is unchanged"
        );
    }
    Ok(!args.dry_run)
}

/// `None` for a binary file.
fn format_diff(change: &FileChange) -> Option<String> {
    let [before, after] = [&change.before, &change.after]
        .map(|bytes| str::from_utf8(bytes.as_deref().unwrap_or_default()).ok());
    Some(TextDiff::from_lines(before?, after?).unified_diff().context_radius(1).to_string())
}

fn print_next_steps(args: &HelperArgs) {
    terminal::print_status(if args.root == Path::new("/") {
        "If this host has a firewall, open TCP 53, 80, 443, 6443, 22623 and the boot server's \
         port, and UDP 53, 67, 69 and 123.\n`oc-upi preflight` tests the services."
    } else {
        "No service was started or reloaded, because of --root."
    });
}

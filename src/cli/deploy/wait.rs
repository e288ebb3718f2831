//! `oc-upi wait`.

use std::time::Duration;

use anyhow::Result;

use super::progress::ProgressPrinter;
use super::{ClusterArgs, parse_timeout};
use crate::cli::Outcome;
use crate::commands::wait::{WaitTarget, wait_for_cluster};

/// Wait for the install, and approve the CSRs of the inventory's nodes
///
/// It applies the conditions of the release's `openshift-install wait-for`, and sets the nodes'
/// labels. A CSR that does not fit a node of the inventory stays pending. On a timeout it names
/// what has stalled, and exits with 1.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  oc-upi wait --dir install
  oc-upi wait --dir install --for bootstrap --timeout 45m")]
pub(crate) struct WaitArgs {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// What to wait for
    #[arg(long = "for", value_enum, default_value = "install")]
    target: TargetName,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "90m", value_parser = parse_timeout)]
    timeout: Duration,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum TargetName {
    /// The bootstrap node is no longer needed
    Bootstrap,
    /// Every master, arbiter and worker is Ready
    Nodes,
    /// Every node is Ready, and the cluster's operators are available and stable
    Install,
}

pub(super) fn run_wait(args: WaitArgs) -> Result<Outcome> {
    let target = match args.target {
        TargetName::Bootstrap => WaitTarget::Bootstrap,
        TargetName::Nodes => WaitTarget::Nodes,
        TargetName::Install => WaitTarget::Install,
    };
    let printer = ProgressPrinter::new(args.cluster.format);
    let report_event = |event| printer.print_wait_event(&event);
    let outcome =
        wait_for_cluster(args.cluster.to_location()?, target, args.timeout, &report_event)?;
    printer.print_outcome(&outcome, &args.cluster.install.dir, args.timeout)
}

//! `oc-upi status`.

use anyhow::Result;

use super::ClusterArgs;
use super::progress::format_blockers;
use crate::base::format::format_table;
use crate::cli::options::OutputFormat;
use crate::cli::{Outcome, terminal};
use crate::commands::status::{ClusterStatus, read_cluster_status};

/// Show each node's phase, pending CSRs, and what the install is waiting for
///
/// It changes nothing, and exits with 0 whatever the cluster's state.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  oc-upi status --dir lab --format json")]
pub(crate) struct StatusArgs {
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(super) fn run_status(args: StatusArgs) -> Result<Outcome> {
    let status = read_cluster_status(args.cluster.to_location()?)?;
    terminal::print_result(match args.cluster.format {
        OutputFormat::Text => format_status(&status),
        OutputFormat::Json => serde_json::to_string_pretty(&status)?,
    })?;
    Ok(Outcome::Success)
}

fn format_status(status: &ClusterStatus) -> String {
    let rows: Vec<_> = (status.nodes.iter())
        .map(|node| [node.name.as_str(), node.role.name(), node.phase.name()])
        .collect();
    let mut lines = vec![format_table(["NODE", "ROLE", "PHASE"], &rows), String::new()];
    for csr in &status.pending_csrs {
        let verdict = csr.rejection.as_ref().map(|rejection| rejection.message.as_str());
        let verdict = verdict.unwrap_or("it fits the inventory, and `oc-upi wait` approves it");
        lines.push(format!("CSR {} is pending: {verdict}", csr.name.escape_debug()));
    }
    lines.push(if status.blockers.is_empty() {
        "Bootstrap is complete, and the cluster's operators are ready.".to_owned()
    } else {
        format!("Waiting for:\n{}", format_blockers(&status.blockers))
    });
    lines.join("\n")
}

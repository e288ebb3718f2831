//! `oc-upi deploy`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use ipnet::IpNet;
use serde_json::json;

use super::progress::ProgressPrinter;
use super::{ClusterArgs, parse_timeout};
use crate::base::format::format_table;
use crate::cli::fetch::parse_http_url;
use crate::cli::options::OutputFormat;
use crate::cli::serve::parse_cidr;
use crate::cli::{Outcome, terminal};
use crate::commands::deploy::{
    DeployHooks, DeployOptions, ErasedNode, deploy_cluster, list_erased_nodes,
};

/// Install the cluster on its machines, or add workers to it. This erases their disks
///
/// It powers off the nodes that are not installed, runs preflight, boots them, approves their CSRs,
/// removes the bootstrap node and applies post-install/. Installed nodes of this cluster are left
/// alone, so the same command continues an interrupted run.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  oc-upi deploy --dir lab
  oc-upi deploy --dir lab --dry-run
  oc-upi deploy --dir lab worker-2")]
pub(crate) struct DeployArgs {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Add only these workers to the running cluster
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    /// How long to wait for the install
    #[arg(long, value_name = "DURATION", default_value = "2h", value_parser = parse_timeout)]
    timeout: Duration,
    /// Don't ask for confirmation on a terminal
    #[arg(short, long)]
    yes: bool,
    /// List the disks that would be erased, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Boot the nodes without running preflight
    #[arg(long)]
    skip_preflight: bool,
    /// Install new workers from the build's boot images, not those that the cluster now names
    #[arg(long)]
    keep_boot_images: bool,
    /// A copy of the boot image site, for images that are not cached
    #[arg(long, value_name = "URL", value_parser = parse_http_url)]
    #[arg(env = "OC_UPI_BOOT_IMAGE_SITE", hide_env_values = true)]
    boot_image_site: Option<String>,
    /// The live ISO for virtual media, as for `serve` [default: from the cache]
    #[arg(long, value_name = "FILE")]
    base: Option<PathBuf>,
    /// A directory of boot images to search before the cache, as for `serve`
    #[arg(long, value_name = "DIR")]
    images: Option<PathBuf>,
    /// Also send bootstrap.ign and other secrets to this address or CIDR, as for `serve`
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',', value_parser = parse_cidr)]
    allow: Vec<IpNet>,
}

pub(super) fn run_deploy(args: DeployArgs) -> Result<Outcome> {
    let location = args.cluster.to_location()?;
    let format = args.cluster.format;
    if args.dry_run {
        print_erased_nodes(&list_erased_nodes(location, &args.nodes)?, format)?;
        return Ok(Outcome::Success);
    }
    let options = DeployOptions {
        node_names: args.nodes,
        timeout: args.timeout,
        skips_preflight: args.skip_preflight,
        keeps_boot_images: args.keep_boot_images,
        boot_image_site: args.boot_image_site,
        base_iso: args.base,
        image_directory: args.images,
        allowed_clients: args.allow,
    };
    let is_interactive = !args.yes && io::stdin().is_terminal() && io::stderr().is_terminal();
    let printer = ProgressPrinter::new(format);
    let hooks = DeployHooks {
        confirm_erase: &|nodes| confirm_erase(nodes, format, is_interactive),
        report_event: &|event| printer.print_deploy_event(&event),
    };
    let outcome = deploy_cluster(location, &options, &hooks)?;
    printer.print_outcome(&outcome, &args.cluster.install.dir, args.timeout)
}

fn confirm_erase(nodes: &[ErasedNode], format: OutputFormat, is_interactive: bool) -> Result<()> {
    print_erased_nodes(nodes, format)?;
    if !is_interactive || nodes.is_empty() {
        return Ok(());
    }
    // The question is on stderr, and the user must see what it refers to.
    if !io::stdout().is_terminal() {
        terminal::print_status(describe_erased_nodes(nodes));
    }
    let is_confirmed =
        terminal::ask_confirmation("Power off these machines and erase these disks?")?;
    ensure!(is_confirmed, "cancelled; no machine was changed");
    Ok(())
}

fn print_erased_nodes(nodes: &[ErasedNode], format: OutputFormat) -> io::Result<()> {
    terminal::print_result(match format {
        OutputFormat::Text => describe_erased_nodes(nodes),
        OutputFormat::Json => json!({"event": "plan", "erasedNodes": nodes}).to_string(),
    })
}

fn describe_erased_nodes(nodes: &[ErasedNode]) -> String {
    if nodes.is_empty() {
        return "Every selected node is installed, so no disk will be erased.".to_owned();
    }
    let rows: Vec<_> = (nodes.iter())
        .map(|node| [&node.name, node.role.name(), node.mac.as_deref().unwrap_or("-"), &node.disks])
        .collect();
    let table = format_table(["NODE", "ROLE", "MAC", "DISKS"], &rows);
    format!("These disks will be erased:\n{table}")
}

//! `oc-upi iso`.

use std::path::PathBuf;

use anyhow::Result;

use super::options::{InstallDirArgs, read_environment, require_existing_directory};
use super::{Outcome, terminal};
use crate::commands::iso::{IsoOptions, IsoUrl, WrittenIso, list_iso_urls, write_isos};

/// Write a self-installing ISO for each node
///
/// NAME.iso has the node's network, disk and Ignition config. Booted on the machine with the node's
/// MAC address, it erases that disk and installs without a prompt. On another machine, or on one
/// that this cluster has installed, it erases nothing. `serve` streams the same ISOs without copies.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  oc-upi iso --dir prod --output isos\n  oc-upi iso --dir prod --print-urls"
)]
pub(super) struct IsoArgs {
    #[command(flatten)]
    dir: InstallDirArgs,
    /// Only this node [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    node: Vec<String>,
    /// The live ISO to customize [default: the release's, from the cache]
    #[arg(long, value_name = "FILE")]
    base: Option<PathBuf>,
    /// The directory to write NAME.iso to
    #[arg(short, long, value_name = "DIR", required_unless_present = "print_urls")]
    output: Option<PathBuf>,
    /// Write nothing, and print the URLs at which `serve` streams the ISOs
    #[arg(long, conflicts_with_all = ["output", "base"])]
    print_urls: bool,
}

pub(super) fn run_iso(args: IsoArgs) -> Result<Outcome> {
    let options = IsoOptions {
        install_directory: require_existing_directory(&args.dir.dir, "build")?,
        node_names: &args.node,
        environment: &read_environment(),
    };
    match &args.output {
        Some(directory) => print_written_isos(&write_isos(&options, args.base, directory)?)?,
        None => print_urls(&list_iso_urls(&options)?)?,
    }
    Ok(Outcome::Success)
}

fn print_written_isos(isos: &[WrittenIso]) -> Result<()> {
    for iso in isos {
        terminal::print_result(iso.path.display())?;
    }
    for iso in isos.iter().filter(|iso| iso.requires_server) {
        terminal::print_status(format_args!(
            "{} downloads its config from bootServer; run `oc-upi serve` while that node installs",
            iso.path.display()
        ));
    }
    Ok(())
}

fn print_urls(urls: &[IsoUrl]) -> Result<()> {
    let width = urls.iter().map(|entry| entry.node_name.len()).max().unwrap_or_default();
    for IsoUrl { node_name, url } in urls {
        terminal::print_result(format_args!("{node_name:width$}  {url}"))?;
    }
    Ok(())
}

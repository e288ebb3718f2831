//! `oc-upi serve`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::Result;
use ipnet::IpNet;
use time::OffsetDateTime;

use super::options::{InstallDirArgs, read_environment, require_existing_directory};
use super::{Outcome, terminal};
use crate::base::format::format_table;
use crate::commands::serve::{NodeSummary, ServeOptions, ServeOutcome, run_boot_server};
use crate::net::http::server::ServerTls;

/// Serve boot/, the boot images and each node's ISO
///
/// Each machine is offered the installer once for each cluster, and then boots from its disk.
/// bootstrap.ign is sent only to the bootstrap node's address. A rebuild is reloaded automatically.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  oc-upi serve --dir lab")]
pub(crate) struct Args {
    #[command(flatten)]
    dir: InstallDirArgs,
    /// The address to listen on, such as 0.0.0.0:8080 [default: from bootServer]
    #[arg(long, value_name = "ADDRESS:PORT", value_parser = parse_socket_address)]
    listen: Option<SocketAddr>,
    /// Also send bootstrap.ign and other secrets to this address or CIDR
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',', value_parser = parse_cidr)]
    allow: Vec<IpNet>,
    /// A directory of boot images to search before the cache
    #[arg(long, value_name = "DIR")]
    images: Option<PathBuf>,
    /// The live ISO that each node's ISO is streamed from [default: from --images or the cache]
    #[arg(long, value_name = "FILE")]
    base: Option<PathBuf>,
    /// Offer this node the installer again, which erases its disk
    #[arg(long, value_name = "NODE", value_delimiter = ',')]
    reinstall: Vec<String>,
    /// The certificate chain for HTTPS, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

pub(crate) fn run_serve(args: Args) -> Result<Outcome> {
    require_existing_directory(&args.dir.dir, "build")?;
    let tls_paths = args.tls_cert.zip(args.tls_key);
    let outcome = run_boot_server(ServeOptions {
        listen_address: args.listen,
        tls: tls_paths.map(|(chain, key)| ServerTls::from_files(&chain, &key)).transpose()?,
        allowed_clients: args.allow,
        image_directory: args.images,
        reinstall_nodes: args.reinstall,
        base_iso: args.base,
        write_access_log: print_access_log_line,
        ..ServeOptions::new(args.dir.dir, read_environment())
    })?;
    match outcome {
        ServeOutcome::Stopped(summaries) => {
            terminal::print_result(format_summary_table(&summaries))?
        }
        ServeOutcome::ReinstallDelegated => terminal::print_status(
            "The running `oc-upi serve` offers the installer at the next boot, which erases the disk",
        ),
    }
    Ok(Outcome::Success)
}

fn print_access_log_line(line: &str) {
    let (hour, minute, second) = OffsetDateTime::now_utc().to_hms();
    // Nodes are still served after stdout is closed.
    let _ = terminal::print_result(format_args!("{hour:02}:{minute:02}:{second:02}Z {line}"));
}

fn format_summary_table(summaries: &[NodeSummary]) -> String {
    let format_paths =
        |summary: &NodeSummary| match Vec::from_iter(summary.downloaded_paths.iter().cloned()) {
            paths if paths.is_empty() => "nothing".to_owned(),
            paths => paths.join(" "),
        };
    let paths: Vec<_> = summaries.iter().map(format_paths).collect();
    let rows: Vec<_> = (summaries.iter().zip(&paths))
        .map(|(summary, paths)| {
            [summary.name.as_str(), if summary.is_installed { "yes" } else { "no" }, paths]
        })
        .collect();
    format!("\n{}", format_table(["NODE", "INSTALLED", "FETCHED IN THIS RUN"], &rows))
}

fn parse_socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.trim()
        .parse()
        .map_err(|_| "expected an address and a port, such as 0.0.0.0:8080 or [::]:8080")
}

pub(super) fn parse_cidr(text: &str) -> Result<IpNet, &'static str> {
    let cidr = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
    cidr.map_err(|_| "expected an address or a CIDR, such as 192.168.22.10 or 192.168.22.0/24")
}

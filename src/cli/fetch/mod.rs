//! `oc-upi fetch`.

mod options;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub(crate) use self::options::{
    ConnectionArgs, DownloadArgs, FetchingArgs, SignatureArgs, parse_http_url,
};
use super::Outcome;
use super::options::read_environment;
use crate::cli::terminal;
use crate::commands::fetch::{self, FetchRequest};
use crate::model::release::{Architecture, Release};
use crate::store::cluster_file::load_cluster;

/// Download and verify the installer, oc and boot images into the cache
///
/// Prints their paths, the installer's first. The cache is $OC_UPI_CACHE, or else ~/.cache/oc-upi.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  oc-upi fetch -f cluster.yaml
  oc-upi fetch --release stable-4.20 --boot-images none
  oc-upi fetch --from /media/bundle")]
pub(crate) struct FetchArgs {
    /// The cluster file [default: cluster.yaml, unless --release or --from is passed]
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// A version, a minor version such as 4.20 or a channel such as stable-4.20 [default: the
    /// cluster's]
    #[arg(long, value_name = "VERSION")]
    release: Option<Release>,
    /// The nodes' architecture [default: the cluster's, or amd64]
    #[arg(long, value_enum, value_name = "ARCH")]
    architecture: Option<Architecture>,
    /// Download the FIPS installer [default: the cluster's `fips`]
    #[arg(long)]
    fips: bool,
    #[command(flatten, next_help_heading = "Fetching")]
    fetching: FetchingArgs,
}

pub(crate) fn run_fetch(args: FetchArgs) -> Result<Outcome> {
    let environment = read_environment();
    let needs_cluster = args.release.is_none() && args.fetching.from.is_none();
    let cluster_path = args.file.as_deref().or(needs_cluster.then_some(Path::new("cluster.yaml")));
    let cluster = cluster_path.map(|path| load_cluster(path, &environment)).transpose()?;
    let defaults = cluster.as_ref().map(FetchRequest::from_cluster).unwrap_or_default();
    let request = FetchRequest {
        release: args.release.as_ref().or(defaults.release),
        architecture: args.architecture.or(defaults.architecture),
        fips: args.fips || defaults.fips,
        cluster: defaults.cluster,
    };
    let fetched = fetch::fetch_release(request, &args.fetching.to_options(&environment))?;
    log::info!("Release {} is in the cache", fetched.version);
    // One write, so that `| head -n 1` can't close the pipe before the last line.
    let lines: String = fetched.paths.iter().map(|path| format!("{}\n", path.display())).collect();
    terminal::write_raw_output(lines)?;
    Ok(Outcome::Success)
}

//! `oc-upi check`.

use std::path::PathBuf;

use anyhow::Result;
use time::OffsetDateTime;

use super::Outcome;
use super::options::{ReportArgs, read_environment};
use crate::commands::check::check_path;
use crate::model::release::Release;

/// Validate a cluster.yaml, an install-config.yaml, an image set or an install directory, offline
#[derive(clap::Args)]
#[command(after_help = "Example:\n  oc-upi check install-config.yaml --release 4.20.0")]
pub(crate) struct CheckArgs {
    /// The file or directory to validate
    #[arg(default_value = "cluster.yaml")]
    path: PathBuf,
    /// Alternative to PATH; --dir is an alias
    #[arg(short, long, alias = "dir", value_name = "PATH", conflicts_with = "path")]
    file: Option<PathBuf>,
    /// The release whose rules apply [default: the input's release, else the newest]
    #[arg(long, value_name = "VERSION")]
    release: Option<Release>,
    #[command(flatten)]
    reporting: ReportArgs,
}

pub(crate) fn run_check(args: CheckArgs) -> Result<Outcome> {
    let path = args.file.as_ref().unwrap_or(&args.path);
    args.reporting.print_report(&check_path(
        path,
        args.release.as_ref(),
        &read_environment(),
        OffsetDateTime::now_utc(),
    ))
}

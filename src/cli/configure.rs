//! `oc-upi proxy` and `oc-upi mirror configure`.

use std::path::PathBuf;

use anyhow::Result;
use clap::ArgGroup;
use time::OffsetDateTime;

use super::options::read_environment;
use super::{Outcome, summary};
use crate::cli::terminal;
use crate::commands::configure::{self, ConfigureTarget, Setting};
use crate::model::cluster::schema::format;
use crate::model::release::Release;

#[derive(clap::Args)]
struct TargetArgs {
    /// The cluster file to change
    #[arg(
        short,
        long,
        value_name = "FILE",
        default_value = "cluster.yaml",
        conflicts_with = "dir"
    )]
    file: PathBuf,
    /// Change DIR/install-config.yaml instead
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// With --dir, the release [default: the build record's, else the newest]
    #[arg(long, value_name = "VERSION", requires = "dir")]
    release: Option<Release>,
}

/// Set the proxy in the cluster file or in DIR/install-config.yaml, keeping comments
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  oc-upi proxy --http http://proxy:3128 --https http://proxy:3128"
)]
#[command(group = ArgGroup::new("setting").required(true).multiple(true))]
pub(crate) struct ProxyArgs {
    #[command(flatten)]
    target: TargetArgs,
    /// The proxy for HTTP. For a URL with credentials, export it and pass env:NAME
    #[arg(long, value_name = "URL", group = "setting")]
    http: Option<String>,
    /// The proxy for HTTPS, as a URL or env:NAME
    #[arg(long, value_name = "URL", group = "setting")]
    https: Option<String>,
    /// Domains, addresses and CIDRs to reach directly, separated by commas
    #[arg(long, value_name = "LIST", value_delimiter = ',', group = "setting")]
    no_proxy: Option<Vec<String>>,
    /// The CA of a proxy that re-signs TLS
    #[arg(long, value_name = "FILE", group = "setting")]
    ca: Option<PathBuf>,
}

/// Set the mirror in the cluster file or in DIR/install-config.yaml, keeping comments
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  oc-upi mirror configure --registry mirror.example.com:8443/ocp --ca ca.pem"
)]
#[command(group = ArgGroup::new("setting").required(true).multiple(true))]
pub(crate) struct MirrorArgs {
    #[command(flatten)]
    target: TargetArgs,
    /// The registry and path that `mirror copy` or oc-mirror v2 pushed to
    #[arg(long, value_name = "REF", group = "setting", conflicts_with = "from")]
    registry: Option<String>,
    /// oc-mirror's cluster-resources directory, or the saved output of `oc adm release mirror`
    #[arg(long, value_name = "PATH", group = "setting")]
    from: Option<PathBuf>,
    /// The CA of the registry's certificate
    #[arg(long, value_name = "FILE", group = "setting")]
    ca: Option<PathBuf>,
    /// The credentials that nodes pull with: an auth file, or a file with user:password
    #[arg(long, value_name = "FILE", group = "setting")]
    auth: Option<PathBuf>,
}

pub(crate) fn run_proxy(
    ProxyArgs { target, http, https, no_proxy, ca }: ProxyArgs,
) -> Result<Outcome> {
    apply_setting(target, &Setting::Proxy(configure::ProxySetting { http, https, no_proxy, ca }))
}

pub(crate) fn run_mirror_configure(
    MirrorArgs { target, registry, from, ca, auth }: MirrorArgs,
) -> Result<Outcome> {
    // Validated here, since clap would print a value that may contain credentials.
    let registry = registry.map(|text| format::normalize_text("registry", &text)).transpose();
    let registry = registry.map_err(|expected| {
        let message = format!("invalid value for '--registry <REF>': {expected}\n");
        clap::Error::raw(clap::error::ErrorKind::ValueValidation, message)
    });
    let registry = registry.unwrap_or_else(|error| error.exit());
    apply_setting(target, &Setting::Mirror(configure::MirrorSetting { registry, from, ca, auth }))
}

fn apply_setting(args: TargetArgs, setting: &Setting) -> Result<Outcome> {
    let target = match args.dir {
        Some(directory) => ConfigureTarget::InstallDirectory { directory, release: args.release },
        None => ConfigureTarget::ClusterFile(args.file),
    };
    let result = configure::configure_setting(
        &target,
        setting,
        &read_environment(),
        OffsetDateTime::now_utc(),
    )?;
    summary::print_warnings_and_notes(&result.report);
    let path = result.path.display();
    if result.is_changed {
        terminal::print_result(format!("Updated {path}."))?;
    } else {
        terminal::print_result(format!("Nothing to do: {path} already has these settings."))?;
    }
    Ok(Outcome::Success)
}

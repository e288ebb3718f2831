//! The commands that run one stage each, and `output`.

use std::path::PathBuf;

use anyhow::Result;
use clap::ArgAction;

use super::options::{
    ClusterFileArgs, InstallDirArgs, RendererArgs, create_build_options, require_existing_directory,
};
use super::summary::print_summary;
use super::{Outcome, terminal};
use crate::base::secret::Secret;
use crate::base::text_file::read_text_file;
use crate::commands::build::{self, BuildOptions};
use crate::model::release::Release;
use crate::render::manifests::CloudInputs;

/// Write DIR/install-config.yaml from the cluster file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  oc-upi install-config -f cluster.yaml --dir install")]
pub(crate) struct InstallConfigArgs {
    #[command(flatten)]
    cluster: ClusterFileArgs,
    #[command(flatten)]
    install: InstallDirArgs,
}

pub(crate) fn run_install_config(args: InstallConfigArgs) -> Result<Outcome> {
    let cluster = args.cluster.load_cluster()?;
    print_summary(&build::write_install_config(
        &args.install.dir,
        &cluster,
        &create_build_options(),
    )?)
}

/// Render DIR/install-config.yaml as the installer would, without Machine API objects
#[derive(clap::Args)]
#[command(after_help = "Example:\n  oc-upi manifests --dir install --release 4.20.0")]
pub(crate) struct ManifestsArgs {
    #[command(flatten)]
    install: InstallDirArgs,
    /// The release [default: the build record's, else the installer's]
    #[arg(long, value_name = "VERSION")]
    release: Option<Release>,
    #[command(flatten)]
    renderer: RendererArgs,
    /// The base domain's public zone: its ID on AWS, its name on GCP
    #[arg(long, value_name = "ID")]
    public_zone: Option<String>,
    /// An AWS credentials file or GCP service account key for the cluster to keep
    #[arg(long, value_name = "FILE")]
    cloud_credentials: Option<PathBuf>,
}

pub(crate) fn run_manifests(args: ManifestsArgs) -> Result<Outcome> {
    let root = require_existing_directory(&args.install.dir, "install-config")?;
    let credentials = args.cloud_credentials.as_deref().map(read_text_file).transpose()?;
    let cloud =
        CloudInputs { public_zone: args.public_zone, credentials: credentials.map(Secret::new) };
    let options = args.renderer.into_options();
    print_summary(&build::render_manifests(root, args.release.as_ref(), cloud, &options)?)
}

/// Set mastersSchedulable in cluster-scheduler-02-config.yml, whichever program rendered it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  oc-upi scheduler --dir install --masters-schedulable false")]
pub(crate) struct SchedulerArgs {
    #[command(flatten)]
    install: InstallDirArgs,
    /// Whether masters run workloads. They must with fewer than two workers
    #[arg(long, action = ArgAction::Set, default_value_t = false, ignore_case = true, value_name = "BOOL")]
    masters_schedulable: bool,
}

pub(crate) fn run_scheduler(args: SchedulerArgs) -> Result<Outcome> {
    let root = require_existing_directory(&args.install.dir, "manifests")?;
    print_summary(&build::set_scheduler(root, args.masters_schedulable, &create_build_options())?)
}

/// Write Ignition for every role and node, or import and verify the installer's bootstrap.ign
#[derive(clap::Args)]
#[command(after_help = "Example:\n  oc-upi ignition --dir install --installer ./openshift-install")]
pub(crate) struct IgnitionArgs {
    #[command(flatten)]
    install: InstallDirArgs,
    /// The release's openshift-install [default: from the cache or PATH]
    #[arg(long, value_name = "PATH")]
    installer: Option<PathBuf>,
    /// The release [default: the one that the directory specifies]
    #[arg(long, value_name = "VERSION")]
    release: Option<Release>,
}

pub(crate) fn run_ignition(args: IgnitionArgs) -> Result<Outcome> {
    let root = require_existing_directory(&args.install.dir, "manifests")?;
    let options = BuildOptions { installer_path: args.installer, ..create_build_options() };
    print_summary(&build::generate_ignition(root, args.release.as_ref(), &options)?)
}

/// Print a directory's names, IDs, URLs and paths as flat JSON, for scripts and Terraform's external data source
#[derive(clap::Args)]
#[command(after_help = "Example:\n  oc-upi output --dir install | jq -r .infra_id")]
pub(crate) struct OutputArgs {
    #[command(flatten)]
    install: InstallDirArgs,
}

pub(crate) fn run_output(args: OutputArgs) -> Result<Outcome> {
    let outputs = build::collect_outputs(require_existing_directory(&args.install.dir, "build")?)?;
    terminal::write_raw_output(serde_json::to_string_pretty(&outputs)? + "\n")?;
    Ok(Outcome::Success)
}

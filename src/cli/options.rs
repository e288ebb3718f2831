//! Options that several commands share.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use time::OffsetDateTime;

use super::Outcome;
use crate::base::diagnostics::{Report, Severity};
use crate::base::environment::Environment;
use crate::base::paths;
use crate::base::template::quote_shell_argument;
use crate::cli::terminal;
use crate::commands::build::{BuildOptions, RendererChoice};
use crate::commands::rules;
use crate::model::cluster::Cluster;
use crate::store::cluster_file::load_cluster;

/// The process's environment variables, for the library.
pub(crate) fn read_environment() -> Environment {
    Environment::new(std::env::vars_os())
}

#[derive(clap::Args)]
pub(crate) struct ClusterFileArgs {
    /// The cluster file
    #[arg(short, long, value_name = "FILE", default_value = "cluster.yaml")]
    pub file: PathBuf,
}

impl ClusterFileArgs {
    pub(crate) fn load_cluster(&self) -> Result<Cluster> {
        let name = self.file.display();
        ensure!(!self.file.is_dir(), "{name} is a directory, but -f requires the cluster file");
        let cluster = load_cluster(&self.file, &read_environment())?;
        let mut report = Report::default();
        rules::check_allowed_rules(&cluster, &mut report);
        report.fail_on_errors()?;
        Ok(cluster)
    }
}

#[derive(clap::Args)]
pub(crate) struct InstallDirArgs {
    /// The install directory, as for `openshift-install --dir`
    #[arg(long, value_name = "DIR")]
    pub dir: PathBuf,
}

/// Checks a `--dir` that `first_command` should have created. A typo in its name is more likely
/// than a skipped step, and running `first_command` on it would start a second cluster.
pub(crate) fn require_existing_directory<'a>(
    directory: &'a Path,
    first_command: &str,
) -> Result<&'a Path> {
    let name = quote_shell_argument(&directory.to_string_lossy());
    ensure!(
        directory.exists(),
        "{name} does not exist; check --dir, or run `oc-upi {first_command} --dir {name}` first"
    );
    ensure!(directory.is_dir(), "{name} is a file, but --dir requires the install directory");
    let has_record = |directory: &Path| directory.join(paths::RECORD).is_file();
    let is_output_directory =
        directory.file_name().is_some_and(|name| name == "boot" || name == "infra");
    if is_output_directory && directory.parent().is_some_and(has_record) && !has_record(directory) {
        bail!("{name} is inside an install directory; pass its parent directory as --dir");
    }
    Ok(directory)
}

#[derive(clap::Args)]
pub(crate) struct RendererArgs {
    /// What renders the base manifests
    #[arg(long, value_enum, default_value = "auto")]
    renderer: RendererName,
    /// The release's openshift-install [default: from the cache or PATH]
    #[arg(long, value_name = "PATH")]
    installer: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum RendererName {
    /// The release's installer if one is available, else the built-in renderer
    Auto,
    /// Needs no binary, network or cloud API
    Builtin,
    /// The release's own `openshift-install create manifests`
    Installer,
}

impl RendererArgs {
    pub(crate) fn into_options(self) -> BuildOptions {
        let renderer = match self.renderer {
            RendererName::Auto => RendererChoice::Auto,
            RendererName::Builtin => RendererChoice::Builtin,
            RendererName::Installer => RendererChoice::Installer,
        };
        BuildOptions { renderer, installer_path: self.installer, ..create_build_options() }
    }
}

/// The default options, with this process's environment and the current time.
pub(crate) fn create_build_options() -> BuildOptions {
    BuildOptions::new(read_environment(), OffsetDateTime::now_utc())
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum OutputFormat {
    Text,
    Json,
}

#[derive(clap::Args)]
pub(crate) struct ReportArgs {
    /// How to print findings
    #[arg(long, value_enum, default_value = "text")]
    pub format: OutputFormat,
    /// Fail on warnings too
    #[arg(long)]
    pub strict: bool,
}

impl ReportArgs {
    /// Prints the findings as the command's result.
    pub(crate) fn print_report(&self, report: &Report) -> Result<Outcome> {
        match self.format {
            OutputFormat::Text => terminal::print_result(report)?,
            OutputFormat::Json => terminal::write_raw_output(format!("{:#}\n", report.to_json()))?,
        }
        let failed =
            report.has_errors() || (self.strict && report.count_findings(Severity::Warning) > 0);
        Ok(if failed { Outcome::Failure } else { Outcome::Success })
    }
}

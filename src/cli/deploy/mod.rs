//! The commands that follow an install: `deploy`, `wait`, `status` and `env`.

mod command;
mod env;
mod progress;
mod status;
mod wait;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::Outcome;
use super::options::{InstallDirArgs, OutputFormat, read_environment, require_existing_directory};
use crate::commands::status::ClusterLocation;

const MAX_TIMEOUT: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum DeployCommand {
    Deploy(command::DeployArgs),
    Wait(wait::WaitArgs),
    Status(status::StatusArgs),
    Env(env::EnvArgs),
}

pub(super) fn run_deploy_command(command: DeployCommand) -> Result<Outcome> {
    match command {
        DeployCommand::Deploy(args) => command::run_deploy(args),
        DeployCommand::Wait(args) => wait::run_wait(args),
        DeployCommand::Status(args) => status::run_status(args),
        DeployCommand::Env(args) => env::run_env(args),
    }
}

#[derive(clap::Args)]
struct ClusterArgs {
    #[command(flatten)]
    install: InstallDirArgs,
    /// The cluster's kubeconfig [default: DIR/auth/kubeconfig]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// How to print the result. `deploy` and `wait` print one JSON object for each event
    #[arg(long, value_enum, default_value = "text")]
    format: OutputFormat,
}

impl ClusterArgs {
    fn to_location(&self) -> Result<ClusterLocation> {
        Ok(ClusterLocation {
            install_directory: require_existing_directory(&self.install.dir, "build")?.to_owned(),
            kubeconfig: self.kubeconfig.clone(),
            environment: read_environment(),
        })
    }
}

fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let timeout = humantime::parse_duration(text).ok();
    (timeout.filter(|timeout| !timeout.is_zero() && *timeout <= MAX_TIMEOUT))
        .ok_or("expected a duration with a unit, such as 30s, 90m or 2h, of at most 30 days")
}

//! The command line: one file for each command, with its options and its printing.

mod build;
mod check;
mod configure;
mod deploy;
mod explain;
mod fetch;
mod init;
mod iso;
mod lint;
mod mirror;
pub(crate) mod options;
mod preflight;
#[cfg(test)]
mod reference;
mod serve;
mod shell;
mod site;
mod steps;
mod summary;
pub(crate) mod terminal;
mod value_enums;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::styling::{AnsiColor, Style};
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::base::diagnostics::Report;

const ERROR: Style = AnsiColor::BrightRed.on_default().bold();

/// How a command ended, if it had no error to print.
pub(crate) enum Outcome {
    Success,
    Failure,
    /// `plan` found something to change.
    Changes,
}

/// Prepare a user-provisioned OpenShift install from one cluster file
#[derive(Parser)]
#[command(name = "oc-upi", version, max_term_width = 100)]
#[command(
    after_help = "Example:\n  oc-upi init --platform bare-metal\n  oc-upi build --dir install --fetch"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    Init(init::Args),
    Check(check::CheckArgs),
    Build(build::BuildArgs),
    Plan(build::PlanArgs),
    InstallConfig(steps::InstallConfigArgs),
    Proxy(configure::ProxyArgs),
    Manifests(steps::ManifestsArgs),
    Scheduler(steps::SchedulerArgs),
    Ignition(steps::IgnitionArgs),
    Output(steps::OutputArgs),
    Preflight(preflight::PreflightArgs),
    Fetch(fetch::FetchArgs),
    /// Move a release across an air gap
    #[command(subcommand)]
    #[command(after_help = "Example:\n  oc-upi mirror copy -f cluster.yaml")]
    Mirror(mirror::MirrorCommand),
    Serve(serve::Args),
    Iso(iso::IsoArgs),
    #[command(flatten)]
    Deploy(deploy::DeployCommand),
    #[command(flatten)]
    Site(site::SiteCommand),
    Explain(explain::ExplainArgs),
    Lint(lint::Args),
    Completions(shell::CompletionsArgs),
    Man(shell::ManArgs),
    Schema(shell::SchemaArgs),
}

/// The tree of commands, from which completions, man pages and the reference are generated.
pub(crate) fn build_command_tree() -> clap::Command {
    Cli::command()
}

/// [`build_command_tree`] with the deferred options and descriptions of every command.
fn build_complete_tree() -> clap::Command {
    let mut tree = build_command_tree();
    tree.build();
    tree
}

fn dispatch_command(command: Command) -> Result<Outcome> {
    match command {
        Command::Init(args) => init::run_init(args),
        Command::Check(args) => check::run_check(args),
        Command::Build(args) => build::run_build(args),
        Command::Plan(args) => build::run_plan(args),
        Command::InstallConfig(args) => steps::run_install_config(args),
        Command::Proxy(args) => configure::run_proxy(args),
        Command::Manifests(args) => steps::run_manifests(args),
        Command::Scheduler(args) => steps::run_scheduler(args),
        Command::Ignition(args) => steps::run_ignition(args),
        Command::Output(args) => steps::run_output(args),
        Command::Preflight(args) => preflight::run_preflight(args),
        Command::Fetch(args) => fetch::run_fetch(args),
        Command::Mirror(command) => mirror::run_mirror(command),
        Command::Serve(args) => serve::run_serve(args),
        Command::Iso(args) => iso::run_iso(args),
        Command::Deploy(command) => deploy::run_deploy_command(command),
        Command::Site(command) => site::run_site_command(command),
        Command::Explain(args) => explain::run_explain(args),
        Command::Lint(args) => lint::run_lint(args),
        Command::Completions(args) => shell::print_completions(args),
        Command::Man(args) => shell::write_man_pages(args),
        Command::Schema(args) => shell::print_schema(args),
    }
}

/// The command that was typed. A usage error ends the program.
fn parse_command_line() -> Command {
    // Parsing builds only the command that was typed, but help lists the descriptions of all.
    let matches = build_command_tree()
        .try_get_matches()
        .unwrap_or_else(|_| build_complete_tree().get_matches());
    if let Some(problem) =
        matches.subcommand_matches("build").and_then(build::find_unused_fetch_option)
    {
        let mut definition = build_complete_tree();
        let build = definition.find_subcommand_mut("build").expect("the command that matched");
        build.error(ErrorKind::MissingRequiredArgument, problem).exit();
    }
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command
}

pub fn main() -> ExitCode {
    terminal::attach_stderr();
    match dispatch_command(parse_command_line()) {
        Ok(Outcome::Success) => ExitCode::SUCCESS,
        Ok(Outcome::Failure) => ExitCode::FAILURE,
        Ok(Outcome::Changes) => ExitCode::from(3),
        Err(error) => {
            let cause = error.downcast_ref::<io::Error>().map(io::Error::kind);
            match error.downcast_ref::<Report>() {
                Some(report) => terminal::print_status(report),
                // The reader of stdout has exited.
                None if cause == Some(io::ErrorKind::BrokenPipe) && error.chain().len() == 1 => {}
                None => terminal::print_status(format_args!("{ERROR}error{ERROR:#}: {error:#}")),
            }
            ExitCode::FAILURE
        }
    }
}

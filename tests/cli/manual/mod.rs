//! The manual and the terminal: documented commands, completions, man pages, colour and pipes.

mod air_gap;
mod cloud;
mod common_mistakes;
mod datacenter;
mod lab;
mod runner;
mod site;

use std::path::Path;
use std::process::{Command, Stdio};

use crate::sandbox::{BINARY, CommandResult, Sandbox};

const ANSI_ESCAPE: &str = "\x1b";

#[test]
fn completions_and_man_pages_cover_subcommands() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        let result = sandbox.run_command(&format!("completions {shell}")).assert_success();
        result.assert_output_contains("masters-schedulable");
    }
    sandbox.run_command("man pages").assert_success();
    assert!(sandbox.read_file("pages/oc-upi-mirror-copy.1").contains(".TH"));
    assert!(!sandbox.exists("pages/oc-upi-help.1"));
}

#[test]
fn closed_pipe_prints_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let sandbox = Sandbox::new();
    let mut command = sandbox.build_command("schema");
    let result = CommandResult::from_command(command.stdout(writer).stderr(Stdio::piped()));
    assert_eq!(result.stderr, "");
}

#[test]
fn color_requires_terminal_or_clicolor_force() {
    let sandbox = Sandbox::new();
    sandbox.run_command("check").assert_failure().assert_output_lacks(ANSI_ESCAPE);
    let mut command = sandbox.build_command("check");
    CommandResult::from_command(command.env("CLICOLOR_FORCE", "1"))
        .assert_output_contains(ANSI_ESCAPE);
    CommandResult::from_command(command.env("NO_COLOR", "1")).assert_output_lacks(ANSI_ESCAPE);
}

#[test]
#[ignore = "needs oc"]
fn oc_runs_binary_as_plugin() {
    let sandbox = Sandbox::from_example("bare-metal");
    let binary_directory = Path::new(BINARY).parent().unwrap().display();
    let mut command = Command::new("unshare");
    command
        .args(["-n", "oc", "upi", "build", "--dir", "out"])
        .current_dir(sandbox.get_path(""))
        .env("PATH", format!("{binary_directory}:{}", std::env::var("PATH").unwrap()))
        .env("HOME", sandbox.get_path("home"));
    CommandResult::from_command(&mut command).assert_success();
    assert!(sandbox.exists("out/infra"));
}

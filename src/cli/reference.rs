//! Generates the command reference from the clap definition, and tests its help texts.

use std::fmt::Write;

use clap::{Arg, Command};

use super::{build_command_tree, build_complete_tree};
use crate::commands::explain::reference_tests::{
    GENERATED_NOTICE, assert_page_current, escape_table_cell,
};

/// Every command with its invocation, such as `oc-upi mirror copy`, starting with the root.
fn list_commands() -> Vec<(String, Command)> {
    let root = build_complete_tree();
    let mut commands = Vec::new();
    collect_commands("oc-upi", &root, &mut commands);
    commands
}

fn collect_commands(invocation: &str, command: &Command, commands: &mut Vec<(String, Command)>) {
    commands.push((invocation.to_owned(), command.clone()));
    for subcommand in command.get_subcommands().filter(|command| command.get_name() != "help") {
        collect_commands(&format!("{invocation} {}", subcommand.get_name()), subcommand, commands);
    }
}

fn format_argument_row(argument: &Arg) -> String {
    let mut description = escape_table_cell(argument.get_help().unwrap());
    if argument.get_action().takes_values() {
        let values = argument.get_possible_values();
        let values: Vec<_> = values.iter().map(|value| format!("`{}`", value.get_name())).collect();
        if !values.is_empty() {
            write!(description, ": {}", values.join(", ")).unwrap();
        }
        if let [default] = argument.get_default_values() {
            write!(description, ". Default: `{}`", default.display()).unwrap();
        }
    }
    let short = argument.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    format!("| `{short}{}` | {description} |\n", escape_table_cell(argument))
}

fn format_command_section(invocation: &str, command: &Command) -> String {
    let about = command.get_long_about().or(command.get_about()).unwrap();
    let mut section = format!("\n## {invocation}\n\n{about}\n");
    let arguments = command.get_arguments().filter(|argument| argument.get_id() != "help");
    let rows: String = arguments.map(format_argument_row).collect();
    if !rows.is_empty() {
        write!(section, "\n| Option | Meaning |\n| --- | --- |\n{rows}").unwrap();
    }
    let examples = command.get_after_help().unwrap().to_string();
    let lines: Vec<_> =
        examples.lines().skip(1).map(|line| line.strip_prefix("  ").unwrap_or(line)).collect();
    write!(section, "\n```sh\n{}\n```\n", lines.join("\n")).unwrap();
    section
}

#[test]
fn commands_page_is_current() {
    let mut page = format!(
        "{GENERATED_NOTICE}\n\n# Commands\n\nResults go to stdout, progress and messages to stderr. \
         The exit status is 0 for success, 1 for a finding or failure, and 2 for a usage error.\n"
    );
    for (invocation, command) in list_commands().iter().skip(1) {
        page += &format_command_section(invocation, command);
    }
    assert_page_current("docs/reference/commands.md", &page);
}

#[test]
fn every_command_has_examples_that_parse() {
    for (invocation, command) in list_commands() {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let help = help.replace("\\\n", " ");
        let examples: Vec<_> =
            help.lines().filter_map(|line| Some(&line[line.find("oc-upi ")?..])).collect();
        assert!(help.contains("Example") && !examples.is_empty(), "{invocation}");
        for example in examples {
            let arguments = example.split(['|', '>', '<', '#']).next().unwrap().split_whitespace();
            if let Err(error) = build_command_tree().try_get_matches_from(arguments) {
                panic!("{example}: {error}");
            }
        }
    }
}

#[test]
fn help_formats_defaults_and_releases_consistently() {
    for (invocation, command) in list_commands() {
        for argument in command.get_arguments() {
            let help = argument.get_help().map(ToString::to_string).unwrap_or_default();
            assert!(!help.contains("Default:"), "{invocation}: {help}");
            if argument.get_long() == Some("release") {
                assert_eq!(argument.get_value_names().unwrap(), ["VERSION"], "{invocation}");
            }
        }
    }
}

#[test]
fn help_hides_environment_variable_values() {
    for (invocation, command) in list_commands() {
        let mut arguments = command.get_arguments().filter(|argument| argument.get_env().is_some());
        assert!(arguments.all(Arg::is_hide_env_values_set), "{invocation}");
    }
}

//! Asks for the options of `init` that were omitted.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};

use crate::cli::terminal;

pub(super) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// The option's value, or else the result of [`prompt_value`].
pub(super) fn get_or_prompt<T>(
    option: Option<T>,
    label: &str,
    default: impl ToString,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<T> {
    option.map_or_else(|| prompt_value(label, &default.to_string(), parse), Ok)
}

/// The user's response on a terminal, or else `default`. An invalid response repeats the prompt.
pub(super) fn prompt_value<T>(
    label: &str,
    default: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<T> {
    if !is_interactive() {
        return parse(default).map_err(anyhow::Error::msg);
    }
    loop {
        terminal::print_status(format_args!("{label} [{default}]:"));
        let mut line = String::new();
        ensure!(
            io::stdin().read_line(&mut line)? > 0,
            "standard input was closed; nothing was written"
        );
        let response = if line.trim().is_empty() { default } else { line.trim() };
        match parse(response) {
            Ok(value) => return Ok(value),
            Err(expected) => terminal::print_status(expected),
        }
    }
}

/// The item of `choices` whose name is `text`, in any letter case.
pub(super) fn parse_choice<T: Copy>(
    text: &str,
    choices: &[T],
    get_name: fn(T) -> &'static str,
) -> Result<T, String> {
    let choice =
        choices.iter().copied().find(|choice| get_name(*choice).eq_ignore_ascii_case(text));
    choice.ok_or_else(|| format!("expected one of: {}", format_choices(choices, get_name)))
}

pub(super) fn format_choices<T: Copy>(choices: &[T], get_name: fn(T) -> &'static str) -> String {
    choices.iter().copied().map(get_name).collect::<Vec<_>>().join(", ")
}

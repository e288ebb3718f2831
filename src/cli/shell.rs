//! `oc-upi completions`, `man` and `schema`: integration with shells, `man` and editors.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap_complete::Shell;

use super::Outcome;
use crate::cli::terminal;
use crate::model::cluster::schema;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  oc-upi completions bash > /etc/bash_completion.d/oc-upi")]
pub(crate) struct CompletionsArgs {
    /// The shell to generate completions for
    shell: Shell,
}

pub(crate) fn print_completions(args: CompletionsArgs) -> Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::build_command_tree(), "oc-upi", &mut script);
    terminal::write_raw_output(script)?;
    Ok(Outcome::Success)
}

/// Write a man page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  oc-upi man ~/.local/share/man/man1")]
pub(crate) struct ManArgs {
    /// The output directory
    directory: PathBuf,
}

pub(crate) fn write_man_pages(ManArgs { directory }: ManArgs) -> Result<Outcome> {
    std::fs::create_dir_all(&directory)
        .and_then(|()| clap_mangen::generate_to(super::build_command_tree(), &directory))
        .with_context(|| format!("writing man pages to {}", directory.display()))?;
    terminal::print_result(format_args!("Wrote the man pages to {}.", directory.display()))?;
    Ok(Outcome::Success)
}

/// Print the JSON Schema of cluster.yaml, for editors
#[derive(clap::Args)]
#[command(after_help = "Example:\n  oc-upi schema > cluster.schema.json")]
pub(crate) struct SchemaArgs {}

pub(crate) fn print_schema(_: SchemaArgs) -> Result<Outcome> {
    terminal::write_raw_output(format!("{:#}\n", schema::generate_editor_schema()))?;
    Ok(Outcome::Success)
}

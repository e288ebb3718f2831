//! `oc-upi env`.

use anyhow::Result;

use crate::base::template::quote_shell_argument;
use crate::cli::options::{InstallDirArgs, read_environment, require_existing_directory};
use crate::cli::{Outcome, terminal};
use crate::commands::env::resolve_shell_environment;

/// Print shell exports for the cluster's kubeconfig, and for its release's `oc` and installer
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  oc-upi env --dir lab\n\nApply it with: eval \"$(oc-upi env --dir lab)\""
)]
pub(crate) struct EnvArgs {
    #[command(flatten)]
    install: InstallDirArgs,
}

pub(super) fn run_env(args: EnvArgs) -> Result<Outcome> {
    let root = require_existing_directory(&args.install.dir, "build")?;
    let shell = resolve_shell_environment(root, &read_environment())?;
    let mut script = String::new();
    match shell.tool_directory {
        Some(directory) => {
            let directory = quote_shell_argument(&directory.to_string_lossy());
            script += &format!("export PATH={directory}:\"$PATH\"\n");
        }
        None => terminal::print_status(
            "PATH is unchanged: the cache lacks this release's installer and `oc`, which `oc-upi \
             fetch` downloads",
        ),
    }
    let kubeconfig = quote_shell_argument(&shell.kubeconfig.to_string_lossy());
    terminal::write_raw_output(format!("{script}export KUBECONFIG={kubeconfig}\n"))?;
    Ok(Outcome::Success)
}

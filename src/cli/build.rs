//! `oc-upi build` and `oc-upi plan`.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use clap::ArgMatches;
use clap::parser::ValueSource;

use super::fetch::FetchingArgs;
use super::options::{ClusterFileArgs, InstallDirArgs, RendererArgs};
use super::summary::{print_plan, print_summary};
use super::{Outcome, terminal};
use crate::base::format::format_count;
use crate::commands::build::{self, BuildHooks, BuildOptions, ChangePolicy, FreshImpact};
use crate::model::cluster::Cluster;

/// Prepare everything up to power-on: install-config, manifests, Ignition, boot and infra files
#[derive(clap::Args)]
#[command(after_help = "Examples:
  oc-upi build --dir install --fetch
  oc-upi build --dir install --nodes-only
  oc-upi build --dir install --replace-node cp2
  oc-upi build -f lab.yaml --dir lab --fresh --yes --strict")]
pub(crate) struct BuildArgs {
    #[command(flatten)]
    cluster: ClusterFileArgs,
    #[command(flatten)]
    install: InstallDirArgs,
    #[command(flatten)]
    renderer: RendererArgs,
    #[command(flatten)]
    changes: SealedChangeArgs,
    /// Create a new cluster, and archive the old one's files in previous/. Installed nodes are
    /// erased by `deploy`, or when they next boot the installer, and Terraform replaces its machines
    #[arg(long, conflicts_with_all = ["nodes_only", "replace_node", "keep_node"])]
    fresh: bool,
    /// Don't ask for confirmation of --fresh on a terminal
    #[arg(short, long)]
    yes: bool,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// First download the installer, oc and boot images, unless the cache has them
    #[arg(long)]
    fetch: bool,
    #[command(flatten, next_help_heading = "With --fetch")]
    fetching: FetchingArgs,
}

#[derive(clap::Args)]
struct SealedChangeArgs {
    /// On a sealed directory, apply node changes and only list changed cluster settings
    #[arg(long)]
    nodes_only: bool,
    /// Let this node be erased and installed again, and accept a master's new name, address or role
    #[arg(long, value_name = "NAME")]
    replace_node: Vec<String>,
    /// Record this node as installed, which cancels an earlier --replace-node
    #[arg(long, value_name = "NAME", conflicts_with = "replace_node")]
    keep_node: Vec<String>,
}

impl SealedChangeArgs {
    /// Node names may include the cluster's domain, as in the cluster file.
    fn into_policy(self, cluster: &Cluster, is_fresh: bool) -> ChangePolicy {
        let suffix = format!(".{}", cluster.domain());
        let normalize_names = |names: Vec<String>| {
            let lower_case = names.into_iter().map(|name| name.to_lowercase());
            lower_case.map(|name| name.trim_end_matches(&suffix).to_owned()).collect()
        };
        ChangePolicy {
            is_fresh,
            is_nodes_only: self.nodes_only,
            replaced_nodes: normalize_names(self.replace_node),
            kept_nodes: normalize_names(self.keep_node),
        }
    }
}

/// The usage error for an option that only `--fetch` uses. clap's `requires` would also count the
/// option's environment variable, which users set once for all commands.
pub(crate) fn find_unused_fetch_option(matches: &ArgMatches) -> Option<String> {
    let fetching = <FetchingArgs as clap::Args>::augment_args(clap::Command::new("fetching"));
    let typed_option = fetching.get_arguments().find(|option| {
        matches.value_source(option.get_id().as_str()) == Some(ValueSource::CommandLine)
    });
    let name = typed_option.filter(|_| !matches.get_flag("fetch"))?.get_long()?;
    Some(format!("--{name} has no effect without --fetch; add --fetch, or omit --{name}"))
}

pub(crate) fn run_build(args: BuildArgs) -> Result<Outcome> {
    let cluster = args.cluster.load_cluster()?;
    let options = BuildOptions {
        is_strict: args.strict,
        policy: args.changes.into_policy(&cluster, args.fresh),
        ..args.renderer.into_options()
    };
    let fetch_options = args.fetch.then(|| args.fetching.to_options(&options.environment));
    let is_interactive = !args.yes && io::stdin().is_terminal() && io::stderr().is_terminal();
    let hooks = BuildHooks {
        fetch: fetch_options.as_ref(),
        confirm_fresh: Some(&|impact| confirm_fresh(impact, is_interactive)),
    };
    print_summary(&build::build_cluster(&args.install.dir, &cluster, &options, &hooks)?)
}

fn confirm_fresh(impact: &FreshImpact, is_interactive: bool) -> Result<()> {
    terminal::print_status(describe_fresh_impact(impact));
    if is_interactive {
        let is_confirmed = terminal::ask_confirmation("Create a new cluster?")?;
        ensure!(is_confirmed, "cancelled; the install directory is unchanged");
    }
    Ok(())
}

fn describe_fresh_impact(impact: &FreshImpact) -> String {
    let mut lines =
        vec!["--fresh replaces the directory's cluster, which may be running.".to_owned()];
    if impact.installed_nodes.is_empty() {
        lines.push("  Any node that is installed again from this directory is erased.".to_owned());
    } else {
        let names = impact.installed_nodes.join(", ");
        lines.push(format!(
            "  These installed nodes are erased by `deploy`, or when they next boot the installer: {names}"
        ));
    }
    let addresses = &impact.terraform.resource_addresses;
    if !addresses.is_empty() {
        let count = format_count(addresses.len(), "resource");
        lines.push(format!("  The next `terraform apply` may replace or destroy the {count} in the Terraform state:"));
        lines.extend(addresses.iter().map(|address| format!("    {address}")));
    }
    if impact.terraform.is_incomplete {
        lines.push(
            "  The Terraform state is remote or unreadable; its resources are replaced too."
                .to_owned(),
        );
    }
    if impact.terraform.may_have_resources() {
        lines.push("  The state stays in infra/, and the module for destroying them is archived in previous/.".to_owned());
    }
    if let Some(path) = &impact.bootstrap_override {
        lines.push(format!(
            "  The new cluster needs a bootstrap node: remove `bootstrap = false` from {}.",
            path.display()
        ));
    }
    lines.join("\n")
}

/// Show what a build would change, with secrets masked
#[derive(clap::Args)]
#[command(after_help = "Example:\n  oc-upi plan -f cluster.yaml --dir install")]
pub(crate) struct PlanArgs {
    #[command(flatten)]
    cluster: ClusterFileArgs,
    #[command(flatten)]
    install: InstallDirArgs,
    #[command(flatten)]
    renderer: RendererArgs,
    #[command(flatten)]
    changes: SealedChangeArgs,
    /// Exit with 3 if a build would change anything
    #[arg(long)]
    detailed_exitcode: bool,
}

pub(crate) fn run_plan(args: PlanArgs) -> Result<Outcome> {
    let cluster = args.cluster.load_cluster()?;
    let options = BuildOptions {
        policy: args.changes.into_policy(&cluster, false),
        ..args.renderer.into_options()
    };
    let plan = build::plan_build(&args.install.dir, &cluster, &options)?;
    let has_changes = print_plan(&plan, &args.install.dir)?;
    Ok(if args.detailed_exitcode && has_changes { Outcome::Changes } else { Outcome::Success })
}

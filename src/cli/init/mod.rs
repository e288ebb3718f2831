//! `oc-upi init`.

mod machines;
mod prompt;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use time::OffsetDateTime;

use self::machines::{MachineArgs, prompt_machines};
use self::prompt::{format_choices, get_or_prompt, is_interactive, parse_choice};
use super::options::{ClusterFileArgs, read_environment};
use super::{Outcome, summary};
use crate::base::template::quote_shell_argument;
use crate::cli::terminal;
use crate::commands::init::{
    self, BasicSettings, ImportBase, ImportSources, InitDestination, InitSource, StarterOptions,
};
use crate::model::cluster::{Platform, schema};
use crate::model::release::Release;

/// Write a commented cluster.yaml, or import the files of another installer
///
/// On a terminal it prompts for omitted options, and offers this host's network; otherwise it
/// writes example values. It also writes a JSON Schema for editors, and never overwrites a file.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  oc-upi init --platform vsphere --name lab --base-domain example.com
  oc-upi init --topology compact --machine-network 192.168.22.0/24
  oc-upi init --release 5.0.0-okd-scos.0
  oc-upi init --from install-config.yaml --from agent-config.yaml --release 4.20")]
pub(crate) struct Args {
    #[command(flatten)]
    file: ClusterFileArgs,
    /// Where the cluster runs [default: bare-metal]
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(Platform::ALL.map(Platform::name)).try_map(|name| parse_platform(&name)))]
    platform: Option<Platform>,
    /// A version, an OKD version, a minor version such as 4.20 or a channel such as stable-4.20
    /// [default: the newest minor version]
    #[arg(long, value_name = "VERSION")]
    release: Option<Release>,
    /// The cluster's name [default: demo]
    #[arg(long, value_parser = parse_dns_name)]
    name: Option<String>,
    /// The cluster's DNS names end in NAME.DOMAIN [default: example.com]
    #[arg(long, value_name = "DOMAIN", value_parser = parse_dns_name)]
    base_domain: Option<String>,
    /// The pull secret file [default: pull-secret.json; none for OKD]
    #[arg(long, value_name = "FILE")]
    pull_secret: Option<String>,
    /// The public SSH key file [default: yours in ~/.ssh]
    #[arg(long, value_name = "FILE")]
    ssh_key: Option<String>,
    /// Import an install-config.yaml, an agent-config.yaml or helpernode's vars.yaml; may be
    /// repeated. Secrets are copied to private files
    #[arg(long, value_name = "FILE", conflicts_with = "platform")]
    from: Vec<PathBuf>,
    #[command(flatten)]
    machines: MachineArgs,
}

pub(crate) fn run_init(args: Args) -> Result<Outcome> {
    let destination = InitDestination::new(&args.file.file)?;
    let quoted_path = quote_shell_argument(&args.file.file.to_string_lossy());
    let sources = (!args.from.is_empty()).then(|| ImportSources::read(&args.from)).transpose()?;
    let release = args.release.clone().or(sources.as_ref().and_then(ImportSources::find_release));
    let is_release_assumed = release.is_none() && !is_interactive();
    let args = Args { release, ..args };
    let source = match sources {
        Some(sources) => {
            let base = prompt_import_base(&args, &sources, &destination)?;
            InitSource::Import(Box::new(sources), base)
        }
        None => InitSource::Starter(prompt_starter_options(args, &destination)?),
    };
    let mut result = init::create_cluster_file(
        &destination,
        &source,
        &read_environment(),
        OffsetDateTime::now_utc(),
    )?;
    summary::print_warnings_and_notes(&result.report);
    for field in &result.omitted_fields {
        terminal::print_status(format_args!("not imported: {field}"));
    }
    for path in &result.created_paths {
        terminal::print_status(format_args!("wrote {}", path.display()));
    }
    if is_release_assumed {
        result.next_steps.push("check `release`, which is the newest known one".to_owned());
    }
    for step in &result.next_steps {
        terminal::print_status(format_args!("next: {step}"));
    }
    terminal::print_status(format_args!("next: run `oc-upi check {quoted_path}`"));
    Ok(Outcome::Success)
}

fn prompt_starter_options(args: Args, destination: &InitDestination) -> Result<StarterOptions> {
    let label = format!("Platform ({})", format_choices(&Platform::ALL, Platform::name));
    let platform =
        get_or_prompt(args.platform, &label, Platform::BareMetal.name(), parse_platform)?;
    let settings = prompt_basic_settings(&args, platform, &ImportSources::default(), destination)?;
    Ok(StarterOptions { platform, settings, machines: prompt_machines(args.machines, platform)? })
}

fn prompt_import_base(
    args: &Args,
    sources: &ImportSources,
    destination: &InitDestination,
) -> Result<ImportBase> {
    ensure!(
        args.machines.is_empty(),
        "--from takes the topology and network from its files; omit those options"
    );
    if !sources.has_install_config() {
        let settings = prompt_basic_settings(args, Platform::BareMetal, sources, destination)?;
        return Ok(ImportBase::Settings(settings));
    }
    ensure!(
        [&args.name, &args.base_domain, &args.pull_secret, &args.ssh_key]
            .iter()
            .all(|option| option.is_none()),
        "the install-config has the values of --name, --base-domain, --pull-secret and --ssh-key; \
         omit those options"
    );
    Ok(ImportBase::InstallConfig(prompt_release(args, Platform::BareMetal)?))
}

fn prompt_release(args: &Args, platform: Platform) -> Result<Release> {
    get_or_prompt(args.release.clone(), "Release", init::get_default_release(platform), str::parse)
}

/// Prompts for what neither an option nor one of `sources` specifies.
fn prompt_basic_settings(
    args: &Args,
    platform: Platform,
    sources: &ImportSources,
    destination: &InitDestination,
) -> Result<BasicSettings> {
    let release = prompt_release(args, platform)?;
    let get_dns_name = |option: &Option<String>, imported: Option<&str>, label, default| {
        let known = option.clone().or(imported.and_then(|text| parse_dns_name(text).ok()));
        get_or_prompt(known, label, default, parse_dns_name)
    };
    let name = get_dns_name(&args.name, sources.find_cluster_name(), "Cluster name", "demo")?;
    let base_domain =
        get_dns_name(&args.base_domain, sources.find_base_domain(), "Base domain", "example.com")?;
    let mut pull_secret_path = args.pull_secret.clone();
    if !release.is_okd() {
        let default = destination.directory.join("pull-secret.json");
        let parse_path = |path: &str| Ok(path.to_owned());
        pull_secret_path = Some(get_or_prompt(
            pull_secret_path,
            "Pull secret file",
            default.display(),
            parse_path,
        )?);
    }
    Ok(BasicSettings {
        release,
        name,
        base_domain,
        pull_secret_path,
        ssh_key_path: args.ssh_key.clone(),
    })
}

fn parse_platform(text: &str) -> Result<Platform, String> {
    parse_choice(text, &Platform::ALL, Platform::name)
}

fn parse_dns_name(text: &str) -> Result<String, String> {
    schema::format::normalize_text("dns-name", text)
}

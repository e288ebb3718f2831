//! The commands that the user runs after a build.

use anyhow::Result;

use super::action::ClusterUpdate;
use super::seal::{get_ignition_target, resolve_for_directory};
use super::summary::BuildResult;
use super::workspace::Workspace;
use crate::base::format::format_truncated_list;
use crate::base::paths;
use crate::base::template::quote_shell_argument;
use crate::model::cluster::{Cluster, Platform};
use crate::model::install_config::ResolvedConfig;
use crate::model::release::Architecture;
use crate::store::cache::tool::Tool;
use crate::store::install_dir::Stage;

const GOVC_SCRIPT: &str = "infra/govc.sh";
const MAX_NAMED_NODES: usize = 5;

/// The arguments that the suggested commands repeat, quoted for a shell.
struct CommandArguments {
    directory: String,
    /// `-f FILE --dir DIR`, if the run was a complete build.
    build_options: Option<String>,
}

impl CommandArguments {
    fn new(workspace: &Workspace, result: &BuildResult) -> Self {
        let directory = quote_shell_argument(&workspace.root.display().to_string());
        let build_options = result.cluster_file.as_deref().map(|file| match file {
            "cluster.yaml" => format!("--dir {directory}"),
            other => format!("-f {} --dir {directory}", quote_shell_argument(other)),
        });
        Self { directory, build_options }
    }

    fn format_terraform_apply(&self) -> String {
        format!("(cd {}/infra && terraform init && terraform apply)", self.directory)
    }
}

pub(super) fn list_next_steps(workspace: &Workspace, result: &BuildResult) -> Result<Vec<String>> {
    let arguments = CommandArguments::new(workspace, result);
    let directory = &arguments.directory;
    let cluster = result.cluster.as_ref();
    if cluster.is_some_and(|cluster| cluster.spec.platform == Platform::Aro) {
        return Ok(vec![arguments.format_terraform_apply()]);
    }
    let stage = workspace.detect_stage();
    if stage < Stage::Rendered {
        return Ok(match &arguments.build_options {
            Some(options) => vec![
                format!(
                    "request DNS records and the load balancer with {directory}/infra/network.txt"
                ),
                format!("oc-upi build {options} --fetch"),
            ],
            None => vec![format!("oc-upi manifests --dir {directory}")],
        });
    }
    let Some(config) =
        result.config.as_ref().filter(|_| workspace.contents.files.contains(paths::METADATA))
    else {
        return Ok(vec![format!("oc-upi ignition --dir {directory}")]);
    };
    let config = resolve_for_directory(workspace, config)?;
    if stage == Stage::Rendered {
        return Ok(list_sealing_steps(&config, &arguments));
    }
    let joining_nodes = result.list_joining_nodes();
    if let Some((cluster, update)) = cluster.zip(result.update.as_ref())
        && (!joining_nodes.is_empty()
            || (result.is_installed && *update != ClusterUpdate::default()))
    {
        return Ok(list_update_steps(cluster, &config, update, &joining_nodes, &arguments));
    }
    Ok(list_install_steps(workspace, cluster, &config, &arguments))
}

fn get_installer_name(config: &ResolvedConfig) -> &'static str {
    Tool::select_installer(&config.release, config.fips).file_name()
}

fn list_sealing_steps(config: &ResolvedConfig, arguments: &CommandArguments) -> Vec<String> {
    let directory = &arguments.directory;
    let fetch_command = match &arguments.build_options {
        Some(options) => format!("oc-upi build {options} --fetch"),
        None => format!("{} && oc-upi ignition --dir {directory}", format_fetch_command(config)),
    };
    vec![
        format!("generate bootstrap.ign with the installer of exactly {}:", config.release),
        format!(
            "  {} create {} --dir {directory}",
            get_installer_name(config),
            get_ignition_target(config)
        ),
        format!("  oc-upi ignition --dir {directory}"),
        "or download that installer and let oc-upi run it:".to_owned(),
        format!("  {fetch_command}"),
    ]
}

fn list_install_steps(
    workspace: &Workspace,
    cluster: Option<&Cluster>,
    config: &ResolvedConfig,
    arguments: &CommandArguments,
) -> Vec<String> {
    let directory = &arguments.directory;
    let env_command = format!("eval \"$(oc-upi env --dir {directory})\"");
    let Some(cluster) = cluster else {
        // Without a cluster file there is no inventory for `oc-upi wait`.
        let installer = get_installer_name(config);
        return vec![
            env_command,
            format!(
                "boot the nodes, then: {installer} wait-for bootstrap-complete --dir {directory}"
            ),
        ];
    };
    let network_step = format!(
        "oc-upi helper install --dir {directory}, or set up DNS and the load balancer as in \
         {directory}/infra/network.txt"
    );
    let preflight_step =
        arguments.build_options.as_ref().map(|options| format!("oc-upi preflight {options}"));
    let wait_command = format!("oc-upi wait --dir {directory}");
    let mut steps = Vec::new();
    match cluster.spec.platform {
        Platform::BareMetal if cluster.spec.boot_server.is_some() => steps.extend([
            network_step,
            format!("oc-upi deploy --dir {directory}, which erases the nodes' disks"),
        ]),
        Platform::BareMetal => {
            steps.push(network_step);
            steps.extend(preflight_step);
            steps.push(format_manual_boot_step(config, "the nodes", directory));
            steps.push(wait_command);
        }
        Platform::Vsphere => {
            steps.push(network_step);
            if cluster.spec.boot_server.is_some() {
                steps.push(format!("oc-upi serve --dir {directory}, unless the helper runs it"));
            }
            steps.extend(preflight_step);
            if workspace.contents.files.contains(GOVC_SCRIPT) {
                let terraform_apply = arguments.format_terraform_apply();
                steps.push(format!("{directory}/{GOVC_SCRIPT} import RHCOS.ova"));
                steps.push(format!("{directory}/{GOVC_SCRIPT} create, or {terraform_apply}"));
            } else {
                steps.push(arguments.format_terraform_apply());
            }
            steps.push(wait_command);
        }
        Platform::Aws | Platform::Gcp | Platform::Aro => {
            steps.extend([arguments.format_terraform_apply(), wait_command]);
        }
    }
    steps.push(env_command);
    steps
}

/// How to install `nodes` on bare metal without a boot server.
fn format_manual_boot_step(config: &ResolvedConfig, nodes: &str, directory: &str) -> String {
    if config.release.has_installer_config() {
        format!("oc-upi iso --dir {directory} --output isos, and boot {nodes} from those ISOs")
    } else {
        format!("install {nodes} with the files in {directory}/boot/")
    }
}

/// The steps that bring an inventory change to a running cluster.
fn list_update_steps(
    cluster: &Cluster,
    config: &ResolvedConfig,
    update: &ClusterUpdate,
    joining_nodes: &[&str],
    arguments: &CommandArguments,
) -> Vec<String> {
    let directory = &arguments.directory;
    let platform = cluster.spec.platform;
    let mut steps = Vec::new();
    if !update.retired_masters.is_empty() {
        let names = format_truncated_list(&update.retired_masters);
        steps.push(format!("back up etcd, then remove the etcd member and the Node of {names}"));
    }
    if !update.inventory.removed_workers.is_empty() {
        let names = format_truncated_list(&update.inventory.removed_workers);
        steps.push(format!(
            "drain and delete the Node of {names}: oc adm drain NODE; oc delete node NODE"
        ));
    }
    if platform.is_on_premises() {
        steps.push(format!(
            "oc-upi helper install --dir {directory}, or update DNS, DHCP and the load balancer from \
             {directory}/infra/"
        ));
    }
    match platform {
        Platform::BareMetal if joining_nodes.is_empty() => {}
        Platform::BareMetal if cluster.spec.boot_server.is_some() => {
            // Without names, `deploy` selects the same nodes: all that are not installed.
            let names = if joining_nodes.len() <= MAX_NAMED_NODES { joining_nodes } else { &[] };
            let command = [&["oc-upi deploy --dir", directory], names].concat().join(" ");
            steps.push(format!("{command}, which erases the disks of the nodes that it installs"));
            return steps;
        }
        Platform::BareMetal => {
            let names = format_truncated_list(joining_nodes);
            steps.push(format_manual_boot_step(config, &names, directory));
        }
        Platform::Vsphere | Platform::Aws | Platform::Gcp | Platform::Aro => {
            steps.push(arguments.format_terraform_apply());
            if !update.reinstalled_nodes.is_empty() {
                steps.push("for a replaced node whose name is unchanged, pass -replace=ADDRESS to terraform apply".to_owned());
            }
        }
    }
    if !joining_nodes.is_empty() {
        steps.push(format!("oc-upi wait --dir {directory} --for nodes"));
    }
    steps
}

/// The command that downloads this cluster's installer without a cluster file.
fn format_fetch_command(config: &ResolvedConfig) -> String {
    let mut command = format!("oc-upi fetch --release {}", config.release);
    if config.architecture() != Architecture::Amd64 {
        command += &format!(" --architecture {}", config.architecture().go_name());
    }
    if config.fips {
        command += " --fips";
    }
    command + " --boot-images none"
}

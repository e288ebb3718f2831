//! The script that installs each node from the live ISO, without network boot.

use std::net::IpAddr;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::install_arguments::{InstallSourceArguments, build_install_arguments};
use super::legacy;
use crate::base::file_set::{FileMode, FileSet};
use crate::base::template::{CompiledTemplate, template};
use crate::model::boot_paths::{
    BOOT_DIRECTORY, INSTALL_FUNCTIONS_PATH, INSTALL_SCRIPT_DIRECTORY, format_boot_url,
    get_node_config_path,
};
use crate::model::build_context::BuildContext;
use crate::model::install_plan::InstallPlan;
use crate::render::ignition::disk_guard::{format_plan_variables, render_guard_functions};
use crate::render::ignition::nodes::is_in_place_node;

#[derive(Serialize)]
struct ScriptVariables<'a> {
    fqdn: &'a str,
    addresses: &'a [IpAddr],
    plan_variables: String,
    /// The URL, path and hash of the node's config.
    url: Option<String>,
    path: String,
    hash: &'a str,
    network_arguments: &'a [String],
    persistent_arguments: &'a [String],
    functions: &'a str,
}

pub(super) struct InstallScriptRenderer<'a> {
    context: &'a BuildContext,
    template: CompiledTemplate,
    /// The shell functions that all scripts share, or the code that loads them.
    functions: String,
}

impl<'a> InstallScriptRenderer<'a> {
    /// With a boot server, also adds the file that the scripts load their functions from. Without
    /// one, each script contains them, so that it can be copied by itself.
    pub(crate) fn new(context: &'a BuildContext, files: &mut FileSet) -> Result<Self> {
        let mut functions = template!("boot/install-functions.sh")
            .render(json!({"guard_functions": render_guard_functions(context)?}))?;
        if let Some(url) = format_boot_url(&context.cluster, INSTALL_FUNCTIONS_PATH)
            && context.resolved.release.has_live_boot_images()
        {
            let header = "# shellcheck shell=sh disable=SC2154\n";
            let file = format!("{header}{functions}");
            functions = template!("boot/load-functions.sh").render(json!({
                "file_name": INSTALL_FUNCTIONS_PATH.rsplit('/').next(),
                "url": url,
                "sha256": hex::encode(Sha256::digest(&file)),
            }))?;
            files.add(format!("{BOOT_DIRECTORY}/{INSTALL_FUNCTIONS_PATH}"), FileMode::Public, file);
        }
        Ok(Self {
            context,
            template: CompiledTemplate::new(template!("boot/install.sh"))?,
            functions,
        })
    }

    /// Adds `install/NODE.sh`, which pins `config_hash`, the hash of the node's config.
    pub(crate) fn add_script(
        &self,
        files: &mut FileSet,
        plan: &InstallPlan,
        config_hash: &str,
    ) -> Result<()> {
        let node = plan.node;
        let config_path = get_node_config_path(node);
        let stem = format!("{BOOT_DIRECTORY}/{INSTALL_SCRIPT_DIRECTORY}/{}", node.name);
        if !self.context.resolved.release.has_live_boot_images() {
            let instructions = legacy::INSTRUCTIONS_TEMPLATE.render(json!({
                "fqdn": node.fqdn,
                "hash": config_hash,
                "source": InstallSourceArguments::new(self.context),
                "install_arguments": build_install_arguments(self.context, plan),
                "network_arguments": plan.network_arguments,
            }))?;
            files.add(stem + ".txt", FileMode::Public, instructions);
            return Ok(());
        }
        let script = if is_in_place_node(self.context, node) {
            template!("boot/make-iso.sh").render(json!({
                "fqdn": node.fqdn,
                "iso": format!("{}.iso", node.name),
                "path": config_path,
                "hash": config_hash,
                "network_arguments": plan.network_arguments,
            }))?
        } else {
            self.template.render(&ScriptVariables {
                fqdn: &node.fqdn,
                addresses: &node.addresses,
                plan_variables: format_plan_variables(plan),
                url: format_boot_url(&self.context.cluster, &config_path),
                path: config_path,
                hash: config_hash,
                network_arguments: &plan.network_arguments,
                persistent_arguments: &plan.persistent_arguments,
                functions: &self.functions,
            })?
        };
        files.add(stem + ".sh", FileMode::Executable, script);
        Ok(())
    }
}

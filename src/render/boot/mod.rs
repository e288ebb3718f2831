//! The files in `boot/`: node configs and, for bare metal, install scripts and network boot entries.

mod entries;
mod install_arguments;
mod install_scripts;
mod legacy;
mod live_iso;

use anyhow::Result;
pub(crate) use entries::render_local_boot_entry;
pub(crate) use live_iso::{LiveIsoContent, LiveIsoRenderer};

use self::entries::BootEntryRenderer;
use self::install_arguments::{
    format_shared_config_url, format_url_or_placeholder, get_live_config_path,
};
use self::install_scripts::InstallScriptRenderer;
use crate::base::file_set::{FileMode, FileSet};
use crate::base::parallel::map_in_parallel;
use crate::model::boot_paths::{
    BOOT_DIRECTORY, LIVE_CONFIG_PATH, get_node_config_path, uses_network_boot,
};
use crate::model::build_context::BuildContext;
use crate::model::cluster::{Node, Platform};
use crate::model::ignition::config::compute_ignition_hash;
use crate::model::install_plan::InstallPlan;
use crate::render::ignition::live_system::LiveSystemRenderer;
use crate::render::ignition::nodes::NodeConfigRenderer;

/// A smaller batch takes less time to render than to hand to a thread.
const NODES_PER_BATCH: usize = 32;

/// Renders all of `boot/` except bootstrap.ign.
pub(crate) fn render_boot_directory(context: &BuildContext) -> Result<FileSet> {
    let mut files = FileSet::default();
    let is_bare_metal = context.cluster.spec.platform == Platform::BareMetal;
    let renderer = NodeRenderer {
        configs: NodeConfigRenderer::new(context)?,
        scripts: is_bare_metal
            .then(|| InstallScriptRenderer::new(context, &mut files))
            .transpose()?,
        network_boot: uses_network_boot(&context.cluster)
            .then(|| NetworkBootRenderer::new(context, &mut files))
            .transpose()?,
    };
    let batches: Vec<_> = context.cluster.inventory.nodes.chunks(NODES_PER_BATCH).collect();
    for batch_files in map_in_parallel(&batches, |nodes| renderer.render_files(nodes)) {
        files.merge(batch_files?);
    }
    Ok(files)
}

struct NodeRenderer<'a> {
    configs: NodeConfigRenderer<'a>,
    scripts: Option<InstallScriptRenderer<'a>>,
    network_boot: Option<NetworkBootRenderer<'a>>,
}

impl NodeRenderer<'_> {
    fn render_files(&self, nodes: &[Node]) -> Result<FileSet> {
        let mut files = FileSet::default();
        for node in nodes {
            let Some(config) = self.configs.render_config(node)? else { continue };
            let config = serde_json::to_vec(&config)?;
            if let Some(scripts) = &self.scripts {
                let plan = self.configs.plan_install(node)?;
                let config_hash = compute_ignition_hash(&config);
                scripts.add_script(&mut files, &plan, &config_hash)?;
                if let Some(network_boot) = &self.network_boot {
                    network_boot.add_node_files(&mut files, &plan, &config_hash)?;
                }
            }
            let path = format!("{BOOT_DIRECTORY}/{}", get_node_config_path(node));
            files.add(path, FileMode::Private, config);
        }
        Ok(files)
    }
}

struct NetworkBootRenderer<'a> {
    context: &'a BuildContext,
    entries: BootEntryRenderer<'a>,
    live_system: LiveSystemRenderer<'a>,
}

impl<'a> NetworkBootRenderer<'a> {
    /// Also adds the files that all nodes share.
    fn new(context: &'a BuildContext, files: &mut FileSet) -> Result<Self> {
        let entries = BootEntryRenderer::new(context)?;
        entries.add_default_configs(files)?;
        let live_system = LiveSystemRenderer::new(context)?;
        if context.resolved.release.has_live_boot_images() {
            let path = format!("{BOOT_DIRECTORY}/{LIVE_CONFIG_PATH}");
            files.add(path, FileMode::Public, live_system.render_shared_config()?.to_string());
        }
        Ok(Self { context, entries, live_system })
    }

    fn add_node_files(
        &self,
        files: &mut FileSet,
        plan: &InstallPlan,
        config_hash: &str,
    ) -> Result<()> {
        if let Some(path) = get_live_config_path(self.context, plan) {
            let config = self.live_system.render_network_boot_config(
                plan,
                &format_shared_config_url(self.context, plan.node),
                &format_url_or_placeholder(self.context, &get_node_config_path(plan.node)),
                config_hash,
            );
            files.add(format!("{BOOT_DIRECTORY}/{path}"), FileMode::Public, config.to_string());
        }
        self.entries.add_node_entries(files, plan)
    }
}

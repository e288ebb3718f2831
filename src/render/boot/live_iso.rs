//! What turns the release's live ISO into one that installs a node.

use anyhow::{Context, Result, ensure};

use crate::model::build_context::BuildContext;
use crate::model::cluster::{Node, Platform};
use crate::model::ignition::config::IgnitionConfig;
use crate::model::install_plan::InstallPlan;
use crate::model::release::Release;
use crate::render::ignition::live_system::LiveSystemRenderer;
use crate::render::ignition::nodes::{NodeConfigRenderer, is_in_place_node};

pub(crate) struct LiveIsoContent {
    /// The Ignition config of the live system.
    pub live_config: String,
    /// The file name and text of each NetworkManager keyfile.
    pub keyfiles: Vec<(String, String)>,
    /// Appended to the image's defaults. They specify the same network as `keyfiles`.
    pub kernel_arguments: Vec<String>,
}

pub(crate) struct LiveIsoRenderer<'a> {
    context: &'a BuildContext,
    node_configs: NodeConfigRenderer<'a>,
    live_system: LiveSystemRenderer<'a>,
}

impl<'a> LiveIsoRenderer<'a> {
    pub(crate) fn new(context: &'a BuildContext) -> Result<Self> {
        let platform = context.cluster.spec.platform;
        ensure!(
            platform == Platform::BareMetal,
            "ISOs install bare-metal nodes, but `platform` is {}; create the machines with the \
             files in infra/",
            platform.name()
        );
        let release = &context.resolved.release;
        ensure!(
            release.has_installer_config(),
            "self-installing ISOs need release {} or later, not {release}; use the nodes' files \
             in boot/install/ with the release's own ISO",
            Release::find_first_version(Release::has_installer_config)
        );
        Ok(Self {
            context,
            node_configs: NodeConfigRenderer::new(context)?,
            live_system: LiveSystemRenderer::new(context)?,
        })
    }

    /// `node_config` is the content of the node's file in `boot/nodes/`.
    pub(crate) fn render_content(&self, node: &Node, node_config: &[u8]) -> Result<LiveIsoContent> {
        let plan = self.node_configs.plan_install(node)?;
        self.ensure_unattended_install(&plan)?;
        let mut config = IgnitionConfig::parse(node_config).with_context(|| {
            format!("parsing the Ignition config of node {}; run `oc-upi build`", node.name)
        })?;
        config.compress_merged_configs();
        let mut live_config = config.into_value().to_string();
        let keyfiles = self.node_configs.render_keyfiles(node)?;
        if !is_in_place_node(self.context, node) {
            let has_keyfiles = !keyfiles.is_empty();
            live_config = self
                .live_system
                .render_iso_config(&plan, live_config.as_bytes(), has_keyfiles)?
                .to_string();
        }
        Ok(LiveIsoContent { live_config, keyfiles, kernel_arguments: plan.network_arguments })
    }

    fn ensure_unattended_install(&self, plan: &InstallPlan) -> Result<()> {
        let name = &plan.node.name;
        ensure!(
            plan.has_install_disk(),
            "node {name} has no `disk`, and an ISO never selects one by itself; set `disk` on the \
             node or in `nodeDefaults`, and run `oc-upi build`"
        );
        ensure!(
            plan.node.mac.is_some() || self.has_unique_disk_id(plan.node),
            "node {name} has no `mac`, so its ISO would erase any machine that boots it; set \
             `mac`, or a `disk.wwn` or `disk.serialNumber` that only this node has, and run \
             `oc-upi build`"
        );
        Ok(())
    }

    fn has_unique_disk_id(&self, node: &Node) -> bool {
        let Some(id) = node.settings.storage.find_disk_id() else { return false };
        let nodes = self.context.cluster.inventory.nodes.iter();
        nodes.filter(|other| other.settings.storage.find_disk_id().as_ref() == Some(&id)).count()
            == 1
    }
}

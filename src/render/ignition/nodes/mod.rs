//! Each node's config in `boot/nodes/`: its role's pointer config, its host name,
//! network, disks and files.

mod bootstrap;
mod legacy;
mod storage;

use anyhow::{Context, Result, ensure};
pub(crate) use bootstrap::{
    contains_secret, has_secret_files, is_in_place_node, render_bootstrap_pointer,
    render_config_pointer, runs_bootstrap,
};
use serde_json::{Value, json};

use super::live_system::LiveSystemRenderer;
use crate::base::yaml;
use crate::model::build_context::BuildContext;
use crate::model::cluster::{Node, Platform, Role};
use crate::model::ignition::config::IgnitionConfig;
use crate::model::ignition::machine_config::build_machine_config;
use crate::model::install_plan::InstallPlan;
use crate::render::node_network::{
    KEYFILE_FORMAT, NetworkProfileRenderer, NodeNetworkResolver, render_network_arguments,
};

/// Renders configs and kernel arguments. It compiles templates, so use one for all nodes.
pub(crate) struct NodeConfigRenderer<'a> {
    context: &'a BuildContext,
    networks: NodeNetworkResolver<'a>,
    profiles: NetworkProfileRenderer,
}

impl<'a> NodeConfigRenderer<'a> {
    pub(crate) fn new(context: &'a BuildContext) -> Result<Self> {
        let is_legacy = IgnitionConfig::new(&context.resolved.release).is_spec_2();
        let profile_format = if is_legacy { legacy::IFCFG_FORMAT } else { KEYFILE_FORMAT };
        Ok(Self {
            context,
            networks: NodeNetworkResolver::new(context),
            profiles: NetworkProfileRenderer::new(profile_format)?,
        })
    }

    /// The node's config; `to_string()` gives the bytes of its file.
    ///
    /// The bootstrap node has none in a cloud, which uses [`render_bootstrap_pointer`], nor while
    /// there is neither a boot server to refer to nor a bootstrap.ign to embed.
    pub(crate) fn render_config(&self, node: &Node) -> Result<Option<Value>> {
        let Some(mut config) = self.build_base_config(node)? else { return Ok(None) };
        // A cloud provides the host name and the network.
        if self.context.cluster.spec.platform.is_on_premises() {
            self.add_identity(&mut config, node);
            self.profiles.add_profiles(&mut config, self.networks.resolve_network(node)?)?;
            if is_in_place_node(self.context, node) {
                let plan = self.plan_install(node)?;
                self.add_in_place_machine_config(&mut config, &plan)?;
                LiveSystemRenderer::new(self.context)?.add_in_place_guard(&mut config, &plan)?;
            } else {
                self.add_node_settings(&mut config, node)?;
                self.add_persistent_arguments(&mut config, node)?;
            }
        }
        Ok(Some(config.into_value()))
    }

    /// The arguments that configure the node's network in the initramfs, where Ignition runs.
    /// None contains a space or a quote.
    pub(crate) fn render_kernel_arguments(&self, node: &Node) -> Result<Vec<String>> {
        Ok(render_network_arguments(&self.networks.resolve_network(node)?, node.host_name()))
    }

    pub(crate) fn plan_install<'b>(&'b self, node: &'b Node) -> Result<InstallPlan<'b>> {
        let arguments = self.render_kernel_arguments(node)?;
        Ok(InstallPlan::new(node, &self.context.resolved, &self.context.pools, arguments))
    }

    /// The file name and text of each keyfile of the node's network.
    pub(crate) fn render_keyfiles(&self, node: &Node) -> Result<Vec<(String, String)>> {
        self.profiles.render_profiles(self.networks.resolve_network(node)?)
    }

    fn build_base_config(&self, node: &Node) -> Result<Option<IgnitionConfig>> {
        let identity = &self.context.identity;
        let pointer = match node.role {
            Role::Master if !identity.bootstraps_in_place => &identity.master_ign,
            Role::Master | Role::Bootstrap => {
                return bootstrap::build_bootstrap_base_config(self.context);
            }
            Role::Worker => &identity.worker_ign,
            Role::Arbiter => identity.arbiter_ign.as_ref().with_context(|| {
                format!("node {} is an arbiter, but the installer wrote no arbiter.ign", node.name)
            })?,
        };
        let config = IgnitionConfig::parse(pointer);
        config.map(Some).with_context(|| format!("reading {}.ign", node.role.name()))
    }

    fn add_identity(&self, config: &mut IgnitionConfig, node: &Node) {
        config.add_file("/etc/hostname", 0o644, format!("{}\n", node.host_name()));
        // Without the hint, a node with two interfaces may register the address of either.
        if node.role != Role::Bootstrap
            && let Some(subnet) = self.networks.find_primary_subnet(node)
        {
            let hint = format!("KUBELET_NODEIP_HINT={}\n", subnet.network());
            config.add_file("/etc/default/nodeip-configuration", 0o644, hint);
        }
    }

    /// Adds the node's disks and `files`, after the generated files.
    fn add_node_settings(&self, config: &mut IgnitionConfig, node: &Node) -> Result<()> {
        storage::add_storage(config, self.context, node);
        for file in self.context.node_files.get_files(&self.context.cluster, node)? {
            ensure!(
                !config.has_file(&file.path),
                "`files` of node {} has {}, which is generated from the node's other settings; \
                 remove it, or use another path",
                node.name,
                file.path
            );
            config.add_file(&file.path, file.mode, &file.contents);
        }
        Ok(())
    }

    /// Of the live system's files, only the network profiles are copied to the disk. The rest gets
    /// there as a MachineConfig, in the directory from which bootkube reads manifests.
    fn add_in_place_machine_config(
        &self,
        live_config: &mut IgnitionConfig,
        plan: &InstallPlan,
    ) -> Result<()> {
        let mut installed_config = IgnitionConfig::new(&self.context.resolved.release);
        self.add_identity(&mut installed_config, plan.node);
        self.add_node_settings(&mut installed_config, plan.node)?;
        let mut spec = json!({"config": installed_config.into_value()});
        if !plan.persistent_arguments.is_empty() {
            spec["kernelArguments"] = json!(plan.persistent_arguments);
        }
        let name = "99-master-host-identity";
        let manifest = build_machine_config("master", name, spec);
        let path = format!("/opt/openshift/openshift/{name}.yaml");
        live_config.add_file(&path, 0o600, yaml::to_string(&manifest));
        Ok(())
    }

    /// On bare metal, coreos-installer adds the arguments instead, which saves a reboot.
    fn add_persistent_arguments(&self, config: &mut IgnitionConfig, node: &Node) -> Result<()> {
        let needs_ignition = match self.context.cluster.spec.platform {
            Platform::Vsphere => self.context.resolved.release.has_installer_config(),
            Platform::BareMetal | Platform::Aws | Platform::Gcp | Platform::Aro => false,
        };
        if needs_ignition {
            for argument in &self.plan_install(node)?.persistent_arguments {
                config.add_kernel_argument(argument);
            }
        }
        Ok(())
    }
}

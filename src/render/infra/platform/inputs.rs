//! What the modules that create machines are rendered from.

use anyhow::{Context, Result};

use crate::model::build_context::BuildContext;
use crate::model::cluster::{Node, Role};
use crate::model::install_config::ResolvedConfig;

pub(crate) struct ModuleInputs<'a> {
    pub context: &'a BuildContext,
    pub config: &'a ResolvedConfig,
}

impl<'a> ModuleInputs<'a> {
    pub(crate) fn new(context: &'a BuildContext) -> Self {
        Self { context, config: &context.resolved }
    }

    pub(crate) fn infra_id(&self) -> &'a str {
        &self.context.identity.infra_id
    }

    /// In the order of creation: the bootstrap node, the masters, the workers.
    pub(crate) fn iter_nodes(&self) -> impl Iterator<Item = &'a Node> + use<'a> {
        let inventory = &self.context.cluster.inventory;
        [Role::Bootstrap, Role::Master, Role::Worker]
            .into_iter()
            .flat_map(|role| inventory.iter_role(role))
    }

    pub(crate) fn get_placement(&self, node: &Node) -> Result<&str> {
        let placement = self.context.placements.get(&node.name).map(String::as_str);
        placement.with_context(|| format!("node {} has no zone or failure domain", node.name))
    }
}

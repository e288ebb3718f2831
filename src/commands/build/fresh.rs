//! What `--fresh` destroys.

use std::path::PathBuf;

use super::installation::list_installed_nodes;
use super::stored;
use super::workspace::Workspace;
use crate::store::install_dir::Stage;
use crate::store::terraform_state::{TerraformState, find_bootstrap_override};

/// The consequences of replacing the cluster that a directory describes.
pub(crate) struct FreshImpact {
    /// The nodes that are known to be installed, and will be erased.
    pub installed_nodes: Vec<String>,
    pub terraform: TerraformState,
    /// The user's Terraform file that sets `bootstrap = false`.
    pub bootstrap_override: Option<PathBuf>,
}

/// `None` if nothing can have been installed from the directory.
pub(super) fn assess_fresh_impact(workspace: &Workspace) -> Option<FreshImpact> {
    let terraform = TerraformState::read(workspace.root);
    if workspace.before.detect_stage() != Stage::Sealed && !terraform.may_have_resources() {
        return None;
    }
    // A corrupt stored cluster file must not prevent starting over.
    let cluster =
        stored::load_cluster(&workspace.before, &workspace.options.environment).ok().flatten();
    let installed_nodes =
        cluster.map(|cluster| list_installed_nodes(workspace, &cluster.inventory));
    Some(FreshImpact {
        installed_nodes: installed_nodes.unwrap_or_default(),
        terraform,
        bootstrap_override: find_bootstrap_override(workspace.root),
    })
}

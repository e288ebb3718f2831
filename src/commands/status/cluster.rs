//! An install directory's cluster, with everything that shows how far its install has come.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::lookup_host;
use tokio::time::timeout;

use crate::base::environment::Environment;
use crate::base::paths;
use crate::commands::build::require_install_directory;
use crate::commands::build::stored::load_stored_build;
use crate::model::build_context::BuildContext;
use crate::model::cluster::{Node, Role};
use crate::model::cluster_status::{JoinedNodes, NodePhase};
use crate::model::csr::NodeIdentities;
use crate::model::topology::records::FrontendAddresses;
use crate::net::kubernetes::KubernetesClient;
use crate::store::deploy_state::DeployState;
use crate::store::install_state::InstallState;
use crate::store::kubeconfig::Kubeconfig;
use crate::store::terraform_state::TerraformState;

const DNS_TIMEOUT: Duration = Duration::from_secs(2);

/// The options that select a cluster.
pub(crate) struct ClusterLocation {
    pub install_directory: PathBuf,
    /// The default is the install directory's.
    pub kubeconfig: Option<PathBuf>,
    pub environment: Environment,
}

pub(crate) struct ObservedCluster {
    pub root: PathBuf,
    pub kubeconfig_path: PathBuf,
    pub environment: Environment,
    pub context: BuildContext,
    pub identities: NodeIdentities,
    pub install_state: InstallState,
    pub deploy_state: DeployState,
}

impl ObservedCluster {
    pub(crate) fn load_directory(location: ClusterLocation) -> Result<Self> {
        let ClusterLocation { install_directory: root, kubeconfig, environment } = location;
        require_install_directory(&root, "build")?;
        let (context, _) = load_stored_build(&root, &environment)?;
        Ok(Self {
            kubeconfig_path: kubeconfig.unwrap_or_else(|| root.join(paths::KUBECONFIG)),
            identities: NodeIdentities::new(&context, &TerraformState::read(&root).node_addresses),
            install_state: InstallState::for_build(&root, &context, &environment),
            deploy_state: DeployState::new(&root, &context.identity.cluster_id),
            root,
            environment,
            context,
        })
    }

    pub(crate) fn list_nodes(&self) -> &[Node] {
        &self.context.cluster.inventory.nodes
    }

    /// Sends no request to the API server.
    pub(crate) async fn create_client(&self) -> Result<KubernetesClient> {
        let describe_action = || describe_kubeconfig_use(&self.kubeconfig_path);
        let kubeconfig = Kubeconfig::read(&self.kubeconfig_path)
            .with_context(|| format!("{}; --kubeconfig selects another", describe_action()))?;
        let endpoint =
            kubeconfig.resolve_endpoint(&self.environment).with_context(describe_action)?;
        // A helper often runs the cluster's DNS server without using it itself.
        let cluster = &self.context.cluster;
        let api_host = format!("api.{}", cluster.domain());
        let lacks_record =
            endpoint.server.host_str() == Some(&api_host) && !is_resolvable(&api_host).await;
        let addresses =
            if lacks_record { FrontendAddresses::from_cluster(cluster).api } else { &[] };
        KubernetesClient::new(endpoint, addresses).with_context(describe_action)
    }

    /// The last phase that `node` has completed.
    pub(crate) fn get_node_phase(&self, node: &Node, joined: &JoinedNodes) -> NodePhase {
        if node.role == Role::Bootstrap && self.deploy_state.is_bootstrap_removed() {
            return NodePhase::Removed;
        }
        if let Some(phase) = joined.get_phase(&node.name) {
            return phase;
        }
        let events = self.install_state.get_events(node);
        // A node is marked once it has its config, and reports later that the disk is written.
        let is_writing_disk = events.config_fetched.is_some()
            && events.install_reported.is_none()
            && self.context.resolved.release.has_live_boot_images();
        if self.install_state.is_installed(node) && !is_writing_disk {
            NodePhase::Installed
        } else if events.config_fetched.is_some() {
            NodePhase::ConfigFetched
        } else if events.media_read.is_some() {
            NodePhase::MediaRead
        } else if self.deploy_state.read_boot_record(node).is_some() {
            NodePhase::Powered
        } else {
            NodePhase::Pending
        }
    }
}

fn describe_kubeconfig_use(path: &Path) -> String {
    format!("loading kubeconfig {}", path.display())
}

async fn is_resolvable(host: &str) -> bool {
    matches!(timeout(DNS_TIMEOUT, lookup_host((host, 0))).await, Ok(Ok(_)))
}

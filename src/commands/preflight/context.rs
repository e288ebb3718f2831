//! The read-only inputs of the probes.

use std::fmt;
use std::str::FromStr;

use anyhow::Result;

use super::client::resolver::NodeResolver;
use super::client::route::NodeClient;
use super::client::trust::TrustStore;
use crate::base::format::format_host_port;
use crate::model::build_context::BuildContext;
use crate::model::cluster::Cluster;
use crate::model::cluster::schema::format;
use crate::model::install_config::{InstallConfig, ResolvedConfig};
use crate::model::topology::servers::{
    ExternalServer, ExternalService, list_external_servers, parse_host_and_port,
};
use crate::model::topology::subnets::MachineSubnets;

pub(crate) struct ProbeContext<'a> {
    pub cluster: &'a Cluster,
    pub config: &'a ResolvedConfig,
    /// The build in `--dir`.
    pub build: Option<&'a BuildContext>,
    pub servers: Vec<ExternalServer<'a>>,
    pub subnets: MachineSubnets<'a>,
    pub client: NodeClient,
}

impl<'a> ProbeContext<'a> {
    /// `config_tree` gives the servers their source locations.
    pub(crate) fn new(
        cluster: &'a Cluster,
        config_tree: &'a InstallConfig,
        config: &'a ResolvedConfig,
        build: Option<&'a BuildContext>,
    ) -> Result<Self> {
        let subnets = MachineSubnets::new(cluster, config);
        let client = NodeClient {
            resolver: NodeResolver::new(&cluster.spec.network.dns, &subnets.all)?,
            trust_store: TrustStore::for_nodes(config.additional_trust_bundle.as_deref())?,
        };
        let servers = list_external_servers(cluster, config_tree);
        Ok(Self { cluster, config, build, servers, subnets, client })
    }

    pub(crate) fn iter_servers(
        &self,
        service: ExternalService,
    ) -> impl Iterator<Item = &ExternalServer<'a>> {
        self.servers.iter().filter(move |server| server.service == service)
    }

    /// The URL of the proxy through which nodes reach `server`.
    pub(crate) fn select_proxy(&self, server: &ExternalServer) -> Option<&str> {
        server.select_proxy(self.cluster, self.config)
    }

    pub(crate) fn has_https_proxy(&self) -> bool {
        self.config.proxy.as_ref().is_some_and(|proxy| proxy.https_proxy.is_some())
    }
}

/// The host and port of a TLS server.
#[derive(Clone)]
pub(crate) struct TlsEndpoint {
    pub(super) host: String,
    pub(super) port: u16,
}

impl FromStr for TlsEndpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = format!("https://{}", format::normalize_text("registry", text)?);
        let (host, port) = parse_host_and_port(&url).ok_or("expected HOST or HOST:PORT")?;
        Ok(Self { host, port })
    }
}

impl fmt::Display for TlsEndpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format_host_port(&self.host, self.port))
    }
}

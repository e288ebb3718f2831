//! The servers outside the cluster that nodes depend on.

use std::collections::HashSet;

use url::Url;

use crate::base::yaml::Field;
use crate::model::cluster::Cluster;
use crate::model::cluster::schema::format;
use crate::model::install_config::{InstallConfig, ResolvedConfig};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum ExternalService {
    Dns,
    Ntp,
    Boot,
    Proxy,
    Mirror,
    Vcenter,
    Tang,
}

impl ExternalService {
    pub(crate) fn display_name(self) -> &'static str {
        match self {
            Self::Dns => "DNS server",
            Self::Ntp => "NTP server",
            Self::Boot => "boot server",
            Self::Proxy => "proxy",
            Self::Mirror => "mirror",
            Self::Vcenter => "vCenter",
            Self::Tang => "Tang server",
        }
    }

    pub(crate) fn list_protocols(self) -> &'static [&'static str] {
        match self {
            Self::Dns => &["UDP", "TCP"],
            Self::Ntp => &["UDP"],
            Self::Boot | Self::Proxy | Self::Mirror | Self::Vcenter | Self::Tang => &["TCP"],
        }
    }
}

#[derive(Clone)]
pub(crate) struct ExternalServer<'a> {
    pub service: ExternalService,
    /// A DNS name, or an address without brackets.
    pub host: String,
    pub port: u16,
    /// The field that specifies it.
    pub field: Field<'a>,
}

/// Each server once, with the first field that specifies it.
pub(crate) fn list_external_servers<'a>(
    cluster: &'a Cluster,
    config: &'a InstallConfig,
) -> Vec<ExternalServer<'a>> {
    let mut servers = Vec::new();
    for (service, path, port) in
        [(ExternalService::Dns, "network.dns", 53), (ExternalService::Ntp, "network.ntp", 123)]
    {
        let fields = cluster.get_field(path).iter_items();
        servers.extend(fields.map(|field| ExternalServer::from_host(service, field, port)));
    }
    for (service, field) in [
        (ExternalService::Boot, cluster.get_field("bootServer")),
        (ExternalService::Proxy, config.get_field("proxy.httpsProxy")),
        (ExternalService::Proxy, config.get_field("proxy.httpProxy")),
    ] {
        servers.push(ExternalServer::from_url(service, field.as_text(), field.clone()));
    }
    for field in config.mirror_rules().flat_map(|rule| rule.get_child("mirrors").iter_items()) {
        let url = format!("https://{}", field.as_text());
        servers.push(ExternalServer::from_url(ExternalService::Mirror, &url, field));
    }
    let vsphere = config.get_field("platform.vsphere");
    for vcenter in vsphere.get_child("vcenters").iter_items() {
        let port = vcenter.get_child("port").as_i64().and_then(|port| u16::try_from(port).ok());
        let port = port.filter(|port| *port != 0).unwrap_or(443);
        servers.push(ExternalServer::from_host(
            ExternalService::Vcenter,
            vcenter.get_child("server"),
            port,
        ));
    }
    servers.push(ExternalServer::from_host(
        ExternalService::Vcenter,
        vsphere.get_child("vCenter"),
        443,
    ));
    servers.extend(list_node_tang_servers(cluster));

    let mut seen = HashSet::new();
    (servers.into_iter().flatten()).filter(|server| seen.insert(server.get_key())).collect()
}

fn list_node_tang_servers(cluster: &Cluster) -> Vec<Option<ExternalServer<'_>>> {
    let mut seen_urls = HashSet::new();
    let mut servers = Vec::new();
    for node in &cluster.inventory.nodes {
        for (index, tang) in node.settings.storage.tang_servers().iter().enumerate() {
            if seen_urls.insert(&tang.url) {
                let field = cluster.get_node_field(node, &format!("encryption.tang[{index}].url"));
                servers.push(ExternalServer::from_url(ExternalService::Tang, &tang.url, field));
            }
        }
    }
    servers
}

/// Adds the Tang servers of the user's MachineConfigs, unless `servers` has them.
pub(crate) fn add_tang_servers<'a, 'u>(
    servers: &mut Vec<ExternalServer<'a>>,
    cluster: &'a Cluster,
    urls: impl IntoIterator<Item = &'u str>,
) {
    for url in urls {
        let tang =
            ExternalServer::from_url(ExternalService::Tang, url, cluster.get_field("manifests"));
        let is_new =
            |tang: &ExternalServer| servers.iter().all(|server| server.get_key() != tang.get_key());
        let new_server = tang.filter(is_new);
        servers.extend(new_server);
    }
}

impl<'a> ExternalServer<'a> {
    fn get_key(&self) -> (ExternalService, String, u16) {
        (self.service, self.host.clone(), self.port)
    }

    /// `None` unless `host` is a DNS name or an address: `installConfig` may contain any text.
    fn new(service: ExternalService, host: &str, port: u16, field: Field<'a>) -> Option<Self> {
        Some(Self { service, host: format::normalize_text("host", host).ok()?, port, field })
    }

    /// The URL of the proxy through which nodes reach the server.
    pub(crate) fn select_proxy<'c>(
        &self,
        cluster: &Cluster,
        config: &'c ResolvedConfig,
    ) -> Option<&'c str> {
        let scheme = match self.service {
            ExternalService::Mirror | ExternalService::Vcenter => "https",
            ExternalService::Boot => cluster.spec.boot_server.as_ref()?.scheme(),
            ExternalService::Dns
            | ExternalService::Ntp
            | ExternalService::Proxy
            | ExternalService::Tang => return None,
        };
        config.select_proxy(scheme, &self.host)
    }

    fn from_host(service: ExternalService, field: Field<'a>, port: u16) -> Option<Self> {
        Self::new(service, field.as_text(), port, field.clone())
    }

    fn from_url(service: ExternalService, url: &str, field: Field<'a>) -> Option<Self> {
        let (host, port) = parse_host_and_port(url)?;
        Self::new(service, &host, port, field)
    }
}

/// The host, without brackets, and the port of a URL.
pub(crate) fn parse_host_and_port(url: &str) -> Option<(String, u16)> {
    let url = Url::parse(url).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']).trim_end_matches('.');
    Some((host.to_owned(), url.port_or_known_default()?))
}

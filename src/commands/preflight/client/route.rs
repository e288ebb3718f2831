//! The route from a node to a server: to the address that its DNS returns, or through its proxy.

use std::net::IpAddr;

use anyhow::{Context, Result};

use super::resolver::NodeResolver;
use super::socket::connect_tcp;
use super::tls::perform_handshake;
use super::trust::{CertificateChain, TrustStore};
use super::tunnel::ProxyEndpoint;
use crate::net::http::{HttpSettings, ProxySettings, RetryPolicy};

/// The nodes' view of the network.
pub(crate) struct NodeClient {
    pub resolver: NodeResolver,
    pub trust_store: TrustStore,
}

pub(crate) struct Route<'a> {
    trust_store: &'a TrustStore,
    host: &'a str,
    port: u16,
    first_hop: FirstHop,
}

enum FirstHop {
    Server(Vec<IpAddr>),
    Proxy(ProxyEndpoint),
}

impl NodeClient {
    /// Fails if the first hop, which is the proxy if there is one, does not resolve.
    pub(crate) async fn find_route<'a>(
        &'a self,
        host: &'a str,
        port: u16,
        proxy_url: Option<&str>,
    ) -> Result<Route<'a>> {
        let first_hop = match proxy_url {
            Some(url) => FirstHop::Proxy(ProxyEndpoint::resolve_url(url, &self.resolver).await?),
            None => FirstHop::Server(self.resolver.resolve_host(host).await?),
        };
        Ok(Route { trust_store: &self.trust_store, host, port, first_hop })
    }
}

impl Route<'_> {
    pub(crate) async fn read_certificate_chain(&self) -> Result<CertificateChain> {
        let connection = match &self.first_hop {
            FirstHop::Server(addresses) => connect_tcp(addresses, self.port).await?,
            FirstHop::Proxy(proxy) => {
                let context = || format!("through the proxy {}", proxy.host);
                let connection =
                    proxy.open_connection(self.trust_store).await.with_context(context)?;
                proxy.open_tunnel(connection, self.host, self.port).await.with_context(context)?
            }
        };
        Ok(perform_handshake(connection, self.host).await?.chain)
    }

    /// For an HTTP client that takes only this route, trusts what nodes trust, and never retries.
    pub(crate) fn to_http_settings(&self, stall_timeout: u32) -> HttpSettings {
        let host = self.host.to_owned();
        let (proxy_url, allowed_hosts) = match &self.first_hop {
            FirstHop::Server(addresses) => (None, vec![(host, addresses.clone())]),
            FirstHop::Proxy(proxy) => (
                Some(proxy.url.to_string()),
                vec![(host, Vec::new()), (proxy.host.clone(), proxy.addresses.clone())],
            ),
        };
        HttpSettings {
            ignores_local_cas: true,
            cas: self.trust_store.to_pems(),
            proxies: ProxySettings::from_url(proxy_url),
            retry_policy: RetryPolicy { retries: 0, stall_timeout },
            hosts: Some(allowed_hosts.into_iter().collect()),
        }
    }
}

//! The proxy: whether it accepts the credentials, opens tunnels, and intercepts TLS.

use futures_util::future::join_all;

use super::public_hosts::read_chain_directly;
use super::server::{CERTIFICATE, describe_server, get_certificate_severity, report_unreachable};
use crate::base::diagnostics::{Severity, rules};
use crate::base::format::sanitize_text;
use crate::commands::preflight::client::socket::Connection;
use crate::commands::preflight::client::tls::perform_handshake;
use crate::commands::preflight::client::trust::{CertificateChain, CertificateError, TrustStore};
use crate::commands::preflight::client::tunnel::{ProxyEndpoint, TunnelError};
use crate::commands::preflight::context::{ProbeContext, TlsEndpoint};
use crate::commands::preflight::report::{Check, ProbeReport};
use crate::model::topology::servers::{ExternalServer, ExternalService};

rules! {
    LOGIN = "proxy-login": "The proxy requires credentials, or rejects those in its URL.";
    BLOCKS = "proxy-blocks": "The proxy does not open a tunnel to a `--through-proxy` host.";
    INTERCEPTS = "proxy-resigns-tls": "The proxy intercepts TLS with certificates from a CA that is not in the trust bundle.";
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TunnelPurpose {
    /// Nodes must reach the target, which has a certificate from a public CA.
    PublicHost,
    /// The target is the mirror or vCenter. The proxy may have no route to it.
    InternalServer { is_proxied: bool },
    /// Only tests the credentials.
    Authentication,
}

struct TunnelProbe<'a> {
    context: &'a ProbeContext<'a>,
    proxy: &'a ExternalServer<'a>,
    target: TlsEndpoint,
    purpose: TunnelPurpose,
}

pub(crate) async fn probe_proxies(
    context: &ProbeContext<'_>,
    public_hosts: &[TlsEndpoint],
) -> ProbeReport {
    let mut probes = Vec::new();
    for proxy in context.iter_servers(ExternalService::Proxy) {
        for (target, purpose) in select_targets(context, proxy, public_hosts) {
            probes.push(TunnelProbe { context, proxy, target, purpose });
        }
    }
    let reports = join_all(probes.iter().map(TunnelProbe::probe_tunnel)).await;
    let mut report: ProbeReport = reports.into_iter().collect();
    report.remove_duplicates();
    if context.has_https_proxy() && public_hosts.is_empty() {
        report.add_untested(
            Check::PublicHost,
            "whether the proxy reaches the internet and intercepts TLS there",
            "no public host is specified; pass --through-proxy quay.io",
        );
    }
    report
}

/// Only hosts that the user specified, on the command line or in the cluster file.
fn select_targets(
    context: &ProbeContext,
    proxy: &ExternalServer,
    public_hosts: &[TlsEndpoint],
) -> Vec<(TlsEndpoint, TunnelPurpose)> {
    let https_proxy = context.config.proxy.as_ref().and_then(|proxy| proxy.https_proxy.as_deref());
    let is_https_proxy = https_proxy == Some(proxy.field.as_text());
    if is_https_proxy && !public_hosts.is_empty() {
        return public_hosts.iter().map(|host| (host.clone(), TunnelPurpose::PublicHost)).collect();
    }
    let mut internal_servers = context
        .iter_servers(ExternalService::Mirror)
        .chain(context.iter_servers(ExternalService::Vcenter));
    if is_https_proxy && let Some(server) = internal_servers.next() {
        let target = TlsEndpoint { host: server.host.clone(), port: server.port };
        let is_proxied = context.select_proxy(server).is_some();
        return vec![(target, TunnelPurpose::InternalServer { is_proxied })];
    }
    let api = TlsEndpoint { host: format!("api.{}", context.cluster.domain()), port: 443 };
    vec![(api, TunnelPurpose::Authentication)]
}

impl TunnelProbe<'_> {
    async fn probe_tunnel(&self) -> ProbeReport {
        let mut report = ProbeReport::default();
        let Some(tunnel) = self.open_tunnel(&mut report).await else { return report };
        if self.purpose == TunnelPurpose::Authentication {
            let subject = format!("{} opens a tunnel", describe_server(self.proxy));
            report.add_passed(Check::ProxyTunnel, subject);
            return report;
        }
        let (handshake, direct_chain) =
            tokio::join!(perform_handshake(tunnel, &self.target.host), self.read_direct_chain());
        match handshake {
            Ok(handshake) => self.check_interception(&handshake.chain, direct_chain, &mut report),
            Err(error) => self.report_blocked(&error, &mut report),
        }
        report
    }

    async fn open_tunnel(&self, report: &mut ProbeReport) -> Option<Connection> {
        let client = &self.context.client;
        let name = describe_server(self.proxy);
        let endpoint = ProxyEndpoint::resolve_url(self.proxy.field.as_text(), &client.resolver)
            .await
            .inspect_err(|error| report.add_untested(Check::ProxyConnection, &name, error))
            .ok()?;
        let connection = endpoint
            .open_connection(&client.trust_store)
            .await
            .inspect_err(|error| report_unreachable(self.proxy, error, report))
            .ok()?;
        let error =
            match endpoint.open_tunnel(connection, &self.target.host, self.target.port).await {
                Ok(tunnel) => return Some(tunnel),
                Err(error) => error,
            };
        match error.downcast_ref() {
            // tinyproxy responds to wrong credentials with 401.
            Some(TunnelError::Status(status)) if matches!(status.as_u16(), 401 | 407) => {
                let problem = if endpoint.has_credentials() {
                    "rejected the credentials in its URL"
                } else {
                    "requires credentials"
                };
                let message = format!("{name} {problem} (HTTP {})", status.as_u16());
                let help = "put USER:PASSWORD@ in the proxy URL, percent-encoded; nodes support \
                            neither NTLM nor Kerberos";
                report.diagnostics.add_error(&LOGIN, self.proxy.field.clone(), message, help);
            }
            Some(TunnelError::NotHttp) => report_unreachable(self.proxy, &error, report),
            _ => self.report_blocked(&error, report),
        }
        None
    }

    /// An internal server's real chain, to compare the tunneled one with.
    async fn read_direct_chain(&self) -> Option<CertificateChain> {
        if self.purpose == TunnelPurpose::PublicHost {
            return None;
        }
        read_chain_directly(self.context, &self.target).await.ok()
    }

    fn check_interception(
        &self,
        chain: &CertificateChain,
        direct_chain: Option<CertificateChain>,
        report: &mut ProbeReport,
    ) {
        let name = describe_server(self.proxy);
        let target = &self.target;
        let is_public = self.purpose == TunnelPurpose::PublicHost;
        let is_intercepted = if is_public {
            let result = TrustStore::from_public_roots().verify_chain(chain, &target.host);
            matches!(result, Err(CertificateError::UnknownIssuer(_)))
        } else if let Some(direct_chain) = direct_chain {
            direct_chain.leaf.issuer != chain.leaf.issuer
        } else {
            report.add_passed(Check::ProxyTunnel, format!("{name} opens a tunnel to {target}"));
            let subject = format!("whether {name} intercepts TLS to {target}");
            let reason = "this host cannot connect to that server directly to compare certificates";
            return report.add_untested(Check::ProxyTls, subject, reason);
        };
        let field = self.proxy.field.clone();
        match self.context.client.trust_store.verify_chain(chain, &target.host) {
            Err(error) if is_intercepted => {
                let is_bypassed =
                    self.purpose == TunnelPurpose::InternalServer { is_proxied: false };
                let severity =
                    if is_bypassed { Severity::Warning } else { get_certificate_severity(&error) };
                let message =
                    format!("{name} intercepts TLS to {target} with a certificate that {error}");
                let help = "set proxy.ca to that CA, or exempt the nodes from TLS inspection";
                report.diagnostics.add_finding(severity, &INTERCEPTS, field, message, help);
            }
            Err(error) if is_public => {
                let message = format!("through {name}, the TLS certificate of {target} {error}");
                let help = "check this host's clock, and the proxy's rules for that host";
                report.diagnostics.add_error(&CERTIFICATE, field, message, help);
            }
            Ok(()) if is_intercepted => {
                let issuer = sanitize_text(&chain.leaf.issuer);
                let subject =
                    format!("{name} intercepts TLS to {target} as {issuer}, which nodes trust");
                report.add_passed(Check::ProxyTls, subject);
            }
            // An internal server's own certificate is reported by its own probe.
            Ok(()) | Err(_) => {
                let subject = format!("{name} reaches {target} without intercepting TLS");
                report.add_passed(Check::ProxyTls, subject);
            }
        }
    }

    fn report_blocked(&self, error: &anyhow::Error, report: &mut ProbeReport) {
        let name = describe_server(self.proxy);
        let target = &self.target;
        if self.purpose == TunnelPurpose::PublicHost {
            let message = format!("{name} does not reach {target}: {error:#}");
            let help = "allow that host for the nodes in the proxy's access rules";
            report.diagnostics.add_error(&BLOCKS, self.proxy.field.clone(), message, help);
        } else {
            report.add_passed(Check::ProxyConnection, format!("{name} accepts connections"));
            let subject = format!("the credentials and tunnels of {name}");
            let reason = format!("it does not reach the internal host {target}: {error:#}");
            report.add_untested(Check::ProxyTunnel, subject, reason);
        }
    }
}

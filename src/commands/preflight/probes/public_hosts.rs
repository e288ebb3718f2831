//! The `--through-proxy` hosts of a cluster without an HTTPS proxy. A firewall may block them, or
//! intercept their TLS.

use futures_util::future::join_all;

use super::server::{CERTIFICATE, UNREACHABLE, get_certificate_severity, suggest_certificate_fix};
use crate::base::format::sanitize_text;
use crate::commands::preflight::client::trust::CertificateChain;
use crate::commands::preflight::context::{ProbeContext, TlsEndpoint};
use crate::commands::preflight::report::{Check, ProbeReport};

pub(crate) async fn probe_direct_connections(
    context: &ProbeContext<'_>,
    public_hosts: &[TlsEndpoint],
) -> ProbeReport {
    if context.has_https_proxy() {
        return ProbeReport::default();
    }
    let probes = public_hosts.iter().map(|endpoint| probe_endpoint(context, endpoint));
    join_all(probes).await.into_iter().collect()
}

async fn probe_endpoint(context: &ProbeContext<'_>, endpoint: &TlsEndpoint) -> ProbeReport {
    let mut report = ProbeReport::default();
    let chain = match read_chain_directly(context, endpoint).await {
        Ok(chain) => chain,
        Err(error) => {
            let message = format!("cannot connect to {endpoint} without a proxy: {error:#}");
            let help = "allow that host in the firewall and DNS, or set `proxy` or `mirror`";
            let field = context.cluster.get_field("network");
            report.diagnostics.add_error(&UNREACHABLE, field, message, help);
            return report;
        }
    };
    match context.client.trust_store.verify_chain(&chain, &endpoint.host) {
        Ok(()) => {
            let issuer = sanitize_text(&chain.leaf.issuer);
            let subject = format!("nodes trust the certificate of {endpoint}, issued by {issuer}");
            report.add_passed(Check::PublicHost, subject);
        }
        Err(error) => {
            let fix = suggest_certificate_fix(&error, &endpoint.host, "trustBundle");
            report.diagnostics.add_finding(
                get_certificate_severity(&error),
                &CERTIFICATE,
                context.cluster.get_field("trustBundle"),
                format!("the TLS certificate of {endpoint} {error}"),
                format!("a firewall may be inspecting TLS; exempt that host, or {fix}"),
            );
        }
    }
    report
}

pub(crate) async fn read_chain_directly(
    context: &ProbeContext<'_>,
    endpoint: &TlsEndpoint,
) -> anyhow::Result<CertificateChain> {
    let route = context.client.find_route(&endpoint.host, endpoint.port, None).await?;
    route.read_certificate_chain().await
}

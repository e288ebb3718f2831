//! The steps and findings that the probes of all TCP servers share.

use crate::base::diagnostics::{Severity, rules};
use crate::base::format::format_host_port;
use crate::commands::preflight::client::route::Route;
use crate::commands::preflight::client::trust::CertificateError;
use crate::commands::preflight::context::ProbeContext;
use crate::commands::preflight::report::{Check, ProbeReport};
use crate::model::topology::servers::{ExternalServer, ExternalService};
use crate::net::http::HostNotAllowed;

rules! {
    UNREACHABLE = "server-unreachable": "The proxy, mirror, vCenter, boot server or a `--through-proxy` host is unreachable on the route that nodes take, or responds with another protocol.";
    CERTIFICATE = "server-certificate": "Nodes would reject a server's TLS certificate: its CA is not in their trust bundle, it has expired, it is for other host names, or it violates a constraint.";
}

/// `the mirror mirror.example.com:8443`.
pub(crate) fn describe_server(server: &ExternalServer) -> String {
    format!("the {} {}", server.service.display_name(), format_host_port(&server.host, server.port))
}

/// Records `check` as untested if the first hop does not resolve, which the DNS probe reports.
pub(crate) async fn find_route<'a>(
    context: &'a ProbeContext<'_>,
    server: &'a ExternalServer<'_>,
    check: Check,
    report: &mut ProbeReport,
) -> Option<Route<'a>> {
    let proxy_url = context.select_proxy(server);
    let route = context.client.find_route(&server.host, server.port, proxy_url).await;
    route.inspect_err(|error| report.add_untested(check, describe_server(server), error)).ok()
}

/// Whether nodes would complete a TLS handshake with `server`. If not, reports why. `ca_field` is
/// the field of the cluster file that takes its CA.
pub(crate) async fn verify_tls(
    context: &ProbeContext<'_>,
    server: &ExternalServer<'_>,
    route: &Route<'_>,
    ca_field: &str,
    report: &mut ProbeReport,
) -> bool {
    let chain = match route.read_certificate_chain().await {
        Ok(chain) => chain,
        Err(error) => {
            report_unreachable(server, &error, report);
            return false;
        }
    };
    let Err(error) = context.client.trust_store.verify_chain(&chain, &server.host) else {
        return true;
    };
    report.diagnostics.add_finding(
        get_certificate_severity(&error),
        &CERTIFICATE,
        server.field.clone(),
        format!("the TLS certificate of {} {error}", describe_server(server)),
        suggest_certificate_fix(&error, &server.host, ca_field),
    );
    false
}

/// A warning if nodes may accept the certificate after all.
pub(crate) fn get_certificate_severity(error: &CertificateError) -> Severity {
    Severity::error_if(*error != CertificateError::LeafIsCa)
}

pub(crate) fn suggest_certificate_fix(
    error: &CertificateError,
    host: &str,
    ca_field: &str,
) -> String {
    match error {
        CertificateError::UnknownIssuer(_) => {
            format!("add that CA to {ca_field}, with any intermediate CA that the server omits")
        }
        CertificateError::OutsideValidity { .. } => {
            "renew the certificate, or correct this host's clock".to_owned()
        }
        CertificateError::WrongHost(_) => {
            format!("issue a certificate with {host} as a subjectAltName")
        }
        CertificateError::LeafIsCa => {
            format!("issue a certificate with CA:FALSE, or add this certificate to {ca_field}")
        }
        CertificateError::NotForServers
        | CertificateError::NameConstraint
        | CertificateError::PathLength
        | CertificateError::IssuerIsNotCa
        | CertificateError::UnsupportedAlgorithm
        | CertificateError::Invalid(_) => {
            format!("issue a TLS server certificate from a CA that may sign for {host}")
        }
    }
}

/// Reports a failed HTTP request, unless it was a redirect that preflight must not follow.
pub(crate) fn report_request_error(
    server: &ExternalServer,
    error: &anyhow::Error,
    check: Check,
    report: &mut ProbeReport,
) {
    match error.downcast_ref::<HostNotAllowed>() {
        Some(HostNotAllowed(host)) => report.add_untested(
            check,
            format!("the content of {}", describe_server(server)),
            format!("it redirects to {host}, which is not listed in the cluster file"),
        ),
        None => report_unreachable(server, error, report),
    }
}

pub(crate) fn report_unreachable(
    server: &ExternalServer,
    error: &anyhow::Error,
    report: &mut ProbeReport,
) {
    let help = if server.service == ExternalService::Boot {
        "start `oc-upi serve --dir DIR` on that host, and open its port in the firewall"
    } else {
        "check the host name and port, that the service is running, and the firewalls in between"
    };
    let message = format!("the request to {} failed: {error:#}", describe_server(server));
    report.diagnostics.add_error(&UNREACHABLE, server.field.clone(), message, help);
}

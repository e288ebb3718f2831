//! vCenter's credentials, and its clock, which the ESXi hosts and so the VMs usually share.

use anyhow::{Context, Result};
use futures_util::future::join_all;
use reqwest::header::DATE;
use reqwest::{Method, Response, StatusCode};
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc2822;

use super::clock::check_clock_offset;
use super::server::{
    CERTIFICATE, describe_server, find_route, report_request_error, suggest_certificate_fix,
};
use crate::base::diagnostics::rules;
use crate::base::format::format_host_port;
use crate::commands::preflight::client::route::Route;
use crate::commands::preflight::client::trust::CertificateError;
use crate::commands::preflight::context::ProbeContext;
use crate::commands::preflight::report::{Check, ProbeReport};
use crate::model::topology::servers::{ExternalServer, ExternalService};
use crate::net::http::{HttpClient, HttpSettings, RequestError};

rules! {
    LOGIN = "vcenter-login": "vCenter rejects the user name and password that the cluster is configured with.";
}

/// The endpoint at which the installer logs in, through govmomi.
const SESSION_PATH: &str = "rest/com/vmware/cis/session";
/// A login may wait for a directory server.
const TIMEOUT_SECONDS: u32 = 10;
const MAX_RESPONSE_BYTES: usize = 64 << 10;

pub(crate) async fn probe_vcenters(context: &ProbeContext<'_>) -> ProbeReport {
    let probes = context.iter_servers(ExternalService::Vcenter).map(async |server| {
        let mut report = ProbeReport::default();
        if let Some(route) = find_route(context, server, Check::VcenterLogin, &mut report).await
            && let Err(error) = check_credentials(context, server, &route, &mut report).await
        {
            report_request_error(server, &error, Check::VcenterLogin, &mut report);
        }
        report
    });
    join_all(probes).await.into_iter().collect()
}

/// Logs in only once, as several wrong passwords lock the account.
async fn check_credentials(
    context: &ProbeContext<'_>,
    server: &ExternalServer<'_>,
    route: &Route<'_>,
    report: &mut ProbeReport,
) -> Result<()> {
    let name = describe_server(server);
    let vsphere = context.config.platform.as_vsphere();
    let vcenter = vsphere
        .and_then(|vsphere| vsphere.find_vcenter(server.field.as_text()))
        .context("install-config has no credentials for this vCenter")?;
    let chain = route.read_certificate_chain().await?;
    // The cluster does not verify vCenter's certificate, so it only has to protect the password
    // here, and this host's CAs count too.
    let settings =
        HttpSettings { ignores_local_cas: false, ..route.to_http_settings(TIMEOUT_SECONDS) };
    let client = HttpClient::new(&settings)?;
    let url = format!("{}/{SESSION_PATH}", format_base_url(server));
    let request = client
        .build_request(Method::POST, &url)
        .basic_auth(&vcenter.user, Some(vcenter.password.expose()))
        .body("");
    let response = match client.send_request(request).await {
        Ok(response) => response,
        Err(error) if RequestError::find_in(&error).is_some_and(|error| error.tls.is_some()) => {
            let result = context.client.trust_store.verify_chain(&chain, &server.host);
            report_unverified_certificate(server, &result.err().ok_or(error)?, report);
            return Ok(());
        }
        Err(error) => return Err(error),
    };
    match parse_date_header(&response) {
        Some(date) => check_clock_offset(server, OffsetDateTime::now_utc() - date, report),
        None => {
            let subject = format!("this host's clock against {name}");
            report.add_untested(Check::HostClock, subject, "its response has no Date header");
        }
    }
    match response.status() {
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            let message = format!(
                "{name} rejected the credentials of {} (HTTP {})",
                vcenter.user,
                status.as_u16()
            );
            let help = "specify the user with its domain, as in openshift@vsphere.local, and check \
                        the password";
            report.diagnostics.add_error(&LOGIN, server.field.clone(), message, help);
        }
        status if status.is_success() => {
            close_session(&client, &url, response).await?;
            report.add_passed(Check::VcenterLogin, format!("{name} accepts the credentials"));
        }
        _ => return Err(RequestError::from_response(response).await.into()),
    }
    Ok(())
}

async fn close_session(client: &HttpClient, url: &str, login_response: Response) -> Result<()> {
    let body = client.read_body(login_response, MAX_RESPONSE_BYTES).await?;
    let session: Value = serde_json::from_slice(&body).unwrap_or_default();
    let session_id = session["value"].as_str().context("the response is not a vCenter session")?;
    let request =
        client.build_request(Method::DELETE, url).header("vmware-api-session-id", session_id);
    // A session that stays open expires by itself.
    let _ = client.send_request(request).await;
    Ok(())
}

fn report_unverified_certificate(
    server: &ExternalServer,
    error: &CertificateError,
    report: &mut ProbeReport,
) {
    let name = describe_server(server);
    let help = match error {
        CertificateError::UnknownIssuer(_) => {
            format!("add the CA from {}/certs/download.zip to trustBundle", format_base_url(server))
        }
        _ => suggest_certificate_fix(error, &server.host, "trustBundle"),
    };
    let message = format!("the TLS certificate of {name} {error}");
    report.diagnostics.add_warning(&CERTIFICATE, server.field.clone(), message, help);
    let reason = "the password is not sent to a server with an unverified certificate";
    report.add_untested(Check::VcenterLogin, format!("the login to {name}"), reason);
}

fn parse_date_header(response: &Response) -> Option<OffsetDateTime> {
    OffsetDateTime::parse(response.headers().get(DATE)?.to_str().ok()?, &Rfc2822).ok()
}

fn format_base_url(server: &ExternalServer) -> String {
    format!("https://{}", format_host_port(&server.host, server.port))
}

//! Compares this host's clock, which dates the cluster's certificates, with the nodes' NTP servers.
//! The certificates are not backdated, so nodes whose time is earlier reject them.

use futures_util::future::{join_all, select_ok};
use time::Duration;

use crate::base::diagnostics::{Severity, rules};
use crate::commands::preflight::client::sntp::measure_clock_offset;
use crate::commands::preflight::client::socket::run_with_timeout;
use crate::commands::preflight::context::ProbeContext;
use crate::commands::preflight::report::{Check, ProbeReport};
use crate::model::topology::servers::{ExternalServer, ExternalService};

rules! {
    SKEW = "clock-skew": "This host's clock, which dates the cluster's certificates, differs from an NTP server's or vCenter's.";
    NTP_SERVER = "ntp-server": "An NTP server does not respond, or reports that it is not synchronized.";
}

const WARNING_SKEW: Duration = Duration::seconds(30);
/// Longer than `openshift-install` waits for the API.
const ERROR_SKEW: Duration = Duration::minutes(20);

pub(crate) async fn probe_ntp_servers(context: &ProbeContext<'_>) -> ProbeReport {
    let probes =
        context.iter_servers(ExternalService::Ntp).map(|server| probe_ntp_server(context, server));
    let mut report: ProbeReport = join_all(probes).await.into_iter().collect();
    if context.iter_servers(ExternalService::Ntp).next().is_none() {
        report.add_untested(Check::HostClock, "this host's clock", "network.ntp is not set");
    }
    if context.cluster.spec.platform.is_on_premises() {
        let subject = "the nodes' hardware clocks, which must be in UTC";
        report.add_untested(Check::NodeClocks, subject, "they cannot be read over the network");
    }
    report
}

async fn probe_ntp_server(context: &ProbeContext<'_>, server: &ExternalServer<'_>) -> ProbeReport {
    let mut report = ProbeReport::default();
    let subject = format!("this host's clock against {}", server.host);
    let addresses = match context.client.resolver.resolve_host(&server.host).await {
        Ok(addresses) => addresses,
        Err(error) => {
            report.add_untested(Check::HostClock, subject, error);
            return report;
        }
    };
    let queries =
        addresses.iter().map(|&address| Box::pin(measure_clock_offset(address, server.port)));
    match run_with_timeout(select_ok(queries)).await {
        Ok((offset, _)) => check_clock_offset(server, offset, &mut report),
        Err(error) => {
            let message = format!("the query to the NTP server {} failed: {error}", server.host);
            let help = "start it, allow the nodes' subnets, and open UDP port 123";
            report.diagnostics.add_warning(&NTP_SERVER, server.field.clone(), message, help);
            report.add_untested(Check::HostClock, subject, "the NTP query failed");
        }
    }
    report
}

/// `offset` is how far this host's clock is ahead of the clock of `server`.
pub(crate) fn check_clock_offset(
    server: &ExternalServer,
    offset: Duration,
    report: &mut ProbeReport,
) {
    let skew = Duration::seconds(offset.whole_seconds().abs());
    let name = format!("the {} {}", server.service.display_name(), server.host);
    if skew < WARNING_SKEW {
        let subject = format!("this host's clock is within {} of {name}", skew + Duration::SECOND);
        return report.add_passed(Check::HostClock, subject);
    }
    let direction = if offset.is_positive() { "ahead of" } else { "behind" };
    report.diagnostics.add_finding(
        Severity::error_if(skew >= ERROR_SKEW),
        &SKEW,
        server.field.clone(),
        format!("this host's clock is {skew} {direction} {name}"),
        "correct the wrong clock. If it is this host's and no node is installed yet, rebuild with \
         --fresh, which creates a new cluster and erases installed nodes at their next network boot",
    );
}

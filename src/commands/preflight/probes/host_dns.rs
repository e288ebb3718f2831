//! This host's own resolver, which `oc` and `openshift-install wait-for` use.

use futures_util::future::join_all;

use crate::base::diagnostics::rules;
use crate::base::format::format_truncated_list;
use crate::commands::preflight::client::resolver::resolve_with_system;
use crate::commands::preflight::context::ProbeContext;
use crate::commands::preflight::report::{Check, ProbeReport};
use crate::model::cluster::Cluster;
use crate::model::topology::records::{FrontendAddresses, RecordPurpose};

rules! {
    HOST_RESOLVER = "dns-host-resolver": "This host does not resolve api or *.apps to the cluster's addresses, so `oc`, `openshift-install wait-for` and the console won't work from it.";
}

/// The route that stands for `*.apps`. A real name, as /etc/hosts has no wildcards.
pub(crate) const CONSOLE_LABEL: &str = "console-openshift-console.apps";

pub(crate) async fn probe_host_resolver(context: &ProbeContext<'_>) -> ProbeReport {
    let cluster = context.cluster;
    if !cluster.spec.platform.is_on_premises() {
        return ProbeReport::default();
    }
    let lookups = [("api", RecordPurpose::Api), (CONSOLE_LABEL, RecordPurpose::Ingress)]
        .map(|(label, purpose)| check_host_lookup(cluster, label, purpose));
    join_all(lookups).await.into_iter().collect()
}

async fn check_host_lookup(cluster: &Cluster, label: &str, purpose: RecordPurpose) -> ProbeReport {
    let mut report = ProbeReport::default();
    let name = format!("{label}.{}", cluster.domain());
    let expected = FrontendAddresses::from_cluster(cluster).get_addresses(purpose);
    let message = match resolve_with_system(&name).await {
        None => format!("this host cannot resolve {name}"),
        Some(actual) => {
            let result = format!("this host resolves {name} to {}", format_truncated_list(&actual));
            if expected.is_empty() || actual.iter().any(|address| expected.contains(address)) {
                report.add_passed(Check::HostDns, result);
                return report;
            }
            format!("{result}; expected {}", format_truncated_list(expected))
        }
    };
    let help = "to run `oc` or `openshift-install wait-for` here, add the nodes' DNS server to \
                /etc/resolv.conf, or the name to /etc/hosts";
    let field = cluster.get_field(FrontendAddresses::get_field_path(cluster, purpose));
    report.diagnostics.add_warning(&HOST_RESOLVER, field, message, help);
    report
}

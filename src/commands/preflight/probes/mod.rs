//! One probe for each service. To add one, write a module that returns a [`ProbeReport`], and list
//! it in [`probe_network_services`].

mod bmc;
mod boot_server;
mod clock;
mod dns;
mod dns_records;
mod example_addresses;
mod host_dns;
mod load_balancer;
mod mirror;
mod proxy;
mod public_hosts;
mod server;
mod tftp;
mod vcenter;

pub(super) use self::bmc::probe_bmcs;
pub(super) use self::example_addresses::check_example_addresses;
use super::context::{ProbeContext, TlsEndpoint};
use super::report::ProbeReport;
use crate::model::release::Release;

/// Every probe but [`probe_bmcs`], which uses this host's network and not the nodes'.
/// `pinned_version` is what the cache resolves the cluster's release to.
pub(crate) async fn probe_network_services(
    context: &ProbeContext<'_>,
    public_hosts: &[TlsEndpoint],
    pinned_version: Option<Release>,
) -> ProbeReport {
    let reports = tokio::join!(
        dns::probe_nameservers(context),
        host_dns::probe_host_resolver(context),
        load_balancer::probe_load_balancer(context),
        proxy::probe_proxies(context, public_hosts),
        public_hosts::probe_direct_connections(context, public_hosts),
        mirror::probe_mirrors(context, pinned_version),
        clock::probe_ntp_servers(context),
        vcenter::probe_vcenters(context),
        boot_server::probe_boot_server(context),
        tftp::probe_tftp_server(context),
    );
    <[ProbeReport; _]>::from(reports).into_iter().collect()
}

//! DNS, DHCP and load balancer configs, all from the one inventory.
//!
//! These formats have no quoting, so only names, addresses and URLs whose syntax the cluster.yaml
//! parser has validated are written to them.

mod additions;
mod bind;
mod dhcp;
mod dnsmasq;
mod haproxy;
mod kea;
mod listeners;
mod request;

use anyhow::Result;
use time::OffsetDateTime;

pub(crate) use self::additions::ADDITIONS_DIRECTORY;
use self::additions::Additions;
use self::dhcp::DhcpConfig;
pub(crate) use self::dnsmasq::{DEFAULT_TFTP_ROOT, DnsmasqFragment, list_listen_addresses};
use self::haproxy::ConfigScope;
use crate::base::file_set::{FileMode, FileSet};
use crate::model::cluster::Cluster;
use crate::model::install_config::ResolvedConfig;
use crate::model::topology::records::DnsRecords;
use crate::model::topology::servers::ExternalServer;
use crate::model::topology::subnets::MachineSubnets;

pub(crate) struct NetworkInputs<'a> {
    pub cluster: &'a Cluster,
    pub config: &'a ResolvedConfig,
    pub servers: &'a [ExternalServer<'a>],
    pub masters_schedulable: bool,
    /// The zones and the files in [`ADDITIONS_DIRECTORY`] that the install directory has now.
    pub existing_files: &'a FileSet,
    /// Becomes the serial of a new or changed zone.
    pub now: OffsetDateTime,
}

pub(crate) fn render_network_configs(inputs: &NetworkInputs) -> Result<FileSet> {
    let cluster = inputs.cluster;
    let mut files = FileSet::default();
    if !cluster.spec.platform.is_on_premises() {
        return Ok(files);
    }
    let records = DnsRecords::from_cluster(cluster);
    let subnets = MachineSubnets::new(cluster, inputs.config);
    let servers = inputs.servers;
    let listeners = listeners::build_listeners(cluster, &subnets, inputs.masters_schedulable);
    let dhcp = DhcpConfig::new(cluster, &subnets);
    let mut additions = Additions::new(inputs.existing_files);

    let zones = bind::render_zones(cluster, &records, servers, &subnets, &mut additions)?;
    files.merge(bind::render_bind_files(
        &records.domain,
        &zones,
        inputs.existing_files,
        inputs.now,
    )?);
    files.merge(kea::render_kea_files(cluster, &dhcp, &mut additions)?);
    if !listeners.is_empty() {
        let config = haproxy::render_haproxy_config(
            cluster,
            &subnets,
            &listeners,
            &mut additions,
            ConfigScope::Standalone,
        )?;
        files.add("infra/haproxy.cfg", FileMode::Public, config);
    }
    let config = dnsmasq::render_dnsmasq_config(
        cluster,
        &records,
        servers,
        &subnets,
        &dhcp,
        &mut additions,
        None,
    )?;
    files.add("infra/dnsmasq.conf", FileMode::Public, config);
    files.merge(request::render_requests(inputs, &records, &listeners, &dhcp)?);
    files.merge(additions.into_files());
    Ok(files)
}

/// dnsmasq's config for a host that has its own, and may serve other clusters.
pub(crate) fn render_dnsmasq_fragment(
    inputs: &NetworkInputs,
    fragment: &DnsmasqFragment,
) -> Result<String> {
    let cluster = inputs.cluster;
    let subnets = MachineSubnets::new(cluster, inputs.config);
    dnsmasq::render_dnsmasq_config(
        cluster,
        &DnsRecords::from_cluster(cluster),
        inputs.servers,
        &subnets,
        &DhcpConfig::new(cluster, &subnets),
        &mut Additions::new(inputs.existing_files),
        Some(fragment),
    )
}

/// HAProxy's config for such a host, without the node `omitted_backend`. `None` if the cluster
/// needs no load balancer.
pub(crate) fn render_haproxy_fragment(
    inputs: &NetworkInputs,
    omitted_backend: Option<&str>,
) -> Result<Option<String>> {
    let subnets = MachineSubnets::new(inputs.cluster, inputs.config);
    let mut listeners =
        listeners::build_listeners(inputs.cluster, &subnets, inputs.masters_schedulable);
    if listeners.is_empty() {
        return Ok(None);
    }
    for listener in &mut listeners {
        listener.backends.retain(|backend| Some(backend.name) != omitted_backend);
    }
    let mut additions = Additions::new(inputs.existing_files);
    haproxy::render_haproxy_config(
        inputs.cluster,
        &subnets,
        &listeners,
        &mut additions,
        ConfigScope::Fragment,
    )
    .map(Some)
}

//! dnsmasq's config: DNS, DHCP and TFTP on one host.

use std::net::IpAddr;

use anyhow::Result;
use indexmap::IndexSet;
use serde::Serialize;
use serde_json::json;

use super::additions::{Additions, AdditionsFile, additions_file};
use super::dhcp::DhcpConfig;
use crate::base::template::template;
use crate::model::cluster::{Cluster, NetworkSpec};
use crate::model::topology::records::DnsRecords;
use crate::model::topology::servers::{ExternalServer, ExternalService};
use crate::model::topology::subnets::MachineSubnets;

const ADDITIONS_FILE: AdditionsFile = additions_file!("dnsmasq.conf");

pub(crate) const DEFAULT_TFTP_ROOT: &str = "/var/lib/tftpboot";

/// What a fragment adds to the host's own configuration of dnsmasq.
#[derive(Serialize)]
pub(crate) struct DnsmasqFragment {
    pub binds_dynamically: bool,
    pub listen_addresses: Vec<IpAddr>,
    /// Whether the host's configuration has `tftp-root`.
    pub has_tftp_root: bool,
}

pub(super) fn render_dnsmasq_config(
    cluster: &Cluster,
    records: &DnsRecords,
    servers: &[ExternalServer],
    subnets: &MachineSubnets,
    dhcp: &DhcpConfig,
    additions: &mut Additions,
    fragment: Option<&DnsmasqFragment>,
) -> Result<String> {
    let added_lines =
        additions.read_lines(&ADDITIONS_FILE)?.into_iter().map(|(_, line)| match fragment {
            Some(_) => prefix_tags(line, &records.domain),
            None => line.to_owned(),
        });
    template!("network/dnsmasq.conf").render(json!({
        "records": records,
        "external_names": records.list_external_names(servers),
        "dhcp": dhcp,
        "fragment": fragment,
        "tftp_root": DEFAULT_TFTP_ROOT,
        "listen_addresses": list_listen_addresses(&cluster.spec.network, servers, subnets),
        "additions": added_lines.collect::<Vec<_>>(),
    }))
}

/// Renames the generated tags in a line of the additions as a fragment does. There a subnet's tag
/// is set by its hosts, so a pool requires that tag instead of setting it.
fn prefix_tags(line: &str, domain: &str) -> String {
    let Some((option, values)) = line.split_once('=') else { return line.to_owned() };
    let values = values.split(',').map(|value| {
        let Some((keyword @ ("set" | "tag"), tag)) = value.trim().split_once(':') else {
            return value.to_owned();
        };
        let (negation, name) = tag.strip_prefix('!').map_or(("", tag), |name| ("!", name));
        let is_subnet =
            name.strip_prefix("subnet").is_some_and(|number| number.parse::<u32>().is_ok());
        if is_subnet && option.trim() == "dhcp-range" {
            format!("tag:{negation}{domain}-{name}")
        } else if is_subnet || matches!(name, "ipxe" | "uefi") {
            format!("{keyword}:{negation}{domain}-{name}")
        } else {
            value.to_owned()
        }
    });
    format!("{option}={}", values.collect::<Vec<_>>().join(","))
}

/// The addresses that the host which runs dnsmasq may have.
pub(crate) fn list_listen_addresses(
    network: &NetworkSpec,
    servers: &[ExternalServer],
    subnets: &MachineSubnets,
) -> IndexSet<IpAddr> {
    let boot_addresses = (servers.iter())
        .filter(|server| server.service == ExternalService::Boot)
        .filter_map(|server| server.host.parse().ok());
    let local_addresses = boot_addresses
        .chain(network.load_balancer.iter().copied())
        .filter(|&address| subnets.find_containing(address).is_some());
    network.dns.iter().copied().chain(local_addresses).collect()
}

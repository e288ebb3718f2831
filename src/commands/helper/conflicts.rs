//! Conflicts with other clusters and the user's configuration that the checkers don't detect.

use std::collections::HashSet;
use std::net::IpAddr;
use std::path::Path;

use anyhow::{Result, bail};
use url::{Host, Url};

use crate::model::cluster::MacAddress;
use crate::store::helper::{ClusterRecord, ConfigLine};

const REMOVAL_HELP: &str =
    "remove that line, or run `oc-upi helper uninstall` if it is another cluster's";

/// Something that only one of dnsmasq's files may define.
#[derive(PartialEq, Eq, Hash)]
enum DnsmasqClaim {
    Mac(MacAddress),
    Address(IpAddr),
    Domain(String),
}

fn list_dnsmasq_claims(line: &ConfigLine) -> Vec<DnsmasqClaim> {
    let parse_field = |field: &str| match field.trim().trim_matches(['[', ']']).parse() {
        Ok(address) => Some(DnsmasqClaim::Address(address)),
        Err(_) => field.parse().ok().map(DnsmasqClaim::Mac),
    };
    match line.keyword.as_str() {
        "dhcp-host" => line.value.split(',').filter_map(parse_field).collect(),
        "local" => vec![DnsmasqClaim::Domain(line.value.trim_matches('/').to_lowercase())],
        _ => Vec::new(),
    }
}

/// dnsmasq fails to start with a duplicate reservation, although `--test` passes.
pub(super) fn ensure_unique_reservations(fragment: &str, other_lines: &[ConfigLine]) -> Result<()> {
    let own_claims: HashSet<_> = ConfigLine::parse_all(Path::new(""), fragment)
        .iter()
        .flat_map(list_dnsmasq_claims)
        .collect();
    for line in other_lines {
        let subject =
            match list_dnsmasq_claims(line).into_iter().find(|claim| own_claims.contains(claim)) {
                Some(DnsmasqClaim::Mac(mac)) => format!("a DHCP reservation for {mac}"),
                Some(DnsmasqClaim::Address(address)) => format!("a DHCP reservation of {address}"),
                Some(DnsmasqClaim::Domain(domain)) => format!("the DNS zone {domain}"),
                None => continue,
            };
        bail!(
            "{}:{} already has {subject}, which this cluster needs\nhelp: change the cluster file, {REMOVAL_HELP}",
            line.path.display(),
            line.line_number
        );
    }
    Ok(())
}

/// The address is `None` for all addresses.
fn list_bound_sockets(line: &ConfigLine) -> Vec<(Option<IpAddr>, u16)> {
    let sockets = line.value.split_whitespace().next().filter(|_| line.keyword == "bind");
    let parse_socket = |socket: &str| {
        let (host, port) = socket.rsplit('@').next()?.rsplit_once(':')?;
        let address = match host.trim_matches(['[', ']']) {
            "" | "*" | "0.0.0.0" | "::" => None,
            address => Some(address.parse().ok()?),
        };
        Some((address, port.parse().ok()?))
    };
    sockets.into_iter().flat_map(|sockets| sockets.split(',')).filter_map(parse_socket).collect()
}

/// HAProxy binds one socket twice without an error, and splits its connections at random. A
/// wildcard socket would lose the connections to the other's address.
pub(super) fn ensure_unique_listeners(fragment: &str, other_lines: &[ConfigLine]) -> Result<()> {
    let own_sockets: Vec<_> = ConfigLine::parse_all(Path::new(""), fragment)
        .iter()
        .flat_map(list_bound_sockets)
        .collect();
    let overlaps = |&(address, port): &(Option<IpAddr>, u16)| {
        own_sockets.iter().any(|&(own_address, own_port)| {
            own_port == port && own_address.zip(address).is_none_or(|(own, other)| own == other)
        })
    };
    match other_lines.iter().find(|line| list_bound_sockets(line).iter().any(overlaps)) {
        Some(line) => bail!(
            "{}:{} already has `bind {}`, which overlaps this cluster's load balancer\nhelp: give \
             each cluster its own address in `network.loadBalancer`, {REMOVAL_HELP}",
            line.path.display(),
            line.line_number,
            line.value
        ),
        None => Ok(()),
    }
}

/// `serve` listens on all addresses unless `bootServer` has an IP address.
pub(super) fn ensure_unique_boot_server<'a>(
    url: &Url,
    other_clusters: impl Iterator<Item = (&'a String, &'a ClusterRecord)>,
) -> Result<()> {
    let has_name = |url: &Url| matches!(url.host(), Some(Host::Domain(_)));
    for (domain, cluster) in other_clusters {
        if let Some(other) = &cluster.boot_server
            && other.port_or_known_default() == url.port_or_known_default()
            && (other.host() == url.host() || has_name(other) || has_name(url))
        {
            bail!(
                "`bootServer` {url} overlaps that of cluster {domain}, {other}\nhelp: give each \
                 cluster its own port in `bootServer`, and run `oc-upi build`"
            );
        }
    }
    Ok(())
}

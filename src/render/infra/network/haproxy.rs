//! HAProxy's config.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::{Result, bail};
use ipnet::IpNet;
use serde::Serialize;
use serde_json::json;

use super::additions::{Additions, AdditionsFile, additions_file};
use super::listeners::Listener;
use crate::base::template::template;
use crate::model::cluster::{Cluster, Role};
use crate::model::topology::subnets::MachineSubnets;

const ADDITIONS_FILE: AdditionsFile = additions_file!("haproxy.cfg");

/// The keywords that start a section.
const SECTION_KEYWORDS: [&str; 13] = [
    "global",
    "defaults",
    "listen",
    "frontend",
    "backend",
    "resolvers",
    "peers",
    "userlist",
    "mailers",
    "cache",
    "ring",
    "http-errors",
    "log-forward",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ConfigScope {
    Standalone,
    /// Loaded after the host's own config, along with other clusters' fragments.
    Fragment,
}

pub(super) fn render_haproxy_config(
    cluster: &Cluster,
    subnets: &MachineSubnets,
    listeners: &[Listener],
    additions: &mut Additions,
    scope: ConfigScope,
) -> Result<String> {
    let node_sources = NodeSources::new(cluster, subnets);
    let mut backends = listeners.iter().flat_map(|listener| &listener.backends);
    let resolves_names = backends.any(|backend| backend.address.is_none());
    let dns_servers: Vec<_> =
        cluster.spec.network.dns.iter().map(|&server| SocketAddr::new(server, 53)).collect();
    template!("network/haproxy.cfg").render(json!({
        "domain": cluster.domain(),
        "is_fragment": scope == ConfigScope::Fragment,
        "listeners": listeners,
        "node_sources": node_sources,
        "resolves_names": resolves_names,
        "dns_servers": dns_servers,
        "family": if subnets.prefers_ipv6() { "ipv6" } else { "ipv4" },
        "additions": parse_additions(&additions.read_lines(&ADDITIONS_FILE)?, listeners)?,
    }))
}

/// The clients that may connect to port 22623.
#[derive(Serialize)]
struct NodeSources<'a> {
    cidrs: Vec<IpNet>,
    /// Nodes whose address is in no known CIDR. HAProxy resolves these for each connection.
    names: Vec<&'a str>,
}

impl<'a> NodeSources<'a> {
    fn new(cluster: &'a Cluster, subnets: &MachineSubnets) -> Self {
        // A /0 machine network is valid, and restricts nothing.
        let mut cidrs: Vec<_> =
            subnets.all.iter().copied().filter(|subnet| subnet.prefix_len() > 0).collect();
        let has_subnets = !cidrs.is_empty();
        let mut names = Vec::new();
        for node in &cluster.inventory.nodes {
            // The bootstrap node has its config already, and its record may be removed.
            if node.addresses.is_empty() && !has_subnets && node.role != Role::Bootstrap {
                names.push(node.fqdn.as_str());
            }
            for &address in &node.addresses {
                if !cidrs.iter().any(|cidr| cidr.contains(&address)) {
                    cidrs.push(address.into());
                }
            }
        }
        Self { cidrs, names }
    }
}

#[derive(Serialize)]
struct HaproxyAdditions<'a> {
    /// Lines for the generated sections, by section header.
    sections: BTreeMap<String, Vec<&'a str>>,
    /// The user's own sections.
    appended: Vec<&'a str>,
}

fn parse_additions<'a>(
    lines: &[(usize, &'a str)],
    listeners: &[Listener],
) -> Result<HaproxyAdditions<'a>> {
    let listen_headers = listeners.iter().map(|listener| format!("listen {}", listener.port.name));
    let headers = listen_headers.chain(["global", "defaults"].map(str::to_owned));
    let mut sections: BTreeMap<_, _> = headers.map(|header| (header, Vec::new())).collect();
    let mut appended = Vec::new();
    let mut current_header = None;
    for &(line_number, line) in lines {
        let tokens: Vec<_> =
            line.split_whitespace().take_while(|token| !token.starts_with('#')).collect();
        let Some(keyword) = tokens.first() else { continue };
        let is_header = SECTION_KEYWORDS.contains(keyword);
        if is_header {
            current_header = Some(tokens.join(" "));
        }
        let Some(header) = &current_header else {
            bail!(
                "{}:{line_number}: `{keyword}` is outside any section; put a header such as \
                 `listen api` above it",
                ADDITIONS_FILE.format_path()
            );
        };
        match sections.get_mut(header) {
            Some(_) if is_header => {}
            Some(section) => section.push(line.trim()),
            None => appended.push(line),
        }
    }
    Ok(HaproxyAdditions { sections, appended })
}

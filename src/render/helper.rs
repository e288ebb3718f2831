//! The helper host's files for chrony and systemd.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexSet;
use ipnet::IpNet;
use serde_json::json;

use crate::base::template::template;
use crate::model::cluster::Cluster;
use crate::model::topology::subnets::MachineSubnets;

const FIRST_UNPRIVILEGED_PORT: u16 = 1024;

/// How systemd runs `serve`.
pub(crate) struct ServeProcess {
    pub program: PathBuf,
    pub user_id: u32,
    pub group_id: u32,
    pub environment: BTreeMap<&'static str, String>,
}

pub(crate) fn render_chrony_fragment(
    cluster: &Cluster,
    subnets: &MachineSubnets,
    serves_local_clock: bool,
) -> Result<String> {
    let addresses = cluster.inventory.nodes.iter().flat_map(|node| &node.addresses);
    let outside_subnets = addresses.filter(|address| subnets.find_containing(**address).is_none());
    let sources: IndexSet<IpNet> =
        subnets.all.iter().copied().chain(outside_subnets.map(|&address| address.into())).collect();
    template!("helper/chrony.conf").render(json!({
        "domain": cluster.domain(),
        "sources": sources,
        "serves_local_clock": serves_local_clock,
    }))
}

pub(crate) fn render_serve_unit(
    cluster: &Cluster,
    install_directory: &Path,
    process: &ServeProcess,
) -> Result<String> {
    let port = cluster.spec.boot_server.as_ref().and_then(|url| url.port_or_known_default());
    let assignments = process
        .environment
        .iter()
        .map(|(name, value)| quote_unit_value(&format!("{name}={value}")));
    let quote_path = |path: &Path| {
        let text = path
            .to_str()
            .with_context(|| format!("{} is not UTF-8, which systemd requires", path.display()));
        text.map(quote_unit_value)
    };
    template!("helper/serve.service").render(json!({
        "domain": cluster.domain(),
        "user_id": process.user_id,
        "group_id": process.group_id,
        "environment": assignments.collect::<Vec<_>>(),
        "program": quote_path(&process.program)?,
        // Only arguments are subject to variable expansion.
        "directory": quote_path(install_directory)?.replace('$', "$$"),
        "has_privileged_port": port.is_some_and(|port| port < FIRST_UNPRIVILEGED_PORT),
    }))
}

pub(crate) fn render_debian_haproxy_drop_in(fragment_directory: &str) -> Result<String> {
    template!("helper/haproxy-debian.conf")
        .render(json!({"fragment_directory": fragment_directory}))
}

pub(crate) fn render_rhel_dnsmasq_drop_in() -> Result<String> {
    template!("helper/dnsmasq-rhel.conf").render(json!({}))
}

/// One word of a unit file, without specifiers.
fn quote_unit_value(value: &str) -> String {
    let escaped = value.chars().map(|character| match character {
        '%' => "%%".to_owned(),
        '"' | '\\' => format!("\\{character}"),
        _ if character.is_ascii_control() => format!("\\x{:02x}", u32::from(character)),
        _ => character.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

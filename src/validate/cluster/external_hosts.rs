//! The hosts that the cluster depends on, including the one that runs the install.

use std::collections::HashMap;
use std::net::IpAddr;

use crate::base::diagnostics::{Report, rules};
use crate::base::environment::Environment;
use crate::base::yaml::Field;
use crate::model::cluster::Cluster;
use crate::model::install_config::{InstallConfig, matches_no_proxy_entry};
use crate::model::topology::load_balancer::LOAD_BALANCER_PORTS;
use crate::model::topology::records::FrontendAddresses;
use crate::model::topology::servers::{ExternalService, list_external_servers};
use crate::validate::install_config::networking::ReservedCidrs;

rules! {
    PORT_CONFLICT = "port-clash": "Two services use the same host and port, such as a boot server on port 80 of the load balancer.";
    PUBLIC_DNS_SERVER = "public-dns-server": "The nodes' DNS servers include a public resolver. Every query for an internal name that is sent to it fails.";
    LOCAL_PROXY = "local-proxy": "This shell's proxy variables apply to the API's hostname, so `openshift-install wait-for` and `oc` would connect through the proxy.";
}

/// Google, Cloudflare, Quad9 and OpenDNS.
const PUBLIC_RESOLVERS: [&str; 9] = [
    "8.8.8.8",
    "8.8.4.4",
    "2001:4860:4860::8888",
    "1.1.1.1",
    "1.0.0.1",
    "2606:4700:4700::1111",
    "9.9.9.9",
    "208.67.222.222",
    "208.67.220.220",
];
/// Public services that resolve a name to the IP address embedded in it.
const WILDCARD_DNS_SUFFIXES: [&str; 2] = [".nip.io", ".sslip.io"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HostPurpose {
    Gateway,
    DnsServer,
    NtpServer,
    LoadBalancer,
    IngressLoadBalancer,
    BootServer,
}

impl HostPurpose {
    pub(crate) fn display_name(self) -> &'static str {
        match self {
            Self::Gateway => "the gateway",
            Self::DnsServer => "the DNS server",
            Self::NtpServer => "the NTP server",
            Self::LoadBalancer => "the load balancer",
            Self::IngressLoadBalancer => "the ingress load balancer",
            Self::BootServer => "the boot server",
        }
    }

    pub(crate) fn is_load_balancer(self) -> bool {
        matches!(self, Self::LoadBalancer | Self::IngressLoadBalancer)
    }
}

/// A host outside the cluster that cluster.yaml specifies.
pub(crate) struct ExternalHost<'a> {
    pub purpose: HostPurpose,
    /// A hostname or an IP address.
    pub host: &'a str,
    pub field: Field<'a>,
}

impl ExternalHost<'_> {
    pub(crate) fn parse_address(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }
}

pub(crate) fn list_external_hosts(cluster: &Cluster) -> Vec<ExternalHost<'_>> {
    let mut hosts = Vec::new();
    for (path, purpose) in [
        ("network.gateway", HostPurpose::Gateway),
        ("network.dns", HostPurpose::DnsServer),
        ("network.ntp", HostPurpose::NtpServer),
        ("network.loadBalancer", HostPurpose::LoadBalancer),
        ("network.ingressLoadBalancer", HostPurpose::IngressLoadBalancer),
    ] {
        let fields = cluster.get_field(path).iter_items();
        hosts.extend(fields.map(|field| ExternalHost { purpose, host: field.as_text(), field }));
    }
    if let Some(host) = cluster.spec.boot_server.as_ref().and_then(|url| url.host_str()) {
        hosts.push(ExternalHost {
            purpose: HostPurpose::BootServer,
            host: host.trim_matches(['[', ']']),
            field: cluster.get_field("bootServer"),
        });
    }
    hosts
}

pub(crate) fn check_external_hosts(
    cluster: &Cluster,
    config: &InstallConfig,
    environment: &Environment,
    report: &mut Report,
) {
    let reserved_cidrs = ReservedCidrs::from_config(config);
    for ExternalHost { purpose, host, field } in list_external_hosts(cluster) {
        reserved_cidrs.check_host_reachable(purpose.display_name(), host, field, report);
    }
    if cluster.spec.platform.is_on_premises() {
        check_port_conflicts(cluster, config, report);
        check_dns_servers(cluster, report);
        check_local_proxy(cluster, environment, report);
    }
}

/// A service that cannot share its port. One web server can be both boot server and mirror.
#[derive(Clone, Copy)]
enum ExclusiveListener {
    Proxy,
    LoadBalancer,
}

fn check_port_conflicts(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    let mut servers = list_external_servers(cluster, config);
    servers.retain(|server| !matches!(server.service, ExternalService::Dns | ExternalService::Ntp));
    let mut listeners = HashMap::new();
    for proxy in servers.iter().filter(|server| server.service == ExternalService::Proxy) {
        listeners.insert((proxy.host.clone(), proxy.port), ExclusiveListener::Proxy);
    }
    let frontends = FrontendAddresses::from_cluster(cluster);
    for port in &LOAD_BALANCER_PORTS {
        for address in frontends.get_addresses(port.host) {
            listeners.insert((address.to_string(), port.number), ExclusiveListener::LoadBalancer);
        }
    }
    for server in servers {
        let other = match listeners.get(&(server.host.clone(), server.port)) {
            Some(ExclusiveListener::LoadBalancer) => "load balancer",
            Some(ExclusiveListener::Proxy) if server.service != ExternalService::Proxy => "proxy",
            _ => continue,
        };
        let service = server.service.display_name();
        let message = format!(
            "the {service} and the {other} both use port {} on {}",
            server.port, server.host
        );
        let help = format!("move the {service} to a different port");
        // Focusing on the key hides the value: a proxy URL may contain a password.
        report.add_warning(&PORT_CONFLICT, server.field.location().with_key_focus(), message, help);
    }
}

fn check_dns_servers(cluster: &Cluster, report: &mut Report) {
    let domain = cluster.domain();
    if WILDCARD_DNS_SUFFIXES.iter().any(|suffix| domain.ends_with(suffix)) {
        return;
    }
    for field in cluster.get_field("network.dns").iter_items() {
        let resolver = field.as_text();
        if PUBLIC_RESOLVERS.contains(&resolver) {
            let message = format!(
                "`network.dns` contains the public resolver {resolver}, which cannot resolve \
                 api-int.{domain} unless that record is in public DNS"
            );
            let help =
                format!("list only internal DNS servers, and let them forward to {resolver}");
            report.add_warning(&PUBLIC_DNS_SERVER, field, message, help);
        }
    }
}

fn check_local_proxy(cluster: &Cluster, environment: &Environment, report: &mut Report) {
    if get_proxy_variable(environment, "HTTPS_PROXY").is_none() {
        return;
    }
    let domain = cluster.domain();
    let api_host = format!("api.{domain}");
    let no_proxy = get_proxy_variable(environment, "NO_PROXY").unwrap_or_default().to_lowercase();
    let mut entries = no_proxy.split(',').map(normalize_no_proxy_entry);
    if !entries.any(|entry| matches_no_proxy_entry(entry, &api_host)) {
        let message = format!(
            "$HTTPS_PROXY is set and $NO_PROXY does not match {api_host}, so `oc` would connect \
             to the API through the proxy"
        );
        let help = format!("unless the proxy can reach the API, add `.{domain}` to $NO_PROXY");
        report.add_warning(&LOCAL_PROXY, cluster.get_field("baseDomain"), message, help);
    }
}

/// As in Go, the upper-case name takes precedence and an empty value counts as unset.
fn get_proxy_variable<'a>(environment: &'a Environment, name: &str) -> Option<&'a str> {
    let values = [environment.get_variable(name), environment.get_variable(&name.to_lowercase())];
    values.into_iter().flatten().find(|value| !value.is_empty())
}

/// Removes the API's port, and converts `*.domain` to `.domain` as Go does.
fn normalize_no_proxy_entry(entry: &str) -> &str {
    let entry = entry.trim().trim_end_matches(":6443");
    if entry.starts_with("*.") { &entry[1..] } else { entry }
}

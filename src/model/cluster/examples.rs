//! Finds the example addresses and domains that a cluster file was copied with.

use std::net::IpAddr;

use indexmap::IndexMap;
use ipnet::IpNet;

use super::Cluster;
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;

rules! {
    EXAMPLE_ADDRESS = "example-address": "cluster.yaml has an address or domain that is reserved for documentation, so it is probably an example that was never replaced. `init` and `preflight` report it.";
}

/// RFC 5737, RFC 3849 and RFC 9637.
const DOCUMENTATION_NETWORKS: [&str; 5] =
    ["192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32", "3fff::/20"];
/// RFC 2606.
const DOCUMENTATION_DOMAINS: [&str; 4] = ["example.com", "example.net", "example.org", "example"];
/// The top-level keys whose values are not hosts that the cluster connects to. A lab with its own
/// DNS server can use any base domain, and host names below it.
const SKIPPED_KEYS: [&str; 8] = [
    "baseDomain",
    "machineConfigs",
    "manifests",
    "name",
    "operators",
    "patches",
    "sshKey",
    "variables",
];

/// Adds one warning for each reserved network or domain in use, at its first occurrence.
pub(crate) fn report_example_values(cluster: &Cluster, report: &mut Report) {
    let mut finder = ExampleFinder {
        networks: DOCUMENTATION_NETWORKS.iter().filter_map(|text| text.parse().ok()).collect(),
        cluster_domain: cluster.domain(),
        occurrences: IndexMap::new(),
    };
    for (key, field) in cluster.document.root_field().iter_entries() {
        if !SKIPPED_KEYS.contains(&key) {
            finder.visit_field(field);
        }
    }
    for (reserved, fields) in finder.occurrences {
        let subject = match fields.len() - 1 {
            0 => format!("`{}` is", fields[0].path),
            1 => format!("`{}` and 1 more value are", fields[0].path),
            other_count => format!("`{}` and {other_count} more values are", fields[0].path),
        };
        let message = format!("{subject} in {reserved}, which is reserved for documentation");
        let help = "replace the example values with those of your network";
        report.add_warning(&EXAMPLE_ADDRESS, &fields[0], message, help);
    }
}

struct ExampleFinder<'a> {
    networks: Vec<IpNet>,
    cluster_domain: String,
    /// The fields in each reserved network or domain.
    occurrences: IndexMap<String, Vec<Field<'a>>>,
}

impl<'a> ExampleFinder<'a> {
    fn visit_field(&mut self, field: Field<'a>) {
        field.iter_items().for_each(|item| self.visit_field(item));
        for (key, child) in field.iter_entries() {
            if !matches!(key, "file" | "files" | "labels" | "name" | "noProxy") {
                self.visit_field(child);
            }
        }
        if let Some(reserved) = field.as_str().and_then(|text| self.find_reserved_range(text)) {
            self.occurrences.entry(reserved).or_default().push(field);
        }
    }

    fn find_reserved_range(&self, text: &str) -> Option<String> {
        let host = extract_host(text);
        if let Ok(address) = host.parse::<IpAddr>() {
            let network = self.networks.iter().find(|network| network.contains(&address));
            return network.map(IpNet::to_string);
        }
        let is_in_domain =
            |domain: &str| host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
        let domain = DOCUMENTATION_DOMAINS.into_iter().find(|domain| is_in_domain(domain))?;
        (!is_in_domain(&self.cluster_domain)).then(|| domain.to_owned())
    }
}

/// The host of a URL, a CIDR, `HOST:PORT/PATH` or a plain host.
fn extract_host(text: &str) -> &str {
    let authority = text.split_once("://").map_or(text, |(_, rest)| rest);
    let authority = authority.split('/').next().unwrap_or_default();
    match authority.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next().unwrap_or_default(),
        None if authority.parse::<IpAddr>().is_ok() => authority,
        None => authority.split(':').next().unwrap_or_default(),
    }
}

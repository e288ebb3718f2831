//! Accessors for rules, which need source locations and must accept invalid configs.

use ipnet::IpNet;

use super::InstallConfig;
use super::resolved::{is_proxy_exempt, split_no_proxy};
use crate::base::yaml::Field;

impl InstallConfig {
    pub(crate) fn cluster_name(&self) -> &str {
        self.get_field("metadata.name").as_text()
    }

    /// `lab.example.com`.
    pub(crate) fn cluster_domain(&self) -> String {
        format!(
            "{}.{}",
            self.cluster_name(),
            self.get_field("baseDomain").as_text().trim_end_matches('.')
        )
    }

    /// The platform's key (`none`, `aws`, ...) and its settings.
    pub(crate) fn platform(&self) -> Option<(&str, Field<'_>)> {
        self.get_field("platform").iter_entries().find(|(_, settings)| settings.is_set())
    }

    pub(crate) fn platform_name(&self) -> &str {
        self.platform().map_or("", |(name, _)| name)
    }

    pub(crate) fn master_replicas(&self) -> i64 {
        self.get_field("controlPlane.replicas").as_i64().unwrap_or_default()
    }

    pub(crate) fn compute_replicas(&self) -> i64 {
        let replicas = self
            .get_field("compute")
            .iter_items()
            .filter_map(|pool| pool.get_child("replicas").as_i64());
        replicas.fold(0, i64::saturating_add)
    }

    pub(crate) fn is_bootstrap_in_place(&self) -> bool {
        self.get_field("bootstrapInPlace").is_set()
    }

    pub(crate) fn machine_networks(&self) -> Vec<(IpNet, Field<'_>)> {
        let listed = self
            .get_field("networking.machineNetwork")
            .iter_items()
            .map(|entry| entry.get_child("cidr"));
        let mut networks = parse_cidr_fields(listed);
        if networks.is_empty() {
            networks = parse_cidr_fields([self.get_field("networking.machineCIDR")]);
        }
        networks
    }

    pub(crate) fn cluster_networks(&self) -> Vec<(IpNet, Field<'_>)> {
        parse_cidr_fields(
            self.get_field("networking.clusterNetwork")
                .iter_items()
                .map(|entry| entry.get_child("cidr")),
        )
    }

    pub(crate) fn service_networks(&self) -> Vec<(IpNet, Field<'_>)> {
        parse_cidr_fields(self.get_field("networking.serviceNetwork").iter_items())
    }

    /// Each entry with a `source` and its `mirrors`, under either key.
    pub(crate) fn mirror_rules(&self) -> impl Iterator<Item = Field<'_>> {
        self.get_field("imageDigestSources")
            .iter_items()
            .chain(self.get_field("imageContentSources").iter_items())
    }

    pub(crate) fn no_proxy_entries(&self) -> impl Iterator<Item = &str> {
        split_no_proxy(self.get_field("proxy.noProxy").as_text())
    }

    /// The URL of the proxy that a node uses for `scheme` and `host`.
    pub(crate) fn select_proxy(&self, scheme: &str, host: &str) -> Option<&str> {
        let path = if scheme == "https" { "proxy.httpsProxy" } else { "proxy.httpProxy" };
        let networks = [self.machine_networks(), self.cluster_networks(), self.service_networks()];
        let cidrs = networks.iter().flatten().map(|(cidr, _)| *cidr);
        let is_exempt =
            is_proxy_exempt(host, self.no_proxy_entries(), &self.cluster_domain(), cidrs);
        self.get_field(path).as_str().filter(|_| !is_exempt)
    }
}

/// The fields that contain a valid CIDR, each with its parsed value.
fn parse_cidr_fields<'a>(fields: impl IntoIterator<Item = Field<'a>>) -> Vec<(IpNet, Field<'a>)> {
    fields.into_iter().filter_map(|field| Some((field.as_text().parse().ok()?, field))).collect()
}

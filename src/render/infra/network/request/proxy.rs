//! The hosts that the cluster reaches outside the site, and the proxy's allow list.

use indexmap::IndexMap;

use super::table::Table;
use crate::model::cluster::content::list_catalogs;
use crate::model::topology::servers::parse_host_and_port;
use crate::render::infra::network::NetworkInputs;

const HTTPS_PORT: u16 = 443;

#[derive(Clone, Copy, PartialEq, Eq)]
enum HostUse {
    /// Images of OpenShift and OKD, which a mirror replaces.
    Images,
    /// Images of OpenShift alone.
    RedHatImages,
    /// Services of OpenShift that an install doesn't depend on.
    RedHatService,
}

/// Source: openshift/openshift-docs dde499716a, `modules/configuring-firewall.adoc`, without the
/// hosts that only a workstation uses. Later editions of that page add `access.redhat.com`.
const PUBLIC_HOSTS: [(&str, HostUse, &str); 13] = [
    ("quay.io", HostUse::Images, "release images"),
    ("*.quay.io", HostUse::Images, "CDN of the registries"),
    ("registry.access.redhat.com", HostUse::Images, "catalogs and base images"),
    ("registry.redhat.io", HostUse::RedHatImages, "catalogs and operator images"),
    ("access.redhat.com", HostUse::RedHatImages, "image signatures"),
    ("registry.connect.redhat.com", HostUse::RedHatImages, "certified operators"),
    ("api.openshift.com", HostUse::RedHatService, "update graph"),
    ("mirror.openshift.com", HostUse::RedHatService, "release signatures for updates"),
    ("storage.googleapis.com", HostUse::RedHatService, "release signatures for updates"),
    ("infogw.api.openshift.com", HostUse::RedHatService, "telemetry"),
    ("console.redhat.com", HostUse::RedHatService, "Insights"),
    ("api.access.redhat.com", HostUse::RedHatService, "Insights"),
    ("cert-api.access.redhat.com", HostUse::RedHatService, "Insights"),
];

pub(super) struct PublicHost {
    pub host: String,
    pub port: u16,
    pub is_required: bool,
    pub purpose: &'static str,
}

/// A cluster with a mirror and no proxy is disconnected, and has none.
pub(super) fn list_public_hosts(inputs: &NetworkInputs) -> Vec<PublicHost> {
    let config = inputs.config;
    let release_repository = config.release.release_repository();
    let is_mirrored =
        config.mirror_rules().any(|rule| release_repository.starts_with(&rule.source));
    let is_openshift = !config.release.is_okd();
    let mut hosts = IndexMap::new();
    let mut add_host = |host: String, port, is_required, purpose| {
        hosts.entry((host.clone(), port)).or_insert(PublicHost {
            host,
            port,
            is_required,
            purpose,
        });
    };
    for (host, host_use, purpose) in PUBLIC_HOSTS {
        let is_used = match host_use {
            HostUse::Images => !is_mirrored,
            HostUse::RedHatImages => !is_mirrored && is_openshift,
            HostUse::RedHatService => is_openshift && (!is_mirrored || config.proxy.is_some()),
        };
        if is_used {
            add_host(host.to_owned(), HTTPS_PORT, host_use != HostUse::RedHatService, purpose);
        }
    }
    // The rules on `operators` have reported a catalog that can't be resolved.
    let catalogs = list_catalogs(&inputs.cluster.spec).unwrap_or_default();
    for catalog in catalogs.iter().filter(|catalog| catalog.mirrored_image.is_none()) {
        let registries = catalog.operators.iter().flat_map(|operator| operator.registries.clone());
        for reference in registries.chain([catalog.image.to_string()]).filter(|_| !is_mirrored) {
            if let Some((host, port)) = parse_host_and_port(&format!("https://{reference}")) {
                add_host(host, port, true, "operator images");
            }
        }
    }
    hosts.into_values().collect()
}

pub(super) fn build_allow_list(inputs: &NetworkInputs) -> Table {
    let config = inputs.config;
    let servers = (inputs.servers.iter())
        .filter(|server| server.select_proxy(inputs.cluster, config).is_some())
        .map(|server| PublicHost {
            host: server.host.clone(),
            port: server.port,
            is_required: true,
            purpose: server.service.display_name(),
        });
    let routes = PublicHost {
        host: format!("*.apps.{}", config.cluster_domain()),
        port: HTTPS_PORT,
        is_required: true,
        purpose: "health checks of the console and OAuth routes",
    };
    let named_hosts = (list_public_hosts(inputs).into_iter().chain([routes]))
        .filter(|host| config.select_proxy("https", &host.host).is_some());
    let rows = servers.chain(named_hosts).map(|host| {
        let required = if host.is_required { "yes" } else { "no" };
        [host.host, host.port.to_string(), required.to_owned(), host.purpose.to_owned()]
    });
    let title = "Proxy allow list. Add the registries of your own workloads.";
    Table::new("proxy", title, ["HOST", "PORT", "REQUIRED", "PURPOSE"], rows)
}

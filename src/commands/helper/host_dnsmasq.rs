//! Fits a cluster's dnsmasq fragment to the user's own configuration.

use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;

use crate::render::infra::network::{DEFAULT_TFTP_ROOT, DnsmasqFragment};
use crate::store::helper::{ConfigLine, FILE_PREFIX};

/// What the distributions and packages such as libvirt set, and so no sign that dnsmasq is in use.
const PACKAGED_OPTIONS: [&str; 7] = [
    "conf-dir",
    "conf-file",
    "user",
    "group",
    "bind-interfaces",
    "bind-dynamic",
    "except-interface",
];

/// The lines of dnsmasq's configuration that are in no cluster's fragment.
pub(super) struct UserDnsmasqConfig<'a>(Vec<&'a ConfigLine>);

impl<'a> UserDnsmasqConfig<'a> {
    pub(super) fn new(lines: &'a [ConfigLine]) -> Self {
        let is_fragment = |path: &Path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(FILE_PREFIX))
        };
        Self(lines.iter().filter(|line| !is_fragment(&line.path)).collect())
    }

    fn has_option(&self, name: &str) -> bool {
        self.0.iter().any(|line| line.keyword == name)
    }

    /// A `tftp-root` with a second value is only for that interface.
    fn find_tftp_root(&self) -> Option<&'a str> {
        let line =
            self.0.iter().rfind(|line| line.keyword == "tftp-root" && !line.value.contains(','))?;
        Some(&line.value)
    }

    pub(super) fn get_tftp_root(&self) -> &'a Path {
        Path::new(self.find_tftp_root().unwrap_or(DEFAULT_TFTP_ROOT))
    }

    /// `cluster_addresses` are those at which nodes may expect dnsmasq.
    pub(super) fn fit_fragment(
        &self,
        mut cluster_addresses: Vec<IpAddr>,
        local_addresses: &[IpAddr],
    ) -> DnsmasqFragment {
        // It excludes `bind-dynamic`, and makes an address that the host lacks fatal.
        let binds_interfaces = self.has_option("bind-interfaces");
        if binds_interfaces
            && cluster_addresses.iter().any(|address| local_addresses.contains(address))
        {
            cluster_addresses.retain(|address| local_addresses.contains(address));
        }
        let selects_addresses = self.has_option("interface") || self.has_option("listen-address");
        let is_in_use =
            self.0.iter().any(|line| !PACKAGED_OPTIONS.contains(&line.keyword.as_str()));
        if is_in_use && !selects_addresses && !self.has_option("local-service") {
            // dnsmasq listens on every address, and `listen-address` would cut off its other clients.
            cluster_addresses.clear();
        } else if !selects_addresses && !cluster_addresses.is_empty() {
            cluster_addresses.push(Ipv4Addr::LOCALHOST.into());
        }
        DnsmasqFragment {
            binds_dynamically: !binds_interfaces && !cluster_addresses.is_empty(),
            listen_addresses: cluster_addresses,
            has_tftp_root: self.find_tftp_root().is_some(),
        }
    }
}

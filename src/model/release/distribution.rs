//! Values that depend on the minor version or on the distribution: OpenShift, or OKD.
//!
//! `features.rs` lists the installer commits that they follow.

use super::range::{MinorVersion, ReleaseRange, format_minor_version, iter_versions};
use super::version::{OLDEST_VERSION, Release};

/// The minor versions on which the built-in renderer was compared with the installer, oldest first.
const BUILTIN_VERSIONS: [MinorVersion; 10] =
    [(4, 2), (4, 14), (4, 16), (4, 18), (4, 19), (4, 20), (4, 21), (4, 22), (4, 23), (5, 0)];

/// The same for OKD on CentOS Stream CoreOS.
const BUILTIN_OKD_VERSIONS: [MinorVersion; 1] = [(5, 0)];

/// The newest minor version whose installer the tables cover.
const NEWEST_KNOWN_VERSION: MinorVersion = (5, 0);

/// The installers of these versions subscribe the cluster to the `eus-` channel, which alone lists
/// their latest patch releases (`data/data/manifests/bootkube/cvo-overrides.yaml.template`).
const EUS_CHANNEL_VERSIONS: [MinorVersion; 4] = [(4, 12), (4, 14), (4, 16), (4, 18)];

impl Release {
    pub(crate) fn newest_known() -> Self {
        Self::from_minor_version(NEWEST_KNOWN_VERSION)
    }

    /// The oldest minor version that satisfies `predicate`, or else the newest known one.
    pub(crate) fn find_first_version(predicate: impl Fn(&Self) -> bool) -> String {
        let mut releases =
            iter_versions(OLDEST_VERSION, NEWEST_KNOWN_VERSION).map(Self::from_minor_version);
        releases.find(predicate).unwrap_or_else(Self::newest_known).minor_version()
    }

    pub(crate) fn has_builtin_renderer(&self) -> bool {
        if self.is_okd() {
            self.is_scos() && BUILTIN_OKD_VERSIONS.contains(&self.minor_version)
        } else {
            BUILTIN_VERSIONS.contains(&self.minor_version)
        }
    }

    /// `4.2, 4.14, ..., OKD 5.0`.
    pub(crate) fn format_builtin_versions() -> String {
        let mut names = Vec::from(BUILTIN_VERSIONS.map(format_minor_version));
        for version in BUILTIN_OKD_VERSIONS {
            names.push(format!("OKD {}", format_minor_version(version)));
        }
        names.join(", ")
    }

    /// The first release of each minor version that the built-in renderer supports.
    #[cfg(test)]
    pub(crate) fn list_builtin_releases() -> Vec<String> {
        let openshift = BUILTIN_VERSIONS.map(|(major, minor)| format!("{major}.{minor}.0"));
        let okd =
            BUILTIN_OKD_VERSIONS.map(|(major, minor)| format!("{major}.{minor}.0-okd-scos.0"));
        openshift.into_iter().chain(okd).collect()
    }

    /// The Ignition spec of pointer configs and generated MachineConfigs.
    pub(crate) fn ignition_spec(&self) -> &'static str {
        match self.minor_version {
            version if version >= (4, 7) => "3.2.0",
            (4, 6) => "3.1.0",
            _ if self.is_okd() => "3.0.0",
            _ => "2.2.0",
        }
    }

    /// The newest Ignition spec, as major and minor, that the machine-config operator accepts.
    pub(crate) fn newest_ignition_spec(&self) -> (u32, u32) {
        match self.minor_version {
            // github.com/openshift/machine-config-operator, release-5.1, 377ee3a9c.
            _ if self.is_in(ReleaseRange::since(5, 1)) => (3, 6),
            version if version >= (4, 19) => (3, 5),
            version if version >= (4, 13) => (3, 4),
            version if version >= (4, 7) => (3, 2),
            (4, 6) => (3, 1),
            (4, 5) => (3, 0),
            _ => (2, 2),
        }
    }

    /// The install-config key that lists mirrors.
    pub(crate) fn mirror_key(&self) -> &'static str {
        if self.has_image_digest_sources() { "imageDigestSources" } else { "imageContentSources" }
    }

    /// The channel that the installer writes into the ClusterVersion.
    pub(crate) fn default_cluster_channel(&self) -> String {
        if self.is_okd() {
            // OKD's channels have a 4 on 5.x too.
            return if self.is_scos() { "stable-scos-4" } else { "stable-4" }.to_owned();
        }
        let is_eus = EUS_CHANNEL_VERSIONS.contains(&self.minor_version);
        format!("{}-{}", if is_eus { "eus" } else { "stable" }, self.minor_version())
    }

    /// The valid values of `osImageStream` (`pkg/types/installconfig.go`); empty if it is rejected.
    pub(crate) fn list_os_image_streams(&self) -> &'static [&'static str] {
        if self.is_okd() {
            return if self.defaults_os_image_stream() { &["centos-10"] } else { &[] };
        }
        if self.has_os_image_streams() { &["rhel-9", "rhel-10"] } else { &[] }
    }

    /// The stream of a cluster that sets no `osImageStream` (`pkg/rhcos/stream.go`). It is the one
    /// difference between 4.23 and 5.0.
    pub(crate) fn default_os_image_stream(&self) -> Option<&'static str> {
        if self.is_okd() {
            return self.list_os_image_streams().first().copied();
        }
        let (major, _) = self.minor_version;
        self.has_os_image_streams().then_some(if major < 5 { "rhel-9" } else { "rhel-10" })
    }

    /// The public repository of the release image.
    pub(crate) fn release_repository(&self) -> &'static str {
        if !self.is_okd() {
            "quay.io/openshift-release-dev/ocp-release"
        } else if self.is_scos() {
            "quay.io/okd/scos-release"
        } else {
            "quay.io/openshift/okd"
        }
    }

    /// The public repositories of the release's component images, the main one first.
    ///
    /// After 4.x the RHCOS images stay in the repository of 4.x (github.com/openshift-eng/art-tools, b5ebac8f,
    /// `artcommon/artcommonlib/rhcos.py`).
    pub(crate) fn list_component_repositories(&self) -> Vec<String> {
        if self.is_okd() {
            let path = if self.is_scos() { "okd/scos-content" } else { "openshift/okd-content" };
            return vec![format!("quay.io/{path}")];
        }
        let (major, _) = self.minor_version;
        let mut majors = vec![major, 4];
        majors.dedup();
        let to_repository = |major| format!("quay.io/openshift-release-dev/ocp-v{major}.0-art-dev");
        majors.into_iter().map(to_repository).collect()
    }

    /// Nodes reject a release image without its sigstore signature.
    pub(crate) fn needs_release_sigstore(&self) -> bool {
        self.is_in(ReleaseRange::since(4, 21)) && !self.is_okd()
    }

    /// Nodes reject component images without their sigstore signatures.
    pub(crate) fn needs_component_sigstore(&self) -> bool {
        self.is_in(ReleaseRange::since(4, 22)) && !self.is_okd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_release(text: &str) -> Release {
        text.parse().unwrap()
    }

    #[test]
    fn default_stream_and_channel_follow_version_and_distribution() {
        for (release, stream, channel) in [
            ("4.16.9", None, "eus-4.16"),
            ("eus-4.20", None, "stable-4.20"),
            ("4.22", Some("rhel-9"), "stable-4.22"),
            ("4.23.1", Some("rhel-9"), "stable-4.23"),
            ("5.0", Some("rhel-10"), "stable-5.0"),
            ("4.22.0-okd-scos.1", None, "stable-scos-4"),
            ("5.0.0-okd-scos.0", Some("centos-10"), "stable-scos-4"),
        ] {
            let release = parse_release(release);
            assert_eq!(release.default_os_image_stream(), stream, "{release}");
            assert_eq!(release.default_cluster_channel(), channel, "{release}");
        }
    }

    #[test]
    fn first_version_search_crosses_major_versions() {
        assert_eq!(Release::find_first_version(Release::has_vsphere_folder), "4.5");
        assert_eq!(Release::find_first_version(Release::defaults_os_image_stream), "4.23");
    }

    #[test]
    fn release_5_has_both_component_repositories() {
        let v4 = "quay.io/openshift-release-dev/ocp-v4.0-art-dev";
        let v5 = "quay.io/openshift-release-dev/ocp-v5.0-art-dev";
        assert_eq!(parse_release("4.23").list_component_repositories(), [v4]);
        assert_eq!(parse_release("5.0.1").list_component_repositories(), [v5, v4]);
    }
}

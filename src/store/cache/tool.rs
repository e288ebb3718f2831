//! A release's binaries, and where the build for this host is published.
//!
//! Archive names and paths follow openshift/oc, pkg/cli/admin/release/extract_tools.go; the RHEL 8
//! builds were added there by pull request 1647.

use std::env::consts::{ARCH, OS};
use std::fs;

use anyhow::{Result, bail, ensure};

use crate::model::release::{Architecture, Release};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tool {
    Installer,
    FipsInstaller,
    Client,
}

/// The host that will run the binaries.
#[derive(Clone, Copy)]
pub(crate) struct HostPlatform {
    is_mac: bool,
    architecture: Architecture,
    is_rhel8: bool,
}

/// A binary in one of a release's component images.
pub(crate) struct BinaryLocation {
    pub component: String,
    pub path: String,
}

impl HostPlatform {
    pub(crate) fn detect_current() -> Result<Self> {
        let architecture = match (OS, ARCH) {
            ("linux" | "macos", "x86_64") => Architecture::Amd64,
            ("linux" | "macos", "aarch64") => Architecture::Arm64,
            ("linux", "powerpc64") => Architecture::Ppc64le,
            ("linux", "s390x") => Architecture::S390x,
            _ => bail!("OpenShift publishes no installer for {OS} on {ARCH}"),
        };
        let os_release = fs::read_to_string("/etc/os-release").unwrap_or_default();
        let is_rhel8 = os_release.contains("platform:el8");
        Ok(Self { is_mac: OS == "macos", architecture, is_rhel8 })
    }

    /// macOS on arm64 does not run a binary that was modified after it was signed.
    pub(crate) fn needs_code_signature(self) -> bool {
        self.is_mac && self.architecture == Architecture::Arm64
    }

    /// The parts of the build's name, or `None` for the build that also runs on the nodes.
    fn get_cross_build_name(self, node_architecture: Architecture) -> Option<Vec<&'static str>> {
        match self.architecture {
            Architecture::Amd64 if self.is_mac => Some(vec!["mac"]),
            architecture if self.is_mac => Some(vec!["mac", architecture.go_name()]),
            architecture if architecture == node_architecture => None,
            architecture => Some(vec!["linux", architecture.go_name()]),
        }
    }
}

impl Tool {
    /// In releases without a FIPS installer, the standard one installs FIPS clusters.
    pub(crate) fn select_installer(release: &Release, fips: bool) -> Self {
        if fips && release.has_fips_installer() { Self::FipsInstaller } else { Self::Installer }
    }

    /// The installer and `oc`.
    pub(crate) fn list_required(release: &Release, fips: bool) -> [Self; 2] {
        [Self::select_installer(release, fips), Self::Client]
    }

    pub(crate) fn file_name(self) -> &'static str {
        match self {
            Self::Installer => "openshift-install",
            Self::FipsInstaller => "openshift-install-fips",
            Self::Client => "oc",
        }
    }

    /// Whether the default build needs a newer glibc than `host` has.
    pub(crate) fn needs_rhel8_build(self, host: HostPlatform, version: &Release) -> bool {
        self == Self::Client && host.is_rhel8 && version.has_rhel9_client()
    }

    /// The names that its archive may have on a download site, in order of preference.
    pub(crate) fn list_archive_names(
        self,
        host: HostPlatform,
        node_architecture: Architecture,
        version: &Release,
    ) -> Result<Vec<String>> {
        let cross_build = self.select_cross_build(host, node_architecture)?;
        let build = cross_build.map_or("linux".to_owned(), |parts| parts.join("-"));
        let architecture = host.architecture.go_name();
        let names = match self {
            Self::Installer => vec![format!("install-{build}-{version}")],
            Self::FipsInstaller => {
                vec![format!("install-rhel9-{architecture}"), format!("install-rhel-{version}")]
            }
            Self::Client if host.is_rhel8 => vec![
                format!("client-linux-{architecture}-rhel8-{version}"),
                format!("client-{build}-{version}"),
            ],
            Self::Client => vec![format!("client-{build}-{version}")],
        };
        Ok(names.iter().map(|name| format!("openshift-{name}.tar.gz")).collect())
    }

    /// Where a release image has the default build for `host`.
    pub(crate) fn locate_in_release(
        self,
        host: HostPlatform,
        node_architecture: Architecture,
    ) -> Result<BinaryLocation> {
        let (component, file_name) = match self {
            Self::Installer => ("installer", self.file_name()),
            Self::FipsInstaller => ("baremetal-installer", Self::Installer.file_name()),
            Self::Client => ("cli", self.file_name()),
        };
        Ok(match self.select_cross_build(host, node_architecture)? {
            None => BinaryLocation {
                component: component.to_owned(),
                path: format!("usr/bin/{file_name}"),
            },
            Some(parts) => BinaryLocation {
                component: format!("{component}-artifacts"),
                path: format!("usr/share/openshift/{}/{file_name}", parts.join("_")),
            },
        })
    }

    /// Where a release image has the RHEL 8 build of `oc`.
    pub(crate) fn locate_rhel8_client(host: HostPlatform) -> BinaryLocation {
        BinaryLocation {
            component: "cli-artifacts".to_owned(),
            path: format!("usr/share/openshift/linux_{}/oc.rhel8", host.architecture.go_name()),
        }
    }

    fn select_cross_build(
        self,
        host: HostPlatform,
        node_architecture: Architecture,
    ) -> Result<Option<Vec<&'static str>>> {
        let cross_build = host.get_cross_build_name(node_architecture);
        ensure!(
            self != Self::FipsInstaller || cross_build.is_none(),
            "the FIPS installer runs only on Linux on the cluster's architecture, {}",
            node_architecture.go_name()
        );
        Ok(cross_build)
    }
}

#[cfg(test)]
mod tests {
    use Architecture::{Amd64, Arm64};

    use super::*;

    #[test]
    fn selects_the_installer_build_for_each_host() {
        let version = "4.20.2".parse().unwrap();
        let artifacts = "installer-artifacts";
        for (is_mac, architecture, nodes, build, component, directory) in [
            (false, Arm64, Arm64, "linux", "installer", "usr/bin"),
            (false, Amd64, Arm64, "linux-amd64", artifacts, "usr/share/openshift/linux_amd64"),
            (true, Amd64, Amd64, "mac", artifacts, "usr/share/openshift/mac"),
            (true, Arm64, Arm64, "mac-arm64", artifacts, "usr/share/openshift/mac_arm64"),
        ] {
            let host = HostPlatform { is_mac, architecture, is_rhel8: false };
            let archives = Tool::Installer.list_archive_names(host, nodes, &version).unwrap();
            assert_eq!(archives, [format!("openshift-install-{build}-4.20.2.tar.gz")]);
            let location = Tool::Installer.locate_in_release(host, nodes).unwrap();
            assert_eq!(location.component, component);
            assert_eq!(location.path, format!("{directory}/openshift-install"));
            let has_fips_build = Tool::FipsInstaller.locate_in_release(host, nodes).is_ok();
            assert_eq!(has_fips_build, build == "linux");
        }
    }

    #[test]
    fn selects_the_rhel8_client_from_4_16() {
        let host = HostPlatform { is_mac: false, architecture: Amd64, is_rhel8: true };
        for (version, expected) in [("4.15.9", false), ("4.16.0", true), ("5.0.1", true)] {
            let version = version.parse().unwrap();
            assert_eq!(Tool::Client.needs_rhel8_build(host, &version), expected, "{version}");
            assert!(!Tool::Installer.needs_rhel8_build(host, &version));
        }
        let version = "4.20.2".parse().unwrap();
        let archives = Tool::Client.list_archive_names(host, Amd64, &version).unwrap();
        assert_eq!(archives[0], "openshift-client-linux-amd64-rhel8-4.20.2.tar.gz");
    }
}

//! Where Debian and RHEL keep each service's files, and what they call its package and unit.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::release::Architecture;

/// Is part of the name of each fragment.
pub(crate) const FILE_PREFIX: &str = "oc-upi-";
const UNIT_DIRECTORY: &str = "/etc/systemd/system";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Service {
    Dnsmasq,
    Haproxy,
    Chrony,
}

impl Service {
    pub(crate) const ALL: [Self; 3] = [Self::Dnsmasq, Self::Haproxy, Self::Chrony];

    pub(super) fn program_name(self) -> &'static str {
        match self {
            Self::Dnsmasq => "dnsmasq",
            Self::Haproxy => "haproxy",
            Self::Chrony => "chronyd",
        }
    }
}

/// The name of its package on both distributions.
impl fmt::Display for Service {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Dnsmasq => "dnsmasq",
            Self::Haproxy => "haproxy",
            Self::Chrony => "chrony",
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    /// Also Ubuntu.
    Debian,
    /// Also Fedora, CentOS Stream and RHEL's rebuilds.
    Rhel,
}

/// A file of a boot loader that a package provides.
pub(crate) struct LoaderFile {
    /// Relative to the TFTP root.
    pub tftp_path: &'static str,
    /// The first that exists is used.
    pub source_paths: &'static [&'static str],
    pub package: &'static str,
}

impl Layout {
    /// From the `ID` and `ID_LIKE` of an os-release file.
    pub(super) fn from_os_release(text: &str) -> Option<Self> {
        let values = text
            .lines()
            .filter_map(|line| line.strip_prefix("ID=").or(line.strip_prefix("ID_LIKE=")));
        values.flat_map(|value| value.split(['"', '\'', ' '])).find_map(|id| match id {
            "debian" | "ubuntu" => Some(Self::Debian),
            "rhel" | "fedora" | "centos" => Some(Self::Rhel),
            _ => None,
        })
    }

    pub(crate) fn get_main_config_path(self, service: Service) -> &'static Path {
        Path::new(match (service, self) {
            (Service::Dnsmasq, _) => "/etc/dnsmasq.conf",
            (Service::Haproxy, _) => "/etc/haproxy/haproxy.cfg",
            (Service::Chrony, Self::Debian) => "/etc/chrony/chrony.conf",
            (Service::Chrony, Self::Rhel) => "/etc/chrony.conf",
        })
    }

    pub(crate) fn get_fragment_directory(self, service: Service) -> &'static str {
        match (service, self) {
            (Service::Dnsmasq, _) => "/etc/dnsmasq.d",
            (Service::Haproxy, Self::Debian) => "/etc/haproxy/oc-upi.d",
            (Service::Haproxy, Self::Rhel) => "/etc/haproxy/conf.d",
            (Service::Chrony, Self::Debian) => "/etc/chrony/conf.d",
            (Service::Chrony, Self::Rhel) => "/etc/chrony.d",
        }
    }

    pub(crate) fn get_fragment_path(self, service: Service, domain: &str) -> PathBuf {
        let file_name = match service {
            // It is loaded last, so that no section of the user's inherits its `defaults`.
            Service::Haproxy => format!("zz-{FILE_PREFIX}{domain}.cfg"),
            Service::Dnsmasq | Service::Chrony => format!("{FILE_PREFIX}{domain}.conf"),
        };
        Path::new(self.get_fragment_directory(service)).join(file_name)
    }

    pub(crate) fn get_unit_name(self, service: Service) -> String {
        match (service, self) {
            (Service::Chrony, Self::Rhel) => "chronyd.service".to_owned(),
            _ => format!("{service}.service"),
        }
    }

    pub(crate) fn get_drop_in_path(self, service: Service) -> PathBuf {
        format!("{UNIT_DIRECTORY}/{}.d/oc-upi.conf", self.get_unit_name(service)).into()
    }

    pub(crate) fn is_unit_path(path: &Path) -> bool {
        path.starts_with(UNIT_DIRECTORY)
    }

    pub(crate) fn get_serve_unit_name(domain: &str) -> String {
        format!("{FILE_PREFIX}serve-{domain}.service")
    }

    pub(crate) fn get_serve_unit_path(domain: &str) -> PathBuf {
        Path::new(UNIT_DIRECTORY).join(Self::get_serve_unit_name(domain))
    }

    pub(crate) fn format_install_command(self, package: impl fmt::Display) -> String {
        match self {
            Self::Debian => format!("apt-get install {package}"),
            Self::Rhel => format!("dnf install {package}"),
        }
    }

    /// The files behind the boot file names in `DhcpBootOptions`. Neither distribution packages a
    /// network image of GRUB for ppc64le, and s390x needs no loader.
    pub(crate) fn list_loader_files(self, architecture: Architecture) -> Vec<LoaderFile> {
        let files: &[(_, &'static [&'static str], _)] = match (self, architecture) {
            (Self::Debian, Architecture::Amd64) => &[
                ("lpxelinux.0", &["/usr/lib/PXELINUX/lpxelinux.0"], "pxelinux"),
                ("ldlinux.c32", &["/usr/lib/syslinux/modules/bios/ldlinux.c32"], "syslinux-common"),
                (
                    "grub/grubx64.efi",
                    &["/usr/lib/grub/x86_64-efi-signed/grubnetx64.efi.signed"],
                    "grub-efi-amd64-signed",
                ),
                (
                    "grub/x86_64-efi/http.mod",
                    &["/usr/lib/grub/x86_64-efi/http.mod"],
                    "grub-efi-amd64-bin",
                ),
            ],
            (Self::Debian, Architecture::Arm64) => &[
                (
                    "grub/grubaa64.efi",
                    &["/usr/lib/grub/arm64-efi-signed/grubnetaa64.efi.signed"],
                    "grub-efi-arm64-signed",
                ),
                (
                    "grub/arm64-efi/http.mod",
                    &["/usr/lib/grub/arm64-efi/http.mod"],
                    "grub-efi-arm64-bin",
                ),
            ],
            (Self::Rhel, Architecture::Amd64) => &[
                (
                    "lpxelinux.0",
                    &["/usr/share/syslinux/lpxelinux.0", "/tftpboot/lpxelinux.0"],
                    "syslinux",
                ),
                (
                    "ldlinux.c32",
                    &["/usr/share/syslinux/ldlinux.c32", "/tftpboot/ldlinux.c32"],
                    "syslinux",
                ),
                (
                    "grub/grubx64.efi",
                    &[
                        "/boot/efi/EFI/redhat/grubx64.efi",
                        "/boot/efi/EFI/centos/grubx64.efi",
                        "/boot/efi/EFI/rocky/grubx64.efi",
                        "/boot/efi/EFI/almalinux/grubx64.efi",
                        "/boot/efi/EFI/fedora/grubx64.efi",
                    ],
                    "grub2-efi-x64",
                ),
            ],
            (Self::Rhel, Architecture::Arm64) => &[(
                "grub/grubaa64.efi",
                &[
                    "/boot/efi/EFI/redhat/grubaa64.efi",
                    "/boot/efi/EFI/centos/grubaa64.efi",
                    "/boot/efi/EFI/rocky/grubaa64.efi",
                    "/boot/efi/EFI/almalinux/grubaa64.efi",
                    "/boot/efi/EFI/fedora/grubaa64.efi",
                ],
                "grub2-efi-aa64",
            )],
            (_, Architecture::Ppc64le | Architecture::S390x) => &[],
        };
        files
            .iter()
            .map(|&(tftp_path, source_paths, package)| LoaderFile {
                tftp_path,
                source_paths,
                package,
            })
            .collect()
    }
}

//! The paths in `boot/`. Nodes fetch the same paths under the boot server's URL.
//!
//! ```text
//! bootstrap.ign                  the cluster's keys
//! nodes/NODE.ign                 each node's config
//! live.ign                       the live system's config, which guards the disks
//! install/NODE.sh                its coreos-installer command (NODE.txt up to 4.5)
//! install/NODE.ign               its live config, if kernel arguments cannot describe its install
//! install/install_functions.sh   the functions that all scripts share
//! tftp/                          the TFTP server's root, without secrets
//!   boot.ipxe  ipxe/MAC.ipxe
//!   pxelinux.cfg/default  pxelinux.cfg/01-MAC
//!   grub/grub.cfg  grub/grub.cfg-01-MAC
//! ```
//!
//! Only `serve` has these:
//!
//! ```text
//! images/NAME                    a boot image from the cache
//! kernels/MAC                    the kernel, unless that machine is installed
//! installed/CLUSTER_ID/NODE      POST: the live system reports that the node is installed
//! reinstall/CLUSTER_ID/NODE      the cluster ID, once, if the user requested that node's reinstall
//! iso/TOKEN/NODE.iso             the node's self-installing ISO
//! iso/TOKEN/NODE.ign             its live config, for an ISO whose embed area is too small
//! instance/TOKEN                 succeeds only if the server has this install directory
//! ```

use serde::Serialize;

use crate::base::template::quote_shell_argument;
use crate::model::build_context::BuildContext;
use crate::model::cluster::{Cluster, MacAddress, Node, Platform};
use crate::model::release::stream::{BootArtifact, StreamMetadata};
use crate::model::release::{Architecture, Release};

/// The directory, in the install directory, that all other paths here are relative to.
pub(crate) const BOOT_DIRECTORY: &str = "boot";
pub(crate) const BOOTSTRAP_CONFIG_PATH: &str = "bootstrap.ign";
pub(crate) const LIVE_CONFIG_PATH: &str = "live.ign";
/// The query parameter of [`LIVE_CONFIG_PATH`] that has the name of the requesting node.
pub(crate) const LIVE_CONFIG_QUERY_KEY: &str = "node";
pub(crate) const TFTP_DIRECTORY: &str = "tftp";
pub(crate) const INSTALL_SCRIPT_DIRECTORY: &str = "install";
pub(crate) const INSTALL_FUNCTIONS_PATH: &str = "install/install_functions.sh";

/// The response header in which `serve` gives an Ignition file's hash (`sha512-HEX`), also with
/// HTTP 403 and 410, and a verified image's (`sha256-HEX`).
pub(crate) const HASH_HEADER: &str = "oc-upi-hash";
/// The response header with which `serve` marks the boot entry of an installed node, which boots
/// the local disk and so differs from the file.
pub(crate) const INSTALLED_HEADER: &str = "oc-upi-installed";

const GATED_KERNEL_PREFIX: &str = "kernels/";
const ISO_PREFIX: &str = "iso/";

pub(crate) fn get_node_config_path(node: &Node) -> String {
    format!("nodes/{}.ign", node.name)
}

/// The node's name follows this.
pub(crate) fn get_install_report_prefix(cluster_id: &str) -> String {
    format!("installed/{cluster_id}/")
}

/// The node's name follows this.
pub(crate) fn get_reinstall_query_prefix(cluster_id: &str) -> String {
    format!("reinstall/{cluster_id}/")
}

pub(crate) fn get_instance_path(token: &str) -> String {
    format!("instance/{token}")
}

/// A file for virtual media. Its path has a secret token, because the client is a BMC, whose
/// address identifies no node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IsoResource {
    Image,
    LiveConfig,
}

impl IsoResource {
    pub(crate) fn format_file_name(self, node: &Node) -> String {
        format!("{}{}", node.name, self.get_suffix())
    }

    /// Some BMCs accept only a URL that ends in `.iso` and has no query.
    pub(crate) fn format_path(self, token: &str, node: &Node) -> String {
        format!("{ISO_PREFIX}{token}/{}", self.format_file_name(node))
    }

    /// The resource, the token and the node's name in a result of [`Self::format_path`].
    pub(crate) fn parse_path(path: &str) -> Option<(Self, &str, &str)> {
        let (token, file_name) = path.strip_prefix(ISO_PREFIX)?.split_once('/')?;
        [Self::Image, Self::LiveConfig].into_iter().find_map(|resource| {
            Some((resource, token, file_name.strip_suffix(resource.get_suffix())?))
        })
    }

    fn get_suffix(self) -> &'static str {
        match self {
            Self::Image => ".iso",
            Self::LiveConfig => ".ign",
        }
    }
}

/// The path that entries load the kernel from. It is not a file, so with any web server other than
/// `serve` the request fails and the entry boots the local disk.
pub(crate) fn get_gated_kernel_path(mac: MacAddress) -> String {
    format!("{GATED_KERNEL_PREFIX}{}", mac.format_with_separator("-"))
}

pub(crate) fn parse_gated_kernel_path(path: &str) -> Option<MacAddress> {
    path.strip_prefix(GATED_KERNEL_PREFIX)?.parse().ok()
}

/// The URL of `path`, if the cluster has a `bootServer`.
pub(crate) fn format_boot_url(cluster: &Cluster, path: &str) -> Option<String> {
    let server = cluster.spec.boot_server.as_ref()?;
    Some(format!("{}/{path}", server.as_str().trim_end_matches('/')))
}

/// Whether the cluster has boot entries. Each node with a MAC address then has one.
pub(crate) fn uses_network_boot(cluster: &Cluster) -> bool {
    cluster.spec.platform == Platform::BareMetal && cluster.spec.boot_server.is_some()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BootLoader {
    Ipxe,
    Pxelinux,
    Grub,
}

impl BootLoader {
    pub(crate) const ALL: [Self; 3] = [Self::Ipxe, Self::Pxelinux, Self::Grub];

    /// The file that the loader reads first, or when the machine has no entry.
    ///
    /// DHCP gives iPXE the URL. PXELINUX and GRUB search the directory of their own binary.
    pub(crate) fn default_config_path(self) -> String {
        let path = match self {
            Self::Ipxe => "boot.ipxe",
            Self::Pxelinux => "pxelinux.cfg/default",
            Self::Grub => "grub/grub.cfg",
        };
        format!("{TFTP_DIRECTORY}/{path}")
    }

    pub(crate) fn format_entry_path(self, mac: MacAddress) -> String {
        let (prefix, suffix) = self.get_entry_affixes();
        format!("{TFTP_DIRECTORY}/{prefix}{}{suffix}", mac.format_with_separator("-"))
    }

    /// The inverse of [`Self::format_entry_path`].
    pub(crate) fn parse_entry_path(path: &str) -> Option<(Self, MacAddress)> {
        let path = path.strip_prefix(TFTP_DIRECTORY)?.strip_prefix('/')?;
        Self::ALL.into_iter().find_map(|loader| {
            let (prefix, suffix) = loader.get_entry_affixes();
            Some((loader, path.strip_prefix(prefix)?.strip_suffix(suffix)?.parse().ok()?))
        })
    }

    fn get_entry_affixes(self) -> (&'static str, &'static str) {
        match self {
            Self::Ipxe => ("ipxe/", ".ipxe"),
            Self::Pxelinux => ("pxelinux.cfg/01-", ""),
            Self::Grub => ("grub/grub.cfg-01-", ""),
        }
    }
}

/// The boot file that DHCP gives to each type of firmware. Programs are relative to the TFTP root.
#[derive(Serialize)]
pub(crate) struct DhcpBootOptions {
    pub ipxe_url: String,
    pub uefi: Option<UefiBootOptions>,
    /// For a client that is neither iPXE nor UEFI.
    pub program: Option<&'static str>,
}

#[derive(Serialize)]
pub(crate) struct UefiBootOptions {
    /// Values of DHCP option 93.
    pub architectures: &'static [u16],
    pub program: &'static str,
}

impl DhcpBootOptions {
    /// `None` unless the cluster uses network boot.
    pub(crate) fn from_cluster(cluster: &Cluster) -> Option<Self> {
        if !uses_network_boot(cluster) {
            return None;
        }
        let architecture = cluster.spec.architecture;
        let uefi = match architecture {
            Architecture::Amd64 => {
                Some(UefiBootOptions { architectures: &[7, 9], program: "grub/grubx64.efi" })
            }
            Architecture::Arm64 => {
                Some(UefiBootOptions { architectures: &[11], program: "grub/grubaa64.efi" })
            }
            Architecture::Ppc64le | Architecture::S390x => None,
        };
        let program = match architecture {
            // Unlike pxelinux.0, this build supports HTTP.
            Architecture::Amd64 => Some("lpxelinux.0"),
            Architecture::Ppc64le => Some("grub/powerpc-ieee1275/core.elf"),
            // Without a boot file, s390x firmware reads pxelinux.cfg/ itself.
            Architecture::Arm64 | Architecture::S390x => None,
        };
        let ipxe_url = format_boot_url(cluster, &BootLoader::Ipxe.default_config_path())?;
        Some(Self { ipxe_url, uefi, program })
    }
}

/// A boot image of the release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum BootImageKind {
    Kernel,
    Initramfs,
    /// The live system's root file system, which contains the disk image.
    Rootfs,
    /// The disk image of releases without a live system.
    Metal,
    MetalBios,
    MetalUefi,
    /// The base of each node's ISO. No entry refers to it.
    LiveIso,
}

impl BootImageKind {
    /// The images that this cluster's entries refer to.
    pub(crate) fn list_required(context: &BuildContext) -> Vec<Self> {
        let mut kinds = vec![Self::Kernel, Self::Initramfs];
        kinds.extend(Self::list_install_sources(&context.resolved.release));
        kinds.dedup();
        kinds
    }

    /// The image that a node installs from: with BIOS, and with UEFI.
    pub(crate) fn list_install_sources(release: &Release) -> [Self; 2] {
        if release.has_live_boot_images() {
            [Self::Rootfs; 2]
        } else if release.has_image_for_each_firmware() {
            [Self::MetalBios, Self::MetalUefi]
        } else {
            [Self::Metal; 2]
        }
    }

    /// The release's file and its checksum, if the build has the stream metadata.
    pub(crate) fn find_artifact(self, context: &BuildContext) -> Option<BootArtifact> {
        self.find_in_stream(context.stream.as_ref()?, context.cluster.spec.architecture)
    }

    pub(crate) fn find_in_stream(
        self,
        stream: &StreamMetadata,
        architecture: Architecture,
    ) -> Option<BootArtifact> {
        let [format, part] = match self {
            Self::Kernel => ["pxe", "kernel"],
            Self::Initramfs => ["pxe", "initramfs"],
            Self::Rootfs => ["pxe", "rootfs"],
            Self::LiveIso => ["iso", "disk"],
            Self::Metal | Self::MetalBios | Self::MetalUefi => return None,
        };
        let artifact = stream.find_artifact(architecture, ["metal", format, part]);
        // The file name goes into iPXE and PXELINUX configs, which have no quoting.
        artifact
            .filter(|artifact| quote_shell_argument(artifact.file_name()) == artifact.file_name())
    }

    /// The path in entries: with the release's file name, if that is known.
    pub(crate) fn get_url_path(self, context: &BuildContext) -> String {
        match self.find_artifact(context) {
            Some(artifact) => format!("images/{}", artifact.file_name()),
            None => self.get_stable_url_path().to_owned(),
        }
    }

    /// A path that `serve` accepts for any release.
    pub(crate) fn get_stable_url_path(self) -> &'static str {
        match self {
            Self::Kernel => "images/kernel",
            Self::Initramfs => "images/initramfs.img",
            Self::Rootfs => "images/rootfs.img",
            Self::Metal => "images/metal.raw.gz",
            Self::MetalBios => "images/metal-bios.raw.gz",
            Self::MetalUefi => "images/metal-uefi.raw.gz",
            Self::LiveIso => "images/live.iso",
        }
    }
}

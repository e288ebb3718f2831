//! A node's disks, kernel arguments and files.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::content::NodeFile;
use super::schema::format;

/// The link that the live system creates to the disk that it has selected.
pub(crate) const SELECTED_DISK_LINK: &str = "/dev/disk/by-id/oc-upi-install-disk";
pub(crate) const MULTIPATH_ARGUMENT: &str = "rd.multipath=default";

/// The paths under which device-mapper publishes a multipath device.
const MULTIPATH_PREFIXES: [&str; 4] =
    ["/dev/mapper/", "/dev/dm-", "/dev/disk/by-id/dm-uuid-mpath-", "/dev/disk/by-id/dm-name-"];

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StorageSettings {
    /// The disk to erase and install on: a path such as `/dev/sda`, or hints that exactly one disk
    /// must match. A node's value replaces that in `nodeDefaults`. Bare metal only.
    pub disk: Option<InstallDisk>,
    /// Install on the multipath device of `disk`, and boot from it. Default: only if `disk` is a
    /// device-mapper path such as `/dev/mapper/mpatha`. Bare metal only.
    pub multipath: Option<bool>,
    /// Further disks to erase, which form a RAID 1 mirror with `disk`. Bare metal only.
    #[schemars(with = "Option<Vec<format::Disk>>")]
    pub mirror_disks: Option<Vec<String>>,
    /// Encrypt the root file system and `partitions` with LUKS. Its keys merge with those in
    /// `nodeDefaults`.
    pub encryption: Option<Encryption>,
    /// Separate file systems under `/var`, each with its mount unit.
    pub partitions: Option<Vec<Partition>>,
    /// The GiB before the first of `partitions` on the install disk, for the root file system.
    /// Default: what they leave of `disk.minSizeGiB` or `diskGiB`; without either, 100.
    #[serde(rename = "rootSizeGiB")]
    #[schemars(range(min = 1, max = MAX_SIZE_GIB))]
    pub root_size_gib: Option<u32>,
    /// Kernel arguments for every boot of the installed system, such as `console=ttyS0`.
    pub kernel_arguments: Option<Vec<String>>,
    /// Files that are written once, at the node's first boot.
    #[serde(skip_serializing)]
    pub files: Option<Vec<NodeFile>>,
}

/// 1 PiB, whose size in MiB still fits Ignition's integers.
const MAX_SIZE_GIB: u32 = 1 << 20;

impl StorageSettings {
    pub(super) fn with_defaults(self, defaults: Self) -> Self {
        Self {
            disk: self.disk.or(defaults.disk),
            multipath: self.multipath.or(defaults.multipath),
            mirror_disks: self.mirror_disks.or(defaults.mirror_disks),
            encryption: match (self.encryption, defaults.encryption) {
                (Some(explicit), Some(inherited)) => Some(explicit.with_defaults(inherited)),
                (explicit, inherited) => explicit.or(inherited),
            },
            partitions: self.partitions.or(defaults.partitions),
            root_size_gib: self.root_size_gib.or(defaults.root_size_gib),
            kernel_arguments: self.kernel_arguments.or(defaults.kernel_arguments),
            files: self.files.or(defaults.files),
        }
    }

    pub(crate) fn disk_path(&self) -> Option<&str> {
        match &self.disk {
            Some(InstallDisk::Path(path)) => Some(path),
            Some(InstallDisk::Hints(_)) | None => None,
        }
    }

    pub(crate) fn disk_hints(&self) -> Option<&DiskHints> {
        match &self.disk {
            Some(InstallDisk::Hints(hints)) => Some(hints),
            Some(InstallDisk::Path(_)) | None => None,
        }
    }

    /// The device that coreos-installer writes to.
    pub(crate) fn get_installer_device(&self) -> Option<&str> {
        match self.disk.as_ref()? {
            InstallDisk::Path(path)
                if !self.uses_multipath() || self.has_multipath_device_path() =>
            {
                Some(path)
            }
            InstallDisk::Path(_) | InstallDisk::Hints(_) => Some(SELECTED_DISK_LINK),
        }
    }

    /// The WWN or serial number in `disk`, which no other disk should have.
    pub(crate) fn find_disk_id(&self) -> Option<String> {
        match self.disk.as_ref()? {
            InstallDisk::Path(path) => find_wwn_in_path(path),
            InstallDisk::Hints(hints) => (hints.wwn.as_deref().and_then(normalize_wwn))
                .or_else(|| Some(hints.serial_number.as_ref()?.trim().to_lowercase())),
        }
    }

    pub(crate) fn has_multipath_device_path(&self) -> bool {
        self.disk_path()
            .is_some_and(|path| MULTIPATH_PREFIXES.iter().any(|prefix| path.starts_with(prefix)))
    }

    pub(crate) fn uses_multipath(&self) -> bool {
        self.multipath.unwrap_or_else(|| self.has_multipath_device_path())
    }

    pub(crate) fn mirror_disks(&self) -> &[String] {
        self.mirror_disks.as_deref().unwrap_or_default()
    }

    /// `encryption`, unless it has neither a TPM nor a Tang server.
    pub(crate) fn active_encryption(&self) -> Option<&Encryption> {
        self.encryption.as_ref().filter(|encryption| encryption.pin_count() > 0)
    }

    pub(crate) fn uses_tpm(&self) -> bool {
        self.encryption.as_ref().is_some_and(Encryption::uses_tpm)
    }

    pub(crate) fn tang_servers(&self) -> &[TangServer] {
        self.encryption.as_ref().map_or(&[], Encryption::tang_servers)
    }

    pub(crate) fn partitions(&self) -> &[Partition] {
        self.partitions.as_deref().unwrap_or_default()
    }

    /// The disks other than the install disk that have partitions, each once.
    pub(crate) fn list_partition_disks(&self) -> BTreeSet<&str> {
        self.partitions().iter().filter_map(|partition| partition.disk.as_deref()).collect()
    }

    pub(crate) fn kernel_arguments(&self) -> &[String] {
        self.kernel_arguments.as_deref().unwrap_or_default()
    }

    pub(crate) fn files(&self) -> &[NodeFile] {
        self.files.as_deref().unwrap_or_default()
    }
}

/// A WWN in lower case and without the prefix of any notation. `None` if `text` is not a WWN.
pub(crate) fn normalize_wwn(text: &str) -> Option<String> {
    let text = text.trim().to_ascii_lowercase();
    // NVMe namespaces without an EUI have these forms.
    if let Some(id) = text.strip_prefix("nvme.").or(text.strip_prefix("uuid.")) {
        return id.chars().all(|next| next.is_ascii_hexdigit() || next == '-').then_some(text);
    }
    let mut prefixes = ["0x", "naa.", "eui."].into_iter();
    let digits = prefixes.find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(&text);
    let digits = digits.replace(':', "");
    // multipath and scsi_id write the identifier's type, 3, before it.
    let digits = digits.strip_prefix('3').filter(|rest| rest.len() % 2 == 0).unwrap_or(&digits);
    let is_hexadecimal = digits.chars().all(|next| next.is_ascii_hexdigit());
    (is_hexadecimal && matches!(digits.len(), 16 | 32)).then(|| digits.to_owned())
}

/// The WWN from which udev or multipath has derived the name of the disk `path`.
pub(crate) fn find_wwn_in_path(path: &str) -> Option<String> {
    let name = path.strip_prefix("/dev/disk/by-id/").or(path.strip_prefix("/dev/mapper/"))?;
    let mut prefixes = ["wwn-", "scsi-", "nvme-", "dm-uuid-mpath-", "dm-name-"].into_iter();
    normalize_wwn(prefixes.find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name))
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum InstallDisk {
    Path(#[schemars(with = "format::Disk")] String),
    Hints(DiskHints),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DiskHints {
    /// The World Wide Name, as `lsblk -o WWN` prints it.
    pub wwn: Option<String>,
    /// The serial number, as `lsblk -o SERIAL` prints it.
    pub serial_number: Option<String>,
    /// A part of the model, as `lsblk -o MODEL` prints it.
    pub model: Option<String>,
    /// The minimum size in GiB.
    #[serde(rename = "minSizeGiB")]
    #[schemars(range(min = 1, max = MAX_SIZE_GIB))]
    pub min_size_gib: Option<u32>,
    /// `true` for a hard disk, `false` for an SSD.
    pub rotational: Option<bool>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Encryption {
    /// Bind the key to the machine's TPM 2.0. Bare metal only.
    pub tpm2: Option<bool>,
    /// Bind the key to Tang servers, which the node must reach at every boot.
    pub tang: Option<Vec<TangServer>>,
    /// How many of the TPM and the Tang servers are required to unlock the disk. Default: 1.
    #[schemars(range(min = 1))]
    pub threshold: Option<u8>,
}

impl Encryption {
    fn with_defaults(self, defaults: Self) -> Self {
        Self {
            tpm2: self.tpm2.or(defaults.tpm2),
            tang: self.tang.or(defaults.tang),
            threshold: self.threshold.or(defaults.threshold),
        }
    }

    pub(crate) fn uses_tpm(&self) -> bool {
        self.tpm2 == Some(true)
    }

    pub(crate) fn tang_servers(&self) -> &[TangServer] {
        self.tang.as_deref().unwrap_or_default()
    }

    /// The number of Clevis pins: the TPM and each Tang server.
    pub(crate) fn pin_count(&self) -> usize {
        usize::from(self.uses_tpm()) + self.tang_servers().len()
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TangServer {
    /// The server's URL, such as `http://192.0.2.5:7500`.
    #[schemars(with = "format::Url")]
    pub url: String,
    /// The thumbprint of its signing key, as `tang-show-keys` prints it.
    pub thumbprint: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Partition {
    /// `/var` or a directory under it, such as `/var/lib/containers`.
    mount_path: String,
    /// The size in GiB. Default, for the last partition of a disk: the remaining space.
    #[serde(rename = "sizeGiB")]
    #[schemars(range(min = 1, max = MAX_SIZE_GIB))]
    pub size_gib: Option<u32>,
    /// The file system. Default: `xfs`.
    pub format: Option<FileSystemFormat>,
    /// Another disk to erase and create the partition on. Default: the install disk.
    #[schemars(with = "Option<format::Disk>")]
    pub disk: Option<String>,
}

impl Partition {
    pub(crate) fn mount_path(&self) -> &str {
        self.mount_path.trim().trim_end_matches('/')
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FileSystemFormat {
    #[default]
    Xfs,
    Ext4,
}

//! A node's mirror, LUKS volumes, partitions and mount units.
//!
//! CoreOS moves its file systems to new devices if these have the labels and partition types that
//! Butane's `boot_device` gives them. Source: coreos/ignition 7086719b7933,
//! `butane/config/fcos/v1_6/translate.go`.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::base::yaml::remove_nulls;
use crate::model::build_context::BuildContext;
use crate::model::cluster::Node;
use crate::model::cluster::storage::{Encryption, FileSystemFormat, Partition};
use crate::model::ignition::config::IgnitionConfig;
use crate::model::ignition::paths::escape_unit_path;
use crate::model::install_plan::layout::{
    BOOT_DISK_LINK, compute_root_size_gib, iter_disk_partitions,
};
use crate::model::release::Architecture;

const MIB_PER_GIB: u64 = 1024;
const ROOT_PARTITION_NUMBER: u64 = 4;
const BOOT_PARTITION_MIB: u64 = 384;
/// Where the root partition starts on amd64 and arm64, after the firmware's partitions and `boot`.
const MAX_ROOT_START_MIB: u64 = 513;
/// Leaves room for the suffix and the `md-` prefix in the 32 characters of a RAID array's name.
const MAX_LABEL_STEM_LENGTH: usize = 16;
const FIPS_LUKS_OPTIONS: [&str; 2] = ["--cipher", "aes-cbc-essiv:sha256"];

/// The label's prefix, the size in MiB and the type of a partition that precedes `boot`.
type FirmwarePartition = (&'static str, u64, &'static str);

const BIOS_PARTITION: FirmwarePartition = ("bios", 1, "21686148-6449-6E6F-744E-656564454649");
const EFI_PARTITION: FirmwarePartition = ("esp", 127, "C12A7328-F81F-11D2-BA4B-00A0C93EC93B");
const PREP_PARTITION: FirmwarePartition = ("prep", 4, "9E1A2D38-C612-4316-AA26-8B49521E5A8B");
const RESERVED_PARTITION: FirmwarePartition =
    ("reserved", 1, "8DA63339-0007-60C0-C436-083AC8230908");

pub(super) fn add_storage(config: &mut IgnitionConfig, context: &BuildContext, node: &Node) {
    let storage = &node.settings.storage;
    let mut builder = StorageBuilder { config, context, node };
    if storage.mirror_disks().is_empty() {
        builder.add_install_disk();
    } else {
        builder.add_mirrored_disks();
    }
    for disk in storage.list_partition_disks() {
        let partitions = builder.build_partitions(Some(disk), "");
        builder.add_erased_disk(disk, partitions);
    }
    builder.add_root_file_system();
    for partition in storage.partitions() {
        builder.add_mounted_file_system(partition);
    }
}

struct StorageBuilder<'a> {
    config: &'a mut IgnitionConfig,
    context: &'a BuildContext,
    node: &'a Node,
}

impl StorageBuilder<'_> {
    fn add_install_disk(&mut self) {
        let Some(root_size) = self.compute_root_partition_mib() else { return };
        // A partition without a size ends where the largest free block does, so no gap may remain
        // after the root partition.
        let mut partitions = vec![json!({"label": "root", "sizeMiB": root_size, "resize": true})];
        partitions.extend(self.build_partitions(None, ""));
        for (partition, number) in partitions.iter_mut().zip(ROOT_PARTITION_NUMBER..) {
            partition["number"] = number.into();
        }
        let disk = json!({"device": BOOT_DISK_LINK, "partitions": partitions});
        self.config.add_storage_entry("disks", disk);
    }

    fn add_mirrored_disks(&mut self) {
        let storage = &self.node.settings.storage;
        let install_disk = storage.disk_path().unwrap_or(BOOT_DISK_LINK);
        let mirror_disks = storage.mirror_disks().iter().map(String::as_str);
        for (disk, number) in [install_disk].into_iter().chain(mirror_disks).zip(1..) {
            let suffix = format!("-{number}");
            let mut partitions = self.add_system_partitions(&suffix);
            partitions.extend(self.build_partitions(None, &suffix));
            self.add_erased_disk(disk, partitions);
        }
        // With the superblock at its end, GRUB reads a member as a plain file system.
        let boot_device = self.add_raid_array("boot", Some("--metadata=1.0"));
        self.add_system_file_system(&boot_device, "ext4", "boot");
    }

    /// Adds the file system of one mirror disk's EFI partition, and returns its partitions up to
    /// `root`.
    fn add_system_partitions(&mut self, suffix: &str) -> Vec<Value> {
        let firmware_partitions = match self.context.cluster.spec.architecture {
            Architecture::Amd64 => [BIOS_PARTITION, EFI_PARTITION],
            Architecture::Arm64 => [RESERVED_PARTITION, EFI_PARTITION],
            // Validation rejects a mirror on s390x.
            Architecture::Ppc64le | Architecture::S390x => [PREP_PARTITION, RESERVED_PARTITION],
        };
        let mut partitions = Vec::new();
        for partition @ (prefix, size, type_guid) in firmware_partitions {
            let label = format!("{prefix}{suffix}");
            if partition == EFI_PARTITION {
                self.add_system_file_system(&format_partition_device(&label), "vfat", &label);
            }
            partitions.push(json!({"label": label, "sizeMiB": size, "typeGuid": type_guid}));
        }
        let root_size = self.compute_root_partition_mib();
        partitions.push(json!({"label": format!("boot{suffix}"), "sizeMiB": BOOT_PARTITION_MIB}));
        partitions
            .push(remove_nulls(json!({"label": format!("root{suffix}"), "sizeMiB": root_size})));
        partitions
    }

    /// The entries for the node's `partitions` on `disk`, where `None` is the install disk.
    fn build_partitions(&self, disk: Option<&str>, label_suffix: &str) -> Vec<Value> {
        let entries = iter_disk_partitions(self.node, disk).map(|partition| {
            json!({
                "label": self.format_label(partition) + label_suffix,
                "sizeMiB": u64::from(partition.size_gib.unwrap_or(0)) * MIB_PER_GIB,
            })
        });
        entries.collect()
    }

    /// `None` if the root partition fills the disk.
    fn compute_root_partition_mib(&self) -> Option<u64> {
        let size = compute_root_size_gib(self.node)?;
        Some((size * MIB_PER_GIB).saturating_sub(MAX_ROOT_START_MIB))
    }

    fn add_erased_disk(&mut self, device: &str, partitions: Vec<Value>) {
        let disk = json!({"device": device, "wipeTable": true, "partitions": partitions});
        self.config.add_storage_entry("disks", disk);
    }

    fn add_root_file_system(&mut self) {
        let storage = &self.node.settings.storage;
        let encryption = storage.active_encryption();
        if storage.mirror_disks().is_empty() && encryption.is_none() {
            return;
        }
        let mut device = self.add_install_disk_volume("root");
        if let Some(encryption) = encryption {
            device = self.add_luks_volume("root", &device, build_clevis_pins(encryption));
        }
        self.add_system_file_system(&device, "xfs", "root");
    }

    fn add_system_file_system(&mut self, device: &str, format: &str, label: &str) {
        let entry =
            json!({"device": device, "format": format, "label": label, "wipeFilesystem": true});
        self.config.add_storage_entry("filesystems", entry);
    }

    fn add_mounted_file_system(&mut self, partition: &Partition) {
        let label = self.format_label(partition);
        let mut device = match partition.disk {
            Some(_) => format_partition_device(&label),
            None => self.add_install_disk_volume(&label),
        };
        if self.node.settings.storage.active_encryption().is_some() {
            // Without pins, Ignition keeps a random key in the encrypted root file system. With
            // Tang the mount would wait for the network, which needs /var and its containers.
            device = self.add_luks_volume(&label, &device, Value::Null);
        }
        let (format, options) = match partition.format.unwrap_or_default() {
            // CRI-O and the kubelet limit ephemeral storage with project quotas.
            FileSystemFormat::Xfs => ("xfs", "prjquota"),
            FileSystemFormat::Ext4 => ("ext4", "defaults"),
        };
        let path = partition.mount_path();
        let entry = json!({
            "device": device,
            "path": path,
            "format": format,
            "mountOptions": [options],
            "wipeFilesystem": true,
        });
        let fsck_unit = format!("systemd-fsck@{}.service", escape_unit_path(&device));
        let contents = format!(
            "[Unit]\nRequires={fsck_unit}\nAfter={fsck_unit}\n\n\
             [Mount]\nWhat={device}\nWhere={path}\nType={format}\nOptions={options}\n\n\
             [Install]\nRequiredBy=local-fs.target\n"
        );
        let name = format!("{}.mount", escape_unit_path(path));
        self.config
            .add_storage_entry("filesystems", entry)
            .add_unit(json!({"name": name, "enabled": true, "contents": contents}));
    }

    /// Returns the device of the partition `label`, or of its array if the disk is mirrored.
    fn add_install_disk_volume(&mut self, label: &str) -> String {
        if self.node.settings.storage.mirror_disks().is_empty() {
            format_partition_device(label)
        } else {
            self.add_raid_array(label, None)
        }
    }

    /// Returns the array's device.
    fn add_raid_array(&mut self, label: &str, option: Option<&str>) -> String {
        let numbers = 1..=self.node.settings.storage.mirror_disks().len() + 1;
        let members = numbers.map(|number| format_partition_device(&format!("{label}-{number}")));
        let array = json!({
            "name": format!("md-{label}"),
            "level": "raid1",
            "devices": members.collect::<Vec<_>>(),
            "options": option.map(|option| [option]),
        });
        self.config.add_storage_entry("raid", remove_nulls(array));
        format!("/dev/md/md-{label}")
    }

    /// Returns the device of the opened volume.
    fn add_luks_volume(&mut self, name: &str, device: &str, clevis: Value) -> String {
        let install_config = &self.context.resolved;
        let needs_fips_cipher =
            install_config.fips && install_config.release.needs_fips_luks_cipher();
        let volume = json!({
            "name": name,
            "label": format!("luks-{name}"),
            "device": device,
            "clevis": clevis,
            "options": needs_fips_cipher.then_some(FIPS_LUKS_OPTIONS),
            "wipeVolume": true,
        });
        self.config.add_storage_entry("luks", remove_nulls(volume));
        format!("/dev/mapper/{name}")
    }

    /// Ignition formats whichever partition has the label, so the label must differ from any that
    /// an earlier cluster has left on another disk.
    fn format_label(&self, partition: &Partition) -> String {
        let path = partition.mount_path();
        let last_component = path.rsplit('/').next().unwrap_or_default();
        let stem: String = last_component.chars().take(MAX_LABEL_STEM_LENGTH).collect();
        let digest = Sha256::digest(format!("{}{path}", self.context.identity.cluster_id));
        format!("{stem}-{}", hex::encode(&digest[..3]))
    }
}

fn format_partition_device(label: &str) -> String {
    format!("/dev/disk/by-partlabel/{label}")
}

fn build_clevis_pins(encryption: &Encryption) -> Value {
    let servers = encryption.tang_servers().iter();
    let servers: Vec<_> = servers
        .map(|server| json!({"url": server.url, "thumbprint": server.thumbprint.trim()}))
        .collect();
    json!({
        "tpm2": encryption.uses_tpm().then_some(true),
        "tang": Some(servers).filter(|servers| !servers.is_empty()),
        "threshold": encryption.threshold,
    })
}

//! Disks, partitions, file systems and RAID arrays.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::constraints::{
    require_absolute_path, require_max_length, require_unique, require_unique_by_key,
};
use super::schema::{SPEC_3, SpecVersion};
use crate::base::diagnostics::Report;
use crate::base::yaml::Field;
use crate::model::kubernetes::names::is_uuid;
use crate::validate::manifests::bootstrap::machine_config::rule::{
    is_nonzero, reject_field, require_one_of,
};

/// Each file system format with the maximum length of its label in bytes.
const FORMATS: [(&str, usize); 5] =
    [("btrfs", 256), ("ext4", 16), ("swap", 15), ("vfat", 11), ("xfs", 12)];
const LEVELS_WITHOUT_SPARES: [&str; 4] = ["linear", "raid0", "0", "stripe"];
const LEVELS_WITH_SPARES: [&str; 11] =
    ["raid1", "1", "mirror", "raid4", "4", "raid5", "5", "raid6", "6", "raid10", "10"];
const MAX_PARTITION_LABEL_LENGTH: usize = 36;
const SPEC_2_ALIGNMENT_SECTORS: i64 = 2048;

pub(super) fn check_block_devices(storage: &Field, spec: SpecVersion, report: &mut Report) {
    for (list, key_name) in [("disks", "device"), ("filesystems", "device"), ("raid", "name")] {
        require_unique_by_key(&storage.get_child(list), key_name, spec, report);
    }
    for disk in storage.get_child("disks").iter_items() {
        check_disk(&disk, spec, report);
    }
    for filesystem in storage.get_child("filesystems").iter_items() {
        check_filesystem(&filesystem, spec, report);
    }
    for array in storage.get_child("raid").iter_items() {
        check_raid_array(&array, spec, report);
    }
}

fn check_disk(disk: &Field, spec: SpecVersion, report: &mut Report) {
    require_absolute_path(&disk.get_child("device"), spec, report);
    let partitions: Vec<_> = disk.get_child("partitions").iter_items().collect();
    let labels = partitions.iter().map(|partition| partition.get_child("label"));
    require_unique(labels.filter(Field::is_set), spec, report);
    let mut seen_numbers = HashSet::new();
    for (index, partition) in partitions.iter().enumerate() {
        check_partition(partition, spec, report);
        let number = partition.get_child("number");
        if is_nonzero(&number) && !seen_numbers.insert(number.as_i64()) {
            reject_field(&number, "duplicates an earlier entry", "renumber the partition", report);
        }
        if partitions[..index].iter().any(|earlier| is_overlapping(earlier, partition, spec)) {
            let help = "change its start or the size of the earlier partition";
            reject_field(partition, "overlaps an earlier partition", help, report);
        }
    }
    // Ignition's main branch has dropped this rule, but every release up to 2.26 has it.
    let has_deletion = partitions.iter().any(|partition| partition.value["shouldExist"] == false);
    let numbers = partitions.iter().map(|partition| partition.get_child("number"));
    for number in numbers.filter(|number| has_deletion && !is_nonzero(number)) {
        let problem = "is required, because a partition of this disk has `shouldExist: false`";
        reject_field(&number, problem, "number every partition of the disk", report);
    }
}

fn check_partition(partition: &Field, spec: SpecVersion, report: &mut Report) {
    let label = partition.get_child("label");
    require_max_length(&label, MAX_PARTITION_LABEL_LENGTH, report);
    let guids = [partition.get_child("guid"), partition.get_child("typeGuid")];
    for guid in guids.iter().filter(|guid| guid.as_str().is_some_and(|text| !is_uuid(text))) {
        reject_field(guid, "is not a GUID", "use 8-4-4-4-12 hexadecimal digits", report);
    }
    if spec < SPEC_3 {
        let start = partition.get_child("start");
        if start.as_i64().is_some_and(|sector| sector % SPEC_2_ALIGNMENT_SECTORS != 0) {
            let help = format!("use a multiple of {SPEC_2_ALIGNMENT_SECTORS} sectors");
            reject_field(&start, "is misaligned", &help, report);
        }
        return;
    }
    if label.as_text().contains(':') {
        reject_field(&label, "contains a colon", "remove the colon", report);
    }
    if !label.is_set() && !is_nonzero(&partition.get_child("number")) {
        reject_field(partition, "has neither `label` nor `number`", "set one of them", report);
    }
    let has_attributes = guids.iter().any(is_nonzero)
        || ["label", "startMiB", "sizeMiB"].iter().any(|key| partition.get_child(key).is_set());
    if partition.value["shouldExist"] == false && has_attributes {
        let problem = "has `shouldExist: false` together with a label, GUID, start or size";
        reject_field(partition, problem, "identify the partition by `number` only", report);
    }
}

fn is_overlapping(first: &Field, second: &Field, spec: SpecVersion) -> bool {
    let extents = get_partition_extent(first, spec).zip(get_partition_extent(second, spec));
    extents.is_some_and(|(first, second)| {
        first.start() <= second.end() && second.start() <= first.end()
    })
}

/// `None` if Ignition chooses the position. Size 0 fills the free space, so only its start counts.
fn get_partition_extent(partition: &Field, spec: SpecVersion) -> Option<RangeInclusive<i64>> {
    let (start, size) = if spec < SPEC_3 {
        (partition.value["start"].as_i64()?, partition.value["size"].as_i64().unwrap_or(0))
    } else {
        (partition.value["startMiB"].as_i64()?, partition.value["sizeMiB"].as_i64()?)
    };
    (start != 0).then(|| start..=start.saturating_add(size.max(1) - 1))
}

fn check_filesystem(filesystem: &Field, spec: SpecVersion, report: &mut Report) {
    let path = filesystem.get_child("path");
    if path.as_str().is_some() {
        require_absolute_path(&path, spec, report);
    }
    if spec >= SPEC_3 {
        return check_device_format(filesystem, spec, report);
    }
    let mount = filesystem.get_child("mount");
    if mount.is_set() == path.is_set() {
        reject_field(filesystem, "needs either `mount` or `path`", "set exactly one", report);
    } else if mount.is_set() {
        check_device_format(&mount, spec, report);
    }
}

fn check_device_format(filesystem: &Field, spec: SpecVersion, report: &mut Report) {
    require_absolute_path(&filesystem.get_child("device"), spec, report);
    let format = filesystem.get_child("format");
    let dependent_keys = ["path", "label", "uuid", "wipeFilesystem", "mountOptions", "options"];
    let needs_format =
        spec < SPEC_3 || dependent_keys.iter().any(|key| is_nonzero(&filesystem.get_child(key)));
    if needs_format || format.as_str().is_some() {
        let mut names = FORMATS.map(|(name, _)| name).to_vec();
        names.extend((spec >= (3, 3)).then_some("none"));
        require_one_of(&format, &names, report);
    }
    if let Some((_, max_length)) = FORMATS.iter().find(|(name, _)| format.value == name) {
        require_max_length(&filesystem.get_child("label"), *max_length, report);
    }
}

fn check_raid_array(array: &Field, spec: SpecVersion, report: &mut Report) {
    let level = array.get_child("level");
    require_one_of(&level, &[&LEVELS_WITHOUT_SPARES[..], &LEVELS_WITH_SPARES].concat(), report);
    let spares = array.get_child("spares");
    if LEVELS_WITHOUT_SPARES.contains(&level.as_text()) && is_nonzero(&spares) {
        let problem = format!("is not supported at RAID level {}", level.as_text());
        reject_field(&spares, &problem, "remove it", report);
    }
    let devices = array.get_child("devices");
    if spec >= SPEC_3 && !is_nonzero(&devices) {
        reject_field(&devices, "is required", "list the devices of the array", report);
    }
    require_unique(devices.iter_items(), spec, report);
    for device in devices.iter_items() {
        require_absolute_path(&device, spec, report);
    }
}

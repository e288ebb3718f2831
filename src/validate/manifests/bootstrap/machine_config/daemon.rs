//! Valid Ignition configs that the machine-config operator or its daemon cannot apply.
//!
//! Source: `pkg/controller/common/{helpers,reconcile}.go`, `pkg/daemon/file_writers.go` and the
//! vendored `ign-converter` in openshift/machine-config-operator 797edb937 (4.20) and 377ee3a9c
//! (5.1).

use std::io::Read;

use flate2::read::MultiGzDecoder;
use sha2::{Digest, Sha256, Sha512};

use super::ignition::{SPEC_3, SpecVersion, decode_data_url, iter_nodes};
use super::rule::{FIRST_BOOT_ONLY, is_nonzero, reject_field};
use crate::base::diagnostics::{Report, Severity};
use crate::base::yaml::Field;
use crate::model::ignition::paths::normalize_path;
use crate::model::kubernetes::addons::Phase;
use crate::model::release::Release;

/// Its presence makes the daemon skip validation, so a MachineConfig may not create it.
const FORCE_FILE_PATH: &str = "/run/machine-config-daemon-force";
/// Bounds the work on a decompression bomb. A larger file is not verified.
const MAX_DECOMPRESSED_BYTES: u64 = 256 << 20;
const MANAGED_USER_KEYS: [&str; 3] = ["name", "sshAuthorizedKeys", "passwordHash"];

pub(super) fn check_config(
    config: &Field,
    spec: SpecVersion,
    release: Option<&Release>,
    phase: Phase,
    report: &mut Report,
) {
    let storage = config.get_child("storage");
    for node in iter_nodes(&storage) {
        check_path_is_writable(&node.get_child("path"), report);
    }
    for file in storage.get_child("files").iter_items() {
        check_file(&file, release, report);
    }
    let converts_to_spec_3 = release.is_none_or(|release| release.newest_ignition_spec() > SPEC_3);
    if spec < SPEC_3 && converts_to_spec_3 {
        check_convertible(config, report);
    }
    check_first_boot_fields(config, phase, report);
}

fn check_path_is_writable(field: &Field, report: &mut Report) {
    let path = normalize_path(field.as_text());
    if path.starts_with("/usr/") && !format!("{path}/").starts_with("/usr/local/") {
        let problem = format!("is {path}, which is on a read-only file system");
        reject_field(field, &problem, "use a path under /etc, /var or /usr/local", report);
    } else if path == FORCE_FILE_PATH || path == "/" {
        reject_field(field, &format!("cannot be {path}"), "use another path", report);
    }
}

fn check_file(file: &Field, release: Option<&Release>, report: &mut Report) {
    let mode = file.get_child("mode");
    // Spec 3.6 is the first in which Ignition applies these bits.
    let allows_special_bits =
        release.is_some_and(|release| release.newest_ignition_spec() >= (3, 6));
    if let Some(bits) = mode.as_i64().filter(|bits| *bits > 0o777 && !allows_special_bits) {
        let problem = format!("is 0{bits:o} in octal, which has the setuid, setgid or sticky bit");
        let help = "write a mode up to 0777 with a leading zero and no quotes, such as 0644";
        reject_field(&mode, &problem, help, report);
    }
    let append = file.get_child("append");
    if is_nonzero(&append) {
        let problem = "is not supported by the machine-config daemon";
        reject_field(&append, problem, "set the file's complete `contents`", report);
    }
    check_contents(&file.get_child("contents"), release, report);
}

fn check_contents(contents: &Field, release: Option<&Release>, report: &mut Report) {
    let compression = contents.get_child("compression");
    let is_compressed = compression.as_str().is_some();
    if is_compressed && !release.is_none_or(Release::has_compressed_node_files) {
        let help = "embed the file uncompressed";
        return reject_field(&compression, "needs release 4.10 or later", help, report);
    }
    let source = contents.get_child("source");
    let Some(url) = source.as_str() else { return };
    let Ok(mut bytes) = decode_data_url(url) else {
        let problem = "must be a data: URL, because the machine-config daemon fetches no files";
        let help = "embed the file, as `machineConfigs:` in cluster.yaml does";
        return reject_field(&source, problem, help, report);
    };
    if is_compressed {
        let Some(decompressed) = decompress_gzip(&bytes) else {
            let help = "remove `compression`, or compress the data before encoding it";
            return reject_field(&compression, "is gzip, but the data is not", help, report);
        };
        bytes = decompressed;
    }
    let hash = contents.get_field("verification.hash");
    let is_truncated = bytes.len() as u64 == MAX_DECOMPRESSED_BYTES;
    if !is_truncated && hash.as_str().is_some_and(|hash| !matches_hash(&bytes, hash)) {
        let help = "update it to the hash of the uncompressed contents, or remove it";
        reject_field(&hash, "does not match the file's contents", help, report);
    }
}

fn decompress_gzip(compressed: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    MultiGzDecoder::new(compressed).take(MAX_DECOMPRESSED_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn matches_hash(bytes: &[u8], hash: &str) -> bool {
    let actual = if hash.starts_with("sha256-") {
        format!("sha256-{}", hex::encode(Sha256::digest(bytes)))
    } else {
        format!("sha512-{}", hex::encode(Sha512::digest(bytes)))
    };
    actual.eq_ignore_ascii_case(hash)
}

/// From 4.6 the operator converts spec 2 to spec 3, which fails on these fields.
fn check_convertible(config: &Field, report: &mut Report) {
    let filesystems = config.get_field("storage.filesystems").iter_items();
    let users = config.get_field("passwd.users").iter_items();
    let unconvertible = config
        .get_field("networkd.units")
        .iter_items()
        .chain(filesystems.filter(|filesystem| filesystem.value["name"] != "root"))
        .chain(users.filter(|user| user.value["name"] != "core"));
    for field in unconvertible {
        let problem = "cannot be converted from Ignition spec 2 to spec 3";
        reject_field(&field, problem, "remove it, or write the config in spec 3", report);
    }
}

fn check_first_boot_fields(config: &Field, phase: Phase, report: &mut Report) {
    let mut paths =
        vec!["storage.directories", "storage.links", "passwd.groups", "kernelArguments"];
    // Red Hat's guides partition disks at install time, so that gets no warning.
    if phase == Phase::PostInstall {
        paths.extend(["storage.disks", "storage.filesystems", "storage.raid"]);
    }
    let mut fields: Vec<_> = paths.iter().map(|path| config.get_field(path)).collect();
    fields.retain(|field| is_nonzero(field));
    for user in config.get_field("passwd.users").iter_items() {
        if user.value["name"] == "core" {
            let entries = user.iter_entries().filter(|(key, _)| !MANAGED_USER_KEYS.contains(key));
            fields.extend(entries.map(|(_, field)| field));
        } else {
            fields.push(user.get_child("name"));
        }
    }
    let severity = Severity::error_if(phase == Phase::PostInstall);
    for field in fields {
        let location = field.location().with_key_focus();
        let message = format!("`{}` cannot be changed on a running node", field.path);
        let help = "use only files, units, the keys of the user `core` and spec.kernelArguments";
        report.add_finding(severity, &FIRST_BOOT_ONLY, location, message, help);
    }
}

//! The fields of a MachineConfig's `spec` other than its Ignition config.
//!
//! Source: `ValidateMachineConfig` and `SupportedExtensions` in `pkg/controller/common/helpers.go`,
//! and `pkg/daemon/update.go`, of openshift/machine-config-operator. Every release branch was read,
//! from 204f5642b (4.2) through 797edb937 (4.20) and 5603de163 (5.0) to 377ee3a9c (5.1).

use serde_json::Value;

use super::rule::{FIRST_BOOT_ONLY, MACHINE_CONFIG_UNUSED, reject_field, require_one_of};
use crate::base::diagnostics::Report;
use crate::base::yaml::Field;
use crate::model::kubernetes::addons::Phase;
use crate::model::kubernetes::target::TargetCluster;
use crate::model::release::{Architecture, Release, ReleaseRange};

const STRING_KEYS: [&str; 3] = ["baseOSExtensionsContainerImage", "kernelType", "osImageURL"];
const LIST_KEYS: [&str; 2] = ["extensions", "kernelArguments"];
const OTHER_KEYS: [&str; 2] = ["config", "fips"];

const EXTENSIONS: &[(&str, ReleaseRange)] = &[
    ("ipsec", ReleaseRange::since(4, 14)),
    ("kerberos", ReleaseRange::since(4, 11)),
    ("kernel-devel", ReleaseRange::since(4, 6)),
    ("sandboxed-containers", ReleaseRange::since(4, 8)),
    ("sysstat", ReleaseRange::since(4, 18)),
    ("two-node-ha", ReleaseRange::since(4, 19)),
    ("usbguard", ReleaseRange::since(4, 6)),
    ("wasm", ReleaseRange::between((4, 14), (4, 21))),
];
const KERNEL_TYPES: &[(&str, ReleaseRange)] = &[
    ("", ReleaseRange::ALL),
    ("default", ReleaseRange::ALL),
    ("realtime", ReleaseRange::since(4, 4)),
    ("64k-pages", ReleaseRange::since(4, 15)),
];

pub(super) fn check_spec_fields(
    spec: &Field,
    target: TargetCluster,
    phase: Phase,
    report: &mut Report,
) {
    for (key, field) in spec.iter_entries() {
        check_field_type(key, &field, report);
    }
    check_kernel_type(&spec.get_child("kernelType"), target, report);
    check_extensions(&spec.get_child("extensions"), target.release, report);
    let fips = spec.get_child("fips");
    if phase == Phase::PostInstall && fips.is_true() {
        let message = "`spec.fips` cannot be changed on a running node";
        report.add_error(&FIRST_BOOT_ONLY, fips, message, "set `fips` for the install instead");
    }
}

fn check_field_type(key: &str, field: &Field, report: &mut Report) {
    let is_string_list =
        field.value.as_array().is_some_and(|items| items.iter().all(Value::is_string));
    let known_keys = [&STRING_KEYS[..], &LIST_KEYS, &OTHER_KEYS].concat();
    if !known_keys.contains(&key) {
        let message = format!("the machine-config operator ignores `{}`", field.path);
        let help = format!("the fields are {}", known_keys.join(", "));
        report.add_warning(
            &MACHINE_CONFIG_UNUSED,
            field.location().with_key_focus(),
            message,
            help,
        );
    } else if STRING_KEYS.contains(&key) && field.is_set() && !field.value.is_string() {
        reject_field(field, "must be a string", "put the value in quotes", report);
    } else if LIST_KEYS.contains(&key) && field.is_set() && !is_string_list {
        reject_field(field, "must be a list of strings", "write it as in [\"a\", \"b=1\"]", report);
    } else if key == "fips" && field.is_set() && !field.value.is_boolean() {
        reject_field(field, "must be a boolean", "write true or false without quotes", report);
    }
}

/// The names in `table` that `release` supports, or all of them if it is unknown.
fn list_supported(
    table: &[(&'static str, ReleaseRange)],
    release: Option<&Release>,
) -> Vec<&'static str> {
    let rows =
        table.iter().filter(|(_, range)| release.is_none_or(|release| release.is_in(*range)));
    rows.map(|(name, _)| *name).collect()
}

fn check_kernel_type(kernel_type: &Field, target: TargetCluster, report: &mut Report) {
    require_one_of(kernel_type, &list_supported(KERNEL_TYPES, target.release), report);
    let architecture = target.cluster.map(|cluster| cluster.spec.architecture);
    if kernel_type.value == "64k-pages"
        && architecture.is_some_and(|architecture| architecture != Architecture::Arm64)
    {
        let help = "remove it, or set `architecture: arm64`";
        reject_field(kernel_type, "is 64k-pages, which exists only for arm64", help, report);
    }
}

fn check_extensions(extensions: &Field, release: Option<&Release>, report: &mut Report) {
    // On Fedora CoreOS, an extension is the name of any RPM package.
    if release.is_some_and(|release| release.is_okd() && !release.is_scos()) {
        return;
    }
    let supported = list_supported(EXTENSIONS, release);
    for extension in extensions.iter_items().filter(|extension| extension.value.is_string()) {
        if supported.is_empty() {
            reject_field(&extension, "needs release 4.6 or later", "remove it", report);
        } else {
            require_one_of(&extension, &supported, report);
        }
    }
}

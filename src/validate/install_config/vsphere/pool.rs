//! The `vsphere` settings of machine pools.

use super::topology::{check_failure_domain_reference, list_failure_domain_names};
use crate::base::diagnostics::Report;
use crate::base::yaml::Field;
use crate::model::install_config::InstallConfig;
use crate::model::kubernetes::names::is_dns_name;
use crate::validate::install_config::constraints::{
    MALFORMED_VALUE, check_enum, check_format, check_max_entries, check_range, check_unique,
    require_fields, select_fields,
};
use crate::validate::install_config::pools::list_pools;

/// The default of both `cpus` and `coresPerSocket`.
const DEFAULT_CPU_COUNT: i64 = 4;

pub(crate) fn check_vsphere_pools(config: &InstallConfig, vsphere: &Field, report: &mut Report) {
    let domain_names = list_failure_domain_names(vsphere);
    for zone in select_fields(vsphere, "defaultMachinePlatform.zones[]") {
        check_failure_domain_reference(&zone, &domain_names, report);
    }
    for settings in list_pools(config).map(|pool| pool.get_field("platform.vsphere")) {
        for path in ["cpus", "coresPerSocket", "memoryMB", "osDisk.diskSizeGB"] {
            check_range(&settings.get_field(path), 0..=i64::MAX, report);
        }
        if config.release.checks_vsphere_cores() {
            check_cpu_topology(&settings, report);
        }
        check_data_disks(config, &settings.get_child("dataDisks"), report);
        for zone in settings.get_child("zones").iter_items() {
            let expected = "a lower-case DNS name of up to 54 characters that begins with a letter";
            check_format(&zone, is_zone_name, expected, report);
            check_failure_domain_reference(&zone, &domain_names, report);
        }
        if config.release.needs_distinct_vsphere_names() {
            check_unique(&settings, "zones[]", report);
        }
    }
}

fn is_zone_name(name: &str) -> bool {
    is_dns_name(name) && name.len() <= 54 && name.starts_with(char::is_alphabetic)
}

fn check_cpu_topology(settings: &Field, report: &mut Report) {
    let field = settings.get_child("cpus");
    let cpu_count = get_count_or_default(&field);
    let cores_per_socket = get_count_or_default(&settings.get_child("coresPerSocket"));
    if cpu_count % cores_per_socket != 0 {
        let message = format!(
            "`cpus` ({cpu_count}) is not a multiple of `coresPerSocket` ({cores_per_socket})"
        );
        let help = format!("change either value; both default to {DEFAULT_CPU_COUNT}");
        report.add_error(&MALFORMED_VALUE, field, message, help);
    }
}

fn get_count_or_default(field: &Field) -> i64 {
    field.as_i64().filter(|count| *count > 0).unwrap_or(DEFAULT_CPU_COUNT)
}

fn check_data_disks(config: &InstallConfig, disks: &Field, report: &mut Report) {
    check_max_entries(disks, 29, report);
    for disk in disks.iter_items() {
        require_fields(&disk, &["name", "sizeGiB"], report);
        let expected =
            "up to 80 letters, digits, `-` and `_`, beginning and ending with a letter or digit";
        check_format(&disk.get_child("name"), is_disk_name, expected, report);
        check_range(&disk.get_child("sizeGiB"), 1..=16384, report);
        check_enum(
            config,
            &disk.get_child("provisioningMode"),
            &["Thin", "Thick", "EagerlyZeroed"],
            report,
        );
    }
}

fn is_disk_name(name: &str) -> bool {
    name.len() <= 80
        && name.trim_matches(['-', '_']) == name
        && name
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "-_".contains(character))
}

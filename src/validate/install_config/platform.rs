//! The selected platform, and the top-level settings that depend on it.

use super::constraints::{check_enum, check_unvalidated_enum, reject_field, require_dependency};
use crate::base::diagnostics::{Report, Severity, rules};
use crate::model::install_config::InstallConfig;

rules! {
    PLATFORM_CHOICE = "platform-choice": "install-config specifies no platform, or more than one.";
}

pub(crate) fn check_platform(config: &InstallConfig, report: &mut Report) {
    check_platform_count(config, report);
    check_publish(config, report);
    check_credentials_mode(config, report);
    check_unvalidated_enum(&config.get_field("cpuPartitioningMode"), &["None", "AllNodes"], report);
}

fn check_platform_count(config: &InstallConfig, report: &mut Report) {
    let platforms = config.get_field("platform");
    let selected = config.platform_name();
    if selected.is_empty() {
        let help =
            "for bare metal use `platform: {none: {}}`; the braces after `none:` are required";
        report.add_error(&PLATFORM_CHOICE, &platforms, "`platform` specifies no platform", help);
    }
    if selected == "powervc" {
        // The installer adds `openstack` to it.
        return;
    }
    for (other, field) in platforms.iter_entries().skip(1) {
        // The installer detects the conflict in per-platform validation, which these two lack.
        let severity = Severity::error_if(!matches!(other, "none" | "external"));
        let message = format!("`platform` specifies both `{selected}` and `{other}`");
        report.add_finding(severity, &PLATFORM_CHOICE, field, message, "remove one of them");
    }
}

fn check_publish(config: &InstallConfig, report: &mut Report) {
    let publish = config.get_field("publish");
    let supported: &[_] = match config.platform_name() {
        "azure" => &["External", "Internal", "Mixed"],
        "aws" | "gcp" | "alibabacloud" | "ibmcloud" | "powervs" | "" => &["External", "Internal"],
        _ if config.release.limits_internal_publishing() => &["External"],
        _ => &["External", "Internal"],
    };
    check_enum(config, &publish, supported, report);
    let strategy = config.get_field("operatorPublishingStrategy");
    if publish.as_text() == "Mixed" {
        require_dependency(&publish, &strategy, report);
    } else {
        reject_field(&strategy, "without `publish: Mixed`", "remove it", report);
    }
}

fn check_credentials_mode(config: &InstallConfig, report: &mut Report) {
    let mode = config.get_field("credentialsMode");
    match config.platform_name() {
        platform @ ("none" | "vsphere" | "baremetal" | "external") => {
            reject_field(&mode, format!("on platform `{platform}`"), "remove it", report);
        }
        _ => check_enum(config, &mode, &["Mint", "Passthrough", "Manual"], report),
    }
}

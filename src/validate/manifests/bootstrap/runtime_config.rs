//! KubeletConfigs and ContainerRuntimeConfigs that the machine-config operator rejects.
//!
//! Source: `pkg/controller/{kubelet-config,container-runtime-config}/helpers.go` in
//! openshift/machine-config-operator 797edb937 (4.20), d67eae082 (4.21) and 5603de163 (5.0).

use super::machine_config::{is_nonzero, reject_field, require_one_of};
use crate::base::diagnostics::Report;
use crate::base::yaml::Field;
use crate::model::kubernetes::object::KubernetesObject;
use crate::model::release::{Release, ReleaseRange};

const MANAGED_KUBELET_FIELDS: [(&str, ReleaseRange); 7] = [
    ("cgroupDriver", ReleaseRange::ALL),
    ("clusterDNS", ReleaseRange::ALL),
    ("clusterDomain", ReleaseRange::ALL),
    ("featureGates", ReleaseRange::ALL),
    ("staticPodPath", ReleaseRange::ALL),
    ("failSwapOn", ReleaseRange::since(4, 21)),
    ("memorySwap.swapBehavior", ReleaseRange::since(4, 21)),
];
const LOG_LEVELS: [&str; 8] = ["", "error", "fatal", "panic", "warn", "info", "debug", "trace"];
const MIN_PIDS_LIMIT: i64 = 20;
const MIN_LOG_BYTES: f64 = 8192.0;

pub(super) fn check_kubelet_config(
    object: &KubernetesObject,
    release: Option<&Release>,
    report: &mut Report,
) {
    let log_level = object.get_field("spec.logLevel");
    if let Some(level) = log_level.as_i64().filter(|level| !(1..=10).contains(level)) {
        reject_field(&log_level, &format!("is {level}"), "use a level from 1 to 10", report);
    }
    let settings = object.get_field("spec.kubeletConfig");
    for (path, releases) in MANAGED_KUBELET_FIELDS {
        let field = settings.get_field(path);
        // For these, upstream also rejects `false` and `{Gate: false}`.
        let is_present =
            is_nonzero(&field) || field.value.is_boolean() || field.iter_entries().next().is_some();
        if is_present && release.is_none_or(|release| release.is_in(releases)) {
            let problem = "is managed by the machine-config operator and cannot be set";
            reject_field(&field, problem, "remove it", report);
        }
    }
    let reserved = settings.get_child("systemReserved");
    if object.spec()["autoSizingReserved"] == true && is_nonzero(&reserved) {
        let problem = "cannot be combined with `autoSizingReserved: true`";
        reject_field(&reserved, problem, "keep one of them", report);
    }
}

pub(super) fn check_container_runtime_config(object: &KubernetesObject, report: &mut Report) {
    let settings = object.get_field("spec.containerRuntimeConfig");
    require_one_of(&settings.get_child("logLevel"), &LOG_LEVELS, report);
    require_one_of(&settings.get_child("defaultRuntime"), &["", "crun", "runc"], report);
    let pids_limit = settings.get_child("pidsLimit");
    if let Some(limit) = pids_limit.as_i64().filter(|limit| *limit != 0 && *limit < MIN_PIDS_LIMIT)
    {
        let help = format!("use {MIN_PIDS_LIMIT} or more");
        reject_field(&pids_limit, &format!("is {limit}"), &help, report);
    }
    let log_size = settings.get_child("logSizeMax");
    if parse_small_quantity(&log_size).is_some_and(|bytes| bytes > 0.0 && bytes <= MIN_LOG_BYTES) {
        reject_field(&log_size, "must be more than 8Ki", "use -1 for no limit", report);
    }
    let overlay_size = settings.get_child("overlaySize");
    if overlay_size.as_text().starts_with('-')
        || overlay_size.as_i64().is_some_and(i64::is_negative)
    {
        reject_field(&overlay_size, "is negative", "use a size such as 10Gi", report);
    }
}

/// `None` for a quantity with a larger unit than `Ki`.
fn parse_small_quantity(field: &Field) -> Option<f64> {
    let Some(text) = field.as_str() else { return field.value.as_f64() };
    [("Ki", 1024.0), ("k", 1000.0), ("", 1.0)]
        .into_iter()
        .find_map(|(suffix, factor)| Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * factor))
}

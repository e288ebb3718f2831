//! `featureSet`, `featureGates`, the fields that they enable, and `osImageStream`.

use super::constraints::{
    check_enum, check_format, filter_supported, is_specified, reject_field, select_fields,
};
use super::feature_gates::{GATED_FIELDS, GatedField, Trigger};
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::yaml::Field;
use crate::model::install_config::InstallConfig;
use crate::model::install_config::fields::gates::{CUSTOM_FEATURE_SET, parse_feature_gate};

rules! {
    GATED_FIELD = "gated-field": "A field requires a feature gate that is disabled in this release and feature set. `CustomNoUpgrade` enables only the gates that `featureGates` lists.";
}

const TECH_PREVIEW: &str = "TechPreviewNoUpgrade";
const DEV_PREVIEW: &str = "DevPreviewNoUpgrade";

pub(crate) fn check_features(config: &InstallConfig, report: &mut Report) {
    check_feature_set(config, report);
    for gated_field in GATED_FIELDS {
        if config.release.is_in(gated_field.checked_in) && !is_gate_enabled(config, gated_field) {
            check_gated_field(config, gated_field, report);
        }
    }
    check_os_image_stream(config, report);
}

fn check_feature_set(config: &InstallConfig, report: &mut Report) {
    let release = &config.release;
    let feature_set = config.get_field("featureSet");
    let supported = filter_supported(&[
        (TECH_PREVIEW, true),
        (CUSTOM_FEATURE_SET, true),
        (DEV_PREVIEW, release.has_dev_preview()),
        ("LatencySensitive", !release.has_dev_preview()),
        ("OKD", release.is_okd() && release.has_okd_feature_set()),
    ]);
    check_enum(config, &feature_set, &supported, report);
    let gates = config.get_field("featureGates");
    if feature_set.as_text() != CUSTOM_FEATURE_SET {
        let help = "set that feature set, or remove `featureGates`";
        reject_field(&gates, "without `featureSet: CustomNoUpgrade`", help, report);
    }
    for gate in gates.iter_items() {
        let expected = "`Name=true` or `Name=false`";
        check_format(&gate, |gate| parse_feature_gate(gate).is_some(), expected, report);
    }
}

/// The gate's name, if this release lets `featureGates` enable it.
fn get_gate_name(config: &InstallConfig, gated_field: &GatedField) -> Option<&'static str> {
    gated_field.gate.filter(|_| config.release.has_named_feature_gates())
}

fn is_gate_enabled(config: &InstallConfig, gated_field: &GatedField) -> bool {
    match config.get_field("featureSet").as_text() {
        DEV_PREVIEW => true,
        TECH_PREVIEW => !gated_field.is_dev_preview,
        // The installer builds a custom set from scratch, not from the default set.
        CUSTOM_FEATURE_SET => get_gate_name(config, gated_field).is_some_and(|name| {
            let mut entries = config.get_field("featureGates").iter_items();
            entries.any(|entry| parse_feature_gate(entry.as_text()) == Some((name, true)))
        }),
        _ => gated_field.default_in.is_some_and(|range| config.release.is_in(range)),
    }
}

fn is_triggered(config: &InstallConfig, field: &Field, trigger: Trigger) -> bool {
    is_specified(field)
        && match trigger {
            Trigger::AnyValue => true,
            Trigger::Prefix(prefix) => field.as_text().starts_with(prefix),
            Trigger::NonDefaultStream => field.as_str() != config.release.default_os_image_stream(),
        }
}

fn check_gated_field(config: &InstallConfig, gated_field: &GatedField, report: &mut Report) {
    let fields = select_fields(&config.effective.root_field(), gated_field.pattern);
    let Some(field) = fields.iter().find(|field| is_triggered(config, field, gated_field.trigger))
    else {
        return;
    };
    let feature_set = if gated_field.is_dev_preview { DEV_PREVIEW } else { TECH_PREVIEW };
    let gate_name = get_gate_name(config, gated_field);
    let requirement = match gate_name {
        Some(name) => format!("the feature gate `{name}`"),
        None => format!("the feature set `{feature_set}`"),
    };
    let version = config.release.minor_version();
    let message = format!("`{}` requires {requirement} in release {version}", field.path);
    let help = match gate_name {
        Some(name) if config.get_field("featureSet").as_text() == CUSTOM_FEATURE_SET => {
            format!("add `{name}=true` to `featureGates`, or remove the field")
        }
        _ => format!(
            "remove the field, or set `featureSet: {feature_set}`, which permanently disables upgrades"
        ),
    };
    // A newer release may enable the gate by default.
    let severity = Severity::error_if(!config.release.is_newer_than_known());
    report.add_finding(severity, &GATED_FIELD, field, message, help);
}

fn check_os_image_stream(config: &InstallConfig, report: &mut Report) {
    let field = config.get_field("osImageStream");
    match config.release.list_os_image_streams() {
        [] => reject_field(&field, format!("with release {}", config.release), "remove it", report),
        streams => check_enum(config, &field, streams, report),
    }
}

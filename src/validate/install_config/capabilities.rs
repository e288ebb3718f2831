//! `capabilities`: the optional components of a cluster.

use super::constraints::require_enum;
use crate::base::diagnostics::{Report, rules};
use crate::model::install_config::InstallConfig;
use crate::model::install_config::fields::capabilities::Capabilities;

rules! {
    MISSING_CAPABILITY = "missing-capability": "A disabled capability is required by the platform, by another capability or by every cluster.";
}

pub(crate) fn check_capabilities(config: &InstallConfig, report: &mut Report) {
    let settings = config.get_field("capabilities");
    if !settings.is_set() {
        return;
    }
    let capabilities = Capabilities::from_settings(&settings, &config.release);
    let baseline = settings.get_child("baselineCapabilitySet");
    require_enum(config, &baseline, &capabilities.baselines, report);
    for name in settings.get_child("additionalEnabledCapabilities").iter_items() {
        require_enum(config, &name, &capabilities.known, report);
    }
    for (name, dependent) in list_required_capabilities(config, &capabilities) {
        if capabilities.is_disabled(name) {
            let message = format!("{dependent} requires the capability `{name}`");
            let help = format!("add `{name}` to `additionalEnabledCapabilities`");
            report.add_error(&MISSING_CAPABILITY, &baseline, message, help);
        }
    }
}

/// Each required capability, with a description of what requires it.
fn list_required_capabilities(
    config: &InstallConfig,
    capabilities: &Capabilities,
) -> Vec<(&'static str, String)> {
    let release = &config.release;
    let platform = config.platform_name();
    let is_strict = release.checks_every_baseline();
    let has_empty_baseline =
        config.get_field("capabilities.baselineCapabilitySet").as_text() == "None";
    let is_cloud = !matches!(platform, "none" | "baremetal" | "");
    let has_cloud_controller = platform != "external"
        || config.get_field("platform.external.cloudControllerManager").as_text() == "External";
    let needs_olm =
        capabilities.enabled.contains("marketplace") && (is_strict || has_empty_baseline);
    let needs_machine_api =
        capabilities.enabled.contains("baremetal") && release.needs_machine_api_for_bare_metal();
    let platform_label = format!("platform `{platform}`");
    let requirements = [
        ("Ingress", "every cluster", release.needs_ingress_capability()),
        ("OperatorLifecycleManager", "the capability `marketplace`", needs_olm),
        ("MachineAPI", "the capability `baremetal`", needs_machine_api),
        ("baremetal", &platform_label, is_strict && platform == "baremetal"),
        (
            "CloudCredential",
            &platform_label,
            is_cloud && release.needs_cloud_credential_capability(),
        ),
        ("CloudControllerManager", &platform_label, is_cloud && is_strict && has_cloud_controller),
    ];
    requirements
        .into_iter()
        .filter(|(.., is_required)| *is_required)
        .map(|(name, dependent, _)| (name, dependent.to_owned()))
        .collect()
}

//! The optional cluster components that `capabilities` enables.

use std::collections::HashSet;

use crate::base::yaml::Field;
use crate::model::release::{Release, ReleaseRange};

/// The capabilities that each release added, and the baseline set that ends with them.
///
/// Source: `ClusterVersionCapabilitySets` of openshift/api, as vendored by the openshift/installer
/// commits that the key table cites (5.0: ca2b0eb131).
const CAPABILITIES_BY_RELEASE: [(ReleaseRange, Option<&str>, &[&str]); 9] = [
    (ReleaseRange::since(4, 11), Some("v4.11"), &["baremetal", "marketplace", "openshift-samples"]),
    (ReleaseRange::since(4, 12), Some("v4.12"), &["Console", "CSISnapshot", "Insights", "Storage"]),
    (ReleaseRange::since(4, 13), Some("v4.13"), &["NodeTuning"]),
    (
        ReleaseRange::since(4, 14),
        Some("v4.14"),
        &["Build", "DeploymentConfig", "ImageRegistry", "MachineAPI"],
    ),
    (ReleaseRange::since(4, 15), Some("v4.15"), &["CloudCredential", "OperatorLifecycleManager"]),
    (ReleaseRange::since(4, 16), Some("v4.16"), &["CloudControllerManager", "Ingress"]),
    (ReleaseRange::since(4, 17), Some("v4.17"), &[]),
    (ReleaseRange::since(4, 18), Some("v4.18"), &["OperatorLifecycleManagerV1"]),
    (ReleaseRange::since(5, 0), None, &["ClusterAPI", "CompatibilityRequirements"]),
];

pub(crate) struct Capabilities<'a> {
    /// The names of the release's baseline sets.
    pub baselines: Vec<&'static str>,
    /// The components that are optional in the release.
    pub known: Vec<&'static str>,
    pub enabled: HashSet<&'a str>,
}

impl<'a> Capabilities<'a> {
    /// `settings` is the `capabilities` mapping, which may be absent.
    pub(crate) fn from_settings(settings: &Field<'a>, release: &Release) -> Self {
        let selected_baseline = settings.get_child("baselineCapabilitySet").as_text();
        let mut baselines = vec!["None", "vCurrent"];
        let mut known = Vec::new();
        let mut enabled = HashSet::new();
        for (releases, baseline, added) in CAPABILITIES_BY_RELEASE {
            if release.is_in(releases) {
                known.extend(added);
                baselines.extend(baseline);
                if baseline == Some(selected_baseline) {
                    // MachineAPI was added to the older baseline sets retroactively.
                    enabled.extend(known.iter().copied().chain(["MachineAPI"]));
                }
            }
        }
        if enabled.is_empty() && selected_baseline != "None" {
            enabled.extend(&known);
        }
        enabled.extend(
            settings
                .get_child("additionalEnabledCapabilities")
                .iter_items()
                .map(|name| name.as_text()),
        );
        Self { baselines, known, enabled }
    }

    /// False for a component that is not optional in the release.
    pub(crate) fn is_disabled(&self, capability: &str) -> bool {
        self.known.contains(&capability) && !self.enabled.contains(capability)
    }
}

//! `featureSet` and `featureGates`.

use serde::{Deserialize, Serialize};

use crate::model::install_config::fields::gates;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct FeatureSelection {
    pub feature_set: Option<String>,
    /// `Name=true` and `Name=false` entries.
    pub feature_gates: Vec<String>,
}

/// The gates of the `CustomNoUpgrade` feature set, as the FeatureGate API lists them.
#[derive(Debug, Default, Serialize)]
pub(crate) struct CustomFeatureGates {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub enabled: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub disabled: Vec<String>,
}

impl FeatureSelection {
    /// `None` unless the feature set is `CustomNoUpgrade`.
    pub(crate) fn list_custom_gates(&self) -> Option<CustomFeatureGates> {
        if self.feature_set.as_deref() != Some(gates::CUSTOM_FEATURE_SET) {
            return None;
        }
        let mut custom = CustomFeatureGates::default();
        for (name, is_enabled) in
            self.feature_gates.iter().filter_map(|gate| gates::parse_feature_gate(gate))
        {
            let names = if is_enabled { &mut custom.enabled } else { &mut custom.disabled };
            names.push(name.to_owned());
        }
        Some(custom)
    }

    /// Whether the installer treats `gate`, which both preview feature sets enable, as enabled.
    /// Under `CustomNoUpgrade` it disables every gate that is not listed, default gates included.
    pub(crate) fn is_gate_enabled(&self, gate: &str, is_enabled_by_default: bool) -> bool {
        if let Some(custom) = self.list_custom_gates() {
            return custom.enabled.iter().any(|name| name == gate);
        }
        let feature_set = self.feature_set.as_deref();
        is_enabled_by_default
            || matches!(feature_set, Some("TechPreviewNoUpgrade" | "DevPreviewNoUpgrade"))
    }
}

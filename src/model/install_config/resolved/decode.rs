//! Deserialization helpers for the canonical install-config tree.

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::base::secret::Secret;

/// Deserializes the top-level `key` of `config`; a missing key gives the type's default.
pub(super) fn deserialize_field<T: DeserializeOwned + Default>(
    config: &Value,
    key: &str,
) -> Result<T> {
    config.get(key).map_or_else(|| Ok(T::default()), |value| deserialize_value(value, key))
}

/// `path` is the location of `value` in install-config, for the error message.
pub(super) fn deserialize_value<T: DeserializeOwned>(value: &Value, path: &str) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let inner_path = error.path().to_string();
        let separator = if inner_path.starts_with(['[', '.']) { "" } else { "." };
        let full_path = format!("{path}{separator}{}", inner_path.trim_end_matches('.'));
        anyhow!(
            "install-config has an invalid `{full_path}`: {}; run `oc-upi check` for details",
            error.inner()
        )
    })
}

/// Reads `Enabled` as `true`, and any other string as `false`.
pub(super) fn deserialize_enabled<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<bool, D::Error> {
    Ok(String::deserialize(deserializer)? == "Enabled")
}

pub(super) fn deserialize_secret<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Secret, D::Error> {
    String::deserialize(deserializer).map(Secret::new)
}

pub(super) fn create_empty_secret() -> Secret {
    Secret::new("")
}

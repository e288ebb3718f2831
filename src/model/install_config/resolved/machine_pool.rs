//! `controlPlane`, `compute` and `arbiter`.

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::decode::{create_empty_secret, deserialize_secret, deserialize_value};
use crate::base::secret::Secret;
use crate::base::yaml;
use crate::model::release::Architecture;

/// The settings that don't depend on the platform. [`PlatformPools`] has the others.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct MachinePool {
    pub name: String,
    pub replicas: u64,
    pub hyperthreading: Hyperthreading,
    pub architecture: Architecture,
    pub fencing: Fencing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) enum Hyperthreading {
    #[default]
    Enabled,
    Disabled,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Fencing {
    pub credentials: Vec<FencingCredential>,
}

/// The BMC of one control plane node, which `host_name` or `mac_address` identifies.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FencingCredential {
    pub host_name: Option<String>,
    pub mac_address: Option<String>,
    #[serde(default)]
    pub address: String,
    #[serde(default)]
    pub username: String,
    #[serde(default = "create_empty_secret", deserialize_with = "deserialize_secret")]
    pub password: Secret,
    pub certificate_verification: Option<String>,
}

/// Each machine pool's settings for one platform, with `defaultMachinePlatform` merged in.
#[derive(Clone, Debug, Default)]
pub(crate) struct PlatformPools<T> {
    /// `defaultMachinePlatform` alone.
    pub default: T,
    pub control_plane: T,
    /// The compute pool named `worker`.
    pub worker: T,
    /// The compute pool named `edge`.
    pub edge: Option<T>,
}

/// Mappings that a pool replaces as a unit; the installer merges all others key by key.
pub(crate) const REPLACED_POOL_MAPPINGS: [&str; 3] = ["cpuOptions", "hostPlacement", "osImage"];

impl<T: DeserializeOwned> PlatformPools<T> {
    pub(super) fn from_config(config: &Value, platform_name: &str) -> Result<Self> {
        let defaults = &config["platform"][platform_name]["defaultMachinePlatform"];
        let default_path = format!("platform.{platform_name}.defaultMachinePlatform");
        let default = merge_pool_settings(defaults, &Value::Null, &default_path)?;
        let resolve_pool = |pool: &Value, pool_path: &str| {
            let path = format!("{pool_path}.platform.{platform_name}");
            merge_pool_settings(defaults, &pool["platform"][platform_name], &path)
        };
        let compute_pools = yaml::as_list(&config["compute"]);
        let resolve_compute_pool = |name: &str| {
            let index = compute_pools.iter().position(|pool| pool["name"] == name)?;
            Some(resolve_pool(&compute_pools[index], &format!("compute[{index}]")))
        };
        Ok(Self {
            default,
            control_plane: resolve_pool(&config["controlPlane"], "controlPlane")?,
            worker: resolve_compute_pool("worker")
                .unwrap_or_else(|| resolve_pool(&Value::Null, "compute"))?,
            edge: resolve_compute_pool("edge").transpose()?,
        })
    }
}

fn merge_pool_settings<T: DeserializeOwned>(
    defaults: &Value,
    overrides: &Value,
    path: &str,
) -> Result<T> {
    let mut settings = json!({});
    for layer in [defaults, overrides].into_iter().filter(|layer| layer.is_object()) {
        yaml::apply_merge_patch(&mut settings, layer);
    }
    for key in REPLACED_POOL_MAPPINGS {
        if let Some(mapping) = overrides.get(key) {
            settings[key] = mapping.clone();
        }
    }
    deserialize_value(&settings, path)
}

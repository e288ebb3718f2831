//! Builds the filtered image: the catalog's layers, and two that replace its configs.
//!
//! opm checks its prebuilt cache against the configs and exits if they differ, so the cache is
//! deleted and the command no longer names it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::base::yaml;
use crate::commands::mirror::derived_image::{BaseImage, DerivedImage, LayerBuilder};

const CONFIGS_LABEL: &str = "operators.operatorframework.io.index.configs.v1";
const CACHE_OPTION: &str = "--cache-dir";
const INTEGRITY_OPTION: &str = "--cache-enforce-integrity";
const DEFAULT_CACHE_DIRECTORY: &str = "tmp/cache";

/// The configs directory, without a leading or trailing slash.
pub(crate) fn get_configs_directory(config: &Value) -> Result<String> {
    let directory = config["config"]["Labels"][CONFIGS_LABEL].as_str().with_context(|| {
        format!("the image has no label {CONFIGS_LABEL}, so it is not a file-based catalog; convert an SQLite catalog with `opm migrate`")
    })?;
    let directory = directory.trim_start_matches("./").trim_matches('/');
    ensure!(!directory.is_empty(), "the image's label {CONFIGS_LABEL} is empty or `/`");
    Ok(directory.to_owned())
}

/// Whether the image has an entrypoint or a command. Some catalogs contain only configs.
pub(crate) fn has_command(config: &Value) -> bool {
    ["Entrypoint", "Cmd"]
        .iter()
        .any(|key| yaml::as_list(&config["config"][key]).iter().next().is_some())
}

pub(crate) fn build_filtered_image(
    base: BaseImage,
    configs_layer: LayerBuilder,
    spool_directory: &Path,
) -> Result<DerivedImage> {
    let mut config = base.get_primary().config.clone();
    let mut whiteout_layer = LayerBuilder::new(spool_directory);
    whiteout_layer.add_whiteout(&get_configs_directory(&config)?)?;
    whiteout_layer.add_whiteout(&remove_cache_options(&mut config))?;
    base.derive_image(vec![whiteout_layer, configs_layer], |config| {
        remove_cache_options(config);
    })
}

/// Makes opm build its cache at startup. Returns the directory of the prebuilt cache.
fn remove_cache_options(config: &mut Value) -> String {
    let mut cache_directory = None;
    let mut is_value_next = false;
    for key in ["Entrypoint", "Cmd"] {
        let Some(arguments) = config["config"].get_mut(key).and_then(Value::as_array_mut) else {
            continue;
        };
        arguments.retain(|argument| {
            let argument = argument.as_str().unwrap_or_default();
            let value =
                if is_value_next { Some(argument) } else { argument.strip_prefix(CACHE_OPTION) };
            is_value_next = argument == CACHE_OPTION;
            if let Some(value) = value {
                cache_directory = Some(value.trim_start_matches('=').trim_matches('/').to_owned());
            }
            value.is_none() && !argument.starts_with(INTEGRITY_OPTION)
        });
    }
    // The root directory and /tmp must not be deleted.
    cache_directory
        .filter(|directory| !["", "tmp"].contains(&directory.as_str()))
        .unwrap_or(DEFAULT_CACHE_DIRECTORY.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn removes_cache_options_from_the_command() {
        for (command, cache) in [
            (json!(["serve", "/configs", "--cache-dir=/var/opm/"]), "var/opm"),
            (
                json!(["serve", "--cache-dir", "/c", "--cache-enforce-integrity=true", "/configs"]),
                "c",
            ),
            (json!(["serve", "/configs"]), DEFAULT_CACHE_DIRECTORY),
        ] {
            let mut config = json!({"config": {"Entrypoint": ["/bin/opm"], "Cmd": command}});
            assert_eq!(remove_cache_options(&mut config), cache);
            assert_eq!(
                config["config"],
                json!({"Entrypoint": ["/bin/opm"], "Cmd": ["serve", "/configs"]})
            );
        }
    }
}

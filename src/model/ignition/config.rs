//! Builds an Ignition config, in spec 2.2 or 3.x as the release needs it.

use std::io::Read;

use flate2::Compression;
use flate2::read::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha512};

use super::{data_url, spec_2};
use crate::base::yaml;
use crate::model::release::Release;

const MIN_COMPRESSED_BYTES: usize = 32 << 10;

/// `sha512-HEX`, the only hash format that every spec and `coreos-installer` accept.
pub(crate) fn compute_ignition_hash(bytes: &[u8]) -> String {
    format!("sha512-{}", hex::encode(Sha512::digest(bytes)))
}

/// The major and minor number of a spec such as `3.2.0`.
pub(crate) fn parse_spec_version(spec: &str) -> Option<(u32, u32)> {
    let (major, minor) = spec.strip_suffix(".0")?.split_once('.')?;
    major.parse().ok().zip(minor.parse().ok())
}

/// The certificates that a config trusts for Ignition's own fetches, each in PEM.
pub(crate) fn list_certificate_authorities(config: &Value) -> impl Iterator<Item = Vec<u8>> {
    let listed = yaml::as_list(&config["ignition"]["security"]["tls"]["certificateAuthorities"]);
    listed.iter().filter_map(|entry| data_url::decode(entry["source"].as_str()?))
}

#[derive(Clone)]
pub(crate) struct IgnitionConfig(Value);

impl IgnitionConfig {
    pub(crate) fn new(release: &Release) -> Self {
        Self(json!({"ignition": {"version": release.ignition_spec()}}))
    }

    /// Extends a config that the installer wrote, such as master.ign.
    pub(crate) fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        let value: Value = serde_json::from_slice(bytes)?;
        anyhow::ensure!(
            value["ignition"]["version"].is_string(),
            "the config has no ignition.version"
        );
        Ok(Self(value))
    }

    pub(crate) fn into_value(mut self) -> Value {
        if self.is_spec_2() {
            spec_2::convert_added_fields(&mut self.0);
        }
        self.0
    }

    pub(crate) fn spec_version(&self) -> &str {
        self.0["ignition"]["version"].as_str().unwrap_or_default()
    }

    pub(crate) fn is_spec_2(&self) -> bool {
        self.spec_version().starts_with("2.")
    }

    /// Whether this spec can specify a proxy for Ignition's own fetches, which came with 3.1.
    pub(crate) fn supports_proxy(&self) -> bool {
        !self.is_spec_2() && !self.spec_version().starts_with("3.0")
    }

    /// Writes a file, overwriting any existing one.
    pub(crate) fn add_file(
        &mut self,
        path: &str,
        mode: u32,
        contents: impl AsRef<[u8]>,
    ) -> &mut Self {
        let source = data_url::encode(contents);
        let file =
            json!({"path": path, "mode": mode, "contents": {"source": source}, "overwrite": true});
        self.push_unique(&["storage", "files"], file)
    }

    pub(crate) fn has_file(&self, path: &str) -> bool {
        yaml::as_list(&self.0["storage"]["files"]).iter().any(|file| file["path"] == path)
    }

    /// As [`Self::add_file`], with gzip for contents that are large. Needs spec 3.
    pub(crate) fn add_compressed_file(&mut self, path: &str, mode: u32, contents: &[u8]) {
        match build_compressed_resource(contents) {
            Some(resource) => self.push_unique(
                &["storage", "files"],
                json!({"path": path, "mode": mode, "contents": resource, "overwrite": true}),
            ),
            None => self.add_file(path, mode, contents),
        };
    }

    /// Compresses each large config that this one embeds. Needs spec 3.1.
    pub(crate) fn compress_merged_configs(&mut self) {
        let resources = self.0.pointer_mut("/ignition/config/merge").and_then(Value::as_array_mut);
        for resource in resources.into_iter().flatten() {
            if resource["compression"].is_null()
                && let Some(bytes) = data_url::decode(yaml::as_text(&resource["source"]))
                && let Some(compressed) = build_compressed_resource(&bytes)
            {
                yaml::apply_merge_patch(resource, &compressed);
            }
        }
    }

    /// Adds `entry` to `storage.LIST`, where `list` is `disks`, `raid`, `luks` or `filesystems`.
    pub(crate) fn add_storage_entry(&mut self, list: &str, entry: Value) -> &mut Self {
        self.push_unique(&["storage", list], entry)
    }

    /// Adds a kernel argument for every boot, and raises the spec to 3.3 if it is older.
    pub(crate) fn add_kernel_argument(&mut self, argument: &str) -> &mut Self {
        if parse_spec_version(self.spec_version()) < Some((3, 3)) {
            self.0["ignition"]["version"] = "3.3.0".into();
        }
        self.push_unique(&["kernelArguments", "shouldExist"], argument.into())
    }

    /// Adds a systemd unit: `name`, and any of `enabled`, `mask`, `contents` and `dropins`.
    pub(crate) fn add_unit(&mut self, unit: Value) -> &mut Self {
        self.push_unique(&["systemd", "units"], unit)
    }

    /// Fetches another config and merges it in. `hash` is as [`compute_ignition_hash`] returns it.
    pub(crate) fn add_merge_source(&mut self, source: &str, hash: Option<&str>) -> &mut Self {
        self.push_unique(&["ignition", "config", "merge"], build_resource(source, hash))
    }

    /// Fetches another config and uses it instead of this one.
    pub(crate) fn set_replace_source(&mut self, source: &str, hash: Option<&str>) -> &mut Self {
        self.0["ignition"]["config"]["replace"] = build_resource(source, hash);
        self
    }

    /// Trusts one PEM certificate for Ignition's own fetches. Old versions read only the first
    /// certificate of a bundle, so add each by itself.
    pub(crate) fn add_certificate_authority(&mut self, certificate: &str) -> &mut Self {
        let authority = build_resource(&data_url::encode(certificate), None);
        self.push_unique(&["ignition", "security", "tls", "certificateAuthorities"], authority)
    }

    /// Sets `httpProxy`, `httpsProxy` and `noProxy`. See [`Self::supports_proxy`].
    pub(crate) fn set_proxy(&mut self, proxy: Value) -> &mut Self {
        self.0["ignition"]["proxy"] = proxy;
        self
    }

    /// Adds to a list, unless it contains the item: spec 3 rejects duplicates.
    fn push_unique(&mut self, path: &[&str], item: Value) -> &mut Self {
        match path.iter().fold(&mut self.0, |value, key| &mut value[key]) {
            Value::Array(items) if items.contains(&item) => {}
            Value::Array(items) => items.push(item),
            missing => *missing = json!([item]),
        }
        self
    }
}

/// `None` if `bytes` is small enough to stay readable.
fn build_compressed_resource(bytes: &[u8]) -> Option<Value> {
    if bytes.len() < MIN_COMPRESSED_BYTES {
        return None;
    }
    let mut compressed = Vec::new();
    GzEncoder::new(bytes, Compression::best()).read_to_end(&mut compressed).ok()?;
    Some(json!({"source": data_url::encode(compressed), "compression": "gzip"}))
}

fn build_resource(source: &str, hash: Option<&str>) -> Value {
    match hash {
        Some(hash) => json!({"source": source, "verification": {"hash": hash}}),
        None => json!({"source": source}),
    }
}

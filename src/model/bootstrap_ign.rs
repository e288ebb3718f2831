//! Reads the files inside a bootstrap.ign.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use time::OffsetDateTime;

use crate::base::pki;
use crate::model::ignition::data_url;

/// Where the installer puts the files of the install directory.
const ASSET_DIRECTORY: &str = "/opt/openshift/";

pub(crate) struct BootstrapIgn {
    /// Each file's data URL, by its path on the node.
    sources: BTreeMap<String, String>,
}

impl BootstrapIgn {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let mut config: Value =
            serde_json::from_slice(bytes).context("the file is not valid JSON")?;
        ensure!(
            config["ignition"]["version"].is_string(),
            "the file has no `ignition.version`, so it is not an Ignition config"
        );
        let files = config.pointer_mut("/storage/files").and_then(Value::as_array_mut);
        let sources = files.into_iter().flatten().filter_map(|file| {
            let Value::String(source) = file.pointer_mut("/contents/source")?.take() else {
                return None;
            };
            Some((file["path"].as_str()?.to_owned(), source))
        });
        Ok(Self { sources: sources.collect() })
    }

    /// A file by its path on the node.
    pub(crate) fn read_file(&self, path: &str) -> Option<Vec<u8>> {
        data_url::decode(self.sources.get(path)?)
    }

    /// A file by its path in the install directory, such as `manifests/cvo-overrides.yaml`.
    pub(crate) fn read_asset(&self, path: &str) -> Option<Vec<u8>> {
        self.read_file(&format!("{ASSET_DIRECTORY}{path}"))
    }

    pub(crate) fn asset_paths(&self) -> impl Iterator<Item = &str> {
        self.sources.keys().filter_map(|path| path.strip_prefix(ASSET_DIRECTORY))
    }

    /// The release image that the bootstrap node will pull.
    pub(crate) fn release_image(&self) -> Option<String> {
        let script =
            String::from_utf8(self.read_file("/usr/local/bin/release-image-download.sh")?).ok()?;
        let image = script.lines().find_map(|line| line.strip_prefix("RELEASE_IMAGE="))?;
        Some(image.trim_matches('"').to_owned())
    }

    /// The validity period of the certificate that expires first.
    pub(crate) fn find_shortest_validity(&self) -> Option<(OffsetDateTime, OffsetDateTime)> {
        let paths =
            self.asset_paths().filter(|path| path.starts_with("tls/") && path.ends_with(".crt"));
        let bundles = paths.filter_map(|path| String::from_utf8(self.read_asset(path)?).ok());
        let certificates =
            bundles.flat_map(|bundle| pki::parse_certificates(&bundle).unwrap_or_default());
        certificates
            .map(|certificate| (certificate.not_before, certificate.not_after))
            .min_by_key(|(_, end)| *end)
    }
}

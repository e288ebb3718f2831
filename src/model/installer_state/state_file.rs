//! Reads and writes the assets in the state file.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use super::assets::{ARBITER_POINTER_ASSET, CLUSTER_ID, INSTALL_CONFIG, POINTER_ASSETS};
use crate::base::diagnostics::Report;
use crate::base::file_set::{FileMode, FileSet};
use crate::base::paths::INSTALLER_STATE;
use crate::base::pki::CertifiedKey;
use crate::base::yaml::{Document, SourceFile};
use crate::model::install_config::{InstallConfig, ResolvedConfig};
use crate::model::release::Release;

#[derive(Default)]
pub(crate) struct InstallerState(Map<String, Value>);

impl InstallerState {
    pub(crate) fn from_files(files: &FileSet) -> Result<Self> {
        let bytes = files.get(INSTALLER_STATE).with_context(|| {
            format!(
                "{INSTALLER_STATE} is missing; it contains the cluster's keys, so copy it along \
                 with the manifests, or render them again"
            )
        })?;
        // The parser's message may quote a secret.
        let assets = serde_json::from_slice(bytes).ok();
        assets.map(Self).with_context(|| {
            format!(
                "{INSTALLER_STATE} is corrupt (not a JSON object); restore it, or render the \
                 manifests again"
            )
        })
    }

    pub(crate) fn write_to_files(&self, files: &mut FileSet) {
        let text = serde_json::to_string(&self.0).expect("JSON values are serializable");
        files.add(INSTALLER_STATE, FileMode::Private, text);
    }

    /// `null` for a missing asset.
    pub(crate) fn get(&self, asset: &str) -> &Value {
        self.0.get(asset).unwrap_or(&Value::Null)
    }

    /// The cluster's UUID and its infra ID.
    pub(crate) fn get_cluster_ids(&self) -> Result<(&str, &str)> {
        let ids = self.get(CLUSTER_ID);
        let ids = ids["UUID"].as_str().zip(ids["InfraID"].as_str());
        ids.with_context(|| format_missing_asset("cluster ID"))
    }

    /// The bytes of an asset that is one file.
    pub(crate) fn get_file_data(&self, asset: &str) -> Option<Vec<u8>> {
        decode_data(&self.get(asset)["File"]["Data"])
    }

    /// The PEM certificate of an asset that is a certificate and its key.
    pub(crate) fn get_certificate(&self, asset: &str) -> Option<String> {
        decode_pem(&self.get(asset)["CertRaw"])
    }

    /// Every asset that is a certificate and its key.
    pub(crate) fn iter_certified_keys(&self) -> impl Iterator<Item = (&str, CertifiedKey)> {
        self.0.iter().filter_map(|(asset, value)| {
            let certificate = decode_pem(&value["CertRaw"])?;
            let key = decode_pem(&value["KeyRaw"])?;
            Some((asset.as_str(), CertifiedKey { certificate, key }))
        })
    }

    /// The roles of this cluster that have a pointer config, each with its asset.
    pub(crate) fn list_pointer_assets(&self) -> Vec<(&'static str, &'static str)> {
        let (_, arbiter_asset) = ARBITER_POINTER_ASSET;
        let arbiter = self.get_file_data(arbiter_asset).map(|_| ARBITER_POINTER_ASSET);
        POINTER_ASSETS.into_iter().chain(arbiter).collect()
    }

    /// The install-config from which the manifests of `release` were rendered.
    pub(crate) fn resolve_install_config(&self, release: &Release) -> Result<ResolvedConfig> {
        let config = &self.get(INSTALL_CONFIG)["config"];
        ensure!(config.is_object(), format_missing_asset("install-config"));
        // The installer has accepted this config, so findings are of no use.
        let raw = Document::new(config.clone(), SourceFile::new(INSTALLER_STATE, String::new()), 0);
        InstallConfig::from_document(raw, release, &mut Report::default()).resolve()
    }

    pub(crate) fn set_asset(&mut self, asset: &str, value: Value) {
        self.0.insert(asset.to_owned(), value);
    }

    pub(crate) fn set_file(&mut self, asset: &str, path: &str, bytes: &[u8]) {
        self.set_asset(asset, json!({"File": encode_file(path, bytes)}));
    }

    pub(crate) fn set_pointer_config(
        &mut self,
        asset: &str,
        path: &str,
        bytes: &[u8],
    ) -> Result<()> {
        let config: Value = serde_json::from_slice(bytes).with_context(|| {
            format!("{path} is not valid JSON; fix it, or delete it to have it regenerated")
        })?;
        self.set_asset(asset, json!({"Config": config, "File": encode_file(path, bytes)}));
        Ok(())
    }

    /// The installer would write the pair to `tls/FILE_STEM.key` and `.crt`.
    pub(crate) fn set_certified_key(&mut self, asset: &str, file_stem: &str, pair: &CertifiedKey) {
        let key = encode_file(&format!("tls/{file_stem}.key"), pair.key.as_bytes());
        let certificate = encode_file(&format!("tls/{file_stem}.crt"), pair.certificate.as_bytes());
        let value = json!({
            "CertRaw": certificate["Data"],
            "KeyRaw": key["Data"],
            "FileList": [key, certificate],
        });
        self.set_asset(asset, value);
    }
}

fn encode_file(path: &str, bytes: &[u8]) -> Value {
    json!({"Filename": path, "Data": BASE64_STANDARD.encode(bytes)})
}

fn decode_data(data: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(data.as_str()?).ok()
}

fn decode_pem(data: &Value) -> Option<String> {
    String::from_utf8(decode_data(data)?).ok().filter(|pem| !pem.is_empty())
}

pub(crate) fn format_missing_asset(description: &str) -> String {
    format!(
        "{INSTALLER_STATE} has no {description}; run `oc-upi manifests` or `openshift-install \
         create manifests` first"
    )
}

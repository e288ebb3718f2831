//! Converts the installer's output from the identity that it generated to the cluster's.

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use time::format_description::well_known::Rfc3339;

use crate::base::pki::{CertifiedKey, parse_certificates};
use crate::model::installer_state::ClusterIdentity;

#[derive(Default)]
pub(crate) struct IdentityMap {
    /// Each string of the source identity, with the target identity's.
    replacements: Vec<(String, String)>,
    /// The certificates and keys of the source identity that the target has no counterpart of.
    foreign_pems: Vec<String>,
}

impl IdentityMap {
    pub(crate) fn new(source: &ClusterIdentity, target: &ClusterIdentity) -> Result<Self> {
        let mut map = Self::default();
        map.add_replacement(&source.cluster_id, &target.cluster_id);
        map.add_replacement(&source.infra_id, &target.infra_id);
        map.add_replacement(&source.kubeadmin_password_hash, &target.kubeadmin_password_hash);
        for (asset, source_pair) in &source.certified_keys {
            match target.certified_keys.get(asset) {
                Some(target_pair) => map.add_certified_key(source_pair, target_pair)?,
                None => {
                    map.foreign_pems.push(source_pair.certificate.trim().to_owned());
                    map.foreign_pems.push(source_pair.key.trim().to_owned());
                }
            }
        }
        Ok(map)
    }

    fn add_replacement(&mut self, source: &str, target: &str) {
        if !source.is_empty() {
            self.replacements.push((source.to_owned(), target.to_owned()));
        }
    }

    fn add_certified_key(&mut self, source: &CertifiedKey, target: &CertifiedKey) -> Result<()> {
        self.add_replacement(source.key.trim(), target.key.trim());
        self.add_replacement(source.certificate.trim(), target.certificate.trim());
        // Pointer configs have the root CA in a data URL.
        self.add_replacement(
            &BASE64_STANDARD.encode(&source.certificate),
            &BASE64_STANDARD.encode(&target.certificate),
        );
        // Annotations repeat the validity period.
        let source_certificates = parse_certificates(&source.certificate)?;
        let target_certificates = parse_certificates(&target.certificate)?;
        for (source, target) in source_certificates.iter().zip(&target_certificates) {
            let times =
                [(source.not_before, target.not_before), (source.not_after, target.not_after)];
            for (source_time, target_time) in times {
                self.add_replacement(
                    &source_time.format(&Rfc3339)?,
                    &target_time.format(&Rfc3339)?,
                );
            }
        }
        Ok(())
    }

    /// Replaces the source identity in every string of `value`, also within base64.
    pub(crate) fn convert_value(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.convert_value(item)),
            Value::Object(entries) => {
                entries.values_mut().for_each(|item| self.convert_value(item))
            }
            Value::String(text) => *text = self.convert_text(text),
            _ => {}
        }
    }

    fn convert_text(&self, text: &str) -> String {
        if let Some(decoded) = decode_base64_text(text) {
            let converted = self.convert_text(&decoded);
            if converted != decoded {
                return BASE64_STANDARD.encode(converted);
            }
        }
        let replacements = self.replacements.iter();
        replacements.fold(text.to_owned(), |text, (source, target)| text.replace(source, target))
    }

    /// Whether `value` has a certificate or key that [`Self::convert_value`] cannot replace.
    pub(crate) fn contains_foreign_key(&self, value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(|item| self.contains_foreign_key(item)),
            Value::Object(entries) => entries.values().any(|item| self.contains_foreign_key(item)),
            Value::String(text) => {
                let text = decode_base64_text(text).unwrap_or_else(|| text.clone());
                self.foreign_pems.iter().any(|pem| text.contains(pem))
            }
            _ => false,
        }
    }
}

fn decode_base64_text(text: &str) -> Option<String> {
    let decoded = String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()?;
    Some(decoded).filter(|decoded| !decoded.is_empty())
}

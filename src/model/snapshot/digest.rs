//! Digests of values, which depend on no serializer and reveal no secret.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SettingDigest {
    value: String,
    /// For a generated manifest, the digest of the cluster.yaml value that it was generated from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source: Option<String>,
}

impl SettingDigest {
    pub(crate) fn new(value: &Value) -> Self {
        Self::with_source(value, None)
    }

    pub(crate) fn with_source(value: &Value, source: Option<&Value>) -> Self {
        Self { value: compute_digest(value), source: source.map(compute_digest) }
    }

    /// Equal values cover a default that is written out. Equal sources cover a later release of
    /// oc-upi that generates another manifest from the same input.
    pub(crate) fn is_equivalent(&self, other: &Self) -> bool {
        self.value == other.value || (self.source.is_some() && self.source == other.source)
    }
}

fn compute_digest(value: &Value) -> String {
    let mut hasher = Sha256::new();
    hash_value(&mut hasher, value);
    hex::encode(hasher.finalize())
}

/// This encoding is part of the build record's format. Key order and null entries are ignored.
fn hash_value(hasher: &mut Sha256, value: &Value) {
    match value {
        Value::Null => hasher.update(b"n"),
        Value::Bool(flag) => hasher.update([b'b', u8::from(*flag)]),
        Value::Number(number) => {
            hasher.update(b"d");
            hasher.update(number.as_f64().unwrap_or_default().to_be_bytes());
            // Distinguishes integers that a float can't represent.
            hasher.update(number.as_i128().unwrap_or_default().to_be_bytes());
        }
        Value::String(text) => hash_text(hasher, text),
        Value::Array(items) => {
            hasher.update(b"[");
            items.iter().for_each(|item| hash_value(hasher, item));
            hasher.update(b"]");
        }
        Value::Object(entries) => {
            let mut sorted: Vec<_> = entries.iter().filter(|(_, entry)| !entry.is_null()).collect();
            sorted.sort_unstable_by_key(|(key, _)| *key);
            hasher.update(b"{");
            for (key, entry) in sorted {
                hash_text(hasher, key);
                hash_value(hasher, entry);
            }
            hasher.update(b"}");
        }
    }
}

fn hash_text(hasher: &mut Sha256, text: &str) {
    hasher.update(b"s");
    hasher.update((text.len() as u64).to_be_bytes());
    hasher.update(text);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn encoding_matches_the_stored_format() {
        let encoded = b"{s\0\0\0\0\0\0\0\x01a[b\x01n]s\0\0\0\0\0\0\0\x01bs\0\0\0\0\0\0\0\x02xy}";
        let value = json!({"b": "xy", "absent": null, "a": [true, null]});
        assert_eq!(compute_digest(&value), hex::encode(Sha256::digest(encoded)));
    }

    #[test]
    fn equal_source_makes_different_output_equivalent() {
        let servers = json!(["192.0.2.1"]);
        let old = SettingDigest::with_source(&json!("old template"), Some(&servers));
        assert!(old.is_equivalent(&SettingDigest::with_source(&json!("new"), Some(&servers))));
        assert!(!old.is_equivalent(&SettingDigest::with_source(&json!("new"), Some(&json!([])))));
        assert!(!SettingDigest::new(&json!(1)).is_equivalent(&SettingDigest::new(&json!("1"))));
    }
}

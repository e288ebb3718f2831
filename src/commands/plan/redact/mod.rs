//! A generated file as `plan` shows it: without secrets, and without the values that every build
//! generates randomly.

mod origins;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

pub(crate) use origins::register_previous_secrets;
use origins::{DirectorySecrets, is_addon_path};
use regex::Regex;
use serde_json::{Map, Value};

use crate::base::file_set::FileSet;
use crate::base::format::format_count;
use crate::base::secret::{self, MASK};
use crate::base::{paths, yaml};
use crate::model::ignition::data_url;

/// A longer token is an encoded file.
const MAX_TOKEN_LENGTH: usize = 400;
const STRUCTURED_EXTENSIONS: [&str; 4] = [".yaml", ".yml", ".json", ".ign"];

static HASHES_AND_TIMESTAMPS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[0-9a-f]{128}|[0-9]{4}-[0-9-]{5}T[0-9:]{8}Z").expect("the pattern is valid")
});

/// Redacts the files of two states of an install directory alike, so that they can be compared.
pub(super) struct Redactor {
    secrets: DirectorySecrets,
    /// The random IDs of both states, each with its replacement.
    random_ids: Vec<(String, &'static str)>,
    /// Tags hidden content, so that a change is visible. Its key lasts for one run, so a tag
    /// cannot be used to test guesses.
    tag_hasher: RandomState,
}

impl Redactor {
    pub(super) fn new(before: &FileSet, after: &FileSet) -> Self {
        let secrets = DirectorySecrets::recover(&[before, after]);
        if secrets.has_secret_variables {
            origins::register_retired_object_names(before, after);
        }
        let mut random_ids = Vec::new();
        for files in [before, after] {
            let metadata = files.parse_value(paths::METADATA).unwrap_or_default();
            for (key, replacement) in [("infraID", "(infra ID)"), ("clusterID", "(cluster ID)")] {
                let id = metadata[key].as_str().filter(|id| !id.is_empty());
                random_ids.extend(id.map(|id| (id.to_owned(), replacement)));
            }
        }
        Self { secrets, random_ids, tag_hasher: RandomState::new() }
    }

    /// The printable text of the `old` and the `new` content of the file at `path`.
    pub(super) fn redact_versions(&self, path: &str, old: &[u8], new: &[u8]) -> [String; 2] {
        let is_structured = STRUCTURED_EXTENSIONS.iter().any(|extension| path.ends_with(extension));
        let texts = if is_structured {
            let trees =
                [old, new].map(|bytes| yaml::from_bytes(path, bytes).unwrap_or(MASK.into()));
            self.redact_trees(path, trees).map(|tree| yaml::to_string(&tree))
        } else {
            [old, new].map(|bytes| self.redact_text(&String::from_utf8_lossy(bytes)))
        };
        texts.map(|mut text| {
            for (id, replacement) in &self.random_ids {
                text = text.replace(id, replacement);
            }
            secret::mask_secrets(&HASHES_AND_TIMESTAMPS.replace_all(&text, "(generated)"))
        })
    }

    fn redact_trees(&self, path: &str, trees: [Value; 2]) -> [Value; 2] {
        if self.secrets.has_secret_variables && is_addon_path(path) {
            // A secret in a current key is registered; in any other key it is unknown.
            let mut current_keys = HashSet::new();
            collect_keys(&trees[1], &mut current_keys);
            current_keys.retain(|key| !secret::contains_secret(key));
            return trees.map(|tree| self.hide_values(tree, &current_keys));
        }
        trees.map(|tree| self.redact_tree(tree))
    }

    fn redact_tree(&self, tree: Value) -> Value {
        match tree {
            Value::Array(items) => items.into_iter().map(|item| self.redact_tree(item)).collect(),
            Value::Object(entries) => self.redact_mapping(entries),
            Value::String(text) => self.redact_string(&text).into(),
            scalar => scalar,
        }
    }

    fn redact_mapping(&self, entries: Map<String, Value>) -> Value {
        let is_secret_object = entries.get("kind").is_some_and(|kind| kind == "Secret");
        // A container's `{name: DB_PASSWORD, value: ...}`.
        let is_secret_variable =
            entries.get("name").and_then(Value::as_str).is_some_and(secret::is_secret_key);
        let redacted = entries.into_iter().map(|(key, value)| {
            let is_payload = (is_secret_object && (key == "data" || key == "stringData"))
                || (is_secret_variable && key == "value");
            let value = match value {
                Value::Object(data) if is_payload => {
                    data.into_iter().map(|(name, _)| (name, MASK)).collect()
                }
                _ if is_payload || secret::is_secret_key(&key) => MASK.into(),
                Value::String(text) if key == "contents" && self.is_secret_unit(&text) => {
                    self.format_content_tag(&text).into()
                }
                Value::String(text) if key == "install-config" => {
                    let config = yaml::from_bytes(&key, text.as_bytes());
                    config.map_or(MASK.into(), |config| self.redact_tree(config))
                }
                other => self.redact_tree(other),
            };
            (key, value)
        });
        redacted.collect()
    }

    fn is_secret_unit(&self, contents: &str) -> bool {
        self.secrets.inline_unit_contents.as_ref().is_some_and(|inline| !inline.contains(contents))
    }

    /// Keeps only the structure, the keys in `visible_keys`, and which values change.
    fn hide_values(&self, tree: Value, visible_keys: &HashSet<String>) -> Value {
        match tree {
            Value::Array(items) => {
                items.into_iter().map(|item| self.hide_values(item, visible_keys)).collect()
            }
            Value::Object(entries) => {
                let hidden = entries.into_iter().map(|(key, value)| {
                    let key = if visible_keys.contains(&key) {
                        key
                    } else {
                        self.format_content_tag(&key)
                    };
                    (key, self.hide_values(value, visible_keys))
                });
                hidden.collect()
            }
            scalar => self.format_content_tag(&scalar.to_string()).into(),
        }
    }

    fn redact_string(&self, text: &str) -> String {
        let decoded = data_url::decode(text);
        let content = decoded.as_deref().map_or(text.into(), String::from_utf8_lossy);
        match content.matches("-----BEGIN ").count() {
            // A file for a node may contain anything.
            0 if decoded.is_some() => self.format_content_tag(text),
            0 => self.redact_text(text),
            block_count => format!("({})", format_count(block_count, "PEM block")),
        }
    }

    fn redact_text(&self, text: &str) -> String {
        let values = self.secrets.install_config_values.iter();
        values
            .fold(remove_encoded_blobs(text), |text, value| secret::mask_occurrences(&text, value))
    }

    fn format_content_tag(&self, text: &str) -> String {
        format!("(content #{:04x})", self.tag_hasher.hash_one(text) as u16)
    }
}

fn collect_keys(tree: &Value, keys: &mut HashSet<String>) {
    for item in yaml::as_list(tree) {
        collect_keys(item, keys);
    }
    for (key, value) in tree.as_object().into_iter().flatten() {
        keys.insert(key.clone());
        collect_keys(value, keys);
    }
}

fn remove_encoded_blobs(text: &str) -> String {
    let tokens = text.split_inclusive([' ', '\n']).flat_map(|token| {
        if token.len() > MAX_TOKEN_LENGTH {
            ["(encoded)", &token[token.trim_end().len()..]]
        } else {
            [token, ""]
        }
    });
    tokens.collect()
}

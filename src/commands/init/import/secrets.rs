//! The files into which an imported config's secrets and certificates move.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::base::file_set::{FileMode, FileSet};
use crate::base::format::find_closest_match;
use crate::base::secret;
use crate::commands::init::InitDestination;

pub(super) struct ExtractedFiles<'a> {
    destination: &'a InitDestination,
    files: FileSet,
}

impl<'a> ExtractedFiles<'a> {
    pub(super) fn new(destination: &'a InitDestination) -> Self {
        Self { destination, files: FileSet::default() }
    }

    /// Moves a secret to a private file, and returns the `{file:}` that replaces it.
    pub(super) fn extract_secret(&mut self, name: &str, text: &str) -> Value {
        let directory = self.destination.get_sibling_name("secrets");
        let numbered = (2..).map(|number| format!("{name}-{number}"));
        let mut paths =
            [name.to_owned()].into_iter().chain(numbered).map(|name| format!("{directory}/{name}"));
        let is_available =
            |path: &String| self.files.get(path).is_none_or(|existing| existing == text.as_bytes());
        let path = paths.find(is_available).unwrap_or_default();
        self.files.add(&path, FileMode::Private, text);
        json!({"file": path})
    }

    /// Certificates are public, and too long for the cluster file.
    pub(super) fn extract_certificates(&mut self, text: &str) -> Value {
        let path = self.destination.get_sibling_name("ca.pem");
        self.files.add(&path, FileMode::Public, text);
        json!({"file": path})
    }

    /// A proxy's URL stays in cluster.yaml unless it contains credentials.
    pub(super) fn extract_proxy_url(&mut self, name: &str, url: &str) -> Value {
        if url.contains('@') { self.extract_secret(name, url) } else { url.into() }
    }

    /// Moves out every secret of an install-config tree.
    pub(super) fn extract_from_tree(&mut self, tree: &mut Value) {
        self.extract_under_key("", tree);
    }

    fn extract_under_key(&mut self, key: &str, value: &mut Value) {
        let name: String = key.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
        match value {
            Value::Object(entries) => {
                entries.iter_mut().for_each(|(key, value)| self.extract_under_key(key, value))
            }
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.extract_under_key(key, item))
            }
            Value::String(text) if text.trim().is_empty() => {}
            Value::String(text) if is_secret_key(key) || has_credentials(text) => {
                *value = self.extract_secret(&name, text);
            }
            Value::String(text) if key == "additionalTrustBundle" => {
                *value = self.extract_certificates(text)
            }
            Value::String(url) if key.to_lowercase().ends_with("proxy") => {
                *value = self.extract_proxy_url(&name, url)
            }
            Value::Number(digits) if is_secret_key(key) => {
                *value = self.extract_secret(&name, &digits.to_string());
            }
            _ => {}
        }
    }

    pub(super) fn files(&self) -> &FileSet {
        &self.files
    }

    /// The files that `trees` still refer to, with a `.gitignore` for the private ones.
    pub(super) fn into_referenced_files(mut self, trees: &[&Value]) -> FileSet {
        let mut referenced = HashSet::new();
        trees.iter().for_each(|tree| collect_paths(tree, &mut referenced));
        self.files.retain(|path, _| referenced.contains(path));
        if self.files.iter().any(|(_, file)| file.mode == FileMode::Private) {
            self.files.add(
                self.destination.get_sibling_name("secrets/.gitignore"),
                FileMode::Private,
                "*\n",
            );
        }
        self.files
    }
}

fn collect_paths<'a>(tree: &'a Value, paths: &mut HashSet<&'a str>) {
    paths.extend(tree["file"].as_str());
    let entries = tree.as_object().into_iter().flat_map(|entries| entries.values());
    entries
        .chain(tree.as_array().into_iter().flatten())
        .for_each(|child| collect_paths(child, paths));
}

fn is_secret_key(key: &str) -> bool {
    secret::is_secret_key(key) || find_closest_match(key, ["password", "pullSecret"]).is_some()
}

/// Under some other key, a pull secret or a private key is recognized by its content.
fn has_credentials(text: &str) -> bool {
    text.contains("\"auth")
        || text.contains("PRIVATE KEY")
        || (text.contains("://") && text.contains('@'))
}

//! The three-way merge of manifests, pointer configs and the installer's state. Throughout, `null`
//! is an absent file or value, and a list in place of an object is a file with several documents.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::equivalence::is_equivalent;
use super::identity_map::IdentityMap;
use crate::base::file_set::{FileMode, FileSet};
use crate::base::yaml::{self, SourceFile};
use crate::base::{paths, text_file};
use crate::model::installer_state::{self, InstallerState};
use crate::render::manifests::builtin::serialize_documents;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct MergeSummary {
    /// Changed, added or removed as the installer renders them.
    pub updated_paths: Vec<String>,
    /// Where the user's edit took precedence over a difference of the installer's.
    pub conflicting_paths: Vec<String>,
    /// Skipped, because the installer's version has keys that cannot be converted.
    pub foreign_key_paths: Vec<String>,
}

/// Returns `current_files` with the differences between `base_files` and `installer_files` applied.
pub(crate) fn merge_renderings(
    base_files: &FileSet,
    installer_files: &FileSet,
    identity_map: &IdentityMap,
    current_files: &FileSet,
) -> Result<(FileSet, MergeSummary)> {
    let mut merger = Merger {
        base_files,
        installer_files,
        identity_map,
        files: current_files.clone(),
        summary: MergeSummary::default(),
    };
    let manifests = base_files.iter_manifests().chain(installer_files.iter_manifests());
    let manifest_paths: BTreeSet<_> = manifests.map(|(path, _)| path).collect();
    for path in manifest_paths.into_iter().filter(|path| paths::has_manifest_extension(path)) {
        merger.merge_manifest(path).with_context(|| format!("comparing {path}"))?;
    }
    merger.merge_state()?;
    // Each installer writes its own version there, which is no difference worth reporting.
    merger.summary.updated_paths.retain(|path| path != installer_state::VERSION_FILE);
    Ok((merger.files, merger.summary))
}

struct Merger<'a> {
    base_files: &'a FileSet,
    installer_files: &'a FileSet,
    identity_map: &'a IdentityMap,
    files: FileSet,
    summary: MergeSummary,
}

impl Merger<'_> {
    fn merge_manifest(&mut self, path: &str) -> Result<()> {
        let base = parse_manifest(self.base_files, path)?;
        let mut installer = parse_manifest(self.installer_files, path)?;
        self.identity_map.convert_value(&mut installer);
        if is_equivalent("", &base, &installer) {
            return Ok(());
        }
        if self.identity_map.contains_foreign_key(&installer) {
            self.summary.foreign_key_paths.push(path.to_owned());
            return Ok(());
        }
        let current = parse_manifest(&self.files, path)?;
        // The installer fails if two files define the same object.
        if base.is_null() && (!current.is_null() || self.defines_object(&installer)) {
            if !is_equivalent("", &installer, &current) {
                self.summary.conflicting_paths.push(path.to_owned());
            }
            return Ok(());
        }
        if let Some(merged) = self.merge_file(path, &base, &installer, &current) {
            write_manifest(&mut self.files, path, &merged);
        }
        Ok(())
    }

    /// Whether a manifest of the directory has the kind, namespace and name of `object`.
    fn defines_object(&self, object: &Value) -> bool {
        let manifests = self.files.iter_manifests();
        let manifests = manifests.filter(|(path, _)| paths::has_manifest_extension(path));
        let mut documents = manifests
            .flat_map(|(path, file)| parse_documents(path, &file.bytes).unwrap_or_default());
        documents.any(|document| {
            let pointers = ["/kind", "/metadata/namespace", "/metadata/name"];
            pointers.iter().all(|pointer| document.pointer(pointer) == object.pointer(pointer))
        })
    }

    /// Records the outcome for `path`, and returns the merged content if it differs from `current`.
    fn merge_file(
        &mut self,
        path: &str,
        base: &Value,
        installer: &Value,
        current: &Value,
    ) -> Option<Value> {
        let mut has_conflict = false;
        let merged = merge_values("", base, installer, current, &mut has_conflict);
        if has_conflict {
            self.summary.conflicting_paths.push(path.to_owned());
        }
        if is_equivalent("", &merged, current) {
            return None;
        }
        self.summary.updated_paths.push(path.to_owned());
        Some(merged)
    }

    /// Updates the assets that must match what the installer would generate, or a file on disk.
    fn merge_state(&mut self) -> Result<()> {
        let base_state = InstallerState::from_files(self.base_files)?;
        let installer_output = InstallerState::from_files(self.installer_files)?;
        let mut state = InstallerState::from_files(&self.files)?;
        for (role, asset) in state.list_pointer_assets() {
            let path = format!("{role}.ign");
            let mut installer = parse_pointer_config(&path, installer_output.get_file_data(asset))?;
            if installer.is_null() {
                continue;
            }
            self.identity_map.convert_value(&mut installer);
            let base = parse_pointer_config(&path, base_state.get_file_data(asset))?;
            let on_disk = self.files.get(&path).map(<[u8]>::to_vec);
            let current =
                parse_pointer_config(&path, on_disk.or_else(|| state.get_file_data(asset)))?;
            if let Some(merged) = self.merge_file(&path, &base, &installer, &current) {
                let text = merged.to_string();
                state.set_pointer_config(asset, &path, text.as_bytes())?;
                if self.files.contains(&path) {
                    self.files.add(path, FileMode::Private, text);
                }
            }
        }
        // The bootstrap node's own settings come from this copy, with the installer's defaults.
        let config = &installer_output.get(installer_state::INSTALL_CONFIG)["config"];
        if config.is_object() {
            state.set_asset(installer_state::INSTALL_CONFIG, json!({"config": config}));
        }
        if let Some(bytes) = self.files.get(installer_state::VERSION_FILE) {
            state.set_file(installer_state::VERSION, installer_state::VERSION_FILE, bytes);
        }
        state.write_to_files(&mut self.files);
        Ok(())
    }
}

/// Applies the change from `base` to `installer` to `current`, unless that has its own change.
/// Mappings are merged by key; lists and scalars are replaced as a unit.
fn merge_values(
    key: &str,
    base: &Value,
    installer: &Value,
    current: &Value,
    has_conflict: &mut bool,
) -> Value {
    if is_equivalent(key, base, installer) || is_equivalent(key, current, installer) {
        return current.clone();
    }
    if let (Value::Object(installer_entries), Value::Object(current_entries)) = (installer, current)
    {
        let keys: IndexSet<_> = current_entries.keys().chain(installer_entries.keys()).collect();
        let mut merged = Map::new();
        for key in keys {
            let value = merge_values(key, &base[key], &installer[key], &current[key], has_conflict);
            if !value.is_null() {
                merged.insert(key.clone(), value);
            }
        }
        return merged.into();
    }
    if is_equivalent(key, base, current) {
        return yaml::remove_nulls(installer.clone());
    }
    *has_conflict = true;
    current.clone()
}

fn parse_documents(path: &str, bytes: &[u8]) -> Result<Vec<Value>> {
    let documents = SourceFile::new(path, text_file::decode_text(bytes)?).parse_documents()?;
    Ok(documents.into_iter().map(|document| document.value).filter(Value::is_object).collect())
}

fn parse_manifest(files: &FileSet, path: &str) -> Result<Value> {
    let mut documents = parse_documents(path, files.get(path).unwrap_or_default())?;
    Ok(if documents.len() > 1 { documents.into() } else { documents.pop().unwrap_or_default() })
}

fn parse_pointer_config(path: &str, bytes: Option<Vec<u8>>) -> Result<Value> {
    let Some(bytes) = bytes else { return Ok(Value::Null) };
    serde_json::from_slice(&bytes).with_context(|| format!("{path} is not valid JSON"))
}

fn write_manifest(files: &mut FileSet, path: &str, content: &Value) {
    match content {
        Value::Null => drop(files.remove(path)),
        Value::Array(documents) => {
            files.add(path, FileMode::Private, serialize_documents(documents))
        }
        object if path.ends_with(".json") => files.add_json(path, FileMode::Private, object),
        object => {
            let text = edit_existing_text(files, path, object);
            files.add(path, FileMode::Private, text.unwrap_or_else(|| yaml::to_string(object)));
        }
    }
}

/// The file's text changed to `object` with its comments retained, if it can be edited in place.
fn edit_existing_text(files: &FileSet, path: &str, object: &Value) -> Option<String> {
    let text = text_file::decode_text(files.get(path)?).ok()?;
    yaml::edit_text(path, &text, object).ok()?
}

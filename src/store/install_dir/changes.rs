//! The file operations that lead from one state of a directory to another without losing data.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::contents::{DirectoryContents, RetentionPolicy};
use super::record::compute_fingerprint;
use crate::base::file_set::FileMode;
use crate::base::parallel::map_small_items;
use crate::base::paths;

/// Also the format of the journal.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct FileChanges {
    pub written: Vec<String>,
    pub removed: Vec<String>,
    /// The files whose old content moves to `archive_directory`.
    #[serde(rename = "kept")]
    pub archived: Vec<String>,
    #[serde(rename = "kept_in")]
    pub archive_directory: String,
}

impl FileChanges {
    pub(crate) fn between(before: &DirectoryContents, after: &DirectoryContents) -> Self {
        let mut changes = Self::default();
        for (path, old_file) in before.files.iter() {
            if !after.files.contains(path) {
                changes.removed.push(path.to_owned());
            }
            if needs_archiving(path, &old_file.bytes, before, after) {
                changes.archived.push(path.to_owned());
            }
        }
        for (path, file) in after.files.iter() {
            // Archiving moves the old file away, even if the new content is equal.
            let is_archived = after.retention_policies.get(path) == Some(&RetentionPolicy::Archive);
            if before.files.get_entry(path) != Some(file) || is_archived {
                changes.written.push(path.to_owned());
            }
        }
        changes
    }

    /// The files written or removed, except those in `.oc-upi/`.
    pub(crate) fn iter_visible_paths(&self) -> impl Iterator<Item = &str> {
        let changed_paths = self.written.iter().chain(&self.removed).map(String::as_str);
        changed_paths.filter(|path| !path.starts_with(paths::STATE_DIRECTORY))
    }
}

/// By default only the user's content is archived, and only if it would otherwise disappear.
fn needs_archiving(
    path: &str,
    old_bytes: &[u8],
    before: &DirectoryContents,
    after: &DirectoryContents,
) -> bool {
    if let Some(policy) = after.retention_policies.get(path) {
        return *policy == RetentionPolicy::Archive;
    }
    let is_preserved_at = |path: &str| after.files.get(path) == Some(old_bytes);
    !is_preserved_at(path)
        && !is_preserved_at(&paths::to_rendered_path(path))
        && !before.is_generated(path)
}

/// The fingerprints for the new record. The user's content gets none, also after it has moved to
/// `rendered/`.
pub(super) fn compute_generated_fingerprints(
    before: &DirectoryContents,
    after: &DirectoryContents,
) -> BTreeMap<String, String> {
    let files = after.files.iter().filter(|(_, file)| file.mode != FileMode::UserOwned);
    let files: Vec<_> = files.collect();
    let fingerprints = map_small_items(&files, |&(path, file)| {
        let was_at = |path: &str| before.files.get(path) == Some(file.bytes.as_slice());
        let original_path = path.strip_prefix(paths::RENDERED);
        let fingerprint = match (after.retention_policies.get(path), original_path) {
            (Some(RetentionPolicy::UserEdit), _) => None,
            (Some(RetentionPolicy::Continue), _) if !before.is_generated(path) => None,
            (Some(RetentionPolicy::Archive), _) => Some(compute_fingerprint(file.bytes.as_slice())),
            _ if was_at(path) => before.record.files.get(path).cloned(),
            (_, Some(original)) if was_at(original) && !before.is_generated(original) => None,
            _ => Some(compute_fingerprint(file.bytes.as_slice())),
        };
        fingerprint.map(|fingerprint| (path.to_owned(), fingerprint))
    });
    fingerprints.into_iter().flatten().collect()
}

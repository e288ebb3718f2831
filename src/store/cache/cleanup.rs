//! Removes the temporary files that a killed process left in the cache.

use std::fs;
use std::path::Path;
use std::time::Duration;

use walkdir::{DirEntry, WalkDir};

use super::staged::PARTIAL_EXTENSION;

/// The prefix that `tempfile` gives the file of an atomic write.
const TEMPORARY_PREFIX: &str = ".tmp";
/// How long a partial download is kept for a later run to resume.
const MAX_PARTIAL_AGE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// The caller must hold the cache's lock. That does not cover `unlocked_directory`, whose
/// temporary files may be in use. Errors are ignored, as the cache may be read-only.
pub(super) fn remove_abandoned_files(root: &Path, unlocked_directory: &Path) {
    for entry in WalkDir::new(root).into_iter().flatten() {
        let name = entry.file_name().to_string_lossy();
        let is_temporary = name.starts_with(TEMPORARY_PREFIX);
        let is_partial = name.starts_with('.') && name.ends_with(PARTIAL_EXTENSION);
        let is_unused = is_temporary && !entry.path().starts_with(unlocked_directory);
        if is_unused || ((is_temporary || is_partial) && is_expired(&entry)) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn is_expired(entry: &DirEntry) -> bool {
    let modified = entry.metadata().ok().and_then(|metadata| metadata.modified().ok());
    modified.and_then(|time| time.elapsed().ok()).is_some_and(|age| age > MAX_PARTIAL_AGE)
}

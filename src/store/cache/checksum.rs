//! Opens large files only if they have the expected SHA-256, hashing each revision once.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

use crate::base::image_ref::Digest;

/// File timestamps advance in steps, so a second write this soon after one may not change them.
const TIMESTAMP_RESOLUTION: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct ChecksumVerifier {
    /// One lock for each path, so that concurrent callers wait for one pass over the file.
    checksums: Mutex<HashMap<PathBuf, Arc<Mutex<Option<KnownChecksum>>>>>,
}

struct KnownChecksum {
    revision: FileRevision,
    sha256: String,
}

/// Changes whenever the file is written or replaced. Unlike mtime, ctime can't be reset.
#[derive(PartialEq, Eq)]
struct FileRevision {
    device: u64,
    inode: u64,
    length: u64,
    ctime: Duration,
}

impl ChecksumVerifier {
    /// Opens `path` at offset 0 if its SHA-256 is `expected_sha256`. Blocks while it hashes.
    pub(crate) fn open_verified(&self, path: &Path, expected_sha256: &str) -> Result<File> {
        let name = path.display();
        let mut file = File::open(path).with_context(|| format!("opening {name}"))?;
        let actual_sha256 =
            self.get_checksum(path, &mut file).with_context(|| format!("reading {name}"))?;
        ensure!(
            actual_sha256.eq_ignore_ascii_case(expected_sha256),
            "{name} has SHA-256 {actual_sha256}, expected {expected_sha256}; \
             run `oc-upi fetch` to download the release's file"
        );
        Ok(file)
    }

    fn get_checksum(&self, path: &Path, file: &mut File) -> Result<String> {
        let slot = {
            let mut checksums = self.checksums.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(checksums.entry(path.to_owned()).or_default())
        };
        let mut known = slot.lock().unwrap_or_else(PoisonError::into_inner);
        let revision = FileRevision::from_file(file)?;
        if let Some(known) = known.as_ref().filter(|known| known.revision == revision) {
            return Ok(known.sha256.clone());
        }
        if revision.is_recent() {
            std::thread::sleep(TIMESTAMP_RESOLUTION);
        }
        let sha256 = compute_sha256(file)?;
        ensure!(FileRevision::from_file(file)? == revision, "the file changed while it was read");
        file.rewind()?;
        *known = Some(KnownChecksum { revision, sha256: sha256.clone() });
        Ok(sha256)
    }
}

impl FileRevision {
    fn from_file(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let ctime = Duration::from_secs(metadata.ctime().unsigned_abs())
            + Duration::from_nanos(metadata.ctime_nsec().unsigned_abs());
        Ok(Self { device: metadata.dev(), inode: metadata.ino(), length: metadata.len(), ctime })
    }

    fn is_recent(&self) -> bool {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        now.abs_diff(self.ctime) < TIMESTAMP_RESOLUTION
    }
}

fn compute_sha256(file: &mut File) -> io::Result<String> {
    Digest::from_reader(file).map(Digest::to_hex)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn rejects_a_file_that_changes_after_verification() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("rootfs.img");
        let sha256 = Digest::from_content(b"content").to_hex();
        let verifier = ChecksumVerifier::default();
        for modified_content in ["cont", "Content", "content and more", ""] {
            fs::write(&path, "content").unwrap();
            let file = verifier.open_verified(&path, &sha256).unwrap();
            let original_mtime = file.metadata().unwrap().modified().unwrap();
            assert_eq!(io::read_to_string(&file).unwrap(), "content");

            fs::write(&path, modified_content).unwrap();
            file.set_modified(original_mtime).unwrap();
            assert!(verifier.open_verified(&path, &sha256).is_err(), "{modified_content:?}");
        }
    }
}

//! An install directory in memory. Stages change this; only a transaction changes the disk.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::record::{BuildRecord, Stage, compute_fingerprint};
use crate::base::file_set::{FileEntry, FileMode, FileSet};
use crate::base::parallel::map_small_items;
use crate::base::yaml::SourceCache;
use crate::base::{paths, text_file};
use crate::model::bootstrap_ign::BootstrapIgn;

/// The installer's state contains several copies of every manifest, so it may be large.
const MAX_GENERATED_BYTES: u64 = 512 << 20;

/// What happens to a file's old content. Without a policy, only the user's content is archived.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RetentionPolicy {
    Archive,
    Discard,
    /// The file is edited in place, and is the user's if the old content was.
    Continue,
    /// The file is edited in place, and is the user's from now on.
    UserEdit,
}

#[derive(Clone, Default)]
pub(crate) struct DirectoryContents {
    /// The installer's files, `rendered/`, and the other files in the record.
    pub files: FileSet,
    pub record: BuildRecord,
    pub retention_policies: BTreeMap<String, RetentionPolicy>,
    /// Shared between clones, so that a run parses the stored cluster file once.
    pub cluster_source: SourceCache,
    /// Shared between clones, so that a run parses bootstrap.ign once.
    parsed_bootstrap: Arc<Mutex<Option<ParsedBootstrap>>>,
}

struct ParsedBootstrap {
    bytes: Vec<u8>,
    config: Arc<BootstrapIgn>,
}

impl DirectoryContents {
    /// Reads without a lock. A directory that doesn't exist is empty.
    pub(crate) fn read(root: &Path) -> Result<Self> {
        ensure!(
            !root.join(paths::JOURNAL).exists(),
            "{} is being written, or its last run was interrupted; run that command again",
            root.display()
        );
        let mut files = read_installer_files(root)?;
        let record = match read_entry(root, paths::RECORD)? {
            Some(entry) => BuildRecord::parse(&entry.bytes)
                .with_context(|| format!("reading {}", root.join(paths::RECORD).display()))?,
            None => BuildRecord::default(),
        };
        let rendered_paths = list_installer_paths(&root.join(paths::RENDERED))?;
        let rendered_paths = rendered_paths.iter().map(|path| paths::to_rendered_path(path));
        let other_paths = rendered_paths.chain(record.files.keys().cloned());
        let unread_paths: BTreeSet<_> = other_paths.filter(|path| !files.contains(path)).collect();
        files.merge(read_existing_files(root, &Vec::from_iter(unread_paths))?);
        Ok(Self { files, record, ..Self::default() })
    }

    /// The stage that the files show, whichever program wrote them.
    pub(crate) fn detect_stage(&self) -> Stage {
        if self.record.stage == Stage::Sealed
            || self.get_bootstrap_ign().is_some()
            || self.files.contains(paths::KUBECONFIG)
        {
            Stage::Sealed
        } else if self.files.contains(paths::CLUSTER_CONFIG) {
            Stage::Rendered
        } else if self.files.contains(paths::INSTALL_CONFIG) {
            Stage::Configured
        } else {
            Stage::Empty
        }
    }

    /// bootstrap.ign, or its equivalent on a single node.
    pub(crate) fn get_bootstrap_ign(&self) -> Option<&[u8]> {
        self.files.get(paths::BOOTSTRAP_IGN).or(self.files.get(paths::IN_PLACE_IGN))
    }

    pub(crate) fn parse_bootstrap_ign(&self) -> Result<Option<Arc<BootstrapIgn>>> {
        let Some(bytes) = self.get_bootstrap_ign() else { return Ok(None) };
        let mut cached = self.parsed_bootstrap.lock().unwrap_or_else(PoisonError::into_inner);
        if cached.as_ref().is_none_or(|parsed| parsed.bytes != bytes) {
            let config = BootstrapIgn::parse(bytes).context(
                "bootstrap.ign is corrupt; restore it, or delete it if the cluster is already installed",
            )?;
            *cached = Some(ParsedBootstrap { bytes: bytes.to_vec(), config: Arc::new(config) });
        }
        Ok(cached.as_ref().map(|parsed| Arc::clone(&parsed.config)))
    }

    /// Whether the file still has the content that oc-upi wrote.
    pub(crate) fn is_generated(&self, path: &str) -> bool {
        let actual = self.files.get(path).map(compute_fingerprint);
        actual.is_some() && actual.as_ref() == self.record.files.get(path)
    }

    pub(crate) fn set_retention(&mut self, path: impl Into<String>, policy: RetentionPolicy) {
        self.retention_policies.insert(path.into(), policy);
    }

    /// Removes all files and the record. Only the user's content is archived.
    pub(crate) fn clear(&mut self) {
        *self = Self::default();
    }

    /// Removes all files and the record, and archives every file.
    pub(crate) fn archive_all(&mut self) {
        let retired = std::mem::take(self);
        for (path, _) in retired.files.iter() {
            self.set_retention(path, RetentionPolicy::Archive);
        }
    }
}

pub(super) fn read_installer_files(root: &Path) -> Result<FileSet> {
    read_existing_files(root, &list_installer_paths(root)?)
}

/// The files in subdirectories of `manifests/` and `openshift/`, which the installer doesn't read.
pub(crate) fn read_unmanaged_manifests(root: &Path) -> Result<FileSet> {
    let mut files = FileSet::default();
    for directory in paths::MANIFEST_DIRECTORIES {
        files.merge(read_directory_files(root, directory, 2)?);
    }
    Ok(files)
}

/// The files below `directory`, at least `min_depth` levels deep, by their paths from `root`.
pub(crate) fn read_directory_files(
    root: &Path,
    directory: &str,
    min_depth: usize,
) -> Result<FileSet> {
    if !root.join(directory).is_dir() {
        return Ok(FileSet::default());
    }
    let mut file_paths = Vec::new();
    for entry in WalkDir::new(root.join(directory)).min_depth(min_depth) {
        let entry = entry?;
        if entry.path().is_file() {
            file_paths.push(entry.path().strip_prefix(root)?.to_string_lossy().into_owned());
        }
    }
    read_existing_files(root, &file_paths)
}

fn list_installer_paths(root: &Path) -> Result<Vec<String>> {
    let mut file_paths = paths::INSTALLER_FILES.map(str::to_owned).to_vec();
    for name in paths::INSTALLER_DIRECTORIES {
        let directory = root.join(name);
        if !directory.is_dir() {
            continue;
        }
        let describe_action = || format!("reading {}", directory.display());
        for entry in fs::read_dir(&directory).with_context(describe_action)? {
            let entry = entry.with_context(describe_action)?;
            let file_name = entry.file_name().into_string().ok().filter(|_| entry.path().is_file());
            file_paths.extend(file_name.map(|file_name| format!("{name}/{file_name}")));
        }
    }
    Ok(file_paths)
}

fn read_existing_files(root: &Path, file_paths: &[String]) -> Result<FileSet> {
    let mut files = FileSet::default();
    let entries = map_small_items(file_paths, |path| read_entry(root, path));
    for (path, entry) in file_paths.iter().zip(entries) {
        if let Some(entry) = entry? {
            files.add_entry(path, entry);
        }
    }
    Ok(files)
}

fn read_entry(root: &Path, path: &str) -> Result<Option<FileEntry>> {
    let is_user_input = path == paths::INSTALL_CONFIG;
    let max_bytes = if is_user_input { text_file::MAX_FILE_BYTES } else { MAX_GENERATED_BYTES };
    let full_path = root.join(path);
    let entry = match File::open(&full_path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        opened => opened.map_err(Into::into).and_then(|file| read_open_file(file, max_bytes)),
    };
    entry.map(Some).with_context(|| format!("reading {}", full_path.display()))
}

fn read_open_file(file: File, max_bytes: u64) -> Result<FileEntry> {
    let metadata = file.metadata()?;
    ensure!(metadata.len() <= max_bytes, "the file exceeds the limit of {} MiB", max_bytes >> 20);
    let mut bytes = Vec::with_capacity(usize::try_from(metadata.len())?);
    // `File::read_to_end` would ask the kernel for the size again.
    (&file).take(max_bytes).read_to_end(&mut bytes)?;
    let mode = match metadata.permissions().mode() {
        bits if bits & 0o100 != 0 => FileMode::Executable,
        bits if bits & 0o077 == 0 => FileMode::Private,
        _ => FileMode::Public,
    };
    Ok(FileEntry { bytes: Arc::new(bytes), mode })
}

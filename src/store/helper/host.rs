//! The helper host's file system. Paths are as the host's services see them, without `--root`.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

use super::layout::Layout;
use crate::base::atomic_file::write_atomically;

const OS_RELEASE_PATHS: [&str; 2] = ["/etc/os-release", "/usr/lib/os-release"];
/// The services read as users of their own, whatever the caller's umask is.
const FILE_MODE: u32 = 0o644;
const DIRECTORY_MODE: u32 = 0o755;

pub(crate) struct HelperHost {
    root: PathBuf,
    pub layout: Layout,
    /// Serializes runs for different clusters.
    _lock: Option<File>,
}

impl HelperHost {
    /// Waits for other runs on `root`, if it exists.
    pub(crate) fn open(root: &Path) -> Result<Self> {
        let describe_action = || format!("opening {}", root.display());
        let lock = omit_not_found(File::open(root)).with_context(describe_action)?;
        lock.iter().try_for_each(File::lock).with_context(describe_action)?;
        let root = if lock.is_some() { root.canonicalize() } else { std::path::absolute(root) };
        let root = root.with_context(describe_action)?;
        let os_release = read_provided_file(&root, &OS_RELEASE_PATHS).unwrap_or_default();
        let layout = Layout::from_os_release(&String::from_utf8_lossy(&os_release)).context(
            "/etc/os-release names neither Debian nor RHEL, or a derivative of one; on other \
             systems, install the files in the install directory's infra/ manually",
        )?;
        Ok(Self { root, layout, _lock: lock })
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// Whether the files are those of the running system, whose services then follow them.
    pub(crate) fn is_running_system(&self) -> bool {
        self.root == Path::new("/")
    }

    pub(crate) fn resolve_path(&self, path: impl AsRef<Path>) -> PathBuf {
        resolve_under_root(&self.root, path.as_ref())
    }

    pub(crate) fn read_file(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let path = self.resolve_path(path);
        omit_not_found(fs::read(&path)).with_context(|| format!("reading {}", path.display()))
    }

    /// The first readable file of `paths`, which the operating system provides.
    pub(crate) fn read_provided_file(&self, paths: &[&str]) -> Option<Vec<u8>> {
        read_provided_file(&self.root, paths)
    }

    /// The files in `directory`, sorted by name.
    pub(super) fn list_files(&self, directory: &Path) -> Result<Vec<PathBuf>> {
        let resolved = self.resolve_path(directory);
        let entries = omit_not_found(fs::read_dir(&resolved))
            .with_context(|| format!("listing {}", resolved.display()))?;
        let files = entries.into_iter().flatten().flatten().filter(|entry| entry.path().is_file());
        let mut paths: Vec<_> = files.map(|entry| directory.join(entry.file_name())).collect();
        paths.sort();
        Ok(paths)
    }

    /// The ancestors of `path` that [`Self::write_file`] would create.
    pub(crate) fn list_missing_directories(&self, path: &Path) -> Vec<PathBuf> {
        let ancestors = path.ancestors().skip(1).filter(|ancestor| ancestor.parent().is_some());
        ancestors
            .take_while(|ancestor| !self.resolve_path(ancestor).exists())
            .map(Path::to_owned)
            .collect()
    }

    /// Replaces the file atomically or, without `bytes`, removes it.
    pub(crate) fn write_file(&self, path: &Path, bytes: Option<&[u8]>) -> Result<()> {
        let resolved = self.resolve_path(path);
        let Some(bytes) = bytes else {
            let result = omit_not_found(fs::remove_file(&resolved));
            return result.map(drop).with_context(|| format!("removing {}", resolved.display()));
        };
        (self.create_parent_directories(path))
            .and_then(|()| write_atomically(&resolved, bytes, Permissions::from_mode(FILE_MODE)))
            .with_context(|| format!("writing {}", resolved.display()))
    }

    fn create_parent_directories(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(&self.root)?;
        for directory in
            self.list_missing_directories(path).iter().rev().map(|path| self.resolve_path(path))
        {
            fs::create_dir(&directory)?;
            fs::set_permissions(&directory, Permissions::from_mode(DIRECTORY_MODE))?;
        }
        Ok(())
    }

    /// Overwrites a file of the user's in place, which keeps its owner, mode, label and links.
    pub(crate) fn edit_file(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let resolved = self.resolve_path(path);
        fs::write(&resolved, bytes).with_context(|| format!("writing {}", resolved.display()))
    }

    /// Returns whether the directory is gone. One that has files is kept.
    pub(crate) fn remove_empty_directory(&self, path: &Path) -> bool {
        omit_not_found(fs::remove_dir(self.resolve_path(path))).is_ok()
    }
}

/// Never leaves `root` through `..`.
pub(super) fn resolve_under_root(root: &Path, path: &Path) -> PathBuf {
    let mut relative = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => relative.push(name),
            Component::ParentDir => _ = relative.pop(),
            Component::RootDir | Component::CurDir | Component::Prefix(_) => {}
        }
    }
    root.join(relative)
}

/// A `--root` that is only a staging directory gets the running system's file.
fn read_provided_file(root: &Path, paths: &[&str]) -> Option<Vec<u8>> {
    let under_root = paths.iter().map(|path| resolve_under_root(root, Path::new(path)));
    under_root.chain(paths.iter().map(PathBuf::from)).find_map(|path| fs::read(path).ok())
}

pub(super) fn omit_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

//! Replaces a file atomically and durably.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use tempfile::NamedTempFile;

pub(crate) fn write_atomically(
    path: &Path,
    bytes: &[u8],
    permissions: Permissions,
) -> io::Result<()> {
    write_atomically_with(path, permissions, |file| file.write_all(bytes))
}

/// As [`write_atomically`], for content that is not in memory.
pub(crate) fn write_atomically_with(
    path: &Path,
    permissions: Permissions,
    write_content: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(get_parent_directory(path))?;
    write_content(file.as_file_mut())?;
    file.as_file().set_permissions(permissions)?;
    persist_durably(file, path)
}

/// Syncs `file`, renames it to `path` on the same file system, and syncs the directory.
pub(crate) fn persist_durably(file: NamedTempFile, path: &Path) -> io::Result<()> {
    file.as_file().sync_data()?;
    file.persist(path)?;
    sync_directory(get_parent_directory(path))
}

/// Succeeds on file systems that can't sync a directory, such as CIFS and exFAT through FUSE.
pub(crate) fn sync_directory(directory: &Path) -> io::Result<()> {
    match File::open(directory)?.sync_all() {
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Ok(())
        }
        result => result,
    }
}

fn get_parent_directory(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

//! Writes a customized ISO to a file that only its owner can read.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::{BaseIso, CustomizedIso};

/// A complete ISO under a hidden name. It is removed unless it is committed.
pub(crate) struct StagedIso {
    file: NamedTempFile,
    destination: PathBuf,
}

impl StagedIso {
    /// Writes `iso`, to become the file `file_name` in `directory`.
    pub(crate) fn write(iso: &CustomizedIso, directory: &Path, file_name: &str) -> Result<Self> {
        let destination = directory.join(file_name);
        let base_metadata = iso.base.file.metadata()?;
        let is_base = fs::symlink_metadata(&destination).is_ok_and(|existing| {
            (existing.dev(), existing.ino()) == (base_metadata.dev(), base_metadata.ino())
        });
        ensure!(
            !is_base,
            "{} is the base ISO and would be replaced; pass another --output directory",
            destination.display()
        );
        let file = write_temporary_file(iso, directory, &format!(".{file_name}.partial-"))
            .with_context(|| format!("writing {}", destination.display()))?;
        Ok(Self { file, destination })
    }

    /// Renames the file to its destination, and returns that. The file is not synced: that would
    /// take several times as long as writing it again.
    pub(crate) fn commit(self) -> Result<PathBuf> {
        let Self { file, destination } = self;
        (file.persist(&destination).map_err(|failure| failure.error))
            .with_context(|| format!("replacing {}", destination.display()))?;
        Ok(destination)
    }
}

fn write_temporary_file(
    iso: &CustomizedIso,
    directory: &Path,
    prefix: &str,
) -> io::Result<NamedTempFile> {
    // A killed run leaves its file behind.
    for entry in fs::read_dir(directory)?.flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            fs::remove_file(entry.path())?;
        }
    }
    let file = tempfile::Builder::new().prefix(prefix).tempfile_in(directory)?;
    copy_base_image(&iso.base, file.as_file())?;
    for patch in &iso.patches {
        file.as_file().write_all_at(&patch.bytes, patch.offset)?;
    }
    Ok(file)
}

fn copy_base_image(base: &BaseIso, mut output: &File) -> io::Result<()> {
    let mut input = &*base.file;
    #[cfg(target_os = "linux")]
    {
        // XFS and Btrfs share the base image's blocks, so the copy takes no time and no space.
        if rustix::fs::ioctl_ficlone(output, input).is_ok() {
            return Ok(());
        }
        // Writes to allocated blocks are faster. A full disk is reported by the copy.
        let _ = rustix::fs::fallocate(output, rustix::fs::FallocateFlags::empty(), 0, base.length);
    }
    input.rewind()?;
    // On Linux, this is `copy_file_range`.
    if io::copy(&mut input.take(base.length), &mut output)? < base.length {
        return Err(io::Error::other(format!(
            "{} was truncated while it was read",
            base.path.display()
        )));
    }
    Ok(())
}

//! CoreOS live ISOs. A customized ISO is its base image with a few reserved byte ranges replaced,
//! so it has the same length, and can be read at any offset without having been written.

mod embed_areas;
mod initrd;
mod iso9660;
mod staged;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use self::embed_areas::EmbedAreas;
pub(crate) use self::initrd::build_initrd;
use self::iso9660::IsoFileSystem;
pub(crate) use self::staged::StagedIso;
use crate::model::release::Architecture;

/// The first of these files that an ISO has gives its architecture; others have `efiboot.img` too.
/// Source: osbuild/osbuild 0119eac7, `stages/org.osbuild.coreos.live-artifacts.mono`.
const BOOT_FILES: [(&str, Architecture); 4] = [
    ("isolinux/isolinux.bin", Architecture::Amd64),
    ("images/cdboot.img", Architecture::S390x),
    ("boot/grub/grub.cfg", Architecture::Ppc64le),
    ("images/efiboot.img", Architecture::Arm64),
];

/// An open live ISO whose embed area is empty.
pub(crate) struct BaseIso {
    pub path: PathBuf,
    pub file: Arc<File>,
    pub length: u64,
    /// The operating system and its version, such as `rhcos-9.6.20250826-1`.
    pub volume_id: String,
    embed_areas: EmbedAreas,
}

struct Patch {
    offset: u64,
    bytes: Vec<u8>,
}

pub(crate) struct CustomizedIso {
    pub base: Arc<BaseIso>,
    patches: Vec<Patch>,
}

impl BaseIso {
    /// Fails unless `path` is a complete live ISO for `architecture` that can be customized.
    pub(crate) fn open(path: &Path, architecture: Architecture) -> Result<Self> {
        // Opening a FIFO would block.
        ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        let file_system = IsoFileSystem::open(&file, length)?;
        let embed_areas = EmbedAreas::from_file_system(&file_system)?;
        if let Some(actual) = detect_architecture(&file_system)? {
            ensure!(
                actual == architecture,
                "it boots {} machines, but the cluster's architecture is {}",
                actual.linux_name(),
                architecture.linux_name()
            );
        }
        let volume_id = file_system.volume_id;
        Ok(Self { path: path.to_owned(), file: Arc::new(file), length, volume_id, embed_areas })
    }

    /// The size limit of the result of [`build_initrd`], in bytes.
    pub(crate) fn get_initrd_capacity(&self) -> u64 {
        self.embed_areas.get_initrd_capacity()
    }
}

impl CustomizedIso {
    /// Embeds `initrd` in `base`, and appends `kernel_arguments` to those that it has.
    pub(crate) fn new(
        base: Arc<BaseIso>,
        initrd: Vec<u8>,
        kernel_arguments: &[String],
    ) -> Result<Self> {
        Ok(Self { patches: base.embed_areas.build_patches(initrd, kernel_arguments)?, base })
    }

    /// Turns `chunk`, which was read from the base image at `offset`, into this image's bytes.
    pub(crate) fn apply_patches(&self, offset: u64, chunk: &mut [u8]) {
        for patch in &self.patches {
            let start = patch.offset.max(offset);
            let end = (patch.offset + patch.bytes.len() as u64).min(offset + chunk.len() as u64);
            if start < end {
                let get_range = |origin: u64| (start - origin) as usize..(end - origin) as usize;
                chunk[get_range(offset)].copy_from_slice(&patch.bytes[get_range(patch.offset)]);
            }
        }
    }
}

fn detect_architecture(file_system: &IsoFileSystem) -> Result<Option<Architecture>> {
    for (path, architecture) in BOOT_FILES {
        if file_system.find_file(path)?.is_some() {
            return Ok(Some(architecture));
        }
    }
    Ok(None)
}

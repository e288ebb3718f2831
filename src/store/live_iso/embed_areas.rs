//! The byte ranges that a CoreOS live ISO reserves for an initrd and for kernel arguments.
//!
//! The formats follow coreos/coreos-installer e043c4e, `src/live/{embed,customize}.rs`.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Patch;
use super::iso9660::{Extent, IsoFileSystem};

// ISO 9660 shortens the extension `.json`.
const FEATURES_PATH: &str = "coreos/features.jso";
const INITRD_INFO_PATH: &str = "coreos/igninfo.jso";
const KERNEL_ARGUMENT_INFO_PATH: &str = "coreos/kargs.jso";
/// The initrd area of an ISO without [`INITRD_INFO_PATH`].
const DEFAULT_INITRD_PATH: &str = "images/ignition.img";

const MAX_INFO_BYTES: u64 = 64 << 10;
const MAX_INITRD_AREA_BYTES: u64 = 16 << 20;
const MAX_KERNEL_ARGUMENT_AREA_BYTES: u64 = 4096;
const MAX_KERNEL_ARGUMENT_AREA_COUNT: usize = 16;

/// These arguments would replace the embedded config, or install without its guards.
const CONFLICTING_ARGUMENT_PREFIXES: [&str; 3] = ["coreos.inst.", "ignition.config.url", "oc-upi."];
/// The areas are lines of a GRUB script, and of formats that have no quoting.
const BOOT_LOADER_METACHARACTERS: &[u8] = b"\"#$&';<>\\{|}";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct LiveSystemFeatures {
    installer_config: bool,
    live_initrd_network: bool,
}

#[derive(Deserialize)]
struct InitrdInfo {
    file: String,
    #[serde(default)]
    offset: u64,
    length: Option<u64>,
}

#[derive(Deserialize)]
struct KernelArgumentInfo {
    size: u64,
    files: Vec<KernelArgumentLocation>,
}

#[derive(Deserialize)]
struct KernelArgumentLocation {
    path: String,
    offset: u64,
    end: Option<char>,
    pad: Option<char>,
}

/// One boot loader's copy of the kernel arguments.
struct KernelArgumentArea {
    extent: Extent,
    existing_arguments: String,
    terminator: u8,
    padding: u8,
}

pub(super) struct EmbedAreas {
    /// Contains only zeros.
    initrd: Extent,
    kernel_arguments: Vec<KernelArgumentArea>,
}

impl EmbedAreas {
    pub(super) fn from_file_system(file_system: &IsoFileSystem) -> Result<Self> {
        let initrd = find_initrd_area(file_system)?;
        let features: LiveSystemFeatures =
            read_info(file_system, FEATURES_PATH)?.unwrap_or_default();
        ensure!(
            features.installer_config && features.live_initrd_network,
            "its live system is too old to read embedded installer and network settings; that \
             requires an ISO of OpenShift 4.10 or later"
        );
        let kernel_arguments = find_kernel_argument_areas(file_system)?;
        let mut extents: Vec<_> = kernel_arguments.iter().map(|area| area.extent).collect();
        extents.push(initrd);
        extents.sort();
        ensure!(
            extents.windows(2).all(|pair| pair[0].get_end() <= pair[1].offset),
            "its embed areas overlap"
        );
        Ok(Self { initrd, kernel_arguments })
    }

    pub(super) fn get_initrd_capacity(&self) -> u64 {
        self.initrd.length
    }

    /// The patches that embed `initrd`, and append `arguments` for each boot loader.
    pub(super) fn build_patches(
        &self,
        initrd: Vec<u8>,
        arguments: &[String],
    ) -> Result<Vec<Patch>> {
        ensure!(
            initrd.len() as u64 <= self.initrd.length,
            "the Ignition config and network profiles have {} bytes when compressed, and the ISO's \
             embed area has {} bytes",
            initrd.len(),
            self.initrd.length
        );
        for argument in arguments {
            let is_literal =
                |byte: u8| byte.is_ascii_graphic() && !BOOT_LOADER_METACHARACTERS.contains(&byte);
            ensure!(
                argument.bytes().all(is_literal),
                "kernel argument {argument:?} has a character that the ISO's boot loader would \
                 interpret; use only printable ASCII without spaces and {}",
                String::from_utf8_lossy(BOOT_LOADER_METACHARACTERS)
            );
        }
        let mut patches = vec![Patch { offset: self.initrd.offset, bytes: initrd }];
        if !arguments.is_empty() {
            ensure!(
                !self.kernel_arguments.is_empty(),
                "the ISO has no embed area for kernel arguments; pass a newer live ISO with --base"
            );
            for area in &self.kernel_arguments {
                patches.push(area.build_patch(arguments)?);
            }
        }
        Ok(patches)
    }
}

impl KernelArgumentArea {
    fn read(
        file_system: &IsoFileSystem,
        location: &KernelArgumentLocation,
        size: u64,
    ) -> Result<Self> {
        let extent = find_area(file_system, &location.path, location.offset, Some(size))?;
        let [terminator, padding] = [location.end.unwrap_or('\n'), location.pad.unwrap_or('#')];
        ensure!(terminator.is_ascii() && padding.is_ascii(), "`end` or `pad` is not ASCII");
        let bytes = file_system.read_extent(extent, MAX_KERNEL_ARGUMENT_AREA_BYTES)?;
        let text = String::from_utf8(bytes).context("they are not UTF-8")?;
        let arguments = text.trim_end_matches(padding).trim_end_matches(terminator).trim();
        ensure!(!arguments.contains(char::is_control), "they contain a control character");
        let conflicting_prefix = CONFLICTING_ARGUMENT_PREFIXES.iter().find(|prefix| {
            arguments.split_whitespace().any(|argument| argument.starts_with(**prefix))
        });
        if let Some(prefix) = conflicting_prefix {
            bail!("they were customized with {prefix}*, which would bypass the node's config");
        }
        Ok(Self {
            extent,
            existing_arguments: arguments.to_owned(),
            terminator: terminator as u8,
            padding: padding as u8,
        })
    }

    fn build_patch(&self, arguments: &[String]) -> Result<Patch> {
        let mut bytes = format!("{} {}", self.existing_arguments, arguments.join(" ")).into_bytes();
        bytes.push(self.terminator);
        ensure!(
            bytes.len() as u64 <= self.extent.length,
            "the kernel arguments have {} bytes, and the ISO's embed area has {} bytes; shorten the \
             node's network settings, or boot it over the network",
            bytes.len(),
            self.extent.length
        );
        bytes.resize(usize::try_from(self.extent.length)?, self.padding);
        Ok(Patch { offset: self.extent.offset, bytes })
    }
}

fn find_initrd_area(file_system: &IsoFileSystem) -> Result<Extent> {
    let info = match read_info(file_system, INITRD_INFO_PATH)? {
        Some(info) => info,
        None => InitrdInfo { file: DEFAULT_INITRD_PATH.to_owned(), offset: 0, length: None },
    };
    let extent = find_area(file_system, &info.file, info.offset, info.length)
        .context("it has no embed area, so it is not a CoreOS live ISO")?;
    let bytes = file_system.read_extent(extent, MAX_INITRD_AREA_BYTES);
    ensure!(
        bytes.context("reading its embed area")?.iter().all(|byte| *byte == 0),
        "it already has an embedded Ignition config or network settings, which would be lost"
    );
    Ok(extent)
}

fn find_kernel_argument_areas(file_system: &IsoFileSystem) -> Result<Vec<KernelArgumentArea>> {
    let Some(info) = read_info::<KernelArgumentInfo>(file_system, KERNEL_ARGUMENT_INFO_PATH)?
    else {
        return Ok(Vec::new());
    };
    ensure!(
        info.files.len() <= MAX_KERNEL_ARGUMENT_AREA_COUNT,
        "{KERNEL_ARGUMENT_INFO_PATH} lists {} files; the limit is {MAX_KERNEL_ARGUMENT_AREA_COUNT}",
        info.files.len()
    );
    let read_area = |location: &KernelArgumentLocation| {
        KernelArgumentArea::read(file_system, location, info.size)
            .with_context(|| format!("reading the kernel arguments in {:?}", location.path))
    };
    let areas: Vec<_> = info.files.iter().map(read_area).collect::<Result<_>>()?;
    // A wrong offset shows as a difference, and writing there would corrupt the boot loader's config.
    ensure!(
        areas.windows(2).all(|pair| pair[0].existing_arguments == pair[1].existing_arguments),
        "its boot loaders have different kernel arguments"
    );
    Ok(areas)
}

/// The `length` bytes at `offset` in the file `path`; by default, the remainder of the file.
fn find_area(
    file_system: &IsoFileSystem,
    path: &str,
    offset: u64,
    length: Option<u64>,
) -> Result<Extent> {
    let file = file_system.find_file(path)?.with_context(|| format!("{path:?} is missing"))?;
    let length = length.unwrap_or(file.length.saturating_sub(offset));
    file.get_part(offset, length).with_context(|| {
        format!("{path:?} has {} bytes, too few for {length} bytes at offset {offset}", file.length)
    })
}

fn read_info<T: DeserializeOwned>(file_system: &IsoFileSystem, path: &str) -> Result<Option<T>> {
    let Some(extent) = file_system.find_file(path)? else { return Ok(None) };
    let bytes = file_system
        .read_extent(extent, MAX_INFO_BYTES)
        .with_context(|| format!("reading {path}"))?;
    serde_json::from_slice(&bytes).map(Some).with_context(|| format!("parsing {path}"))
}

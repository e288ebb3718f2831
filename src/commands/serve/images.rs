//! Finds the file for a boot image's URL: in the `--images` directory, else in the cache.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::base::environment::Environment;
use crate::model::boot_paths::{BootImageKind, uses_network_boot};
use crate::model::build_context::BuildContext;
use crate::model::release::stream::BootArtifact;
use crate::store::cache::{Cache, ChecksumVerifier, verify_cached_file};

pub(crate) struct BootImageLocator {
    directory: Option<PathBuf>,
    base_iso: Option<PathBuf>,
    /// A service may have no home directory, and so no cache.
    cache: Option<Cache>,
    verifier: ChecksumVerifier,
}

pub(crate) struct BootImageFile {
    pub path: PathBuf,
    /// The expected checksum of a cached file. The user's own images may be customized.
    pub sha256: Option<String>,
}

impl BootImageLocator {
    pub(crate) fn new(
        directory: Option<PathBuf>,
        base_iso: Option<PathBuf>,
        environment: &Environment,
        context: &BuildContext,
    ) -> Result<Self> {
        if let Some(directory) = &directory {
            list_file_names(directory)?;
        }
        let cache = Cache::from_environment(environment).ok();
        let cache = cache.map(|cache| cache.for_cluster(Some(&context.cluster)));
        Ok(Self { directory, base_iso, cache, verifier: ChecksumVerifier::default() })
    }

    /// Finds the file, and verifies it if it is in the cache.
    pub(super) fn find_image_file(
        &self,
        context: &BuildContext,
        kind: BootImageKind,
    ) -> Result<BootImageFile> {
        let Some(file) = self.locate_image_file(context, kind)? else {
            if context.resolved.release.has_stream_json() {
                bail!("not in the cache; run `oc-upi fetch`, or pass --images DIR");
            }
            bail!("not found; download this release's boot images, and pass --images DIR");
        };
        self.verify_sha256(&file)?;
        Ok(file)
    }

    /// Finds the live ISO without reading it. Check it with [`Self::verify_base_iso`].
    pub(crate) fn locate_base_iso(&self, context: &BuildContext) -> Result<Option<BootImageFile>> {
        match &self.base_iso {
            Some(path) => Ok(Some(BootImageFile { path: path.clone(), sha256: None })),
            None => self.locate_image_file(context, BootImageKind::LiveIso),
        }
    }

    /// Checks a cached ISO against its receipt, which takes a tenth of the time of its SHA-256.
    pub(crate) fn verify_base_iso(&self, file: &BootImageFile) -> Result<()> {
        if file.sha256.is_some() && verify_cached_file(&file.path)?.is_none() {
            self.verify_sha256(file)?;
        }
        Ok(())
    }

    fn verify_sha256(&self, file: &BootImageFile) -> Result<()> {
        let Some(sha256) = &file.sha256 else { return Ok(()) };
        self.verifier.open_verified(&file.path, sha256).map(drop)
    }

    fn locate_image_file(
        &self,
        context: &BuildContext,
        kind: BootImageKind,
    ) -> Result<Option<BootImageFile>> {
        let artifact = self.find_artifact(context, kind);
        let release_file_name = artifact.as_ref().map(BootArtifact::file_name);
        if let Some(directory) = &self.directory
            && let Some(name) =
                select_image_file(list_file_names(directory)?, kind, release_file_name)?
        {
            return Ok(Some(BootImageFile { path: directory.join(name), sha256: None }));
        }
        Ok(self.cache.as_ref().zip(artifact).and_then(|(cache, artifact)| {
            let path = cache.find_boot_image(&artifact)?;
            Some(BootImageFile { path, sha256: Some(artifact.sha256) })
        }))
    }

    /// Reports missing, corrupt and substituted images, if any node has a boot entry.
    pub(super) fn collect_warnings(&self, context: &BuildContext) -> Vec<String> {
        let has_entries = uses_network_boot(&context.cluster)
            && context.cluster.inventory.nodes.iter().any(|node| node.mac.is_some());
        if !has_entries {
            return Vec::new();
        }
        let kinds = BootImageKind::list_required(context);
        let is_missing =
            |kind: &BootImageKind| matches!(self.locate_image_file(context, *kind), Ok(None));
        let boots_only_isos =
            kinds.iter().all(is_missing) && matches!(self.locate_base_iso(context), Ok(Some(_)));
        if boots_only_isos {
            return Vec::new();
        }
        kinds.into_iter().filter_map(|kind| self.get_image_warning(context, kind)).collect()
    }

    fn get_image_warning(&self, context: &BuildContext, kind: BootImageKind) -> Option<String> {
        let file = match self.find_image_file(context, kind) {
            Ok(file) => file,
            Err(error) => return Some(format!("{}: {error:#}", kind.get_url_path(context))),
        };
        let artifact = self.find_artifact(context, kind)?;
        (!file.path.ends_with(artifact.file_name())).then(|| {
            format!(
                "serving {} instead of {}, the image that the release was tested with",
                file.path.display(),
                artifact.file_name()
            )
        })
    }

    /// `fetch` may have cached the release's stream metadata since the build.
    fn find_artifact(&self, context: &BuildContext, kind: BootImageKind) -> Option<BootArtifact> {
        kind.find_artifact(context).or_else(|| {
            let architecture = context.cluster.spec.architecture;
            let config = &context.resolved;
            let os_image_stream = config.os_image_stream.as_deref();
            let stream = self.cache.as_ref()?.read_stream_metadata(
                &config.release,
                architecture,
                os_image_stream,
            )?;
            kind.find_in_stream(&stream, architecture)
        })
    }
}

fn list_file_names(directory: &Path) -> Result<Vec<String>> {
    let entries =
        fs::read_dir(directory).with_context(|| format!("reading {}", directory.display()))?;
    Ok(entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect())
}

/// Selects `release_file_name`, else the only one of `names` that matches `kind`.
fn select_image_file(
    mut names: Vec<String>,
    kind: BootImageKind,
    release_file_name: Option<&str>,
) -> Result<Option<String>> {
    if let Some(name) = names.iter().find(|name| Some(name.as_str()) == release_file_name) {
        return Ok(Some(name.clone()));
    }
    let (infix, suffixes): (_, &[&str]) = match kind {
        BootImageKind::Kernel => ("kernel", &["kernel", "x86_64", "aarch64", "ppc64le", "s390x"]),
        BootImageKind::Initramfs => ("initramfs", &[".img"]),
        BootImageKind::Rootfs => ("rootfs", &[".img"]),
        BootImageKind::Metal => ("metal.", &[".raw.gz", ".raw.xz"]),
        BootImageKind::MetalBios => ("metal-bios", &[".raw.gz"]),
        BootImageKind::MetalUefi => ("metal-uefi", &[".raw.gz"]),
        BootImageKind::LiveIso => ("", &[".iso"]),
    };
    names.retain(|name| {
        name.contains(infix) && suffixes.iter().any(|suffix| name.ends_with(suffix))
    });
    names.sort();
    ensure!(
        names.len() <= 1,
        "several files match: {}; keep only one release's images in the --images directory",
        names.join(", ")
    );
    Ok(names.pop())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn select_image_file_matches_published_names() {
        let names = [
            "rhcos-4.2.0-x86_64-installer-kernel",
            "rhcos-4.2.0-x86_64-installer-kernel.sig",
            "rhcos-4.2.0-x86_64-metal-bios.raw.gz",
            "rhcos-4.3.8-x86_64-metal.x86_64.raw.gz",
            "rhcos-4.20.0-x86_64-metal4k.x86_64.raw.gz",
            "a-live-rootfs.x86_64.img",
            "b-live-rootfs.x86_64.img",
        ];
        for (kind, release_file_name, expected) in [
            (BootImageKind::Kernel, None, Some(names[0])),
            (BootImageKind::MetalBios, None, Some(names[2])),
            (BootImageKind::Metal, None, Some(names[3])),
            (BootImageKind::Initramfs, None, None),
            (BootImageKind::Rootfs, Some(names[6]), Some(names[6])),
        ] {
            let selected =
                select_image_file(names.map(String::from).into(), kind, release_file_name);
            assert_eq!(selected.unwrap().as_deref(), expected, "{kind:?}");
        }
        assert!(
            select_image_file(names.map(String::from).into(), BootImageKind::Rootfs, None).is_err()
        );
    }
}

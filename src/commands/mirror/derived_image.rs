//! Builds an image by adding layers to another. Nothing here depends on the time or the machine.

use std::io::{self, Cursor, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};
use tempfile::SpooledTempFile;

use super::generated_blob::{GeneratedBlob, create_spooled_file};
use crate::model::release::Architecture;
use crate::net::registry::{Descriptor, Digest, Manifest, Repository};
use crate::store::image_store::ImageSource;

const OCI_LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
const DOCKER_LAYER: &str = "application/vnd.docker.image.rootfs.diff.tar.gzip";
/// The `created_by` of each added layer in the image's history.
const LAYER_AUTHOR: &str = "oc-upi mirror";

/// An image that is in no registry yet. Its other layers are those of its base.
#[derive(Default)]
pub(crate) struct DerivedImage {
    /// The image's manifest, after those that it lists.
    pub manifests: Vec<Manifest>,
    /// The configs and the added layers.
    pub blobs: Vec<GeneratedBlob>,
}

/// An image to add layers to, for one or more architectures.
pub(crate) struct BaseImage {
    /// The manifest list, if the derived image is to be one.
    list: Option<Manifest>,
    /// Not empty. The one for amd64 is first.
    variants: Vec<ImageVariant>,
}

pub(crate) struct ImageVariant {
    pub manifest: Manifest,
    /// Untyped, so that unknown keys are preserved.
    pub config: Value,
}

/// An uncompressed tar archive with reproducible metadata.
pub(crate) struct LayerBuilder {
    archive: Builder<SpooledTempFile>,
    /// Where a large layer is kept instead of in memory.
    spool_directory: PathBuf,
}

struct CompressedLayer {
    diff_id: Digest,
    blob: GeneratedBlob,
}

impl BaseImage {
    /// Of a list, reads the Linux image for `architecture`, or else those for all architectures.
    pub(crate) async fn read(
        source: &ImageSource,
        repository: &Repository,
        root: Manifest,
        architecture: Option<Architecture>,
    ) -> Result<Self> {
        let list = (root.is_list() && architecture.is_none()).then(|| root.clone());
        let architectures = match &list {
            Some(list) => list_architectures(list),
            None => vec![architecture.unwrap_or_default()],
        };
        ensure!(!architectures.is_empty(), "the manifest list has no image that OpenShift can run");
        let mut variants = Vec::new();
        for architecture in architectures {
            let manifest =
                source.select_architecture(repository, root.clone(), architecture).await?;
            let config = source.read_image_config(repository, &manifest).await?;
            ensure!(config["config"].is_object(), "the image config has no `config` object");
            variants.push(ImageVariant { manifest, config });
        }
        Ok(Self { list, variants })
    }

    /// The variant whose files stand for those of all architectures.
    pub(crate) fn get_primary(&self) -> &ImageVariant {
        &self.variants[0]
    }

    /// Adds `layers` to each variant, and calls `edit_config` with its image config.
    pub(crate) fn derive_image(
        self,
        layers: Vec<LayerBuilder>,
        edit_config: impl Fn(&mut Value),
    ) -> Result<DerivedImage> {
        let layers: Vec<_> =
            layers.into_iter().map(LayerBuilder::compress_layer).collect::<Result<_>>()?;
        let mut image = DerivedImage::default();
        let mut children = Vec::new();
        for mut variant in self.variants {
            edit_config(&mut variant.config);
            let mut entries = self.list.iter().flat_map(|list| &list.children);
            let entry = entries.find(|entry| entry.digest == variant.manifest.digest);
            let platform = entry.and_then(|entry| entry.platform.clone());
            let (manifest, config) = variant.append_layers(&layers)?;
            children.push(Descriptor { platform, ..manifest.to_descriptor() });
            image.manifests.push(manifest);
            image.blobs.push(config);
        }
        if let Some(list) = self.list {
            let document =
                json!({"schemaVersion": 2, "mediaType": list.media_type, "manifests": children});
            image.manifests.push(Manifest::parse(serde_json::to_vec(&document)?)?);
        }
        image.blobs.extend(layers.into_iter().map(|layer| layer.blob));
        Ok(image)
    }
}

fn list_architectures(list: &Manifest) -> Vec<Architecture> {
    let has_image = |architecture: &Architecture| {
        list.children.iter().any(|child| child.is_for_linux(architecture.go_name()))
    };
    Architecture::ALL.into_iter().filter(has_image).collect()
}

impl ImageVariant {
    /// Whether [`BaseImage::derive_image`] added the last layer.
    pub(crate) fn is_derived(&self) -> bool {
        let last_entry = self.config["history"].as_array().and_then(|history| history.last());
        last_entry.is_some_and(|entry| entry["created_by"] == LAYER_AUTHOR)
    }

    /// The new manifest and config.
    fn append_layers(self, added_layers: &[CompressedLayer]) -> Result<(Manifest, GeneratedBlob)> {
        let Self { manifest: base, mut config } = self;
        let is_oci = base.media_type == Manifest::OCI_IMAGE;
        let layer_type = if is_oci { OCI_LAYER } else { DOCKER_LAYER };
        let mut layers = base.layers;
        for layer in added_layers {
            add_layer_to_config(&mut config, layer.diff_id)?;
            layers.push(layer.blob.to_descriptor(layer_type));
        }
        let config = GeneratedBlob::new(Cursor::new(serde_json::to_vec(&config)?))?;
        let config_type = base.config.map(|config| config.media_type).unwrap_or_default();
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": base.media_type,
            "config": config.to_descriptor(&config_type),
            "layers": layers,
        });
        Ok((Manifest::parse(serde_json::to_vec(&manifest)?)?, config))
    }
}

fn add_layer_to_config(config: &mut Value, diff_id: Digest) -> Result<()> {
    let diff_ids = config.pointer_mut("/rootfs/diff_ids").and_then(Value::as_array_mut);
    diff_ids.context("the image config has no rootfs.diff_ids")?.push(json!(diff_id));
    // If there is a history, Quay and podman expect an entry for each layer.
    let entry = json!({"created": config["created"], "created_by": LAYER_AUTHOR});
    if let Some(history) = config.get_mut("history").and_then(Value::as_array_mut) {
        history.push(entry);
    }
    Ok(())
}

impl LayerBuilder {
    pub(crate) fn new(spool_directory: &Path) -> Self {
        let archive = Builder::new(create_spooled_file(spool_directory));
        Self { archive, spool_directory: spool_directory.to_owned() }
    }

    pub(crate) fn add_file(&mut self, path: &str, content: &[u8]) -> Result<()> {
        self.add_file_with(path, |writer| Ok(writer.write_all(content)?))
    }

    /// Adds a file that anyone may read, as OpenShift runs a pod as a user other than root.
    pub(crate) fn add_file_with(
        &mut self,
        path: &str,
        write_content: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let (directory, _) = path.rsplit_once('/').unwrap_or_default();
        // A layer sets the modes of the directories that it has files in, and opm writes to /tmp.
        match directory {
            "" => {}
            "tmp" => self.add_directory_with_mode(directory, 0o1777)?,
            _ => self.add_directory(directory)?,
        }
        let mut header = create_header(EntryType::Regular, 0o644);
        let mut writer = self.archive.append_writer(&mut header, path)?;
        write_content(&mut writer)?;
        Ok(writer.finish()?)
    }

    pub(crate) fn add_directory(&mut self, path: &str) -> io::Result<()> {
        self.add_directory_with_mode(path, 0o755)
    }

    /// Deletes `path` from the layers below.
    pub(crate) fn add_whiteout(&mut self, path: &str) -> Result<()> {
        let (directory, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        self.add_file(&format!("{directory}.wh.{name}"), &[])
    }

    fn add_directory_with_mode(&mut self, path: &str, mode: u32) -> io::Result<()> {
        self.archive.append_data(&mut create_header(EntryType::Directory, mode), path, io::empty())
    }

    fn compress_layer(self) -> Result<CompressedLayer> {
        let archive = GeneratedBlob::new(self.archive.into_inner()?)?;
        let output = create_spooled_file(&self.spool_directory);
        let mut encoder = GzEncoder::new(output, Compression::default());
        archive.copy_to(&mut encoder)?;
        Ok(CompressedLayer {
            diff_id: archive.digest,
            blob: GeneratedBlob::new(encoder.finish()?)?,
        })
    }
}

fn create_header(kind: EntryType, mode: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(0);
    header
}

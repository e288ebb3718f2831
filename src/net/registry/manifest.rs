//! Image manifests and manifest lists. Their bytes are preserved, since they determine the digest.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use oci_spec::image as oci;
use serde::{Deserialize, Serialize};

use crate::base::image_ref::Digest;

const SMALL_BLOB_BYTES: u64 = 64 << 10;

/// A reference to a blob or a manifest. Unlike `oci::Descriptor`, it has only SHA-256 digests and
/// serializes deterministically, which the digest of a filtered catalog depends on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Descriptor {
    pub media_type: String,
    pub digest: Digest,
    pub size: u64,
    /// Boxed, because a plan has a descriptor for every layer of every image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform: Option<Box<oci::Platform>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

impl Descriptor {
    pub(crate) fn new(media_type: &str, digest: Digest, size: u64) -> Self {
        Self { media_type: media_type.to_owned(), digest, size, platform: None, annotations: None }
    }

    pub(crate) fn from_bytes(media_type: &str, bytes: &[u8]) -> Self {
        Self::new(media_type, Digest::from_content(bytes), bytes.len() as u64)
    }

    pub(crate) fn from_oci(descriptor: &oci::Descriptor) -> Result<Self> {
        Ok(Self {
            media_type: descriptor.media_type().to_string(),
            digest: descriptor.digest().to_string().parse()?,
            size: descriptor.size(),
            platform: descriptor.platform().clone().map(Box::new),
            annotations: descriptor.annotations().clone().map(BTreeMap::from_iter),
        })
    }

    /// Whether this entry of a manifest list is the Linux image for `architecture`, a Go name.
    pub(crate) fn is_for_linux(&self, architecture: &str) -> bool {
        self.platform.as_ref().is_some_and(|platform| {
            *platform.os() == oci::Os::Linux && platform.architecture().to_string() == architecture
        })
    }

    /// Whether transferring the blob costs about as much as any other request.
    pub(crate) fn is_small(&self) -> bool {
        self.size < SMALL_BLOB_BYTES
    }

    pub(crate) fn is_list(&self) -> bool {
        is_list_media_type(&self.media_type)
    }

    /// Foreign layers, as in Windows images, are downloaded from a URL and are in no registry.
    fn is_foreign(&self) -> bool {
        self.media_type.contains("foreign") || self.media_type.contains("nondistributable")
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Manifest {
    pub bytes: Bytes,
    pub digest: Digest,
    pub media_type: String,
    pub config: Option<Descriptor>,
    pub layers: Vec<Descriptor>,
    /// The entries of a manifest list.
    pub children: Vec<Descriptor>,
}

/// The fields of an image manifest or a list. `oci::ImageManifest` rejects the `"layers": null`
/// that Go programs write for an image without layers.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ManifestFields {
    media_type: Option<String>,
    config: Option<oci::Descriptor>,
    layers: Option<Vec<oci::Descriptor>>,
    manifests: Option<Vec<oci::Descriptor>>,
}

impl Manifest {
    /// The limit that registries enforce.
    pub(crate) const MAX_BYTES: usize = 4 << 20;
    pub(crate) const OCI_IMAGE: &str = "application/vnd.oci.image.manifest.v1+json";
    pub(crate) const OCI_INDEX: &str = "application/vnd.oci.image.index.v1+json";
    pub(super) const ACCEPTED_MEDIA_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, \
        application/vnd.oci.image.index.v1+json, \
        application/vnd.docker.distribution.manifest.v2+json, \
        application/vnd.docker.distribution.manifest.list.v2+json";

    pub(crate) fn parse(bytes: impl Into<Bytes>) -> Result<Self> {
        let bytes = bytes.into();
        let fields: ManifestFields =
            serde_json::from_slice(&bytes).context("parsing the image manifest")?;
        // Only OCI manifests may omit their media type.
        let default_media_type = match (&fields.config, &fields.manifests) {
            (Some(_), None) => Self::OCI_IMAGE,
            (None, Some(_)) => Self::OCI_INDEX,
            _ => bail!(
                "the image manifest is neither OCI nor Docker schema 2; push the image again \
                 with a current tool"
            ),
        };
        Ok(Self {
            digest: Digest::from_content(&bytes),
            bytes,
            media_type: fields.media_type.unwrap_or_else(|| default_media_type.to_owned()),
            config: fields.config.as_ref().map(Descriptor::from_oci).transpose()?,
            layers: convert_descriptors(fields.layers)?,
            children: convert_descriptors(fields.manifests)?,
        })
    }

    pub(crate) fn is_list(&self) -> bool {
        self.config.is_none()
    }

    /// The blobs that a registry must have for this manifest.
    pub(crate) fn iter_blobs(&self) -> impl Iterator<Item = &Descriptor> {
        self.config.iter().chain(&self.layers).filter(|blob| !blob.is_foreign())
    }

    pub(crate) fn to_descriptor(&self) -> Descriptor {
        Descriptor::new(&self.media_type, self.digest, self.bytes.len() as u64)
    }
}

pub(super) fn is_list_media_type(media_type: &str) -> bool {
    media_type.contains("list") || media_type.contains("index")
}

fn convert_descriptors(descriptors: Option<Vec<oci::Descriptor>>) -> Result<Vec<Descriptor>> {
    descriptors.iter().flatten().map(Descriptor::from_oci).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn accepts_null_layers_and_infers_the_media_type() {
        let config = Descriptor::from_bytes("application/x", b"{}");
        let manifest =
            Manifest::parse(json!({"config": config, "layers": null}).to_string()).unwrap();
        assert_eq!(manifest.media_type, Manifest::OCI_IMAGE);
        assert_eq!(Vec::from_iter(manifest.iter_blobs()), [&config]);
    }

    #[test]
    fn rejects_schema_1_and_other_digest_algorithms() {
        let sha512 = json!({"mediaType": "a", "size": 1, "digest": format!("sha512:{:0128}", 0)});
        for document in [json!({"schemaVersion": 1, "fsLayers": []}), json!({"config": sha512})] {
            assert!(Manifest::parse(document.to_string()).is_err(), "{document}");
        }
    }
}

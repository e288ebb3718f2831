//! Images generated in memory, up to a small release that `oc` accepts.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use serde_json::{Value, json};

use super::{Descriptor, Digest, Manifest};

pub(crate) const RELEASES: &str = "openshift-release-dev/ocp-release";
pub(crate) const COMPONENTS: &str = "openshift-release-dev/ocp-v4.0-art-dev";

const IMAGE: &str = "application/vnd.docker.distribution.manifest.v2+json";
const OCI_IMAGE: &str = "application/vnd.oci.image.manifest.v1+json";
const LIST: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
const CONFIG: &str = "application/vnd.docker.container.image.v1+json";
const LAYER: &str = "application/vnd.docker.image.rootfs.diff.tar.gzip";

/// The content of a registry, by repository path.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct RegistryContent {
    pub blobs: BTreeMap<(String, Digest), Vec<u8>>,
    /// By tag and by digest.
    pub manifests: BTreeMap<(String, String), Vec<u8>>,
}

/// Bytes that don't compress, the same for the same seed.
pub(crate) fn generate_random_bytes(seed: &str, size: usize) -> Vec<u8> {
    let blocks = (0..).map(|block| Digest::from_content(format!("{seed}{block}").as_bytes()).0);
    let mut bytes = blocks.take(size.div_ceil(32)).collect::<Vec<_>>().concat();
    bytes.truncate(size);
    bytes
}

/// A gzipped tar of these files.
pub(crate) fn build_layer(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        tar.append_data(&mut header, path, *content).unwrap();
    }
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&tar.into_inner().unwrap()).unwrap();
    gzip.finish().unwrap()
}

impl RegistryContent {
    pub(crate) fn find_manifest(&self, repository: &str, version: &str) -> Option<Manifest> {
        let bytes = self.manifests.get(&(repository.to_owned(), version.to_owned()))?;
        Some(Manifest::parse(bytes))
    }

    pub(crate) fn add_manifest(&mut self, repository: &str, bytes: Vec<u8>) -> Digest {
        let digest = Digest::from_content(&bytes);
        self.manifests.insert((repository.to_owned(), digest.to_string()), bytes);
        digest
    }

    pub(crate) fn add_tag(&mut self, repository: &str, tag: &str, digest: Digest) {
        let bytes = self.find_manifest(repository, &digest.to_string()).unwrap().bytes;
        self.manifests.insert((repository.to_owned(), tag.to_owned()), bytes);
    }

    fn add_blob(&mut self, repository: &str, media_type: &str, bytes: Vec<u8>) -> Descriptor {
        let descriptor = Descriptor::from_bytes(media_type, &bytes);
        self.blobs.insert((repository.to_owned(), descriptor.digest), bytes);
        descriptor
    }

    /// Adds an untagged image of [`layer`]s.
    pub(crate) fn add_image(
        &mut self,
        repository: &str,
        architecture: &str,
        labels: Value,
        layers: &[Vec<u8>],
    ) -> Digest {
        let unpacked = |layer: &Vec<u8>| {
            let mut tar = Vec::new();
            GzDecoder::new(layer.as_slice()).read_to_end(&mut tar).unwrap();
            Digest::from_content(&tar)
        };
        let config = json!({
            "architecture": architecture, "os": "linux", "created": "2025-01-01T00:00:00Z",
            "config": {"Labels": labels},
            "rootfs": {"type": "layers", "diff_ids": layers.iter().map(unpacked).collect::<Vec<_>>()},
        });
        let config = self.add_blob(repository, CONFIG, config.to_string().into());
        let layers: Vec<_> =
            layers.iter().map(|layer| self.add_blob(repository, LAYER, layer.clone())).collect();
        let manifest =
            json!({"schemaVersion": 2, "mediaType": IMAGE, "config": config, "layers": layers});
        // Indented, so that a copy that re-encodes it shows.
        self.add_manifest(repository, format!("{manifest:#}").into())
    }

    /// Adds a list of images, given with their architectures.
    pub(crate) fn add_list(&mut self, repository: &str, images: &[(&str, Digest)]) -> Digest {
        let child = |(architecture, digest): &(&str, Digest)| {
            let mut child =
                json!(self.find_manifest(repository, &digest.to_string()).unwrap().to_descriptor());
            child["platform"] = json!({"architecture": architecture, "os": "linux"});
            child
        };
        let children: Vec<_> = images.iter().map(child).collect();
        let list = json!({"schemaVersion": 2, "mediaType": LIST, "manifests": children});
        self.add_manifest(repository, format!("{list:#}").into())
    }

    /// Adds a manifest with the format and tag of an image's sigstore signature.
    pub(crate) fn add_sigstore(&mut self, repository: &str, signed: Digest) {
        let media_type = "application/vnd.dev.cosign.simplesigning.v1+json";
        let payload =
            self.add_blob(repository, media_type, json!({"signed": signed}).to_string().into());
        let config =
            self.add_blob(repository, "application/vnd.oci.image.config.v1+json", "{}".into());
        let manifest = json!({
            "schemaVersion": 2, "mediaType": OCI_IMAGE,
            "config": config, "layers": [payload, payload],
        });
        let digest = self.add_manifest(repository, manifest.to_string().into());
        self.add_tag(repository, &signed.to_signature_tag(), digest);
    }
}

pub(crate) struct SyntheticRelease {
    pub version: &'static str,
    /// With more than one, the release and its components are lists.
    pub architectures: &'static [&'static str],
    /// Each component's name and top [`layer`]. All share a base layer.
    pub components: Vec<(String, Vec<u8>)>,
    /// Additional files of the release's last layer.
    pub files: Vec<(&'static str, Vec<u8>)>,
    pub has_sigstore: bool,
}

impl Default for SyntheticRelease {
    /// Three components, of 300 kB, 200 kB and 100 kB.
    fn default() -> Self {
        let component = |name: &str, size| {
            (name.to_owned(), build_layer(&[(name, &generate_random_bytes(name, size))]))
        };
        let sizes = [("etcd", 300_000), ("console", 200_000), ("pod", 100_000)];
        Self {
            version: "4.20.0",
            architectures: &["amd64"],
            components: sizes.map(|(name, size)| component(name, size)).into(),
            files: Vec::new(),
            has_sigstore: false,
        }
    }
}

impl SyntheticRelease {
    /// Adds it to the content of the registry at `host`, in [`RELEASES`] and [`COMPONENTS`], and
    /// tags it `VERSION-x86_64` or `VERSION-multi`. Returns its name by digest.
    pub(crate) fn add_to(&self, images: &mut RegistryContent, host: &str) -> String {
        let tags = self.components.iter().map(|(name, top_layer)| {
            let digest = self.add_image(images, COMPONENTS, json!({"name": name}), top_layer);
            let from =
                json!({"kind": "DockerImage", "name": format!("{host}/{COMPONENTS}@{digest}")});
            json!({"name": name, "from": from})
        });
        let references = json!({
            "kind": "ImageStream", "apiVersion": "image.openshift.io/v1",
            "metadata": {"name": self.version}, "spec": {"tags": tags.collect::<Vec<_>>()},
        });
        let metadata = json!({"kind": "cincinnati-metadata-v0", "version": self.version});
        let references = references.to_string();
        let metadata = metadata.to_string();
        let mut files = vec![
            ("release-manifests/image-references", references.as_bytes()),
            ("release-manifests/release-metadata", metadata.as_bytes()),
        ];
        files.extend(self.files.iter().map(|(path, content)| (*path, content.as_slice())));
        let labels = json!({"io.openshift.release": self.version});
        let digest = self.add_image(images, RELEASES, labels, &build_layer(&files));
        let suffix = if self.architectures.len() > 1 { "multi" } else { "x86_64" };
        images.add_tag(RELEASES, &format!("{}-{suffix}", self.version), digest);
        format!("{host}/{RELEASES}@{digest}")
    }

    fn add_image(
        &self,
        images: &mut RegistryContent,
        repository: &str,
        labels: Value,
        top_layer: &[u8],
    ) -> Digest {
        let layers =
            [build_layer(&[("base", &generate_random_bytes("base", 150_000))]), top_layer.to_vec()];
        let mut children = Vec::new();
        for &architecture in self.architectures {
            let digest = images.add_image(repository, architecture, labels.clone(), &layers);
            if self.has_sigstore {
                images.add_sigstore(repository, digest);
            }
            children.push((architecture, digest));
        }
        match children[..] {
            [(_, only)] => only,
            _ => images.add_list(repository, &children),
        }
    }
}

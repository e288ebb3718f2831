//! How `mirror` moves, stores and deletes bytes: ranges, resumed uploads, volumes and pruning.

mod prune;
mod ranges;
mod registries;
mod uploads;
mod volumes;

use serde_json::json;

use crate::mirror::MirrorLab;
use crate::servers::{Descriptor, Digest, generate_random_bytes};

const MIB: usize = 1 << 20;

/// An image in the lab's source, `team/large:1`, whose one layer is not a real archive.
struct LargeImage {
    name: String,
    layer: Vec<u8>,
    layer_digest: Digest,
}

impl LargeImage {
    fn publish(lab: &MirrorLab, layer_bytes: usize) -> Self {
        // With a prime period, bytes at a wrong offset change the digest.
        let block = generate_random_bytes("large", 100_003);
        let mut layer = block.repeat(layer_bytes.div_ceil(block.len()));
        layer.truncate(layer_bytes);
        let mut images = lab.source.images();
        let [config, layer_blob] = [b"{}".to_vec(), layer.clone()].map(|bytes| {
            let blob = Descriptor::from_bytes("application/octet-stream", &bytes);
            images.blobs.insert(("team/large".to_owned(), blob.digest), bytes);
            blob
        });
        let manifest = json!({
            "schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "config": config, "layers": [layer_blob],
        });
        let digest = images.add_manifest("team/large", manifest.to_string().into());
        images.add_tag("team/large", "1", digest);
        let name = format!("{}/team/large:1", lab.source.address);
        Self { name, layer, layer_digest: layer_blob.digest }
    }

    fn format_option(&self) -> String {
        format!("--image {}", self.name)
    }
}

//! Merges sigstore signature manifests, in which each layer is one signature.
//!
//! Signatures are added over time, by the publisher and by the mirror's owner. Replacing the
//! mirror's manifest would lose some, and keeping it could leave out one that nodes require.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::net::registry::Manifest;

/// Whether `manifest` has every signature of `other`.
pub(crate) fn includes_signatures(manifest: &Manifest, other: &Manifest) -> bool {
    other.layers.iter().all(|layer| manifest.layers.contains(layer))
}

/// A manifest with the signatures of both, which is one of the two if possible.
pub(crate) fn merge_signatures(existing: &Manifest, incoming: &Manifest) -> Result<Manifest> {
    if includes_signatures(existing, incoming) {
        return Ok(existing.clone());
    }
    if includes_signatures(incoming, existing) {
        return Ok(incoming.clone());
    }
    let mut document: Value = serde_json::from_slice(&existing.bytes)?;
    let layers =
        document["layers"].as_array_mut().context("the signature manifest has no layers")?;
    for layer in incoming.layers.iter().filter(|layer| !existing.layers.contains(layer)) {
        layers.push(serde_json::to_value(layer)?);
    }
    Manifest::parse(serde_json::to_vec(&document)?)
}

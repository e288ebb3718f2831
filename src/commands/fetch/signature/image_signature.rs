//! Finds and verifies the signature of a release image.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::keyring::SignedMessage;
use super::verifier::SignatureVerifier;
use crate::base::{text_file, yaml};
use crate::model::release::Release;
use crate::net::registry::{Digest, ImageReference};
use crate::store::cache::staged::update_cache_file;
use crate::store::image_store::ImageSource;
use crate::store::release_image::ReleaseImage;

/// The limits with which a cluster reads a signature store.
const MAX_SIGNATURE_COUNT: usize = 9;
const MAX_SIGNATURE_BYTES: usize = 50 << 10;

pub(crate) struct VerifiedSignature {
    /// The file, as a signature store has it.
    pub bytes: Vec<u8>,
    /// The image name in the signed statement.
    pub identity: ImageReference,
}

/// The state of one search for a valid signature.
struct SignatureSearch<'a> {
    verifier: &'a SignatureVerifier,
    image: &'a ReleaseImage,
    untrusted_keys: Vec<String>,
    /// Why the last malformed signature, or the last one from a trusted key, was rejected.
    verification_error: Option<anyhow::Error>,
    /// Why the last unavailable store could not be read.
    store_error: Option<anyhow::Error>,
}

/// Finds a valid signature in the cache, the bundle or a store, and caches it. Returns `None` only
/// with `--allow-unsigned`.
pub(crate) async fn verify_image_signature(
    verifier: &SignatureVerifier,
    source: &ImageSource,
    image: &ReleaseImage,
) -> Result<Option<VerifiedSignature>> {
    let mut search = SignatureSearch {
        verifier,
        image,
        untrusted_keys: Vec::new(),
        verification_error: None,
        store_error: None,
    };
    if let Some(signature) = search.find_signature(source).await? {
        let store = verifier.cache.get_signature_store_path();
        let path = store.join(format_store_path(image.manifest.digest, 1));
        update_cache_file(&path, &signature.bytes)?;
        return Ok(Some(signature));
    }
    let subject = format!("the release {}", image.to_reference());
    if let Some(error) = search.verification_error {
        return Err(error.context(format!("verifying the signature of {subject}")));
    }
    let store_error = search.store_error.map(|error| format!("{error:#}; ")).unwrap_or_default();
    let fix = format!("{store_error}pass its location with --signature-store");
    search.untrusted_keys.dedup();
    verifier.ensure_unsigned_allowed(&subject, &search.untrusted_keys, &fix)?;
    Ok(None)
}

impl SignatureSearch<'_> {
    async fn find_signature(&mut self, source: &ImageSource) -> Result<Option<VerifiedSignature>> {
        let local_signatures = self.read_local_signatures(source).await?;
        if let Some(signature) = self.find_first_valid(local_signatures).await {
            return Ok(Some(signature));
        }
        for store in self.list_stores(source) {
            let signature = if is_http_url(&store) {
                self.query_store(store.trim().trim_end_matches('/')).await
            } else {
                let signatures = read_signatures(store.as_ref(), self.image.manifest.digest)
                    .with_context(|| format!("reading --signature-store {store}"))?;
                self.find_first_valid(signatures).await
            };
            if signature.is_some() {
                return Ok(signature);
            }
        }
        Ok(None)
    }

    /// The signatures in the cache, in `ocMirrorResources` and in the bundle.
    async fn read_local_signatures(&self, source: &ImageSource) -> Result<Vec<Vec<u8>>> {
        let digest = self.image.manifest.digest;
        let cache_store = self.verifier.cache.get_signature_store_path();
        let mut signatures = read_store_directory(&cache_store, digest);
        if let Some(directory) = &self.verifier.policy().oc_mirror_resources {
            signatures.extend(read_signatures(directory, digest).unwrap_or_default());
        }
        if let ImageSource::Bundle(bundle) = source
            && let Some(blob) = bundle.record.find_signature(&self.image.to_reference())
        {
            signatures.push(source.read_small_blob(&self.image.repository, blob).await?);
        }
        Ok(signatures)
    }

    fn list_stores(&self, source: &ImageSource) -> Vec<String> {
        let policy = self.verifier.policy();
        let is_offline = matches!(source, ImageSource::Bundle(_));
        if !policy.signature_store.is_empty() || is_offline || policy.allow_unsigned {
            return policy.signature_store.clone();
        }
        self.list_hints("store-").into_iter().filter(|store| is_http_url(store)).collect()
    }

    async fn query_store(&mut self, store_url: &str) -> Option<VerifiedSignature> {
        for number in 1..=MAX_SIGNATURE_COUNT {
            let path = format_store_path(self.image.manifest.digest, number);
            let url = format!("{store_url}/{path}");
            let bytes = match self.verifier.client.get_bytes(&url, MAX_SIGNATURE_BYTES).await {
                Ok(bytes) => bytes?,
                Err(error) => {
                    self.store_error = Some(error);
                    return None;
                }
            };
            if let Some(signature) = self.find_first_valid(vec![bytes]).await {
                return Some(signature);
            }
        }
        None
    }

    async fn find_first_valid(&mut self, signatures: Vec<Vec<u8>>) -> Option<VerifiedSignature> {
        for bytes in signatures {
            match self.verify_signature(&bytes).await {
                Ok(Some(identity)) => return Some(VerifiedSignature { bytes, identity }),
                Ok(None) => {}
                Err(error) => self.verification_error = Some(error),
            }
        }
        None
    }

    /// The signed image name, or `None` if the key is not trusted.
    async fn verify_signature(&mut self, signature: &[u8]) -> Result<Option<ImageReference>> {
        let message = SignedMessage::from_inline(signature)?;
        let release: Release = self.image.version.parse().map_err(anyhow::Error::msg)?;
        let keys = self.list_hints("verifier-public-key-");
        let Some(statement) = self.verifier.verify_message(&message, &release, &keys).await? else {
            self.untrusted_keys.extend(message.list_issuers());
            return Ok(None);
        };
        parse_signed_identity(statement, self.image.manifest.digest).map(Some)
    }

    /// The keys or stores that the release lists. It is not authenticated yet, so they are hints.
    fn list_hints(&self, key_prefix: &str) -> Vec<String> {
        let manifest = self.image.update_keys.as_deref().unwrap_or_default();
        let config_map = yaml::from_bytes("cluster-update-keys", manifest).unwrap_or_default();
        let entries = config_map["data"].as_object().into_iter().flatten();
        entries
            .filter(|(key, _)| key.starts_with(key_prefix))
            .filter_map(|(_, value)| Some(value.as_str()?.to_owned()))
            .collect()
    }
}

/// Checks that `statement` is about the image with `digest`, and returns its name for that image.
fn parse_signed_identity(statement: &[u8], digest: Digest) -> Result<ImageReference> {
    let statement: Value = serde_json::from_slice(statement).unwrap_or_default();
    let critical = &statement["critical"];
    ensure!(
        critical["type"] == "atomic container signature",
        "the signed data is not a container image signature"
    );
    let signed_digest = critical["image"]["docker-manifest-digest"].as_str().unwrap_or_default();
    ensure!(
        signed_digest == digest.to_string(),
        "the signature is for the image {signed_digest}, expected {digest}"
    );
    let identity = critical["identity"]["docker-reference"].as_str().unwrap_or_default();
    identity.parse().context("parsing the signature's docker-reference")
}

fn is_http_url(store: &str) -> bool {
    ["https://", "http://"].iter().any(|scheme| store.starts_with(scheme))
}

fn format_store_path(digest: Digest, number: usize) -> String {
    format!("sha256={}/signature-{number}", digest.to_hex())
}

fn read_store_directory(store: &Path, digest: Digest) -> Vec<Vec<u8>> {
    (1..=MAX_SIGNATURE_COUNT)
        .map_while(|number| fs::read(store.join(format_store_path(digest, number))).ok())
        .collect()
}

/// The signatures in a store directory, oc-mirror's output, a signature file or a ConfigMap.
fn read_signatures(path: &Path, digest: Digest) -> Result<Vec<Vec<u8>>> {
    let oc_mirror_config_map = path.join("signature-configmap.json");
    if oc_mirror_config_map.is_file() {
        return read_signatures(&oc_mirror_config_map, digest);
    }
    if path.is_dir() {
        return Ok(read_store_directory(path, digest));
    }
    let bytes = text_file::read_limited_bytes(File::open(path)?)?;
    let config_map = yaml::from_bytes("signature-configmap", &bytes).unwrap_or_default();
    let Some(entries) = config_map["binaryData"].as_object() else { return Ok(vec![bytes]) };
    entries
        .iter()
        .filter(|(key, _)| key.contains(&digest.to_hex()))
        .map(|(_, value)| Ok(BASE64_STANDARD.decode(value.as_str().unwrap_or_default())?))
        .collect()
}

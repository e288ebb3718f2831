//! Hashes and `data:` URLs as registries and Ignition write them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256, Sha512};

/// An OCI digest: `sha256:HEX`.
pub(crate) fn compute_digest(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// An Ignition verification hash: `sha512-HEX`.
pub(crate) fn compute_ignition_hash(bytes: impl AsRef<[u8]>) -> String {
    format!("sha512-{}", hex::encode(Sha512::digest(bytes)))
}

pub(crate) fn encode_data_url(bytes: impl AsRef<[u8]>) -> String {
    format!("data:text/plain;charset=utf-8;base64,{}", BASE64_STANDARD.encode(bytes))
}

#[track_caller]
pub(crate) fn decode_data_url(url: &str) -> Vec<u8> {
    let (media_type, data) = url.strip_prefix("data:").unwrap().split_once(',').unwrap();
    let bytes: Vec<u8> = percent_encoding::percent_decode_str(data).collect();
    if media_type.ends_with(";base64") { BASE64_STANDARD.decode(bytes).unwrap() } else { bytes }
}

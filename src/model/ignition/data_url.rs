//! `data:` URLs, in which Ignition embeds files and certificates.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// Uses the installer's media type, because it compares pointer configs as text.
pub(crate) fn encode(bytes: impl AsRef<[u8]>) -> String {
    format!("data:text/plain;charset=utf-8;base64,{}", BASE64_STANDARD.encode(bytes))
}

pub(crate) fn decode(url: &str) -> Option<Vec<u8>> {
    let (media_type, data) = url.strip_prefix("data:")?.split_once(',')?;
    let data: Vec<u8> = percent_encoding::percent_decode_str(data).collect();
    if media_type.ends_with(";base64") { BASE64_STANDARD.decode(data).ok() } else { Some(data) }
}

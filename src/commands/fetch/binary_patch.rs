//! Embeds a release's identity in its binaries, as `oc adm release extract` does.
//!
//! An installer in a component image is not tied to a release. It contains a marker for each
//! value, and the value and a NUL overwrite the start of that marker.

use std::io::{Read, Write};

use anyhow::{Result, ensure};
use regex::bytes::Regex;

use crate::store::cache::staged::BUFFER_BYTES;

/// No marker is longer, so one that spans two chunks is found if this much is retained.
const OVERLAP_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Marker {
    ReleaseImage,
    Version,
    Architecture,
}

pub(crate) struct BinaryPatch {
    pub marker: Marker,
    pub value: String,
}

impl Marker {
    fn format_placeholder(self) -> String {
        let (name, padding_length) = match self {
            Self::ReleaseImage => ("IMAGE", 300),
            Self::Version => ("VERSION", 64),
            Self::Architecture => ("ARCHITECTURE", 64),
        };
        format!("\0_RELEASE_{name}_LOCATION_\0{}\0", "X".repeat(padding_length))
    }
}

/// Copies a binary, applying each patch to the first occurrence of its marker. Returns the markers
/// that were not found.
pub(crate) fn copy_with_patches(
    mut reader: impl Read,
    mut writer: impl Write,
    patches: &[BinaryPatch],
) -> Result<Vec<Marker>> {
    let mut pending = Vec::new();
    for patch in patches {
        let placeholder = patch.marker.format_placeholder();
        ensure!(
            patch.value.len() < placeholder.len(),
            "cannot embed {} in the binary: the limit is {} bytes",
            patch.value,
            placeholder.len() - 1
        );
        pending.push((patch, Regex::new(&regex::escape(&placeholder))?));
    }
    let mut buffer = Vec::with_capacity(BUFFER_BYTES + OVERLAP_BYTES);
    while reader.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut buffer)? > 0 {
        pending.retain(|(patch, pattern)| {
            let Some(start) = pattern.find(&buffer).map(|found| found.start()) else { return true };
            let end = start + patch.value.len();
            buffer[start..end].copy_from_slice(patch.value.as_bytes());
            buffer[end] = 0;
            false
        });
        let searched_length = buffer.len().saturating_sub(OVERLAP_BYTES);
        writer.write_all(&buffer[..searched_length])?;
        buffer.drain(..searched_length);
    }
    writer.write_all(&buffer)?;
    Ok(pending.into_iter().map(|(patch, _)| patch.marker).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patches_the_first_complete_marker_across_chunk_boundaries() {
        let patches = [
            BinaryPatch { marker: Marker::ReleaseImage, value: "registry/release@sha256:0".into() },
            BinaryPatch { marker: Marker::Version, value: "4.20.2".into() },
        ];
        let marker = Marker::ReleaseImage.format_placeholder();
        for padding in (BUFFER_BYTES - 400..BUFFER_BYTES).step_by(7) {
            let prefix = format!("\0_RELEASE_IMAGE_LOCATION_\0X{}", ".".repeat(padding));
            let binary = format!("{prefix}{marker}{marker}");
            let mut patched = Vec::new();
            let missing = copy_with_patches(binary.as_bytes(), &mut patched, &patches).unwrap();
            let expected = format!("{prefix}registry/release@sha256:0\0{}{marker}", &marker[26..]);
            assert!(patched == expected.as_bytes(), "with {padding} bytes of padding");
            assert_eq!(missing, [Marker::Version]);
        }
    }

    #[test]
    fn rejects_a_value_longer_than_its_marker() {
        let patch = BinaryPatch { marker: Marker::Version, value: "4".repeat(93) };
        assert!(copy_with_patches(&b""[..], Vec::new(), &[patch]).is_err());
    }
}

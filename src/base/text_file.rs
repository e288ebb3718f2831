//! Reads user-supplied text files in any common encoding and line ending.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use similar::{Algorithm, DiffOp, capture_diff_slices};

/// The largest text file that is read.
pub(crate) const MAX_FILE_BYTES: u64 = 32 << 20;

/// Reads UTF-8, or UTF-16 with a byte order mark, with `\n` line endings.
pub(crate) fn read_text_file(path: &Path) -> Result<String> {
    open_limited_file(path)
        .and_then(read_text_stream)
        .with_context(|| format!("reading {}", path.display()))
}

/// As [`read_text_file`], from a stream.
pub(crate) fn read_text_stream(reader: impl Read) -> Result<String> {
    let text = decode_text(&read_limited_bytes(reader)?)?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

/// Reads the exact bytes of a file of at most [`MAX_FILE_BYTES`].
pub(crate) fn read_file_bytes(path: &Path) -> Result<Vec<u8>> {
    open_limited_file(path)
        .and_then(read_limited_bytes)
        .with_context(|| format!("reading {}", path.display()))
}

/// Reads a stream of at most [`MAX_FILE_BYTES`].
pub(crate) fn read_limited_bytes(reader: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure_within_limit(bytes.len() as u64)?;
    Ok(bytes)
}

fn open_limited_file(path: &Path) -> Result<File> {
    let file = File::open(path)?;
    ensure_within_limit(file.metadata()?.len())?;
    Ok(file)
}

fn ensure_within_limit(byte_count: u64) -> Result<()> {
    ensure!(
        byte_count <= MAX_FILE_BYTES,
        "the file is larger than the limit of {} MiB; check that this is the right file",
        MAX_FILE_BYTES >> 20
    );
    Ok(())
}

/// Decodes UTF-8, or UTF-16 with a byte order mark. Line endings are unchanged.
pub(crate) fn decode_text(bytes: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(
        !malformed && !text.contains('\0'),
        "the file is neither UTF-8 nor UTF-16 with a byte order mark; save it as UTF-8"
    );
    Ok(text.into_owned())
}

/// Encodes `edited`, a changed version of the text of `original`, in the encoding of `original` and
/// with its byte order mark. Unchanged lines keep their line endings, and others get the first one.
pub(crate) fn encode_like_original(original: &[u8], edited: &str) -> Result<Vec<u8>> {
    let text = restore_line_endings(&decode_text(original)?, edited);
    let (encoding, bom_length) = Encoding::for_bom(original).unwrap_or((encoding_rs::UTF_8, 0));
    let mut bytes = original[..bom_length].to_vec();
    // encoding_rs has no UTF-16 encoder.
    if encoding == UTF_16LE {
        bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
    } else if encoding == UTF_16BE {
        bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
    } else {
        bytes.extend(text.bytes());
    }
    Ok(bytes)
}

fn restore_line_endings(original: &str, edited: &str) -> String {
    let (old_lines, old_endings) = split_lines(original);
    let (new_lines, mut endings) = split_lines(edited);
    let default_ending = old_endings.first().copied().filter(|ending| !ending.is_empty());
    for ending in endings.iter_mut().filter(|ending| !ending.is_empty()) {
        *ending = default_ending.unwrap_or("\n");
    }
    for operation in capture_diff_slices(Algorithm::Myers, &old_lines, &new_lines) {
        if let DiffOp::Equal { old_index, new_index, len } = operation {
            for offset in (0..len).filter(|offset| !old_endings[old_index + offset].is_empty()) {
                endings[new_index + offset] = old_endings[old_index + offset];
            }
        }
    }
    new_lines.into_iter().zip(endings).flat_map(<[&str; 2]>::from).collect()
}

/// The lines of `text`, and the `\n`, `\r\n` or `\r` after each; the last may have none.
fn split_lines(mut text: &str) -> (Vec<&str>, Vec<&str>) {
    let mut lines = Vec::new();
    let mut endings = Vec::new();
    while !text.is_empty() {
        let (line, rest) = text.split_at(text.find(['\r', '\n']).unwrap_or(text.len()));
        let ending_length = if rest.starts_with("\r\n") { 2 } else { rest.len().min(1) };
        lines.push(line);
        endings.push(&rest[..ending_length]);
        text = &rest[ending_length..];
    }
    (lines, endings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edited_text_keeps_the_encoding_and_each_line_ending() {
        let encoders: [fn(&str) -> Vec<u8>; 4] = [
            |text| text.into(),
            |text| format!("\u{feff}{text}").into(),
            |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        for encode in encoders {
            let edited = encode_like_original(&encode("é\r\nb\nc\rd"), "é\nb\nnew\nc\nd\ne\n");
            assert_eq!(edited.unwrap(), encode("é\r\nb\nnew\r\nc\rd\r\ne\r\n"));
        }
    }
}

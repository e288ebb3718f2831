//! Reads a large file in chunks.

use std::io::{self, BufRead, BufReader, Read};

pub(crate) const CHUNK_BYTES: usize = 256 << 10;

/// Calls `visit` with each chunk of the remainder of `reader`.
pub(crate) fn for_each_chunk<E: From<io::Error>>(
    reader: impl Read,
    mut visit: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let mut reader = BufReader::with_capacity(CHUNK_BYTES, reader);
    while let chunk @ [_, ..] = reader.fill_buf()? {
        let length = chunk.len();
        visit(chunk)?;
        reader.consume(length);
    }
    Ok(())
}

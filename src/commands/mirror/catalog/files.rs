//! A catalog's files, extracted from its layers. They can have hundreds of megabytes, so they are
//! spooled to a temporary file and parsed one object at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::ignore_rules::{IGNORE_FILE, IgnoreRules};
use crate::base::text_file::{self, MAX_FILE_BYTES};
use crate::base::yaml;

const BUFFER_BYTES: usize = 256 << 10;

/// The position of an object in the spool file.
#[derive(Clone)]
pub(crate) struct ObjectLocation {
    range: Range<u64>,
    is_json: bool,
}

pub(crate) struct CatalogFiles {
    spool: File,
    /// By path relative to the configs directory.
    ranges: BTreeMap<String, Range<u64>>,
}

impl CatalogFiles {
    pub(crate) fn new(spool: File) -> Self {
        Self { spool, ranges: BTreeMap::new() }
    }

    pub(crate) fn add_file(&mut self, path: &str, content: &mut dyn Read) -> Result<()> {
        let start = self.spool.stream_position()?;
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, &self.spool);
        let length = io::copy(content, &mut writer)?;
        writer.flush()?;
        self.ranges.insert(path.to_owned(), start..start + length);
        Ok(())
    }

    /// Calls `visit` with each object of each file that is not ignored.
    pub(crate) fn for_each_object(
        &self,
        mut visit: impl FnMut(Value, ObjectLocation) -> Result<()>,
    ) -> Result<()> {
        let ignore_rules = self.read_ignore_rules()?;
        for (path, range) in &self.ranges {
            if !path.ends_with(IGNORE_FILE) && !ignore_rules.is_ignored(path) {
                self.visit_file(range, &mut visit).with_context(|| format!("reading {path}"))?;
            }
        }
        Ok(())
    }

    pub(crate) fn read_object(&self, location: &ObjectLocation) -> Result<Value> {
        let bytes = self.read_range(&location.range)?;
        if location.is_json {
            return Ok(serde_json::from_slice(&bytes)?);
        }
        yaml::from_bytes("a YAML document", &bytes)
    }

    fn read_ignore_rules(&self) -> Result<IgnoreRules> {
        let mut files: Vec<_> = self
            .ranges
            .iter()
            .filter_map(|(path, range)| Some((path.strip_suffix(IGNORE_FILE)?, range)))
            .filter(|(directory, _)| directory.is_empty() || directory.ends_with('/'))
            .collect();
        files.sort_by_key(|(directory, _)| directory.len());
        let mut rules = IgnoreRules::default();
        for (directory, range) in files {
            rules
                .add_patterns(directory, &text_file::decode_text(&self.read_range(range)?)?)
                .with_context(|| format!("reading {directory}{IGNORE_FILE}"))?;
        }
        Ok(rules)
    }

    fn visit_file(
        &self,
        range: &Range<u64>,
        visit: &mut impl FnMut(Value, ObjectLocation) -> Result<()>,
    ) -> Result<()> {
        (&self.spool).seek(SeekFrom::Start(range.start))?;
        let content = (&self.spool).take(range.end - range.start);
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, content);
        let is_json = reader.fill_buf()?.trim_ascii_start().starts_with(b"{");
        let lengths =
            if is_json { measure_json_objects(reader)? } else { measure_yaml_documents(reader)? };
        let mut start = range.start;
        for length in lengths {
            let location = ObjectLocation { range: start..start + length, is_json };
            visit(self.read_object(&location)?, location)?;
            start += length;
        }
        Ok(())
    }

    fn read_range(&self, range: &Range<u64>) -> Result<Vec<u8>> {
        let length = range.end - range.start;
        ensure!(
            length <= MAX_FILE_BYTES,
            "an object exceeds the limit of {} MiB",
            MAX_FILE_BYTES >> 20
        );
        let mut bytes = vec![0; usize::try_from(length)?];
        self.spool.read_exact_at(&mut bytes, range.start)?;
        Ok(bytes)
    }
}

/// The length in bytes of each object in a JSON stream.
fn measure_json_objects(reader: impl BufRead) -> Result<Vec<u64>> {
    let mut objects = serde_json::Deserializer::from_reader(reader).into_iter();
    let mut lengths = Vec::new();
    let mut start = 0;
    while let Some(IgnoredAny) = objects.next().transpose()? {
        lengths.push((objects.byte_offset() - start) as u64);
        start = objects.byte_offset();
    }
    Ok(lengths)
}

/// The length in bytes of each YAML document. An empty one counts as part of the next.
fn measure_yaml_documents(mut reader: impl BufRead) -> Result<Vec<u64>> {
    let mut lengths = Vec::new();
    let mut line = Vec::new();
    let mut length = 0;
    let mut has_content = false;
    loop {
        line.clear();
        let line_length = reader.by_ref().take(MAX_FILE_BYTES).read_until(b'\n', &mut line)?;
        let after_marker = line
            .strip_prefix(b"---")
            .filter(|rest| rest.first().is_none_or(u8::is_ascii_whitespace));
        if has_content && (line_length == 0 || after_marker.is_some()) {
            lengths.push(length);
            length = 0;
            has_content = false;
        }
        if line_length == 0 {
            return Ok(lengths);
        }
        has_content |=
            after_marker.unwrap_or(&line).trim_ascii().first().is_some_and(|byte| *byte != b'#');
        length += line_length as u64;
    }
}

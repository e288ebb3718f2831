//! Parses manifest text into objects, with the values that kubectl gives them.

use std::sync::Arc;

use super::object::{KubernetesObject, ObjectOrigin};
use super::scalars::normalize_scalars;
use crate::base::diagnostics::{Report, SYNTAX};
use crate::base::parallel::map_in_parallel;
use crate::base::yaml::{self, Document, SourceFile, SyntaxError};

const MAX_CHUNK_COUNT: usize = 8;
const MIN_CHUNK_BYTES: usize = 256 << 10;

/// Returns the objects of every document in `source`, with lists replaced by their items.
pub(crate) fn parse_objects(
    source: &Arc<SourceFile>,
    origin: &ObjectOrigin,
    report: &mut Report,
) -> Vec<KubernetesObject> {
    let mut objects = Vec::new();
    for parsed_chunk in map_in_parallel(&split_into_chunks(source), parse_documents) {
        match parsed_chunk {
            Ok(documents) => {
                for document in documents {
                    flatten_lists(document, origin, &mut objects);
                }
            }
            Err(SyntaxError { location, message, help, .. }) => {
                report.add_error(&SYNTAX, origin.map_location(location), message, help);
            }
        }
    }
    objects
}

fn parse_documents(source: &Arc<SourceFile>) -> Result<Vec<Document>, SyntaxError> {
    normalize_scalars(source)?.parse_documents()
}

fn flatten_lists(document: Document, origin: &ObjectOrigin, objects: &mut Vec<KubernetesObject>) {
    let is_list_kind = yaml::as_text(&document.value["kind"]).ends_with("List")
        && document.value.get("items").is_some();
    if !is_list_kind && !document.value.is_array() {
        return objects.push(KubernetesObject { document, origin: origin.clone() });
    }
    for item in document.get_field(if is_list_kind { "items" } else { "" }).iter_items() {
        let mut item_document = document.with_value(item.value.clone());
        item_document.record_origin("", item.location().path);
        flatten_lists(item_document, origin, objects);
    }
}

/// Splits a large file between documents, so that `helm template` output parses on every core.
/// Leading blank lines preserve each chunk's line numbers.
fn split_into_chunks(source: &Arc<SourceFile>) -> Vec<Arc<SourceFile>> {
    let text = source.text.as_str();
    // A directive applies to the document after it, so such a file cannot be split at `---`.
    if text.len() < 2 * MIN_CHUNK_BYTES || text.starts_with('%') || text.contains("\n%") {
        return vec![source.clone()];
    }
    let chunk_bytes = MIN_CHUNK_BYTES.max(text.len() / MAX_CHUNK_COUNT);
    let mut chunks = Vec::new();
    let mut remainder = text;
    let mut line_count = 0;
    while !remainder.is_empty() {
        let min_end = remainder.floor_char_boundary(chunk_bytes);
        let separator = remainder[min_end..].find("\n---\n");
        let end = separator.map_or(remainder.len(), |offset| min_end + offset + 1);
        chunks.push(SourceFile::new(&source.name, "\n".repeat(line_count) + &remainder[..end]));
        line_count += remainder[..end].matches('\n').count();
        remainder = &remainder[end..];
    }
    chunks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunked_parsing_preserves_objects_and_line_numbers() {
        let filler = "é".repeat(4000);
        let documents = (0..100).map(|index| {
            format!("---\nkind: K\nmetadata:\n  name: n{index}\ntext: |\n  {filler}\n")
        });
        let source = SourceFile::new("big.yaml", documents.collect());
        assert!(split_into_chunks(&source).len() > 2);
        let objects = parse_objects(&source, &ObjectOrigin::UserFile, &mut Report::default());
        assert_eq!(objects.len(), 100);
        for (index, object) in objects.iter().enumerate() {
            assert_eq!(object.name(), format!("n{index}"));
            assert_eq!(object.format_location(), format!("big.yaml:{}", 6 * index + 4));
        }
    }
}

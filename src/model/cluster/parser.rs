//! Parses a cluster file with the files that it includes, and reports every violation of the schema
//! in one run.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::includes::{IncludedFiles, MergedDocument, PathBases};
use super::normalize::normalize_document;
use super::{ClusterInputs, ClusterSpec, extends, node_csv, schema};
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::{Document, Location, SourceFile};
use crate::model::file_kind::{FileKind, ensure_file_kind, ensure_not_csv};

rules! {
    UNKNOWN_KEY = "unknown-key": "cluster.yaml or an ImageSetConfiguration has a key, or a node CSV a column, that is not in the schema, usually a misspelled one.";
    MISSING_KEY = "missing-key": "A required key is missing from cluster.yaml, a node CSV or an ImageSetConfiguration.";
    INVALID_VALUE = "invalid-value": "A value in cluster.yaml, a node CSV or an ImageSetConfiguration has the wrong type or format.";
}

/// `fallback` has values for the keys that no file sets. The result includes the warnings.
pub(super) fn parse_cluster_spec(
    source: &Arc<SourceFile>,
    inputs: &ClusterInputs,
    fallback: Option<Document>,
) -> Result<(Document, ClusterSpec, Report), Report> {
    let mut report = Report::default();
    let mut files = IncludedFiles::new(inputs, &source.name);
    let mut raw = parse_single_document(source, &mut report)?;
    if fallback.is_some() || extends::has_base_file(&raw) || node_csv::has_csv_entry(&raw) {
        let mut merged = MergedDocument::new(&raw);
        let chain = extends::read_chain(raw, &mut files, &mut report)?;
        for layer in fallback.iter().chain(chain.iter().rev()) {
            extends::merge_layer(&mut merged, layer, &mut report);
        }
        node_csv::expand_csv_entries(&mut merged, &mut files, &mut report);
        raw = merged.into_document();
    }
    let (document, spec) =
        deserialize_document(&raw, schema::get_parser_schema(), &files.bases, &mut report)?;
    Ok((document, spec, report))
}

/// Parses another kind of file with the tolerance and the findings of cluster.yaml.
pub(crate) fn parse_with_schema<T: JsonSchema + DeserializeOwned>(
    raw: &Document,
) -> Result<(Document, T), Report> {
    let schema = schema::generate_parser_schema::<T>();
    deserialize_document(raw, &schema, &PathBases::default(), &mut Report::default())
}

fn deserialize_document<T: DeserializeOwned>(
    raw: &Document,
    schema: &Value,
    bases: &PathBases,
    report: &mut Report,
) -> Result<(Document, T), Report> {
    let value = normalize_document(raw, schema, bases, report);
    report.fail_on_errors()?;
    let document = raw.with_value(value);
    match serde_path_to_error::deserialize(&document.value) {
        Ok(parsed) => Ok((document, parsed)),
        Err(error) => {
            let field = document.get_field(&error.path().to_string());
            let help = "`oc-upi explain FIELD` describes each field";
            report.add_error(&INVALID_VALUE, field, error.inner().to_string(), help);
            Err(std::mem::take(report))
        }
    }
}

/// The mapping in a cluster file. Errors that don't prevent reading it are added to `report`.
pub(super) fn parse_single_document(
    source: &Arc<SourceFile>,
    report: &mut Report,
) -> Result<Document, Report> {
    let expected = FileKind::Cluster.describe_kind();
    ensure_not_csv(&source.name, expected)?;
    let mut documents = source.parse_documents_with_spans()?.into_iter();
    let Some(document) = documents.next() else {
        let location = Location::from_file(&source.name);
        let help = "delete it, and create one with `oc-upi init`";
        report.add_error(&MISSING_KEY, location, "the cluster file is empty", help);
        return Err(std::mem::take(report));
    };
    ensure_file_kind(&document, &[FileKind::Cluster], expected)?;
    if let Some(second) = documents.next() {
        let message = "the cluster file has a second YAML document";
        let help = "remove the `---` line, or put each cluster in a separate file";
        report.add_error(&INVALID_VALUE, second.root_field(), message, help);
    }
    if !document.value.is_object() {
        let message = "the cluster file is not a YAML mapping";
        let help = "expected a mapping: `key: value` lines";
        report.add_error(&INVALID_VALUE, document.root_field(), message, help);
        return Err(std::mem::take(report));
    }
    Ok(document)
}

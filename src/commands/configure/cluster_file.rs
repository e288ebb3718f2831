//! Applies a setting to cluster.yaml, which refers to files instead of embedding them.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::{
    ALL_PERMISSIONS, MirrorSetting, ProxySetting, Setting, VARIABLE_PREFIX, mirror_output,
};
use crate::base::diagnostics::Report;
use crate::base::environment::Environment;
use crate::base::text_file;
use crate::base::yaml::{self, Document, SourceFile};
use crate::commands::build;
use crate::model::cluster::{Cluster, ClusterInputs, MISSING_KEY, Platform};
use crate::model::release::Release;
use crate::store::cluster_file::{
    create_cluster_inputs, get_parent_directory, read_cluster_source,
};

/// New values by their dotted paths. `null` removes the key.
type Patch = Vec<(&'static str, Value)>;

/// Returns whether the file changed.
pub(super) fn edit_cluster_file(
    path: &Path,
    setting: &Setting,
    environment: &Environment,
    now: OffsetDateTime,
    report: &mut Report,
) -> Result<bool> {
    let source = read_cluster_source(path)?;
    let inputs = create_cluster_inputs(get_parent_directory(path)?, environment);
    let cluster = parse_partial_cluster(&source, &inputs)?;
    let (section, patch) = match setting {
        Setting::Proxy(proxy) => ("proxy", build_proxy_patch(&cluster, proxy)?),
        Setting::Mirror(mirror) => ("mirror", build_mirror_patch(&cluster, mirror)?),
    };
    let mut desired = source.parse_first_document()?.value;
    let mut removed_paths = Vec::new();
    for (key_path, value) in patch {
        if value.is_null() {
            removed_paths.push(key_path);
        }
        replace_value(&mut desired, key_path, Some(value).filter(|value| !value.is_null()));
    }
    let mut edited = apply_edit(&cluster, &desired)?;
    // What is still set comes from a base file, which other clusters share and so stays unchanged.
    removed_paths.retain(|key_path| edited.get_field(key_path).is_set());
    if !removed_paths.is_empty() {
        for key_path in removed_paths {
            replace_value(&mut desired, key_path, Some(Value::Null));
        }
        edited = apply_edit(&cluster, &desired)?;
    }
    let edited_source = &edited.document.source;
    let is_inherited =
        edited.document.is_merged() && edited.document.value == cluster.document.value;
    if is_inherited || edited_source.text == source.text {
        return Ok(false);
    }
    build::check_cluster_file(&edited, environment, now, report);
    report.notes.clear();
    super::retain_findings_under(report, &[section]);
    report.fail_on_errors()?;
    let bytes =
        text_file::encode_like_original(&text_file::read_file_bytes(path)?, &edited_source.text)?;
    super::replace_file(path, &bytes, ALL_PERMISSIONS)?;
    Ok(true)
}

fn apply_edit(cluster: &Cluster, desired: &Value) -> Result<Cluster> {
    let source = &cluster.document.source;
    let Some(text) = yaml::edit_text(&source.name, &source.text, desired)? else {
        return Ok(cluster.clone());
    };
    Ok(parse_partial_cluster(&SourceFile::new(&source.name, text), &cluster.inputs)?)
}

/// Also parses a base file, which leaves required keys to the files that extend it.
fn parse_partial_cluster(
    source: &Arc<SourceFile>,
    inputs: &Arc<ClusterInputs>,
) -> Result<Cluster, Report> {
    Cluster::from_source(source, inputs.clone()).or_else(|report| {
        if report.findings.iter().any(|finding| finding.rule != &MISSING_KEY) {
            return Err(report);
        }
        let required_values = json!({
            "name": "cluster",
            "baseDomain": "invalid",
            "release": Release::newest_known().to_string(),
            "platform": Platform::BareMetal,
        });
        let fallback = Document::new(required_values, SourceFile::new("", String::new()), 0);
        Cluster::from_source_with_fallback(source, inputs.clone(), Some(fallback))
    })
}

/// Replaces the value at a dotted path, reusing the file's form of each key, such as `no_proxy`.
/// `None` removes the key.
fn replace_value(root: &mut Value, key_path: &str, value: Option<Value>) {
    let (key, rest) = key_path.split_once('.').unwrap_or((key_path, ""));
    let mut raw_keys = root.as_object().into_iter().flat_map(|entries| entries.keys());
    let raw_key = raw_keys
        .find(|raw| yaml::is_same_identifier(raw, key))
        .map_or(key, String::as_str)
        .to_owned();
    if !rest.is_empty() {
        replace_value(&mut root[raw_key], rest, value);
    } else if let Some(value) = value {
        root[raw_key] = value;
    } else {
        yaml::apply_merge_patch(root, &json!({raw_key: null}));
    }
}

fn build_proxy_patch(cluster: &Cluster, proxy: &ProxySetting) -> Result<Patch> {
    let mut patch = Patch::new();
    for (path, url) in [("proxy.http", &proxy.http), ("proxy.https", &proxy.https)] {
        let Some(url) = url else { continue };
        ensure!(
            !url.contains('@'),
            "the URL for `{path}` contains credentials, which must stay out of the cluster file; \
             export it as an environment variable, and pass `env:NAME` instead"
        );
        let variable = url.strip_prefix(VARIABLE_PREFIX);
        patch.push((path, variable.map_or_else(|| json!(url), |name| json!({"env": name}))));
    }
    if let Some(entries) = &proxy.no_proxy {
        patch.push((
            "proxy.noProxy",
            entries.iter().flat_map(|entry| entry.split_whitespace()).collect(),
        ));
    }
    add_file_references(patch, [("proxy.ca", &proxy.ca)], cluster)
}

fn build_mirror_patch(cluster: &Cluster, mirror: &MirrorSetting) -> Result<Patch> {
    let mut patch = Patch::new();
    if let Some(registry) = &mirror.registry {
        patch.extend([("mirror.registry", json!(registry)), ("mirror.sources", Value::Null)]);
    }
    if let Some(from) = &mirror.from {
        patch.extend([
            ("mirror.sources", json!(mirror_output::read_mirror_rules(from)?)),
            ("mirror.registry", Value::Null),
        ]);
        if let Some(directory) = mirror_output::find_cluster_resources(from) {
            patch
                .push(("ocMirrorResources", json!(to_cluster_relative_path(&directory, cluster)?)));
        }
    }
    add_file_references(patch, [("mirror.ca", &mirror.ca), ("mirror.auth", &mirror.auth)], cluster)
}

fn add_file_references<const N: usize>(
    mut patch: Patch,
    files: [(&'static str, &Option<PathBuf>); N],
    cluster: &Cluster,
) -> Result<Patch> {
    for (path, file) in files {
        if let Some(file) = file {
            patch.push((path, json!({"file": to_cluster_relative_path(file, cluster)?})));
        }
    }
    Ok(patch)
}

/// A command-line path, relative to the cluster file's directory if it is inside it, else absolute.
fn to_cluster_relative_path(path: &Path, cluster: &Cluster) -> Result<PathBuf> {
    let context = || format!("reading {}", path.display());
    path.metadata().with_context(context)?;
    let absolute = std::path::absolute(path).with_context(context)?;
    let inside = absolute.strip_prefix(&cluster.directory).ok();
    let inside = inside.filter(|rest| rest.components().all(|part| part != Component::ParentDir));
    Ok(inside.unwrap_or(&absolute).to_owned())
}

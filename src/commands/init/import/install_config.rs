//! Turns an install-config.yaml into a cluster file that lowers back to it.
//!
//! Settings move into cluster.yaml's native fields, and the result is lowered. A field that does
//! not reproduce its setting is dropped, and the remaining difference goes under `installConfig`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::difference;
use super::draft::ClusterDraft;
use super::native_fields::{self, NativeField};
use crate::base::diagnostics::Report;
use crate::base::file_set::FileSet;
use crate::base::yaml::{self, Document, KeyPath, SourceFile};
use crate::model::cluster::{Cluster, ClusterInputs, MemoryReader, Platform, Role};
use crate::model::install_config::{self, InstallConfig};
use crate::model::release::Release;
use crate::validate::install_config::{AMBIGUITY_RULES, validate_install_config};

pub(super) fn import_install_config(
    raw: &Document,
    release: &Release,
    now: OffsetDateTime,
    draft: &mut ClusterDraft,
) -> Result<()> {
    let mut report = Report::default();
    let raw = replace_bare_metal_platform(raw, draft);
    let config = InstallConfig::from_document(raw, release, &mut report);
    validate_install_config(&config, now, &mut report);
    let is_unnamed =
        config.cluster_name().is_empty() || config.get_field("baseDomain").as_str().is_none();
    // Other errors are left for `check` to report on the cluster file.
    if is_unnamed || report.iter_errors().any(|error| AMBIGUITY_RULES.contains(&error.rule)) {
        bail!(report);
    }
    let platform = match config.platform_name() {
        "none" => Platform::BareMetal,
        "vsphere" => Platform::Vsphere,
        "aws" => Platform::Aws,
        "gcp" => Platform::Gcp,
        other => bail!(
            "cannot import platform `{other}`; the supported ones are none, baremetal, vsphere, \
             aws and gcp"
        ),
    };
    let fields = native_fields::list_native_fields(&config, platform, &mut draft.extracted);
    (draft.cluster, draft.overrides) =
        select_lossless_fields(&config, fields, draft.extracted.files())?;
    draft.extracted.extract_from_tree(&mut draft.overrides);
    draft.platform = platform;
    draft.replicas = Some(count_replicas(&config));
    Ok(())
}

/// A user-provisioned install on the same machines has `platform: none`. The hosts and VIPs of
/// `platform.baremetal` are imported separately.
fn replace_bare_metal_platform(raw: &Document, draft: &mut ClusterDraft) -> Document {
    let mut value = raw.value.clone();
    if raw.get_field("platform.baremetal").is_set() {
        yaml::apply_merge_patch(&mut value, &json!({"platform": {"baremetal": null, "none": {}}}));
        let workers = raw.get_field("compute").iter_items();
        for pool in workers.chain(["controlPlane", "arbiter"].map(|key| raw.get_field(key))) {
            // The installer defines no settings in a `baremetal` machine pool.
            let pointer = format!("/{}", pool.path).replace('[', "/").replace(']', "");
            if pool.value["platform"].get("baremetal").is_some()
                && let Some(Value::Object(keys)) = value.pointer_mut(&pointer)
            {
                keys.shift_remove("platform");
            }
        }
        draft.add_step(
            "note that `platform: bare-metal` is the installer's `none`: the cluster has no Machine \
             API, and you run the load balancer, also on any former VIPs in `network`",
        );
    }
    raw.with_value(value)
}

/// A worker pool without explicit replicas says nothing about the number of hosts.
fn count_replicas(config: &InstallConfig) -> [(Role, usize); 3] {
    let get_replicas = |path| config.normalized.get_field(path).as_i64().unwrap_or_default();
    let counts = [
        (Role::Master, config.master_replicas()),
        (Role::Arbiter, get_replicas("arbiter.replicas")),
        (Role::Worker, get_replicas("compute[0].replicas")),
    ];
    counts.map(|(role, count)| (role, usize::try_from(count).unwrap_or_default()))
}

/// The native fields that lowering reproduces, and the overrides that restore the rest.
fn select_lossless_fields(
    config: &InstallConfig,
    mut fields: Vec<NativeField>,
    files: &FileSet,
) -> Result<(Value, Value)> {
    let files = files.iter().map(|(path, file)| (path.into(), file.bytes.to_vec())).collect();
    let inputs = ClusterInputs::new(PathBuf::new(), MemoryReader { files });
    loop {
        let native = assemble_fields(&fields);
        let source = SourceFile::new("the imported file", yaml::to_string(&native));
        let mut report = Report::default();
        let mut overrides = None;
        match Cluster::from_source(&source, inputs.clone()) {
            Ok(cluster) => {
                let lowered = install_config::lower_cluster(&cluster, &mut report);
                overrides = Some(difference::compute_overrides(&lowered.value, config));
            }
            Err(violations) => report = violations,
        }
        let field_count = fields.len();
        fields.retain(|field| is_lossless(field, overrides.as_ref(), &report));
        if fields.len() == field_count {
            return overrides.map(|overrides| (native, overrides)).ok_or_else(|| report.into());
        }
    }
}

fn is_lossless(field: &NativeField, overrides: Option<&Value>, report: &Report) -> bool {
    let path = KeyPath::from(field.path);
    let has_finding =
        report.findings.iter().any(|finding| finding.location.path.starts_with(&path));
    let is_overridden = overrides.is_some_and(|overrides| {
        field.mapped_paths.iter().any(|path| difference::is_path_patched(overrides, path))
    });
    field.mapped_paths.is_empty() || !(has_finding || is_overridden)
}

/// A field within a section is omitted if the section was dropped.
fn assemble_fields(fields: &[NativeField]) -> Value {
    let mut native = json!({});
    for field in fields {
        match field.path.split_once('.') {
            Some((section, key)) if native[section].is_object() => {
                native[section][key] = field.value.clone()
            }
            Some(_) => {}
            None => native[field.path] = field.value.clone(),
        }
    }
    native
}

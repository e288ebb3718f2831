//! Sets the proxy or the mirror in a cluster file or an install-config.yaml, preserving its
//! comments, layout and encoding.

mod cluster_file;
mod install_config;
mod mirror_output;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use time::OffsetDateTime;

use crate::base::diagnostics::Report;
use crate::base::environment::Environment;
use crate::base::yaml::PathSegment;
use crate::base::{atomic_file, paths, yaml};
use crate::model::release::Release;

/// The prefix of a proxy URL argument that names an environment variable.
const VARIABLE_PREFIX: &str = "env:";
const ALL_PERMISSIONS: u32 = 0o7777;

pub(crate) enum ConfigureTarget {
    ClusterFile(PathBuf),
    /// The install-config.yaml in `directory`.
    InstallDirectory {
        directory: PathBuf,
        release: Option<Release>,
    },
}

pub(crate) struct ConfigureResult {
    pub path: PathBuf,
    pub is_changed: bool,
    pub report: Report,
}

/// Applies `setting` to `target`. If the result would be invalid, nothing is written.
pub(crate) fn configure_setting(
    target: &ConfigureTarget,
    setting: &Setting,
    environment: &Environment,
    now: OffsetDateTime,
) -> Result<ConfigureResult> {
    let mut report = Report::default();
    match target {
        ConfigureTarget::ClusterFile(path) => {
            let is_changed =
                cluster_file::edit_cluster_file(path, setting, environment, now, &mut report)?;
            Ok(ConfigureResult { path: path.clone(), is_changed, report })
        }
        ConfigureTarget::InstallDirectory { directory, release } => {
            let edit = install_config::InstallConfigEdit {
                directory,
                release: release.as_ref(),
                setting,
                environment,
                now,
            };
            let is_changed = edit.apply_to_directory(&mut report)?;
            Ok(ConfigureResult { path: directory.join(paths::INSTALL_CONFIG), is_changed, report })
        }
    }
}

/// Atomically replaces the file at `path`, or the target of the symbolic link there. It keeps those
/// of its permission bits that are in `mode_mask`.
fn replace_file(path: &Path, bytes: &[u8], mode_mask: u32) -> Result<()> {
    let replaced = fs::canonicalize(path).and_then(|target| {
        let mode = fs::metadata(&target)?.permissions().mode() & mode_mask;
        atomic_file::write_atomically(&target, bytes, Permissions::from_mode(mode))
    });
    replaced.with_context(|| format!("writing {}", path.display()))
}

/// Keeps the findings under these top-level keys: the rest of the file may be incomplete.
fn retain_findings_under(report: &mut Report, keys: &[&str]) {
    report.findings.retain(|finding| match finding.location.path.0.first() {
        Some(PathSegment::Key(first)) => {
            keys.iter().any(|key| yaml::is_same_identifier(key, first))
        }
        _ => false,
    });
}

/// Fields that are `None` are left unchanged.
pub(crate) enum Setting {
    Proxy(ProxySetting),
    Mirror(MirrorSetting),
}

pub(crate) struct ProxySetting {
    /// A URL, or `env:NAME` for one with credentials.
    pub http: Option<String>,
    pub https: Option<String>,
    pub no_proxy: Option<Vec<String>>,
    pub ca: Option<PathBuf>,
}

pub(crate) struct MirrorSetting {
    pub registry: Option<String>,
    /// The output of oc-mirror or `oc adm release mirror`.
    pub from: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    pub auth: Option<PathBuf>,
}

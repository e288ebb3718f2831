//! `oc-upi check`: detects the kind of input and runs its offline rules.

use std::path::Path;

use anyhow::{Result, ensure};
use time::OffsetDateTime;

use super::{build, rules};
use crate::base::diagnostics::{Report, UNREADABLE};
use crate::base::environment::Environment;
use crate::base::yaml::{self, Document, Location, SourceFile};
use crate::model::file_kind::{FileKind, ensure_file_kind, ensure_not_csv};
use crate::model::image_set::ImageSet;
use crate::model::release::Release;
use crate::store::cluster_file::{get_parent_directory, parse_cluster};

/// A file with none of these keys is not an install-config.
const INSTALL_CONFIG_KEYS: [&str; 4] = ["apiVersion", "baseDomain", "platform", "pullSecret"];

/// Checks a cluster.yaml, an install-config.yaml, an ImageSetConfiguration or an install directory.
/// `release` overrides the one in the input.
///
/// Every failure becomes a finding, so that JSON consumers always get a report.
pub(crate) fn check_path(
    path: &Path,
    release: Option<&Release>,
    environment: &Environment,
    now: OffsetDateTime,
) -> Report {
    let mut report = Report::default();
    let result = if path.is_dir() {
        build::check_install_directory(path, release, now, &mut report)
    } else {
        check_file(path, release, environment, now, &mut report)
    };
    match result.map_err(anyhow::Error::downcast::<Report>) {
        Ok(()) => {}
        Err(Ok(findings)) => report.append_report(findings),
        Err(Err(error)) => {
            let location = Location::from_file(path.display().to_string());
            let help = "pass a cluster.yaml, an install-config.yaml or an install directory; \
                        `oc-upi init` creates a cluster.yaml";
            report.add_error(&UNREADABLE, location, format!("{error:#}"), help);
        }
    }
    report
}

fn check_file(
    path: &Path,
    release: Option<&Release>,
    environment: &Environment,
    now: OffsetDateTime,
    report: &mut Report,
) -> Result<()> {
    let expected = "a cluster file or an install-config.yaml";
    ensure_not_csv(&path.to_string_lossy(), expected)?;
    let source = SourceFile::from_path(path)?;
    let document = source.parse_first_document_with_spans().map_err(Report::from)?;
    let kind = FileKind::from_document(&document);
    if let Some(kind @ FileKind::ImageSetConfiguration) = kind {
        let usage = kind.format_usage(&source.name);
        report.add_note(format!("{} is {}; {usage}", source.name, kind.describe_kind()));
        ImageSet::from_source(&source, &get_parent_directory(path)?)?;
        return Ok(());
    }
    ensure_file_kind(&document, &[FileKind::Cluster, FileKind::InstallConfig], expected)?;
    if kind == Some(FileKind::Cluster) {
        drop(document);
        let mut cluster = parse_cluster(&source, get_parent_directory(path)?, environment)?;
        cluster.spec.release = release.cloned().unwrap_or(cluster.spec.release);
        rules::check_allowed_rules(&cluster, report);
        build::check_cluster_file(&cluster, environment, now, report);
        return Ok(());
    }
    ensure!(
        INSTALL_CONFIG_KEYS.iter().any(|key| has_top_level_key(&document, key)),
        "{} is neither a cluster file nor an install-config: `apiVersion` is missing",
        path.display()
    );
    if document.get_field("platform.baremetal").is_set() {
        let usage = FileKind::InstallConfig.format_usage(&source.name);
        report.add_note(format!(
            "`platform.baremetal` is for installer-provisioned and agent-based installs; for a \
             user-provisioned one, {usage}"
        ));
    }
    let release = release.cloned().unwrap_or_else(|| build::assume_newest_release(report));
    build::check_install_config_document(document, &release, now, report);
    Ok(())
}

fn has_top_level_key(document: &Document, key: &str) -> bool {
    document.root_field().get_child(&yaml::find_key_ignoring_case(&document.value, key)).is_set()
}

//! Selects the rules that run on each kind of input. `check` and `build` share them.

use std::path::Path;

use anyhow::Result;
use time::OffsetDateTime;

use super::inputs::ClusterContent;
use super::{BuildOptions, adopt, require_install_directory, stored};
use crate::base::diagnostics::{Report, Severity};
use crate::base::environment::Environment;
use crate::base::file_set::FileSet;
use crate::base::paths;
use crate::base::yaml::Document;
use crate::commands::lint::addons::prepare_addons;
use crate::model::cluster::{Cluster, Platform};
use crate::model::install_config::{self, InstallConfig};
use crate::model::install_plan::node_files::NodeFiles;
use crate::model::kubernetes::addons::AddonDefaults;
use crate::model::release::Release;
use crate::store::install_dir::{DirectoryContents, read_unmanaged_manifests};
use crate::validate;
use crate::validate::cluster::BootstrapNodePolicy;

/// What the rules can't tell from the cluster file.
#[derive(Clone, Copy)]
pub(super) struct CheckScope {
    pub bootstrap_node: BootstrapNodePolicy,
    /// False for install-config alone, which needs neither cloud credentials nor a Terraform module.
    pub creates_machines: bool,
    /// The machines may exist already, so a setting that Terraform never applied can't be undone.
    pub is_sealed: bool,
}

/// For a cluster file without a directory.
const FILE_SCOPE: CheckScope = CheckScope {
    bootstrap_node: BootstrapNodePolicy::Expected,
    creates_machines: true,
    is_sealed: false,
};

/// Reads an install-config as the installer of `release` does, and runs its rules.
pub(crate) fn check_install_config_document(
    document: Document,
    release: &Release,
    now: OffsetDateTime,
    report: &mut Report,
) -> InstallConfig {
    let config = InstallConfig::from_document(document, release, report);
    validate::install_config::validate_install_config(&config, now, report);
    config
}

/// Runs every offline rule on a cluster file.
pub(crate) fn check_cluster_file(
    cluster: &Cluster,
    environment: &Environment,
    now: OffsetDateTime,
    report: &mut Report,
) {
    if cluster.spec.platform == Platform::Aro {
        check_aro_cluster(cluster, report);
    } else {
        lower_and_check(cluster, FILE_SCOPE, &BuildOptions::new(environment.clone(), now), report);
        ClusterContent::load(cluster, report);
    }
    report.suppress_warnings(&cluster.spec.allow);
}

/// Runs the rules on an install directory, whichever program created it.
pub(crate) fn check_install_directory(
    root: &Path,
    release: Option<&Release>,
    now: OffsetDateTime,
    report: &mut Report,
) -> Result<()> {
    require_install_directory(root, "build")?;
    let mut contents = DirectoryContents::read(root)?;
    contents.files.merge(read_unmanaged_manifests(root)?);
    let release = release.or(contents.record.release.as_ref()).cloned();
    let release = release.or_else(|| adopt::detect_installer_release(&contents));
    if let Some(document) = stored::load_config_document(root, &contents, paths::INSTALL_CONFIG)? {
        let release = release.clone().unwrap_or_else(|| assume_newest_release(report));
        check_install_config_document(document, &release, now, report);
    }
    validate::directory::validate_directory(root, &contents.files, release.as_ref(), now, report);
    if let Some(cluster) = stored::load_cluster(&contents, &Environment::default())? {
        report.suppress_warnings(&cluster.spec.allow);
    }
    Ok(())
}

pub(crate) fn assume_newest_release(report: &mut Report) -> Release {
    let release = Release::newest_known();
    report.add_note(format!("assuming release {release}; specify yours with --release"));
    release
}

/// A cluster's install-config, unless a rule on it or on the cluster file reports an error.
pub(crate) fn lower_valid_cluster(
    cluster: &Cluster,
    environment: &Environment,
    now: OffsetDateTime,
    report: &mut Report,
) -> Result<InstallConfig> {
    let config =
        lower_and_check(cluster, FILE_SCOPE, &BuildOptions::new(environment.clone(), now), report);
    report.suppress_warnings(&cluster.spec.allow);
    report.fail_on_errors()?;
    Ok(config)
}

/// Checks an ARO cluster, which has no install-config, and returns its `post-install/`.
pub(super) fn check_aro_cluster(cluster: &Cluster, report: &mut Report) -> FileSet {
    validate::platform::check_aro(cluster, report);
    prepare_addons(cluster, AddonDefaults::Current, report).files
}

pub(super) fn lower_and_check(
    cluster: &Cluster,
    scope: CheckScope,
    options: &BuildOptions,
    report: &mut Report,
) -> InstallConfig {
    let mut lowering_report = Report::default();
    let document = install_config::lower_cluster(cluster, &mut lowering_report);
    let mut rule_report = Report::default();
    let config = check_install_config_document(
        document,
        &cluster.spec.release,
        options.now,
        &mut rule_report,
    );
    validate::cluster::validate_cluster_file(
        cluster,
        &config,
        &options.environment,
        scope.bootstrap_node,
        &mut rule_report,
    );
    NodeFiles::read_inputs(cluster, &mut rule_report);
    validate::platform::check_platform(cluster, &config, &mut rule_report);
    if !scope.creates_machines {
        rule_report.set_rule_severity(&validate::platform::CREDENTIALS, Severity::Warning);
    }
    if scope.is_sealed || !scope.creates_machines {
        rule_report
            .set_rule_severity(&validate::platform::UNSUPPORTED_BY_MODULE, Severity::Warning);
    }
    // An unreadable input leaves a gap in install-config, which is not a second mistake.
    let failed_paths: Vec<_> =
        lowering_report.iter_errors().map(|finding| &finding.location.path).collect();
    rule_report
        .findings
        .retain(|finding| !failed_paths.iter().any(|path| finding.location.path.starts_with(path)));
    report.append_report(lowering_report);
    report.append_report(rule_report);
    config
}

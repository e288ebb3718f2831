//! Checks on Kubernetes manifests: KubeLinter's default checks, and errors that would stall a
//! bootstrap.
//!
//! Each check adds findings about one object to a report. The functions here run the checks on
//! every core, and map each finding to the user's source file.

mod bootstrap;
mod finding;
mod practice;

use self::bootstrap::{InstallObjects, MountIndex, layout};
pub(crate) use self::bootstrap::{MIN_ROOT_SIZE_MIB, ROOT_PARTITION_SIZE, SHARED_DISK_ID};
pub(crate) use self::finding::{LintFinding, ObjectSummary};
use self::practice::ObjectIndex;
use crate::base::diagnostics::{Report, Severity};
use crate::base::parallel::map_small_items;
use crate::model::cluster::Cluster;
use crate::model::kubernetes::addons::{Phase, RenderedAddons};
use crate::model::kubernetes::manifest_set::ManifestSet;
use crate::model::kubernetes::object::KubernetesObject;
use crate::model::kubernetes::target::TargetCluster;
use crate::model::release::Release;

/// Runs every check that applies to `set`, for the `lint` command.
pub(crate) fn lint_manifest_set(set: &ManifestSet, target: TargetCluster) -> Vec<LintFinding> {
    let objects: Vec<_> = set.iter_objects().collect();
    if set.is_for_bootstrap {
        let layout_findings = layout::check_layout(set, target.release).findings;
        let mut findings: Vec<_> = layout_findings.into_iter().map(LintFinding::from).collect();
        findings.extend(lint_install_objects(&objects, &[], target));
        return findings;
    }
    let index = ObjectIndex::new(objects.iter().copied());
    let mounts = MountIndex::new(&objects);
    check_objects(&objects, Suppression::AllFindings, |object, report| {
        mounts.check_file_systems(object, report);
        practice::check_best_practices(object, &index, report);
        bootstrap::check_node_settings(object, target, Phase::Bootstrap, report);
    })
}

/// Runs every check on the add-ons of `cluster`.
pub(crate) fn lint_addons(cluster: &Cluster, addons: &RenderedAddons, report: &mut Report) {
    let findings = lint_install_objects(
        &addons.list_objects(Phase::Bootstrap),
        &addons.list_objects(Phase::PostInstall),
        TargetCluster::from_cluster(cluster),
    );
    report.findings.extend(findings.into_iter().map(LintFinding::into_finding));
}

/// Checks generated objects that `patches:` has changed.
pub(crate) fn lint_patched_objects(
    cluster: &Cluster,
    objects: &[KubernetesObject],
    report: &mut Report,
) {
    let target = TargetCluster::from_cluster(cluster);
    for object in objects {
        bootstrap::check_node_settings(object, target, Phase::Bootstrap, report);
    }
}

/// Applies the bootstrap node's rules to an install directory. `files` has the relative path and
/// the content of everything under `manifests/` and `openshift/`. `format_name` gives the name of
/// a path in findings.
pub(crate) fn lint_install_files<'a>(
    format_name: &(dyn Fn(&str) -> String + Sync),
    files: impl Iterator<Item = (&'a str, &'a [u8])>,
    release: Option<&Release>,
    report: &mut Report,
) {
    let set = ManifestSet::from_install_files(format_name, files, report);
    report.append_report(layout::check_layout(&set, release));
    let objects: Vec<_> = set.iter_objects().collect();
    let install = InstallObjects::new(&objects, &[], TargetCluster::from_release(release));
    let findings = check_objects(&objects, Suppression::WarningsOnly, |object, report| {
        install.check_object(object, Phase::Bootstrap, report);
    });
    report.findings.extend(findings.into_iter().map(LintFinding::into_finding));
}

fn lint_install_objects(
    bootstrap_objects: &[&KubernetesObject],
    post_install_objects: &[&KubernetesObject],
    target: TargetCluster,
) -> Vec<LintFinding> {
    let index = ObjectIndex::new(bootstrap_objects.iter().chain(post_install_objects).copied());
    let install = InstallObjects::new(bootstrap_objects, post_install_objects, target);
    let mut findings = Vec::new();
    for (objects, phase) in
        [(bootstrap_objects, Phase::Bootstrap), (post_install_objects, Phase::PostInstall)]
    {
        findings.extend(check_objects(objects, Suppression::WarningsOnly, |object, report| {
            install.check_object(object, phase, report);
            practice::check_best_practices(object, &index, report);
        }));
    }
    findings
}

/// Which findings KubeLinter's ignore annotations can suppress.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Suppression {
    AllFindings,
    /// For an install, which an error would break whatever the annotations say.
    WarningsOnly,
}

fn check_objects<'a>(
    objects: &[&'a KubernetesObject],
    suppression: Suppression,
    check_object: impl Fn(&'a KubernetesObject, &mut Report) + Sync,
) -> Vec<LintFinding> {
    let findings_by_object = map_small_items(objects, |object| {
        let mut report = Report::default();
        check_object(object, &mut report);
        report.findings.retain(|finding| {
            let is_suppressible =
                suppression == Suppression::AllFindings || finding.severity == Severity::Warning;
            !(is_suppressible && practice::is_ignored(object, finding.rule))
        });
        let findings = report.findings.into_iter();
        findings.map(|finding| LintFinding::from_object(object, finding)).collect::<Vec<_>>()
    });
    findings_by_object.into_iter().flatten().collect()
}

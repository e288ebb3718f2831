//! Verifies that bootstrap.ign contains the requested release and manifests, and that the other
//! files of the directory belong to the same cluster.
//!
//! The installer regenerates edited manifests with only a warning when it considers their inputs
//! changed, and keeps a stale kubeconfig without any warning.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::context::{NEW_CLUSTER_HELP, locate_file};
use super::manifests::is_read_by_installer;
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::file_set::FileSet;
use crate::base::pki::{self, Certificate};
use crate::base::{paths, text_file, yaml};
use crate::model::bootstrap_ign::BootstrapIgn;
use crate::model::ignition::config::list_certificate_authorities;
use crate::model::release::Release;

rules! {
    MANIFEST_NOT_EMBEDDED = "manifest-not-in-bootstrap": "A manifest, or an edit to one, is not embedded in bootstrap.ign, so it is never applied to the cluster.";
    MIXED_RUNS = "mixed-runs": "A pointer config, the kubeconfig or metadata.json belongs to a different cluster than bootstrap.ign.";
    WRONG_RELEASE = "wrong-release": "bootstrap.ign installs a different release than the requested one.";
}

/// The release that an installer binary is pinned to.
#[derive(Clone, Copy)]
pub(crate) struct PinnedRelease<'a> {
    pub version: &'a Release,
    pub image: Option<&'a str>,
}

pub(crate) struct BootstrapVerifier<'a> {
    /// Only labels findings.
    pub root: &'a Path,
    pub files: &'a FileSet,
    pub bootstrap: &'a BootstrapIgn,
}

impl BootstrapVerifier<'_> {
    /// Compares the manifests below `prefix` (`""` or `rendered/`) with the embedded ones.
    /// `mismatch_severity` is a warning where the user may have edited the embedded copy on purpose.
    pub(crate) fn verify_manifests(
        &self,
        prefix: &str,
        mismatch_severity: Severity,
        report: &mut Report,
    ) {
        let mismatch_severity =
            if self.has_discarded_assets() { Severity::Error } else { mismatch_severity };
        for (stored_path, file) in self.files.iter() {
            let path = stored_path.strip_prefix(prefix);
            let Some(path) = path.filter(|path| is_read_by_installer(path)) else { continue };
            let location = locate_file(self.root, stored_path);
            match self.bootstrap.read_asset(path) {
                None => {
                    let message = format!("{path} is not embedded in bootstrap.ign");
                    let help = format!(
                        "move {stored_path} out of the directory and apply it with `oc apply` \
                         after the install, or {NEW_CLUSTER_HELP}"
                    );
                    report.add_error(&MANIFEST_NOT_EMBEDDED, location, message, help);
                }
                Some(embedded) if is_same_object(path, &file.bytes, &embedded) => {}
                Some(embedded) => {
                    let is_fatal = is_scheduler_edit_lost(path, &file.bytes, &embedded);
                    let severity = if is_fatal { Severity::Error } else { mismatch_severity };
                    let message = format!("{stored_path} differs from its copy in bootstrap.ign");
                    let help = format!("unless the difference is intended, {NEW_CLUSTER_HELP}");
                    report.add_finding(severity, &MANIFEST_NOT_EMBEDDED, location, message, help);
                }
            }
        }
    }

    fn has_discarded_assets(&self) -> bool {
        let log = self.files.get(paths::INSTALLER_LOG).unwrap_or_default();
        String::from_utf8_lossy(log).contains("msg=\"Discarding the")
    }

    /// Verifies the pointer configs, the kubeconfig and metadata.json.
    pub(crate) fn verify_cluster_identity(&self, report: &mut Report) {
        type Predicate<'a> = fn(&BootstrapVerifier<'a>, &Value) -> bool;
        let predicates: [(&str, Predicate); 5] = [
            (paths::MASTER_IGN, Self::has_matching_root_ca),
            (paths::WORKER_IGN, Self::has_matching_root_ca),
            ("arbiter.ign", Self::has_matching_root_ca),
            (paths::KUBECONFIG, Self::has_matching_server_ca),
            (paths::METADATA, Self::has_matching_infra_id),
        ];
        for (path, is_matching) in predicates {
            let Some(bytes) = self.files.get(path) else { continue };
            if !is_matching(self, &yaml::from_bytes(path, bytes).unwrap_or_default()) {
                report_mixed_runs(Severity::Error, self.root, path, paths::BOOTSTRAP_IGN, report);
            }
        }
    }

    fn has_matching_root_ca(&self, pointer_config: &Value) -> bool {
        let root_ca = self.bootstrap.read_asset("tls/root-ca.crt").unwrap_or_default();
        list_certificate_authorities(pointer_config)
            .any(|ca| ca.trim_ascii() == root_ca.trim_ascii())
    }

    /// Not an equality test: after the install, the installer appends the router's CA.
    fn has_matching_server_ca(&self, kubeconfig: &Value) -> bool {
        let expected = parse_server_cas(&self.parse_asset(paths::KUBECONFIG));
        expected.first().is_some_and(|ca| parse_server_cas(kubeconfig).contains(ca))
    }

    fn has_matching_infra_id(&self, metadata: &Value) -> bool {
        let infrastructure = self.parse_asset(paths::INFRASTRUCTURE);
        metadata["infraID"] == infrastructure["status"]["infrastructureName"]
    }

    fn parse_asset(&self, path: &str) -> Value {
        let bytes = self.bootstrap.read_asset(path).unwrap_or_default();
        yaml::from_bytes(path, &bytes).unwrap_or_default()
    }

    /// Verifies `requested` against the installer's log and against `installer`, if available.
    /// Returns the exact version, if either provides it.
    pub(crate) fn verify_embedded_release(
        &self,
        requested: &Release,
        installer: Option<PinnedRelease>,
        report: &mut Report,
    ) -> Option<Release> {
        let location = locate_file(self.root, paths::BOOTSTRAP_IGN);
        let help =
            format!("download the matching installer with `oc-upi fetch`, then {NEW_CLUSTER_HELP}");
        let logged_version = parse_logged_version(self.files);
        if let Some(version) = &logged_version
            && !requested.includes_version(version)
        {
            let message = format!(
                "bootstrap.ign was generated by openshift-install {version}; expected {requested}"
            );
            report.add_error(&WRONG_RELEASE, location, message, help);
            return None;
        }
        // The user may have run the installer of a different patch release.
        let installer = installer.filter(|installer| {
            logged_version.as_ref().is_none_or(|version| version == installer.version)
        });
        let expected_image = installer.and_then(|installer| installer.image);
        match expected_image.zip(self.bootstrap.release_image()) {
            Some((expected, actual)) if get_digest(expected) != get_digest(&actual) => {
                let message = format!(
                    "bootstrap.ign installs {actual}, but release {requested} is {expected}"
                );
                let help = format!(
                    "unset OPENSHIFT_INSTALL_RELEASE_IMAGE_OVERRIDE (mirror rules already \
                     redirect the release image) or {help}"
                );
                report.add_error(&WRONG_RELEASE, location, message, help);
            }
            None if logged_version.is_none() => report.add_note(format!(
                "the release in bootstrap.ign was not verified: {} is missing or has no version",
                paths::INSTALLER_LOG
            )),
            _ => {}
        }
        logged_version.or(installer.map(|installer| installer.version.clone()))
    }
}

/// Reports that the file at `path` and `reference_path` come from different installer runs.
pub(super) fn report_mixed_runs(
    severity: Severity,
    root: &Path,
    path: &str,
    reference_path: &str,
    report: &mut Report,
) {
    let message = format!("{path} belongs to a different cluster than {reference_path}");
    let help = format!("restore the matching {path}, or {NEW_CLUSTER_HELP}");
    report.add_finding(severity, &MIXED_RUNS, locate_file(root, path), message, help);
}

/// The version of the installer that generated bootstrap.ign, according to its log.
pub(crate) fn parse_logged_version(files: &FileSet) -> Option<Release> {
    let log = text_file::decode_text(files.get(paths::INSTALLER_LOG)?).ok()?;
    // Later runs, such as `wait-for`, do not modify bootstrap.ign.
    let end = log.rfind("Generating Bootstrap Ignition Config").unwrap_or(log.len());
    let (_, rest) = log[..end].rsplit_once("msg=\"OpenShift Installer ")?;
    rest.split('"').next()?.parse().ok()
}

fn get_digest(image: &str) -> &str {
    image.rsplit('@').next().unwrap_or_default()
}

fn parse_server_cas(kubeconfig: &Value) -> Vec<Certificate> {
    let encoded = kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"].as_str();
    let bundle = BASE64_STANDARD.decode(encoded.unwrap_or_default()).unwrap_or_default();
    pki::parse_certificates(&String::from_utf8_lossy(&bundle)).unwrap_or_default()
}

/// Whether `mastersSchedulable: false` was reset to the installer's `true`. The ingress backends
/// depend on this value, so the difference is never harmless.
fn is_scheduler_edit_lost(path: &str, stored: &[u8], embedded: &[u8]) -> bool {
    path == paths::SCHEDULER
        && parse_masters_schedulable(stored) == Some(false)
        && parse_masters_schedulable(embedded) == Some(true)
}

fn parse_masters_schedulable(manifest: &[u8]) -> Option<bool> {
    let scheduler = yaml::from_bytes(paths::SCHEDULER, manifest).ok()?;
    Some(scheduler["spec"]["mastersSchedulable"] == true)
}

fn is_same_object(path: &str, stored: &[u8], embedded: &[u8]) -> bool {
    stored == embedded
        || parse_comparable_object(path, stored)
            .is_some_and(|object| Some(object) == parse_comparable_object(path, embedded))
}

fn parse_comparable_object(path: &str, bytes: &[u8]) -> Option<Value> {
    let mut object = yaml::from_bytes(path, bytes).ok()?;
    // The installer adds temporary overrides, which the bootstrap node removes again.
    if object["kind"] == "ClusterVersion" {
        yaml::apply_merge_patch(&mut object, &json!({"spec": {"overrides": null}}));
    }
    Some(object)
}

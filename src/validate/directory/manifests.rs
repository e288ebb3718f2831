//! Lints `manifests/` and `openshift/`: the files before sealing, and their copies inside
//! bootstrap.ign afterwards. Both get the same rules, so sealing hides no finding.

use std::collections::HashMap;
use std::path::Path;

use super::context::{DirectoryContext, detect_manifest_release};
use crate::base::diagnostics::{Report, rules};
use crate::base::file_set::{self, FileSet};
use crate::base::paths;
use crate::base::yaml::Location;
use crate::model::bootstrap_ign::BootstrapIgn;
use crate::model::kubernetes::machines::detect_machine_kind;
use crate::model::release::Release;
use crate::validate::manifests::lint_install_files;

rules! {
    MACHINE_OBJECTS = "machine-objects-left": "The manifests contain Machine API objects, so the cluster would wait for machines that it did not provision, or provision additional ones.";
}

/// A file below `manifests/` or `openshift/`.
struct ManifestFile<'a> {
    /// Relative to the install directory.
    path: &'a str,
    /// The file name in findings.
    display_name: String,
    bytes: Vec<u8>,
}

/// Lints the manifests in `files` as `oc-upi check DIR` does, and reports the files below
/// `manifests/` and `openshift/` that the installer does not read. `root` only labels findings.
pub(crate) fn lint_manifest_files(
    root: &Path,
    files: &FileSet,
    release: Option<&Release>,
    report: &mut Report,
) {
    let manifests: Vec<_> = iter_stored_manifests(root, files, "").collect();
    let release = release.cloned().or_else(|| detect_manifest_release(files));
    check_machine_objects(&manifests, "delete the file", report);
    lint_manifests(&manifests, release.as_ref(), report);
}

pub(super) fn lint_embedded_manifests(
    directory: &DirectoryContext,
    bootstrap_path: &str,
    bootstrap: &BootstrapIgn,
    report: &mut Report,
) {
    let bootstrap_file = directory.root.join(bootstrap_path);
    let mut manifests: Vec<_> = bootstrap
        .asset_paths()
        .filter(|path| is_read_by_installer(path))
        .map(|path| ManifestFile {
            path,
            display_name: format!("{} ({path})", bootstrap_file.display()),
            bytes: bootstrap.read_asset(path).unwrap_or_default(),
        })
        .collect();
    // Files that the installer ignored exist only on disk.
    for prefix in ["", paths::RENDERED] {
        for file in iter_stored_manifests(directory.root, directory.files, prefix) {
            if !is_read_by_installer(file.path)
                && manifests.iter().all(|other| other.path != file.path)
            {
                manifests.push(file);
            }
        }
    }
    let fix = "delete the file before `create ignition-configs`, or the object after the install";
    check_machine_objects(&manifests, fix, report);
    lint_manifests(&manifests, directory.release.as_ref(), report);
}

/// The installer does not recurse into subdirectories, and matches extensions case-sensitively.
pub(super) fn is_read_by_installer(path: &str) -> bool {
    file_set::is_manifest(path)
        && path.matches('/').count() == 1
        && paths::has_manifest_extension(path)
}

/// The files in the manifest directories below `prefix`, which is `""` or `rendered/`.
fn iter_stored_manifests<'a>(
    root: &'a Path,
    files: &'a FileSet,
    prefix: &'a str,
) -> impl Iterator<Item = ManifestFile<'a>> {
    files.iter().filter_map(move |(stored_path, file)| {
        let path = stored_path.strip_prefix(prefix).filter(|path| file_set::is_manifest(path))?;
        let display_name = root.join(stored_path).display().to_string();
        Some(ManifestFile { path, display_name, bytes: file.bytes.to_vec() })
    })
}

fn lint_manifests(manifests: &[ManifestFile], release: Option<&Release>, report: &mut Report) {
    let names: HashMap<_, _> =
        manifests.iter().map(|file| (file.path, file.display_name.as_str())).collect();
    lint_install_files(
        &|path| names.get(path).copied().unwrap_or(path).to_owned(),
        manifests.iter().map(|file| (file.path, file.bytes.as_slice())),
        release,
        report,
    );
}

fn check_machine_objects(manifests: &[ManifestFile], fix: &str, report: &mut Report) {
    for file in manifests.iter().filter(|file| is_read_by_installer(file.path)) {
        let Some(kind) = detect_machine_kind(file.path, &file.bytes) else { continue };
        let location = Location::from_file(&file.display_name);
        if kind == "MachineSet" {
            let message = format!("the MachineSet in {} provisions additional workers", file.path);
            let help = format!("unless that is intended, {fix}");
            report.add_warning(&MACHINE_OBJECTS, location, message, help);
        } else {
            let message = format!(
                "the {kind} in {} describes masters that the Machine API did not provision",
                file.path
            );
            report.add_warning(&MACHINE_OBJECTS, location, message, fix);
        }
    }
}

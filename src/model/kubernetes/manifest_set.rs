//! Manifest files, grouped into sets whose objects can refer to each other.

use std::collections::HashSet;
use std::path::PathBuf;

use super::object::{KubernetesObject, ObjectOrigin};
use super::parse::parse_objects;
use crate::base::diagnostics::{Report, UNREADABLE};
use crate::base::parallel::map_small_items;
use crate::base::paths::has_manifest_extension;
use crate::base::text_file::decode_text;
use crate::base::yaml::{Location, SourceFile};

#[derive(Default)]
pub(crate) struct ManifestSet {
    /// Whether the files go to a bootstrap node, so that its rules apply.
    pub is_for_bootstrap: bool,
    pub files: Vec<ManifestFile>,
    /// Files under `manifests/` or `openshift/` that the installer does not read.
    pub ignored_paths: Vec<PathBuf>,
}

pub(crate) struct ManifestFile {
    pub path: PathBuf,
    pub is_in_openshift_directory: bool,
    pub objects: Vec<KubernetesObject>,
    /// Whether `objects` is exactly what the file contains: it is valid YAML, and not the output
    /// of Kustomize.
    pub is_verbatim: bool,
    /// The file of the same name in `openshift/`, which replaces this one on the bootstrap node.
    pub replaced_by: Option<PathBuf>,
}

impl ManifestSet {
    /// Parses `files`, whose paths are relative to an install directory. `format_name` gives the
    /// name of a path in findings.
    pub(crate) fn from_install_files<'a>(
        format_name: &(dyn Fn(&str) -> String + Sync),
        files: impl Iterator<Item = (&'a str, &'a [u8])>,
        report: &mut Report,
    ) -> Self {
        let visible_files = files.filter(|(path, _)| !path.contains("/."));
        // The installer does not recurse into subdirectories.
        let (manifests, ignored): (Vec<_>, Vec<_>) = visible_files
            .partition(|(path, _)| path.matches('/').count() == 1 && has_manifest_extension(path));
        let paths: HashSet<_> = manifests.iter().map(|(path, _)| *path).collect();
        let parsed = map_small_items(&manifests, |(path, bytes)| {
            parse_file(format_name(path).into(), bytes)
        });
        let ignored_paths = ignored.iter().map(|(path, _)| format_name(path).into()).collect();
        let mut set = Self { is_for_bootstrap: true, files: Vec::new(), ignored_paths };
        for ((path, _), (mut file, file_report)) in manifests.iter().zip(parsed) {
            let replacement =
                path.strip_prefix("manifests/").map(|name| format!("openshift/{name}"));
            file.is_in_openshift_directory = path.starts_with("openshift/");
            file.replaced_by = replacement
                .filter(|path| paths.contains(path.as_str()))
                .map(|path| format_name(&path).into());
            set.files.push(file);
            report.append_report(file_report);
        }
        set
    }

    pub(crate) fn iter_objects(&self) -> impl Iterator<Item = &KubernetesObject> {
        self.files.iter().flat_map(|file| &file.objects)
    }
}

fn parse_file(path: PathBuf, bytes: &[u8]) -> (ManifestFile, Report) {
    let mut report = Report::default();
    let name = path.display().to_string();
    let objects = match decode_text(bytes) {
        Ok(text) => {
            parse_objects(&SourceFile::new(name, text), &ObjectOrigin::UserFile, &mut report)
        }
        Err(error) => {
            let message = format!("cannot decode {name}: {error:#}");
            let help = "save it as UTF-8, or remove it";
            report.add_error(&UNREADABLE, Location::from_file(name), message, help);
            Vec::new()
        }
    };
    let is_verbatim = !report.has_errors();
    let file = ManifestFile {
        path,
        is_in_openshift_directory: false,
        objects,
        is_verbatim,
        replaced_by: None,
    };
    (file, report)
}

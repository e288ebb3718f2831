//! Reads the paths given to `lint`, and groups their files into sets.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use indexmap::IndexMap;

use super::discovery::{
    InputKind, ManifestInput, find_manifest_inputs, get_file_name, get_parent_directory,
    has_extension,
};
use super::tools::run_kustomize;
use crate::base::diagnostics::Report;
use crate::base::parallel::map_in_parallel;
use crate::base::paths::{self, MANIFEST_DIRECTORIES};
use crate::base::yaml::SourceFile;
use crate::model::file_kind::FileKind;
use crate::model::kubernetes::manifest_set::{ManifestFile, ManifestSet};
use crate::model::kubernetes::object::{KubernetesObject, ObjectOrigin};
use crate::model::kubernetes::parse::parse_objects;

const STANDARD_INPUT_PATH: &str = "-";
const STANDARD_INPUT_NAME: &str = "<standard input>";

#[derive(Clone, PartialEq, Eq, Hash)]
enum SetKey {
    /// As in KubeLinter, each directory is a separate set.
    Directory(PathBuf),
    /// `manifests/` and `openshift/` of this install directory.
    InstallDirectory(PathBuf),
}

struct SelectedInput {
    input: ManifestInput,
    set_key: SetKey,
}

/// Reads files and directories; the path `-` has the text `standard_input`. With
/// `is_for_bootstrap`, all files form one set for a bootstrap node.
pub(crate) fn load_manifest_sets(
    paths: &[PathBuf],
    standard_input: &str,
    is_for_bootstrap: bool,
    report: &mut Report,
) -> Result<Vec<ManifestSet>> {
    let mut selected = Vec::new();
    for path in paths {
        selected.extend(select_inputs(path, is_for_bootstrap)?);
    }
    let mut seen_paths = HashSet::new();
    selected.retain(|SelectedInput { input, .. }| seen_paths.insert(input.path.clone()));

    let results = map_in_parallel(&selected, |selection| load_input(selection, standard_input));
    let mut sets = IndexMap::<Option<SetKey>, ManifestSet>::new();
    for (SelectedInput { input, set_key }, result) in selected.into_iter().zip(results) {
        let (file, file_report) = result?;
        report.append_report(file_report);
        // A note, since `lint *.yaml` may include such a file, which KubeLinter skips.
        let first_object = file.as_ref().and_then(|file| file.objects.first());
        if let Some(kind) =
            first_object.and_then(|object| FileKind::from_document(&object.document))
            && paths.contains(&input.path)
        {
            let name = input.path.to_string_lossy();
            let (description, usage) = (kind.describe_kind(), kind.format_usage(&name));
            report.add_note(format!("{name} is {description}, not a manifest; {usage}"));
        }
        let is_in_install_directory = matches!(set_key, SetKey::InstallDirectory(_));
        let set = sets.entry((!is_for_bootstrap).then_some(set_key)).or_default();
        set.is_for_bootstrap = is_for_bootstrap || is_in_install_directory;
        match file {
            Some(file) => set.files.push(file),
            None if is_in_install_directory => set.ignored_paths.push(input.path),
            None => {}
        }
    }
    Ok(sets.into_values().collect())
}

fn select_inputs(root: &Path, is_for_bootstrap: bool) -> Result<Vec<SelectedInput>> {
    if root == Path::new(STANDARD_INPUT_PATH) {
        let input = ManifestInput { path: root.to_owned(), kind: InputKind::File };
        return Ok(vec![SelectedInput { input, set_key: SetKey::Directory(root.to_owned()) }]);
    }
    let mut selected = Vec::new();
    for input in find_manifest_inputs(root)? {
        let path = input.path.as_path();
        let directory = get_parent_directory(path);
        let is_file = input.kind == InputKind::File;
        let has_manifest_extension = has_extension(path, &["yaml", "yml"])
            || (is_for_bootstrap && has_extension(path, &["json"]));
        let set_key = match find_install_directory(directory) {
            Some(install_directory) if is_file => {
                SetKey::InstallDirectory(install_directory.to_owned())
            }
            // `build` has linted it, and `oc apply -k` needs no `kustomize` binary.
            _ if path != root && is_post_install_directory(directory) => continue,
            _ if path != root && is_file && !has_manifest_extension => continue,
            _ => SetKey::Directory(directory.to_owned()),
        };
        selected.push(SelectedInput { input, set_key });
    }
    Ok(selected)
}

/// The install directory whose `manifests/` or `openshift/` is or contains `directory`.
fn find_install_directory(directory: &Path) -> Option<&Path> {
    directory
        .ancestors()
        .filter(|ancestor| MANIFEST_DIRECTORIES.contains(&get_file_name(ancestor)))
        .filter_map(Path::parent)
        .find(|candidate| is_install_directory(candidate))
}

fn is_install_directory(directory: &Path) -> bool {
    directory.join(paths::CLUSTER_CONFIG).is_file()
        || MANIFEST_DIRECTORIES.iter().all(|name| directory.join(name).is_dir())
}

fn is_post_install_directory(directory: &Path) -> bool {
    get_file_name(directory) == paths::POST_INSTALL.trim_end_matches('/')
        && directory.with_file_name(paths::STATE_DIRECTORY).is_dir()
}

/// The file is `None` for a Helm chart, and for a file that the installer would not read.
fn load_input(
    SelectedInput { input, set_key }: &SelectedInput,
    standard_input: &str,
) -> Result<(Option<ManifestFile>, Report)> {
    let mut report = Report::default();
    let path = &input.path;
    let mut replaced_by = None;
    if let SetKey::InstallDirectory(install_directory) = set_key {
        let is_direct_child = get_parent_directory(path).parent() == Some(install_directory);
        if !is_direct_child || !paths::has_manifest_extension(get_file_name(path)) {
            return Ok((None, report));
        }
        let replacement = install_directory.join("openshift").join(get_file_name(path));
        replaced_by = (replacement != *path && replacement.is_file()).then_some(replacement);
    }
    let objects = match input.kind {
        InputKind::File if path == Path::new(STANDARD_INPUT_PATH) => {
            let source = SourceFile::new(STANDARD_INPUT_NAME, standard_input.to_owned());
            parse_objects(&source, &ObjectOrigin::UserFile, &mut report)
        }
        InputKind::File => {
            parse_objects(&SourceFile::from_path(path)?, &ObjectOrigin::UserFile, &mut report)
        }
        InputKind::Kustomization => {
            run_kustomize(path, &path.display().to_string(), &[], &mut report)
        }
        InputKind::Chart => {
            let chart = path.display();
            report.add_note(format!(
                "skipped the Helm chart {chart}; lint it with `helm template | oc-upi lint -`"
            ));
            return Ok((None, report));
        }
    };
    let is_verbatim = input.kind == InputKind::File && !report.has_errors();
    let is_in_openshift_directory = get_parent_directory(path).ends_with("openshift");
    let file = ManifestFile {
        path: path.clone(),
        is_in_openshift_directory,
        objects,
        is_verbatim,
        replaced_by,
    };
    Ok((Some(file), report))
}

/// Parses the `ResourceList` that Kustomize passes to a function.
pub(crate) fn parse_resource_list(text: &str) -> Result<ManifestSet> {
    let list = SourceFile::new(STANDARD_INPUT_NAME, text.to_owned()).parse_first_document()?;
    ensure!(
        list.value["kind"] == "ResourceList",
        "standard input is not a ResourceList; --krm is for Kustomize, and `lint -` reads plain \
         manifests"
    );
    let objects = list.get_field("items").iter_items().map(|item| {
        let annotations = item.get_field("metadata.annotations");
        let path_keys = ["internal.config.kubernetes.io/path", "config.kubernetes.io/path"];
        let file_name = path_keys.iter().find_map(|key| annotations.get_child(key).as_str());
        let origin = ObjectOrigin::ToolOutput(file_name.unwrap_or(STANDARD_INPUT_NAME).to_owned());
        KubernetesObject { document: list.with_value(item.value.clone()), origin }
    });
    let file = ManifestFile {
        path: STANDARD_INPUT_PATH.into(),
        objects: objects.collect(),
        is_in_openshift_directory: false,
        is_verbatim: false,
        replaced_by: None,
    };
    Ok(ManifestSet { files: vec![file], ..ManifestSet::default() })
}

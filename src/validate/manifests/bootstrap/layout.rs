//! The file layout that the installer and the bootstrap node require in `manifests/` and
//! `openshift/`.

use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Location;
use crate::model::kubernetes::manifest_set::{ManifestFile, ManifestSet};
use crate::model::kubernetes::object::KubernetesObject;
use crate::model::release::Release;

rules! {
    ONE_OBJECT = "one-object-per-file": "A file for the bootstrap node contains no object, a list, or several objects of which only the first would be created.";
    OVERWRITTEN = "manifest-overwritten": "`openshift/` and `manifests/` have a file of the same name, and the bootstrap node keeps only the one in `openshift/`.";
    NOT_READ = "manifest-not-read": "A file under `manifests/` or `openshift/` is in a subdirectory or has an extension that the installer ignores.";
}

pub(crate) fn check_layout(set: &ManifestSet, release: Option<&Release>) -> Report {
    let mut report = Report::default();
    for path in &set.ignored_paths {
        let file_name = path.display().to_string();
        let message = format!("openshift-install does not read {file_name}");
        let help = "put it directly in manifests/ or openshift/, with the extension .yaml, .yml \
                    or .json in lower case";
        report.add_warning(&NOT_READ, Location::from_file(file_name), message, help);
    }
    for file in &set.files {
        let file_name = file.path.display().to_string();
        if let Some(replacement) = &file.replaced_by {
            let message =
                format!("{} overwrites {file_name} on the bootstrap node", replacement.display());
            let help = "rename one of the two files";
            report.add_error(&OVERWRITTEN, Location::from_file(&file_name), message, help);
        }
        if file.is_verbatim && !is_created_with_oc(file, release) {
            check_single_object(&file_name, &file.objects, &mut report);
        }
    }
    report
}

/// `oc create` accepts lists and any number of documents.
fn is_created_with_oc(file: &ManifestFile, release: Option<&Release>) -> bool {
    file.is_in_openshift_directory && release.is_some_and(Release::creates_with_oc)
}

fn check_single_object(file_name: &str, objects: &[KubernetesObject], report: &mut Report) {
    let help = "put each object in a separate file, as `manifests:` in cluster.yaml does";
    match objects {
        [] => {
            let message = format!("{file_name} contains no object");
            report.add_error(&ONE_OBJECT, Location::from_file(file_name), message, "remove it");
        }
        [first, ..] if is_list_item(first) => {
            let message = "the bootstrap node cannot load a list of objects";
            report.add_error(&ONE_OBJECT, first.get_field("kind"), message, help);
        }
        [_, later_objects @ ..] => {
            for object in later_objects {
                let id = object.id();
                let message =
                    format!("{id} is not the file's first object, so it is never created");
                report.add_error(&ONE_OBJECT, object.get_field("kind"), message, help);
            }
        }
    }
}

fn is_list_item(object: &KubernetesObject) -> bool {
    !object.document.root_field().location().path.0.is_empty()
}

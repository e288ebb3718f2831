//! Merges the add-ons into the manifests of the installer or the built-in renderer.

use std::collections::HashMap;

use super::patch;
use crate::base::diagnostics::{Report, rules};
use crate::base::file_set::FileSet;
use crate::base::text_file::decode_text;
use crate::base::yaml::SourceFile;
use crate::model::cluster::Cluster;
use crate::model::kubernetes::addons::{Phase, RenderedAddons};
use crate::model::kubernetes::object::{KubernetesObject, ObjectOrigin};

rules! {
    MANIFEST_CONFLICT = "manifest-clash": "An extra manifest defines an object that the installer also generates.";
}

/// Applies `patches:` to `manifests` and adds the files of `addons`. Returns the patched objects,
/// located at their patches, for the caller to validate.
pub(crate) fn merge_addons(
    cluster: &Cluster,
    addons: &RenderedAddons,
    manifests: &mut FileSet,
    report: &mut Report,
) -> Vec<KubernetesObject> {
    if addons.addons.is_empty() && cluster.spec.content.patches.is_empty() {
        return Vec::new();
    }
    let base_objects = parse_base_objects(manifests, addons);
    check_conflicts(&base_objects, addons, report);
    patch::check_patches_match(cluster, &base_objects, &addons.addons, report);
    let mut patched_objects = Vec::new();
    for (path, object) in &base_objects {
        if let Some(patched) = patch::patch_base_object(cluster, path, object, report) {
            manifests.add_manifest(path, patched.value());
            patched_objects.push(patched);
        }
    }
    manifests.merge(addons.files.clone());
    patched_objects
}

/// The first object of each file that is not an add-on, with the file's path.
fn parse_base_objects(
    manifests: &FileSet,
    addons: &RenderedAddons,
) -> Vec<(String, KubernetesObject)> {
    let base_files = manifests.iter_manifests().filter(|(path, _)| !addons.files.contains(path));
    let objects = base_files.filter_map(|(path, file)| {
        let source = SourceFile::new(path, decode_text(&file.bytes).ok()?);
        let document = source.parse_first_document().ok()?;
        let origin = ObjectOrigin::ToolOutput(path.to_owned());
        Some((path.to_owned(), KubernetesObject { document, origin }))
    });
    objects.collect()
}

fn check_conflicts(
    base_objects: &[(String, KubernetesObject)],
    addons: &RenderedAddons,
    report: &mut Report,
) {
    let path_by_id: HashMap<_, _> =
        base_objects.iter().map(|(path, object)| (object.id(), path)).collect();
    for object in addons.list_objects(Phase::Bootstrap) {
        if let Some(path) = path_by_id.get(&object.id()) {
            let message = format!("{} conflicts with the generated {path}", object.id());
            let help = "change that object with `patches:` in cluster.yaml instead";
            report.add_error(&MANIFEST_CONFLICT, object.locate_name(), message, help);
        }
    }
}

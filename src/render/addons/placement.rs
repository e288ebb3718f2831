//! Assigns each add-on to the bootstrap node or to `post-install/`, and names its file.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::node_labels::is_infra_node;
use crate::base::file_set::FileSet;
use crate::base::format::{format_count, format_truncated_list};
use crate::base::paths::POST_INSTALL;
use crate::model::cluster::{Cluster, Platform};
use crate::model::kubernetes::addons::{Addon, Phase, RenderedAddons};
use crate::model::kubernetes::apis::{self, OLM_GROUP};
use crate::model::kubernetes::names::sanitize_file_name;
use crate::model::kubernetes::object::{KubernetesObject, ObjectId};
use crate::model::kubernetes::prerequisites::{ProvidedResources, UnmetPrerequisite};
use crate::model::kubernetes::target::TargetCluster;

const EXTRA_MANIFEST_PREFIX: &str = "openshift/99_extra-";
/// Leaves room in a file name for the prefix, a hash and a temporary suffix.
const MAX_STEM_LENGTH: usize = 160;

/// Defers each object that would block the bootstrap but can be created after the install. An
/// object that can never be created stays, and the linter rejects it.
pub(super) fn assign_phases(cluster: &Cluster, addons: &mut [Addon]) {
    let (post_install, bootstrap): (Vec<_>, Vec<_>) =
        addons.iter().partition(|addon| addon.is_post_install());
    let bootstrap = ProvidedResources::new(bootstrap.iter().map(|addon| &addon.object));
    let post_install = ProvidedResources::new(post_install.iter().map(|addon| &addon.object));
    let target = TargetCluster::from_cluster(cluster);
    let phases: Vec<_> = addons
        .iter()
        .map(|addon| match cluster.spec.platform {
            // Azure runs the installer, and accepts no manifests.
            Platform::Aro => Phase::PostInstall,
            Platform::BareMetal | Platform::Vsphere | Platform::Aws | Platform::Gcp => {
                addon.phase.unwrap_or_else(|| {
                    let is_deferred = must_defer(&addon.object, &bootstrap, &post_install, target);
                    if is_deferred { Phase::PostInstall } else { Phase::Bootstrap }
                })
            }
        })
        .collect();
    for (addon, phase) in addons.iter_mut().zip(phases) {
        addon.phase = Some(phase);
    }
}

fn must_defer(
    object: &KubernetesObject,
    bootstrap: &ProvidedResources,
    post_install: &ProvidedResources,
    target: TargetCluster,
) -> bool {
    let has_operators = bootstrap.installs_operators || post_install.installs_operators;
    match bootstrap.find_unmet_prerequisite(object, target) {
        None => false,
        Some(UnmetPrerequisite::Pods) => true,
        Some(UnmetPrerequisite::Definition) => {
            has_operators || post_install.find_definition(object).is_some()
        }
        Some(UnmetPrerequisite::Namespace) => {
            // Some operators create such a namespace, but none creates the one it is installed in.
            let may_be_created = has_operators
                && object.namespace().starts_with("openshift-")
                && object.group() != OLM_GROUP;
            may_be_created || post_install.has_namespace(object.namespace())
        }
    }
}

/// The path is unique to the object, and differs from every path of the installer.
pub(super) fn get_output_path(addon: &Addon) -> String {
    let id = addon.object.id();
    let stem = build_file_stem(id);
    if addon.is_post_install() {
        return format!("{POST_INSTALL}{stem}.yaml");
    }
    // Objects are created in order of file name, so prerequisites sort first.
    let rank = match id.kind {
        "Namespace" => 0,
        "CustomResourceDefinition" => 1,
        _ if apis::get_availability(id.group, id.kind, None).is_some() => 2,
        _ => 3,
    };
    format!("{EXTRA_MANIFEST_PREFIX}{rank}_{stem}.yaml")
}

/// Appends a hash if sanitizing or truncating could make two stems equal.
fn build_file_stem(id: ObjectId) -> String {
    let qualified_kind = format!("{}.{}", id.kind.to_lowercase(), id.group);
    let parts = [qualified_kind.trim_end_matches('.'), id.namespace, id.name];
    let nonempty_parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    let sanitized_parts: Vec<_> = nonempty_parts.iter().copied().map(sanitize_file_name).collect();
    let stem = sanitized_parts.join("_");
    if stem.len() <= MAX_STEM_LENGTH && sanitized_parts == nonempty_parts {
        return stem;
    }
    let hash = hex::encode(&Sha256::digest(parts.join("/"))[..6]);
    format!("{stem:.MAX_STEM_LENGTH$}_{hash}")
}

/// Adds the kustomization that `oc apply -k DIR/post-install` needs.
pub(super) fn add_kustomization(files: &mut FileSet) {
    let names: Vec<_> =
        files.iter().filter_map(|(path, _)| path.strip_prefix(POST_INSTALL)).collect();
    if !names.is_empty() {
        let api_version = "kustomize.config.k8s.io/v1beta1";
        let kustomization =
            json!({"apiVersion": api_version, "kind": "Kustomization", "resources": names});
        files.add_manifest(format!("{POST_INSTALL}kustomization.yaml"), &kustomization);
    }
}

/// Tells the user how to create the deferred objects, if there are any.
pub(crate) fn format_post_install_note(addons: &RenderedAddons) -> Option<String> {
    let objects = addons.list_objects(Phase::PostInstall);
    if objects.is_empty() {
        return None;
    }
    let mut note = format!(
        "when the cluster and its operators are ready, `oc apply -k DIR/post-install` creates {}: {}",
        format_count(objects.len(), "more object"),
        format_truncated_list(objects.iter().map(|object| object.id()))
    );
    if objects.iter().any(|object| is_infra_node(object)) {
        note += ". The install needs the routers on the infra nodes: `oc-upi wait` labels them; \
                 without it, also run that command as soon as all nodes have joined";
    }
    Some(note)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn distinct_objects_get_distinct_safe_file_stems() {
        let long_name = "n".repeat(250);
        let names = ["a:b", "a-b", "A-b", "a_b", "../a", &long_name, &format!("{long_name}x")];
        let stems: HashSet<_> = names
            .iter()
            .map(|name| ObjectId::new("g", "K", "", name))
            .chain([ObjectId::new("g", "K", "a", "b")])
            .map(build_file_stem)
            .collect();
        assert_eq!(stems.len(), names.len() + 1);
        assert!(stems.iter().all(|stem| !stem.contains('/') && stem.len() < 190));
    }
}

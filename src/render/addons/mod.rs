//! Renders add-ons: the user's manifests, node configuration, operators, mirror sets and patches.
//!
//! Each becomes an [`Addon`], is assigned to the bootstrap node or to `post-install/`, is patched,
//! and gets a file of its own. The inputs are values from `store::manifest_loader`.

mod base_manifests;
mod image_registry;
mod images;
mod machine_config;
mod manifest;
pub(crate) mod mirror_sets;
mod node_labels;
mod oc_mirror;
mod operator_checks;
pub(crate) mod operators;
mod patch;
mod placement;

use std::collections::{BTreeSet, HashMap};

pub(crate) use self::base_manifests::merge_addons;
pub(crate) use self::placement::format_post_install_note;
use crate::base::diagnostics::Report;
use crate::base::file_set::FileMode;
use crate::base::parallel::map_small_items;
use crate::base::yaml;
use crate::model::cluster::Cluster;
use crate::model::kubernetes::addons::{Addon, AddonDefaults, AddonInputs, RenderedAddons};

/// Renders `openshift/99_extra-*` and `post-install/`.
pub(crate) fn render_addon_files(
    cluster: &Cluster,
    inputs: AddonInputs,
    defaults: AddonDefaults,
    report: &mut Report,
) -> RenderedAddons {
    patch::check_patch_targets(cluster, report);
    let addons = collect_addons(cluster, inputs, defaults, report);
    let texts = map_small_items(&addons, |addon| yaml::to_string(addon.object.value()));
    let mut rendered = RenderedAddons::default();
    for (addon, text) in addons.into_iter().zip(texts) {
        let path = placement::get_output_path(&addon);
        rendered.files.add(&path, FileMode::Private, text);

        rendered.addons.push((path, addon));
    }
    placement::add_kustomization(&mut rendered.files);
    rendered
}

/// The fully qualified images that the user's `manifests` refer to once they are patched.
pub(crate) fn list_referenced_images(
    cluster: &Cluster,
    mut manifests: Vec<Addon>,
    report: &mut Report,
) -> BTreeSet<String> {
    placement::assign_phases(cluster, &mut manifests);
    patch::patch_addons(cluster, &mut manifests, report);
    manifests
        .iter()
        .flat_map(|addon| images::find_referenced_images(&addon.object, cluster))
        .map(|(image, _)| image.to_string())
        .collect()
}

fn collect_addons(
    cluster: &Cluster,
    inputs: AddonInputs,
    defaults: AddonDefaults,
    report: &mut Report,
) -> Vec<Addon> {
    let AddonInputs { manifests: mut addons, oc_mirror_resources, node_contents } = inputs;
    let user_manifest_count = addons.len();
    addons.extend(oc_mirror::import_oc_mirror_resources(cluster, oc_mirror_resources, report));
    addons.extend(machine_config::render_machine_configs(
        cluster,
        &node_contents,
        defaults,
        report,
    ));
    addons.extend(operators::render_operators(cluster, &addons, report));
    addons.extend(image_registry::render_image_registry(cluster, report));
    addons.extend(node_labels::render_node_labels(cluster, &addons, report));
    placement::assign_phases(cluster, &mut addons);
    patch::patch_addons(cluster, &mut addons, report);

    // Mirror sets depend on the patched images, and can be patched themselves.
    let user_manifests = &addons[..user_manifest_count];
    let mut sets = mirror_sets::render_mirror_sets(cluster, user_manifests, &addons, report);
    placement::assign_phases(cluster, &mut sets);
    patch::patch_addons(cluster, &mut sets, report);
    addons.extend(sets);
    remove_identical_duplicates(addons)
}

/// Two sources often contain the same Namespace. Only duplicates that differ are a conflict.
fn remove_identical_duplicates(addons: Vec<Addon>) -> Vec<Addon> {
    let mut first_index_by_id = HashMap::new();
    let mut duplicate_indexes = BTreeSet::new();
    for (index, addon) in addons.iter().enumerate() {
        let first_index = *first_index_by_id.entry(addon.object.id()).or_insert(index);
        if first_index != index && addons[first_index].object.value() == addon.object.value() {
            duplicate_indexes.insert(index);
        }
    }
    let indexed = addons.into_iter().enumerate();
    indexed
        .filter(|(index, _)| !duplicate_indexes.contains(index))
        .map(|(_, addon)| addon)
        .collect()
}

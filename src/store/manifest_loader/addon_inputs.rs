//! Reads everything that the add-ons of a cluster file refer to.

use std::collections::BTreeMap;

use super::entry::EntryReader;
use super::variables::TemplateVariables;
use crate::base::diagnostics::Report;
use crate::base::yaml::Field;
use crate::model::cluster::{Cluster, TextInput};
use crate::model::install_plan::node_files::read_node_contents;
use crate::model::kubernetes::addons::{Addon, AddonInputs, NodeContents, Phase};
use crate::model::kubernetes::object::KubernetesObject;
use crate::model::kubernetes::prerequisites::ProvidedResources;

/// Runs each template, Kustomize directory and Butane file once.
pub(crate) fn load_addon_inputs(cluster: &Cluster, report: &mut Report) -> AddonInputs {
    AddonInputs {
        manifests: load_user_manifests(cluster, report),
        oc_mirror_resources: load_oc_mirror_resources(cluster, report),
        node_contents: load_node_contents(cluster, report),
    }
}

/// Reads the entries of `manifests:`.
pub(crate) fn load_user_manifests(cluster: &Cluster, report: &mut Report) -> Vec<Addon> {
    let entries = &cluster.spec.content.manifests;
    if entries.is_empty() {
        return Vec::new();
    }
    let shared_variables = TemplateVariables::from_cluster(cluster, report);
    let mut addons = Vec::new();
    let mut default_namespaces = Vec::new();
    for (entry, field) in entries.iter().zip(cluster.get_field("manifests").iter_items()) {
        let options = entry.options();
        let variables =
            shared_variables.with_overrides(cluster, &field.get_child("variables"), report);
        let reader = EntryReader { cluster, field: &field, options, variables: Some(&variables) };
        let phase = options.and_then(|options| options.post_install).map(|is_post_install| {
            if is_post_install { Phase::PostInstall } else { Phase::Bootstrap }
        });
        for addon in reader.read_addons(entry.path(), report) {
            addons.push(Addon { phase, ..addon });
            default_namespaces.push(options.and_then(|options| options.namespace.as_deref()));
        }
    }
    apply_default_namespaces(&mut addons, default_namespaces);
    addons
}

/// Runs after all entries are read, because one entry may define the scope of another's kinds.
fn apply_default_namespaces(addons: &mut [Addon], mut default_namespaces: Vec<Option<&str>>) {
    let provided = ProvidedResources::new(addons.iter().map(|addon| &addon.object));
    for (addon, namespace) in addons.iter().zip(&mut default_namespaces) {
        namespace.take_if(|_| !needs_namespace(&addon.object, &provided));
    }
    for (addon, namespace) in addons.iter_mut().zip(default_namespaces) {
        if let Some(namespace) = namespace {
            addon.object.document.value["metadata"]["namespace"] = namespace.into();
        }
    }
}

fn needs_namespace(object: &KubernetesObject, provided: &ProvidedResources) -> bool {
    let namespace = &object.value()["metadata"]["namespace"];
    !object.name().is_empty()
        && (namespace.is_null() || namespace == "")
        && provided.is_namespaced(object) != Some(false)
}

fn load_oc_mirror_resources(cluster: &Cluster, report: &mut Report) -> Vec<KubernetesObject> {
    let Some(directory) = &cluster.spec.content.oc_mirror_resources else { return Vec::new() };
    let field = cluster.get_field("ocMirrorResources");
    let reader = EntryReader { cluster, field: &field, options: None, variables: None };
    reader.read_addons(directory, report).into_iter().map(|addon| addon.object).collect()
}

fn load_node_contents(cluster: &Cluster, report: &mut Report) -> BTreeMap<String, NodeContents> {
    let mut contents_by_path = BTreeMap::new();
    for (input, field) in list_node_inputs(cluster) {
        if let TextInput::External(source) = input
            && let Some(contents) = read_node_contents(cluster, source, &field, report)
        {
            contents_by_path.insert(field.path.to_string(), contents);
        }
    }
    contents_by_path
}

/// The `contents` of every file, unit and drop-in under `machineConfigs:`.
fn list_node_inputs(cluster: &Cluster) -> Vec<(&TextInput, Field<'_>)> {
    let mut inputs = Vec::new();
    let configs = &cluster.spec.content.machine_configs;
    for (config, field) in configs.iter().zip(cluster.get_field("machineConfigs").iter_items()) {
        for (file, field) in config.files.iter().zip(field.get_child("files").iter_items()) {
            inputs.push((&file.contents, field.get_child("contents")));
        }
        for (unit, field) in config.units.iter().zip(field.get_child("units").iter_items()) {
            inputs.extend(unit.contents.iter().map(|input| (input, field.get_child("contents"))));
            for (dropin, field) in unit.dropins.iter().zip(field.get_child("dropins").iter_items())
            {
                inputs.push((&dropin.contents, field.get_child("contents")));
            }
        }
    }
    inputs
}

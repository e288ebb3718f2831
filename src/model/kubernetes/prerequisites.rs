//! The definition, namespace and pods that must exist before an object can be created.

use std::collections::{HashMap, HashSet};

use super::apis::{self, ApiAvailability, OLM_GROUP, OLM_V1_GROUP};
use super::object::KubernetesObject;
use super::target::TargetCluster;
use crate::base::yaml::{as_list, as_text};

/// Why the bootstrap node cannot create an object immediately.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnmetPrerequisite {
    /// Neither the release nor the manifests define its kind.
    Definition,
    /// Neither the release nor the manifests create its namespace.
    Namespace,
    /// Pods of the cluster serve its API or one of its webhooks.
    Pods,
}

/// The CustomResourceDefinitions, namespaces and webhooks among some objects.
#[derive(Default)]
pub(crate) struct ProvidedResources<'a> {
    /// By group and kind.
    definitions: HashMap<(&'a str, &'a str), &'a KubernetesObject>,
    namespaces: HashSet<&'a str>,
    /// API groups with an admission webhook whose failure rejects the request.
    webhook_groups: HashSet<&'a str>,
    /// Whether operators get installed, which add further definitions and namespaces.
    pub installs_operators: bool,
}

impl<'a> ProvidedResources<'a> {
    pub(crate) fn new(objects: impl IntoIterator<Item = &'a KubernetesObject>) -> Self {
        let mut provided = Self::default();
        for object in objects {
            provided.insert_object(object);
        }
        provided
    }

    fn insert_object(&mut self, object: &'a KubernetesObject) {
        match (object.group(), object.kind()) {
            ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                let spec = object.spec();
                let group_kind = (as_text(&spec["group"]), as_text(&spec["names"]["kind"]));
                self.definitions.insert(group_kind, object);
            }
            ("", "Namespace") | ("project.openshift.io", "Project" | "ProjectRequest") => {
                self.namespaces.insert(object.name());
            }
            (OLM_GROUP, "Subscription") | (OLM_V1_GROUP, "ClusterExtension") => {
                self.installs_operators = true;
            }
            ("admissionregistration.k8s.io", _) => {
                let groups = as_list(&object.value()["webhooks"])
                    .iter()
                    .filter(|webhook| webhook["failurePolicy"] != "Ignore")
                    .flat_map(|webhook| as_list(&webhook["rules"]))
                    .flat_map(|rule| as_list(&rule["apiGroups"]));
                self.webhook_groups.extend(groups.map(as_text));
            }
            _ => {}
        }
    }

    pub(crate) fn find_definition(
        &self,
        object: &KubernetesObject,
    ) -> Option<&'a KubernetesObject> {
        self.definitions.get(&(object.group(), object.kind())).copied()
    }

    pub(crate) fn has_namespace(&self, name: &str) -> bool {
        self.namespaces.contains(name)
    }

    /// `None` if neither the release nor these objects define the kind of `object`.
    pub(crate) fn is_namespaced(&self, object: &KubernetesObject) -> Option<bool> {
        match self.find_definition(object) {
            Some(definition) => Some(definition.spec()["scope"] != "Cluster"),
            None => apis::is_namespaced(object.group(), object.kind()),
        }
    }

    pub(crate) fn find_unmet_prerequisite(
        &self,
        object: &KubernetesObject,
        target: TargetCluster,
    ) -> Option<UnmetPrerequisite> {
        let definition = self.find_definition(object);
        let availability = apis::get_availability(object.group(), object.kind(), target.release);
        if definition.is_none() && availability.is_none() {
            return Some(UnmetPrerequisite::Definition);
        }
        let namespace = object.namespace();
        if !namespace.is_empty()
            && self.is_namespaced(object) != Some(false)
            && !self.has_namespace(namespace)
            && apis::is_release_namespace(namespace, target.release) != Some(true)
        {
            return Some(UnmetPrerequisite::Namespace);
        }
        let needs_pods = match definition {
            Some(definition) => {
                self.webhook_groups.contains(object.group())
                    || definition.spec()["conversion"]["strategy"] == "Webhook"
            }
            None => {
                availability == Some(ApiAvailability::PostInstall) && target.bootstraps_in_place()
            }
        };
        needs_pods.then_some(UnmetPrerequisite::Pods)
    }
}

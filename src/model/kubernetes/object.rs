//! A Kubernetes object, and the mapping of its fields to the user's source file.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use super::apis;
use crate::base::yaml::{Document, Field, Location, SourceFile, as_text};
use crate::model::ignition::machine_config;

/// What produced the text that an object was parsed from.
#[derive(Clone)]
pub(crate) enum ObjectOrigin {
    UserFile,
    /// A program such as Kustomize, from the file with this name.
    ToolOutput(String),
    /// This template. The slice has the template's line number for each output line.
    Template(Arc<SourceFile>, Arc<[usize]>),
}

impl ObjectOrigin {
    /// Maps a location in the parsed text to the user's source file.
    pub(crate) fn map_location(&self, location: Location) -> Location {
        let mut mapped = match self {
            Self::UserFile => return location,
            Self::ToolOutput(file_name) => Location::from_file(file_name),
            Self::Template(template, line_numbers) => {
                let excerpt = location.get_excerpt();
                let line_number = excerpt.and_then(|excerpt| line_numbers.get(excerpt.line - 1));
                let line_number = line_number.or(line_numbers.last()).copied().unwrap_or(1);
                Location::from_line(template.clone(), line_number)
            }
        };
        mapped.path = location.path;
        mapped
    }
}

#[derive(Clone)]
pub(crate) struct KubernetesObject {
    pub document: Document,
    pub origin: ObjectOrigin,
}

/// The identity of an object in the API server.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ObjectId<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> ObjectId<'a> {
    /// Drops the namespace of a cluster-scoped kind, as the API server does.
    pub(crate) fn new(group: &'a str, kind: &'a str, namespace: &'a str, name: &'a str) -> Self {
        let is_cluster_scoped = apis::is_namespaced(group, kind) == Some(false);
        Self { group, kind, namespace: if is_cluster_scoped { "" } else { namespace }, name }
    }
}

/// `Deployment web/nginx`.
impl fmt::Display for ObjectId<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        let label = format!("{} {}{separator}{}", self.kind, self.namespace, self.name);
        formatter.write_str(label.trim())
    }
}

impl KubernetesObject {
    pub(crate) fn value(&self) -> &Value {
        &self.document.value
    }

    pub(crate) fn get_field(&self, path: &str) -> Field<'_> {
        self.document.get_field(path)
    }

    pub(crate) fn api_version(&self) -> &str {
        as_text(&self.value()["apiVersion"])
    }

    /// `apps`, or `""` for the core group.
    pub(crate) fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub(crate) fn version(&self) -> &str {
        self.api_version().rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn kind(&self) -> &str {
        as_text(&self.value()["kind"])
    }

    pub(crate) fn is_kind(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }

    pub(crate) fn has_type(&self) -> bool {
        !self.kind().is_empty() && !self.api_version().is_empty()
    }

    pub(crate) fn name(&self) -> &str {
        as_text(&self.value()["metadata"]["name"])
    }

    pub(crate) fn namespace(&self) -> &str {
        as_text(&self.value()["metadata"]["namespace"])
    }

    pub(crate) fn spec(&self) -> &Value {
        &self.value()["spec"]
    }

    pub(crate) fn id(&self) -> ObjectId<'_> {
        ObjectId::new(self.group(), self.kind(), self.namespace(), self.name())
    }

    /// The location of the object's name in the user's source file.
    pub(crate) fn locate_name(&self) -> Location {
        self.origin.map_location(self.get_field("metadata.name").location())
    }

    /// `FILE:LINE` of the object's name, for a message about another object.
    pub(crate) fn format_location(&self) -> String {
        let location = self.locate_name();
        match location.get_excerpt() {
            Some(excerpt) => format!("{}:{}", location.source.name, excerpt.line),
            None => location.source.name.clone(),
        }
    }

    /// The pod's metadata and spec, if this is a Pod or a workload.
    pub(crate) fn get_pod_template(&self) -> Option<Field<'_>> {
        let path = match (self.group(), self.kind()) {
            ("", "Pod") => "",
            ("batch", "CronJob") => "spec.jobTemplate.spec.template",
            ("", "ReplicationController")
            | ("apps" | "extensions", "Deployment" | "DaemonSet" | "ReplicaSet")
            | ("apps", "StatefulSet")
            | ("apps.openshift.io", "DeploymentConfig")
            | ("batch", "Job") => "spec.template",
            _ => return None,
        };
        Some(self.get_field(path))
    }
}

pub(crate) fn is_machine_config(object: &KubernetesObject) -> bool {
    object.is_kind(machine_config::API_GROUP, "MachineConfig")
}

/// The init, regular and ephemeral containers of `pod`.
pub(crate) fn list_containers<'a>(pod: &Field<'a>) -> Vec<Field<'a>> {
    let spec = pod.get_child("spec");
    ["initContainers", "containers", "ephemeralContainers"]
        .into_iter()
        .filter(|key| spec.value[key].is_array())
        .flat_map(|key| spec.get_child(key).iter_items())
        .collect()
}

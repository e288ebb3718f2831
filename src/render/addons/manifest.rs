//! Constructors for generated objects.

use serde_json::{Value, json};

use crate::base::yaml::{self, Field};
use crate::model::cluster::Cluster;
use crate::model::kubernetes::addons::Addon;
use crate::model::kubernetes::object::{KubernetesObject, ObjectOrigin};

/// Wraps `value` so that findings about it point at `field` of cluster.yaml.
pub(super) fn create_addon(cluster: &Cluster, field: &Field, value: Value) -> Addon {
    let mut document = cluster.document.with_value(value);
    document.record_origin("", field.path.clone());
    Addon::new(KubernetesObject { document, origin: ObjectOrigin::UserFile })
}

/// `namespace` is empty for a cluster-scoped object. Entries that are `null` are omitted.
pub(super) fn build_manifest(
    api_version: &str,
    kind: &str,
    namespace: &str,
    name: &str,
    spec: Value,
) -> Value {
    let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
    let metadata = json!({"name": name, "namespace": namespace});
    yaml::remove_nulls(
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}),
    )
}

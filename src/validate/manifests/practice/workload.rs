//! Reads the fields that workload kinds have in common.

use crate::base::yaml::Field;
use crate::model::kubernetes::object::KubernetesObject;

/// `spec.replicas` with its default, for the kinds that have it.
pub(super) fn get_replica_count(object: &KubernetesObject) -> Option<i64> {
    let default = match object.kind() {
        "Deployment" | "StatefulSet" | "ReplicaSet" | "ReplicationController" => 1,
        "DeploymentConfig" => 0,
        _ => return None,
    };
    Some(object.spec()["replicas"].as_i64().unwrap_or(default))
}

/// The selector of a workload, for the kinds whose selector KubeLinter checks.
pub(super) fn get_selector(object: &KubernetesObject) -> Option<Field<'_>> {
    match object.kind() {
        "Pod" | "ReplicationController" => None,
        "CronJob" => Some(object.get_field("spec.jobTemplate.spec.selector")),
        _ => Some(object.get_field("spec.selector")),
    }
}

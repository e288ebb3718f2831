//! KubeLinter's default checks, under its names and with its verdicts.
//!
//! A finding is a warning, unless the API server would reject the object.

mod container;
mod disruption_budget;
mod object_index;
mod pod;
mod selector;
mod service;
mod workload;

pub(super) use object_index::ObjectIndex;

use crate::base::diagnostics::{Report, Rule};
use crate::model::kubernetes::object::{KubernetesObject, list_containers};

pub(super) fn check_best_practices<'a>(
    object: &'a KubernetesObject,
    index: &ObjectIndex<'a>,
    report: &mut Report,
) {
    pod::check_api_group(object, report);
    if object.is_kind("", "Service") {
        service::check_service(object, index, report);
    } else if object.is_kind("policy", "PodDisruptionBudget") && object.version() == "v1" {
        disruption_budget::check_disruption_budget(object, index, report);
    } else if let Some(pod) = object.get_pod_template().filter(|_| object.group() != "extensions") {
        let containers = list_containers(&pod);
        for container in &containers {
            container::check_container(container, &pod, report);
        }
        pod::check_pod(object, &pod, &containers, report);
        pod::check_service_account(object, &pod, index, report);
    }
}

/// Whether an annotation of `object` disables `rule`.
pub(super) fn is_ignored(object: &KubernetesObject, rule: &Rule) -> bool {
    let annotations = object.value()["metadata"]["annotations"].as_object();
    annotations.into_iter().flat_map(|annotations| annotations.keys()).any(|key| {
        key == "kube-linter.io/ignore-all"
            || key.strip_prefix("ignore-check.kube-linter.io/") == Some(rule.name)
    })
}

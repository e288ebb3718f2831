//! An index of the objects that Services, pods and disruption budgets refer to.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use super::selector::{LabelIndex, LabelSelector};
use super::workload::{get_replica_count, get_selector};
use crate::base::yaml::{Field, as_text};
use crate::model::kubernetes::object::KubernetesObject;

/// Every key is or starts with a namespace.
#[derive(Default)]
pub(crate) struct ObjectIndex<'a> {
    /// By the labels of the pod template.
    pods: HashMap<&'a str, LabelIndex<'a, ()>>,
    /// By the labels of the selector, which KubeLinter matches disruption budgets against.
    workloads: HashMap<&'a str, LabelIndex<'a, &'a KubernetesObject>>,
    service_accounts: HashSet<(&'a str, &'a str)>,
    /// The minimum replica count that an autoscaler sets for the workload of this name.
    min_replicas: HashMap<(&'a str, &'a str), i64>,
    /// Many Services may share a selector whose labels are all common, and so slow to look up.
    selector_cache: Mutex<HashMap<(&'a str, LabelSelector<'a>), bool>>,
}

impl<'a> ObjectIndex<'a> {
    pub(crate) fn new(objects: impl IntoIterator<Item = &'a KubernetesObject>) -> Self {
        let mut index = Self::default();
        for object in objects {
            index.insert_object(object);
        }
        index
    }

    fn insert_object(&mut self, object: &'a KubernetesObject) {
        if let Some(pod) = object.get_pod_template() {
            return self.insert_workload(object, &pod);
        }
        let spec = object.spec();
        let scale_target = (object.namespace(), as_text(&spec["scaleTargetRef"]["name"]));
        match (object.group(), object.kind()) {
            ("", "ServiceAccount") => {
                self.service_accounts.insert((object.namespace(), object.name()));
            }
            ("autoscaling", "HorizontalPodAutoscaler") => {
                self.min_replicas.insert(scale_target, spec["minReplicas"].as_i64().unwrap_or(1));
            }
            ("keda.sh", "ScaledObject") => {
                let replica_count = spec["minReplicaCount"].as_i64().unwrap_or(1).max(1);
                self.min_replicas.insert(scale_target, replica_count);
            }
            _ => {}
        }
    }

    fn insert_workload(&mut self, workload: &'a KubernetesObject, pod: &Field<'a>) {
        let namespace = workload.namespace();
        self.pods.entry(namespace).or_default().insert(&pod.value["metadata"]["labels"], ());
        if let Some(selector) = get_selector(workload).filter(|_| workload.group() != "extensions")
        {
            let labels = match workload.kind() {
                "DeploymentConfig" => selector.value,
                _ => &selector.value["matchLabels"],
            };
            self.workloads.entry(namespace).or_default().insert(labels, workload);
        }
    }

    pub(super) fn has_pods(&self, namespace: &'a str, selector: LabelSelector<'a>) -> bool {
        let mut cache = self.selector_cache.lock().unwrap_or_else(PoisonError::into_inner);
        *cache.entry((namespace, selector)).or_insert_with_key(|(_, selector)| {
            let pods = self.pods.get(namespace);
            pods.is_some_and(|pods| pods.find_matches(selector).next().is_some())
        })
    }

    pub(super) fn has_service_account(&self, namespace: &str, name: &str) -> bool {
        self.service_accounts.contains(&(namespace, name))
    }

    pub(super) fn find_workloads(
        &self,
        namespace: &str,
        selector: &LabelSelector<'a>,
    ) -> Vec<&'a KubernetesObject> {
        let workloads = self.workloads.get(namespace).into_iter();
        workloads.flat_map(|workloads| workloads.find_matches(selector)).copied().collect()
    }

    /// As in KubeLinter, an autoscaler's minimum replaces only the default count of 1.
    pub(super) fn get_min_replica_count(&self, workload: &KubernetesObject) -> i64 {
        match get_replica_count(workload).unwrap_or(0) {
            1 => self
                .min_replicas
                .get(&(workload.namespace(), workload.name()))
                .copied()
                .unwrap_or(1),
            replica_count => replica_count,
        }
    }
}

//! Checks on a workload and its pod as a whole.

use serde_json::Value;

use super::object_index::ObjectIndex;
use super::selector::LabelSelector;
use super::workload::{get_replica_count, get_selector};
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::yaml::{Field, as_list, as_text};
use crate::model::kubernetes::object::KubernetesObject;

rules! {
    DEPRECATED_ACCOUNT_FIELD = "deprecated-service-account-field": "A pod sets its service account with `serviceAccount`, not `serviceAccountName`.";
    MISSING_ACCOUNT = "non-existent-service-account": "A pod runs as a service account that is not among the manifests.";
    DOCKER_SOCK = "docker-sock": "A container mounts the Docker socket, and so controls its node.";
    HOST_MOUNTS = "sensitive-host-mounts": "A container mounts one of the node's system directories.";
    HOST_IPC = "host-ipc": "A pod shares the node's IPC namespace.";
    HOST_NETWORK = "host-network": "A pod shares the node's network namespace.";
    HOST_PID = "host-pid": "A pod shares the node's process namespace.";
    JOB_TTL = "job-ttl-seconds-after-finished": "A Job is never cleaned up, or a CronJob's jobs have a time to live that conflicts with its history limits.";
    SELECTOR = "mismatching-selector": "A workload's selector does not match its pod template.";
    ANTI_AFFINITY = "no-anti-affinity": "No anti-affinity rule spreads a workload's replicas across nodes.";
    EXTENSIONS = "no-extensions-v1beta": "An object uses the `extensions/v1beta` API, which Kubernetes has removed.";
    SYSCTLS = "unsafe-sysctls": "A pod sets a kernel parameter that can affect other pods on its node.";
}

const SYSTEM_DIRECTORIES: [&str; 8] =
    ["/", "/boot", "/dev", "/etc", "/lib", "/proc", "/sys", "/usr"];
const UNSAFE_SYSCTLS: [&str; 5] = ["kernel.msg", "kernel.sem", "kernel.shm", "fs.mqueue.", "net."];

pub(super) fn check_api_group(object: &KubernetesObject, report: &mut Report) {
    if object.group() == "extensions" && object.version().starts_with("v1beta") {
        let message = format!("{} is no longer part of Kubernetes", object.api_version());
        let help = "use apps/v1 for workloads, and networking.k8s.io/v1 for the rest";
        report.add_warning(&EXTENSIONS, object.get_field("apiVersion"), message, help);
    }
}

pub(super) fn check_pod(
    object: &KubernetesObject,
    pod: &Field,
    containers: &[Field],
    report: &mut Report,
) {
    let spec = pod.get_child("spec");
    check_service_account_field(&spec, report);
    check_host_mounts(&spec, containers, report);
    check_host_namespaces(&spec, report);
    check_job_ttl(object, report);
    check_selector(object, pod, report);
    check_anti_affinity(object, pod, report);
    check_sysctls(&spec, report);
}

fn check_service_account_field(spec: &Field, report: &mut Report) {
    let account = as_text(&spec.value["serviceAccount"]);
    if !account.is_empty() && spec.value["serviceAccountName"] != account {
        let message = format!("the deprecated field serviceAccount is set to {account:?}");
        let help = "use only serviceAccountName";
        report.add_warning(
            &DEPRECATED_ACCOUNT_FIELD,
            spec.get_child("serviceAccount"),
            message,
            help,
        );
    }
}

pub(super) fn check_service_account(
    object: &KubernetesObject,
    pod: &Field,
    index: &ObjectIndex,
    report: &mut Report,
) {
    let spec = &pod.value["spec"];
    let keys = ["serviceAccountName", "serviceAccount"];
    let Some(key) = keys.into_iter().find(|key| !as_text(&spec[key]).is_empty()) else { return };
    let name = as_text(&spec[key]);
    if name != "default" && !index.has_service_account(object.namespace(), name) {
        let message = format!("no manifest defines the service account {name:?} in this namespace");
        let help = "add the ServiceAccount, or correct the name";
        report.add_warning(&MISSING_ACCOUNT, pod.get_child("spec").get_child(key), message, help);
    }
}

fn check_host_mounts(spec: &Field, containers: &[Field], report: &mut Report) {
    for (index, volume) in as_list(&spec.value["volumes"]).iter().enumerate() {
        let path = as_text(&volume["hostPath"]["path"]);
        let rule = match path {
            _ if path.ends_with("docker.sock") => &DOCKER_SOCK,
            _ if SYSTEM_DIRECTORIES.contains(&path) => &HOST_MOUNTS,
            _ => continue,
        };
        for container in containers {
            let mounts = as_list(&container.value["volumeMounts"]).iter();
            for _ in mounts.filter(|mount| mount["name"] == volume["name"]) {
                let name = as_text(&container.value["name"]);
                let message = format!("container {name:?} mounts the node's {path}");
                let help = "remove the volume, or mount only the file that is needed";
                let field = spec.get_field(&format!("volumes[{index}].hostPath.path"));
                report.add_warning(rule, field, message, help);
            }
        }
    }
}

fn check_host_namespaces(spec: &Field, report: &mut Report) {
    let namespace_settings = [
        (&HOST_IPC, "hostIPC", "IPC"),
        (&HOST_NETWORK, "hostNetwork", "network"),
        (&HOST_PID, "hostPID", "process"),
    ];
    for (rule, key, namespace_type) in
        namespace_settings.into_iter().filter(|(_, key, _)| spec.value[key] == true)
    {
        let message = format!("the pod shares the node's {namespace_type} namespace");
        report.add_warning(rule, spec.get_child(key), message, format!("remove `{key}`"));
    }
}

fn check_job_ttl(object: &KubernetesObject, report: &mut Report) {
    let (path, is_ttl_expected, message, help) = match (object.api_version(), object.kind()) {
        ("batch/v1", "Job") => (
            "spec.ttlSecondsAfterFinished",
            true,
            "the Job and its pods are never deleted after it finishes",
            "set ttlSecondsAfterFinished",
        ),
        ("batch/v1", "CronJob") => (
            "spec.jobTemplate.spec.ttlSecondsAfterFinished",
            false,
            "the jobs' time to live may delete namespace_type the CronJob's history limits would keep",
            "remove ttlSecondsAfterFinished, and set the history limits instead",
        ),
        _ => return,
    };
    if object.get_field(path).is_set() != is_ttl_expected {
        report.add_warning(&JOB_TTL, object.get_field(path), message, help);
    }
}

fn check_selector(object: &KubernetesObject, pod: &Field, report: &mut Report) {
    let Some(field) = get_selector(object) else { return };
    let parsed = match object.kind() {
        "DeploymentConfig" => LabelSelector::from_labels(field.value),
        _ => LabelSelector::new(field.value),
    };
    // Other APIs default a missing selector to the pod's labels.
    let is_defaulted = object.api_version() != "apps/v1";
    let (severity, message) = match parsed {
        Some(selector) if selector.is_empty() && object.group() == "batch" => return,
        Some(selector) if selector.is_empty() => {
            (Severity::error_if(!is_defaulted), "the workload has no selector")
        }
        Some(selector) if selector.matches(&pod.value["metadata"]["labels"]) => return,
        Some(_) => (Severity::Error, "the selector does not match the labels of the pod template"),
        None => (Severity::Error, "the selector is malformed"),
    };
    let help = "give the selector and the pod template the same labels";
    report.add_finding(severity, &SELECTOR, field, message, help);
}

fn check_anti_affinity(object: &KubernetesObject, pod: &Field, report: &mut Report) {
    let Some(replicas) = get_replica_count(object).filter(|replicas| *replicas >= 2) else {
        return;
    };
    let help = "add a podAntiAffinity term that selects the pod's labels, with the \
                topologyKey kubernetes.io/hostname";
    let rules = pod.get_field("spec.affinity.podAntiAffinity");
    let preferred = rules.get_child("preferredDuringSchedulingIgnoredDuringExecution").iter_items();
    let required = rules.get_child("requiredDuringSchedulingIgnoredDuringExecution").iter_items();
    let terms: Vec<_> =
        preferred.map(|term| term.get_child("podAffinityTerm")).chain(required).collect();
    if terms.is_empty() {
        let message = format!("all {replicas} replicas may be scheduled on one node");
        report.add_warning(&ANTI_AFFINITY, object.get_field("spec.replicas"), message, help);
    }
    let labels = &pod.value["metadata"]["labels"];
    let violations =
        terms.iter().map(|term| Some((term, find_term_violation(term.value, object, labels)?)));
    // One valid term is sufficient.
    for (term, violation) in violations.collect::<Option<Vec<_>>>().unwrap_or_default() {
        report.add_warning(
            &ANTI_AFFINITY,
            term,
            format!("the anti-affinity term {violation}"),
            help,
        );
    }
}

fn find_term_violation(
    term: &Value,
    object: &KubernetesObject,
    labels: &Value,
) -> Option<&'static str> {
    let namespaces = as_list(&term["namespaces"]);
    let selector = Some(&term["labelSelector"]).filter(|selector| !selector.is_null());
    if !namespaces.is_empty() && !namespaces.iter().any(|name| name == object.namespace()) {
        Some("omits the pod's namespace")
    } else if term["topologyKey"] != "kubernetes.io/hostname" {
        Some("does not spread the pods by node")
    } else if !selector
        .and_then(LabelSelector::new)
        .is_some_and(|selector| selector.matches(labels))
    {
        Some("does not select the pod's labels")
    } else {
        None
    }
}

fn check_sysctls(spec: &Field, report: &mut Report) {
    for (index, sysctl) in as_list(&spec.value["securityContext"]["sysctls"]).iter().enumerate() {
        let name = as_text(&sysctl["name"]);
        if UNSAFE_SYSCTLS.iter().any(|prefix| name.starts_with(prefix)) {
            let field = spec.get_field(&format!("securityContext.sysctls[{index}].name"));
            let help = "remove it, or tune the nodes that need it with a Tuned profile";
            report.add_warning(&SYSCTLS, field, format!("the pod sets the sysctl {name}"), help);
        }
    }
}

//! API versions that Kubernetes has removed.
//!
//! Source: `APILifecycleRemoved` in kubernetes/api from 890820cc5 (v0.19.0) to 34b5cc4a2 (v0.37.0),
//! and in the apiextensions-apiserver and kube-aggregator vendored in
//! openshift/machine-config-operator 797edb937. OpenShift 4.N has Kubernetes 1.(N+13) from 4.3 on,
//! 5.0 has 1.36 and 5.1 has 1.37, according to that operator's `go.mod` on each release branch.

use crate::model::release::{Release, ReleaseRange};

struct RemovedApi {
    /// `GROUP/VERSION`.
    api_version: &'static str,
    /// Empty for all kinds.
    kinds: &'static [&'static str],
    /// The releases that no longer serve it.
    removed_in: ReleaseRange,
    /// `None` if the kind no longer exists.
    successor: Option<&'static str>,
}

const fn define_removal(
    api_version: &'static str,
    kinds: &'static [&'static str],
    (major, minor): (u32, u32),
    successor: &'static str,
) -> RemovedApi {
    let successor = if successor.is_empty() { None } else { Some(successor) };
    RemovedApi { api_version, kinds, removed_in: ReleaseRange::since(major, minor), successor }
}

/// The first matching row applies. OpenShift served the workload APIs that Kubernetes 1.16 removed
/// for one more release.
#[rustfmt::skip]
const REMOVED_APIS: &[RemovedApi] = &[
    define_removal("extensions/v1beta1", &["NetworkPolicy"], (4, 4), "networking.k8s.io/v1"),
    define_removal("extensions/v1beta1", &["PodSecurityPolicy"], (4, 4), "policy/v1beta1"),
    define_removal("extensions/v1beta1", &["DaemonSet", "Deployment", "ReplicaSet"], (4, 4), "apps/v1"),
    define_removal("apps/v1beta1", &[], (4, 4), "apps/v1"),
    define_removal("apps/v1beta2", &[], (4, 4), "apps/v1"),
    define_removal("admissionregistration.k8s.io/v1beta1",
        &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"],
        (4, 9), "admissionregistration.k8s.io/v1"),
    define_removal("apiextensions.k8s.io/v1beta1", &[], (4, 9), "apiextensions.k8s.io/v1"),
    define_removal("apiregistration.k8s.io/v1beta1", &[], (4, 9), "apiregistration.k8s.io/v1"),
    define_removal("certificates.k8s.io/v1beta1", &["CertificateSigningRequest"], (4, 9), "certificates.k8s.io/v1"),
    define_removal("coordination.k8s.io/v1beta1", &["Lease"], (4, 9), "coordination.k8s.io/v1"),
    define_removal("extensions/v1beta1", &["Ingress"], (4, 9), "networking.k8s.io/v1"),
    define_removal("networking.k8s.io/v1beta1", &["Ingress", "IngressClass"], (4, 9), "networking.k8s.io/v1"),
    define_removal("rbac.authorization.k8s.io/v1beta1", &[], (4, 9), "rbac.authorization.k8s.io/v1"),
    define_removal("scheduling.k8s.io/v1beta1", &["PriorityClass"], (4, 9), "scheduling.k8s.io/v1"),
    define_removal("storage.k8s.io/v1beta1", &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment"],
        (4, 9), "storage.k8s.io/v1"),
    define_removal("autoscaling/v2beta1", &[], (4, 12), "autoscaling/v2"),
    define_removal("batch/v1beta1", &[], (4, 12), "batch/v1"),
    define_removal("discovery.k8s.io/v1beta1", &[], (4, 12), "discovery.k8s.io/v1"),
    define_removal("events.k8s.io/v1beta1", &[], (4, 12), "events.k8s.io/v1"),
    define_removal("node.k8s.io/v1beta1", &[], (4, 12), "node.k8s.io/v1"),
    define_removal("policy/v1beta1", &["PodSecurityPolicy"], (4, 12), ""),
    define_removal("policy/v1beta1", &[], (4, 12), "policy/v1"),
    define_removal("autoscaling/v2beta2", &[], (4, 13), "autoscaling/v2"),
    define_removal("flowcontrol.apiserver.k8s.io/v1beta1", &[], (4, 13), "flowcontrol.apiserver.k8s.io/v1beta3"),
    define_removal("storage.k8s.io/v1beta1", &["CSIStorageCapacity"], (4, 14), "storage.k8s.io/v1"),
    define_removal("flowcontrol.apiserver.k8s.io/v1beta2", &[], (4, 16), "flowcontrol.apiserver.k8s.io/v1"),
    define_removal("flowcontrol.apiserver.k8s.io/v1beta3", &[], (4, 19), "flowcontrol.apiserver.k8s.io/v1"),
    define_removal("admissionregistration.k8s.io/v1beta1",
        &["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"],
        (4, 21), "admissionregistration.k8s.io/v1"),
    define_removal("networking.k8s.io/v1beta1", &["IPAddress", "ServiceCIDR"], (5, 1), "networking.k8s.io/v1"),
    define_removal("storage.k8s.io/v1beta1", &["VolumeAttributesClass"], (5, 1), "storage.k8s.io/v1"),
];

/// Returns the fix if `release`, by default the newest known, no longer serves `kind` in
/// `api_version`.
pub(crate) fn suggest_replacement(
    api_version: &str,
    kind: &str,
    release: Option<&Release>,
) -> Option<String> {
    let removal = REMOVED_APIS.iter().find(|removal| {
        removal.api_version == api_version
            && (removal.kinds.is_empty() || removal.kinds.contains(&kind))
    })?;
    if !release.cloned().unwrap_or_else(Release::newest_known).is_in(removal.removed_in) {
        return None;
    }
    let Some(successor) = removal.successor else {
        return Some(format!("remove it; Kubernetes no longer has {kind}"));
    };
    suggest_replacement(successor, kind, release).or_else(|| Some(format!("use {successor}")))
}

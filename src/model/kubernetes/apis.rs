//! The APIs and namespaces that a release includes.

use crate::model::release::Release;

/// When the cluster serves a group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ApiAvailability {
    /// During the bootstrap.
    Bootstrap,
    /// Once its operators run, which a bootstrap in place cannot wait for.
    PostInstall,
}

struct ApiGroup {
    name: &'static str,
    availability: ApiAvailability,
    /// Space-separated, like `cluster_kinds`.
    namespaced_kinds: &'static str,
    cluster_kinds: &'static str,
    /// Whether the two lists have every kind of the group in every release.
    is_complete: bool,
}

const fn define_closed_group(
    name: &'static str,
    namespaced_kinds: &'static str,
    cluster_kinds: &'static str,
) -> ApiGroup {
    ApiGroup {
        name,
        availability: ApiAvailability::Bootstrap,
        namespaced_kinds,
        cluster_kinds,
        is_complete: true,
    }
}

const fn define_bootstrap_group(
    name: &'static str,
    namespaced_kinds: &'static str,
    cluster_kinds: &'static str,
) -> ApiGroup {
    ApiGroup { is_complete: false, ..define_closed_group(name, namespaced_kinds, cluster_kinds) }
}

const fn define_post_install_group(
    name: &'static str,
    namespaced_kinds: &'static str,
    cluster_kinds: &'static str,
) -> ApiGroup {
    ApiGroup {
        availability: ApiAvailability::PostInstall,
        ..define_bootstrap_group(name, namespaced_kinds, cluster_kinds)
    }
}

/// Sources of kinds and scopes: kubernetes/api 1677a6978b69 for the Kubernetes groups, except
/// `apiextensions`, `apiregistration` and PodSecurityPolicy; openshift/api as vendored by
/// openshift/installer aa90ac2470f6 for the `config`, `machine` and `operator` groups, and by
/// openshift/machine-config-operator f65f0c6becf4 for `machineconfiguration`. The other groups and
/// `availability` have not been checked against a source.
#[rustfmt::skip]
const API_GROUPS: &[ApiGroup] = &[
    define_closed_group("",
        "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate \
         ReplicationController ResourceQuota Secret Service ServiceAccount",
        "Namespace Node PersistentVolume"),
    define_closed_group("apps", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
    define_closed_group("autoscaling", "HorizontalPodAutoscaler", ""),
    define_closed_group("batch", "CronJob Job", ""),
    define_closed_group("extensions", "DaemonSet Deployment Ingress NetworkPolicy ReplicaSet", "PodSecurityPolicy"),
    define_closed_group("policy", "PodDisruptionBudget", "PodSecurityPolicy"),
    define_closed_group("rbac.authorization.k8s.io", "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    define_closed_group("apiextensions.k8s.io", "", "CustomResourceDefinition"),
    define_bootstrap_group("admissionregistration.k8s.io", "",
        "MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding \
         ValidatingWebhookConfiguration"),
    define_bootstrap_group("apiregistration.k8s.io", "", "APIService"),
    define_bootstrap_group("certificates.k8s.io", "", "CertificateSigningRequest"),
    define_bootstrap_group("coordination.k8s.io", "Lease", ""),
    define_bootstrap_group("discovery.k8s.io", "EndpointSlice", ""),
    define_bootstrap_group("events.k8s.io", "Event", ""),
    define_bootstrap_group(FLOW_CONTROL_GROUP, "", "FlowSchema PriorityLevelConfiguration"),
    define_bootstrap_group("networking.k8s.io", "Ingress NetworkPolicy", "IngressClass"),
    define_bootstrap_group("node.k8s.io", "", "RuntimeClass"),
    define_bootstrap_group("resource.k8s.io", "ResourceClaim ResourceClaimTemplate", "DeviceClass"),
    define_bootstrap_group("scheduling.k8s.io", "", "PriorityClass"),
    define_bootstrap_group("storage.k8s.io", "CSIStorageCapacity",
        "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass"),
    define_bootstrap_group("autoscaling.openshift.io", "MachineAutoscaler", "ClusterAutoscaler"),
    define_bootstrap_group("cloudcredential.openshift.io", "CredentialsRequest", ""),
    define_bootstrap_group("cluster.x-k8s.io", "", ""),
    define_bootstrap_group("config.openshift.io", "ImagePolicy",
        "APIServer Authentication Build ClusterImagePolicy ClusterVersion Console DNS FeatureGate \
         Image ImageContentPolicy ImageDigestMirrorSet ImageTagMirrorSet Infrastructure Ingress \
         InsightsDataGather Network Node OAuth OperatorHub Project Proxy Scheduler"),
    define_bootstrap_group("console.openshift.io", "", ""),
    define_bootstrap_group("helm.openshift.io", "ProjectHelmChartRepository", "HelmChartRepository"),
    define_bootstrap_group("imageregistry.operator.openshift.io", "", "Config ImagePruner"),
    define_bootstrap_group("infrastructure.cluster.x-k8s.io", "", ""),
    define_bootstrap_group("ingress.operator.openshift.io", "DNSRecord", ""),
    define_bootstrap_group("insights.openshift.io", "", ""),
    define_bootstrap_group("ipam.cluster.x-k8s.io", "IPAddress IPAddressClaim", ""),
    define_bootstrap_group("machine.openshift.io", "ControlPlaneMachineSet Machine MachineHealthCheck MachineSet", ""),
    define_bootstrap_group("machineconfiguration.openshift.io", "",
        "ContainerRuntimeConfig KubeletConfig MachineConfig MachineConfigPool MachineOSConfig \
         PinnedImageSet"),
    define_bootstrap_group("metal3.io", "BareMetalHost", "Provisioning"),
    define_bootstrap_group("monitoring.coreos.com", "AlertmanagerConfig PodMonitor PrometheusRule ServiceMonitor", ""),
    define_bootstrap_group("monitoring.openshift.io", "AlertingRule AlertRelabelConfig", ""),
    define_bootstrap_group("network.operator.openshift.io", "EgressRouter", ""),
    // Add-on operators define further kinds in this group, so these are listed in full.
    define_bootstrap_group(OPERATOR_GROUP, "IngressController",
        "Authentication CloudCredential ClusterAPI ClusterCSIDriver ClusterVersionOperator Config Console \
         CSISnapshotController DNS Etcd EtcdBackup ImageContentSourcePolicy Ingress InsightsOperator \
         KubeAPIServer KubeControllerManager KubeScheduler KubeStorageVersionMigrator \
         MachineConfiguration Network OLM OpenShiftAPIServer OpenShiftControllerManager ServiceCA \
         ServiceCatalogAPIServer ServiceCatalogControllerManager Storage"),
    define_bootstrap_group(OLM_GROUP, "CatalogSource ClusterServiceVersion OperatorGroup Subscription", "OLMConfig"),
    define_bootstrap_group("performance.openshift.io", "", "PerformanceProfile"),
    define_bootstrap_group("quota.openshift.io", "", "ClusterResourceQuota"),
    define_bootstrap_group("samples.operator.openshift.io", "", "Config"),
    define_bootstrap_group("security.openshift.io", "", "SecurityContextConstraints"),
    define_bootstrap_group("tuned.openshift.io", "Tuned", ""),
    define_post_install_group("apps.openshift.io", "DeploymentConfig", ""),
    define_post_install_group("authorization.openshift.io", "RoleBindingRestriction", ""),
    define_post_install_group("build.openshift.io", "Build BuildConfig", ""),
    define_post_install_group("image.openshift.io", "ImageStream ImageStreamTag", ""),
    define_post_install_group("k8s.cni.cncf.io", "NetworkAttachmentDefinition", ""),
    define_post_install_group("k8s.ovn.org", "EgressFirewall UserDefinedNetwork", "EgressIP ClusterUserDefinedNetwork"),
    define_post_install_group("network.openshift.io", "EgressNetworkPolicy", ""),
    define_post_install_group("oauth.openshift.io", "", "OAuthClient"),
    define_post_install_group(OLM_V1_GROUP, "", "ClusterCatalog ClusterExtension"),
    define_post_install_group("policy.networking.k8s.io", "", "AdminNetworkPolicy BaselineAdminNetworkPolicy"),
    define_post_install_group("project.openshift.io", "", "Project ProjectRequest"),
    define_post_install_group("route.openshift.io", "Route", ""),
    define_post_install_group("snapshot.storage.k8s.io", "VolumeSnapshot", "VolumeSnapshotClass"),
    define_post_install_group("template.openshift.io", "Template", ""),
    define_post_install_group("user.openshift.io", "", "Group Identity User"),
    define_post_install_group(GATEWAY_GROUP, "Gateway GRPCRoute HTTPRoute ReferenceGrant", "GatewayClass"),
];

pub(crate) const OLM_GROUP: &str = "operators.coreos.com";
pub(crate) const OLM_V1_GROUP: &str = "olm.operatorframework.io";
const FLOW_CONTROL_GROUP: &str = "flowcontrol.apiserver.k8s.io";
const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";
const OPERATOR_GROUP: &str = "operator.openshift.io";

/// Without the prefix `openshift-`.
const RELEASE_NAMESPACES: &str = "apiserver apiserver-operator authentication authentication-operator \
    cloud-controller-manager cloud-controller-manager-operator cloud-credential-operator \
    cloud-network-config-controller cloud-platform-infra cluster-api cluster-csi-drivers \
    cluster-machine-approver cluster-node-tuning-operator cluster-samples-operator \
    cluster-storage-operator cluster-version config config-managed config-operator console \
    console-operator console-user-settings controller-manager controller-manager-operator dns \
    dns-operator etcd etcd-operator host-network image-registry infra ingress ingress-canary \
    ingress-operator insights kube-apiserver kube-apiserver-operator kube-controller-manager \
    kube-controller-manager-operator kube-scheduler kube-scheduler-operator machine-api \
    machine-config-operator marketplace monitoring multus network-diagnostics network-operator \
    node oauth-apiserver operator-lifecycle-manager operators ovn-kubernetes service-ca \
    service-ca-operator user-workload-monitoring vsphere-infra";

/// Namespaces with the prefix `openshift-` that the user creates for an add-on operator.
const ADD_ON_NAMESPACES: &str = "adp cnv compliance file-integrity gitops gitops-operator \
    local-storage logging lvm-storage mtv nfd nmstate operators-redhat pipelines ptp serverless \
    sriov-network-operator storage workload-availability";

fn contains_token(tokens: &str, expected: &str) -> bool {
    tokens.split(' ').any(|token| token == expected) && !expected.is_empty()
}

fn find_group(name: &str) -> Option<&'static ApiGroup> {
    API_GROUPS.iter().find(|group| group.name == name)
}

/// `None` for a kind that is not listed here.
pub(crate) fn is_namespaced(group_name: &str, kind: &str) -> Option<bool> {
    let group = find_group(group_name)?;
    let is_namespaced = contains_token(group.namespaced_kinds, kind);
    (is_namespaced || contains_token(group.cluster_kinds, kind)).then_some(is_namespaced)
}

/// Every kind of the group, if it can have no others.
pub(crate) fn list_all_kinds(name: &str) -> Option<impl Iterator<Item = &'static str>> {
    let group = find_group(name).filter(|group| group.is_complete)?;
    Some(group.namespaced_kinds.split_whitespace().chain(group.cluster_kinds.split_whitespace()))
}

/// When the release serves this kind, if it does. The default is the newest release.
pub(crate) fn get_availability(
    name: &str,
    kind: &str,
    release: Option<&Release>,
) -> Option<ApiAvailability> {
    let exists = match (name, kind) {
        (OLM_V1_GROUP, _) => release.is_none_or(Release::has_olm_v1),
        (GATEWAY_GROUP, _) => release.is_none_or(Release::has_gateway_api),
        ("config.openshift.io", "ImageDigestMirrorSet" | "ImageTagMirrorSet") => {
            release.is_none_or(Release::has_mirror_sets)
        }
        (OPERATOR_GROUP, _) => is_namespaced(name, kind).is_some(),
        _ => true,
    };
    find_group(name).filter(|_| exists).map(|group| group.availability)
}

/// Whether the release creates this namespace. `None` for an unknown `openshift-*` namespace.
pub(crate) fn is_release_namespace(name: &str, release: Option<&Release>) -> Option<bool> {
    match name.strip_prefix("openshift-") {
        Some("sdn") => Some(release.is_some_and(Release::has_legacy_network_plugins)),
        // In earlier releases, only a TechPreview cluster has them.
        Some("catalogd" | "cluster-olm-operator" | "operator-controller") => {
            release.is_none_or(Release::has_olm_v1).then_some(true)
        }
        Some(rest) if contains_token(RELEASE_NAMESPACES, rest) => Some(true),
        Some(rest) => contains_token(ADD_ON_NAMESPACES, rest).then_some(false),
        None => {
            Some(contains_token("default kube-node-lease kube-public kube-system openshift", name))
        }
    }
}

//! Renders `imageRegistry:` as objects in `post-install/`.
//!
//! The operator starts with `managementState: Removed` where the platform has no object storage
//! (openshift/cluster-image-registry-operator, `pkg/storage/storage.go`).

use serde_json::{Value, json};

use super::manifest::{build_manifest, create_addon};
use crate::base::diagnostics::{Report, rules};
use crate::model::cluster::Cluster;
use crate::model::cluster::image_registry::{AccessMode, ImageRegistrySpec, RegistryStorage};
use crate::model::kubernetes::addons::{Addon, Phase};
use crate::model::kubernetes::target::TargetCluster;

rules! {
    UNSUPPORTED = "image-registry-unsupported": "`imageRegistry` is set, but the cluster has no internal registry, or its cloud provides the registry's storage.";
    STORAGE = "image-registry-storage": "A field of `imageRegistry` is missing, invalid, or has no effect with its `storage`.";
}

const NAMESPACE: &str = "openshift-image-registry";
const VOLUME_NAME: &str = "image-registry-storage";
const DEFAULT_SIZE_GIB: u32 = 100;

pub(super) fn render_image_registry(cluster: &Cluster, report: &mut Report) -> Vec<Addon> {
    let Some(spec) = &cluster.spec.image_registry else { return Vec::new() };
    check_cluster_support(cluster, report);
    check_storage_fields(cluster, spec, report);
    let field = cluster.get_field("imageRegistry");
    let objects = build_volume_objects(spec).into_iter().chain([build_config(cluster, spec)]);
    objects
        .map(|object| Addon {
            phase: Some(Phase::PostInstall),
            ..create_addon(cluster, &field, object)
        })
        .collect()
}

fn check_cluster_support(cluster: &Cluster, report: &mut Report) {
    let field = cluster.get_field("imageRegistry");
    let platform = cluster.spec.platform;
    if !platform.is_on_premises() {
        let message = format!(
            "`imageRegistry` is set, but on {} the registry uses the cloud's object storage",
            platform.name()
        );
        report.add_error(&UNSUPPORTED, &field, message, "remove `imageRegistry`");
    } else if TargetCluster::from_cluster(cluster).is_capability_disabled("ImageRegistry") {
        report.add_error(
            &UNSUPPORTED,
            &field,
            "`imageRegistry` is set, but `installConfig.capabilities` disables ImageRegistry",
            "add ImageRegistry to `additionalEnabledCapabilities`, or remove `imageRegistry`",
        );
    }
}

fn check_storage_fields(cluster: &Cluster, spec: &ImageRegistrySpec, report: &mut Report) {
    let section = cluster.get_field("imageRegistry");
    let storage_field = section.get_field("storage");
    let unused_keys: &[&str] = match spec.storage {
        RegistryStorage::EmptyDir => &["sizeGiB", "storageClass", "accessMode", "nfs"],
        RegistryStorage::Pvc => &["nfs"],
        RegistryStorage::Nfs => &["storageClass", "accessMode"],
    };
    for key in unused_keys.iter().filter(|key| section.get_field(key).is_set()) {
        let message = format!("`{key}` has no effect with `storage: {}`", storage_field.as_text());
        let help = format!("remove `{key}`, or change `storage`");
        report.add_error(&STORAGE, section.get_field(key), message, help);
    }
    match &spec.nfs {
        None if spec.storage == RegistryStorage::Nfs => report.add_error(
            &STORAGE,
            &storage_field,
            "`storage: nfs` requires `nfs`",
            "add `nfs: {server: HOST, path: /EXPORT}`",
        ),
        Some(export) if !export.path.starts_with('/') => report.add_error(
            &STORAGE,
            section.get_field("nfs.path"),
            format!("the NFS export {:?} is not an absolute path", export.path),
            "specify the path as the server exports it, such as /exports/registry",
        ),
        _ => {}
    }
}

fn get_access_mode(spec: &ImageRegistrySpec) -> AccessMode {
    match spec.storage {
        RegistryStorage::Nfs => AccessMode::ReadWriteMany,
        RegistryStorage::Pvc => spec.access_mode.unwrap_or(AccessMode::ReadWriteOnce),
        RegistryStorage::EmptyDir => AccessMode::ReadWriteOnce,
    }
}

/// The PersistentVolumeClaim and, for NFS, the PersistentVolume that is reserved for it.
fn build_volume_objects(spec: &ImageRegistrySpec) -> Vec<Value> {
    let size = json!({"storage": format!("{}Gi", spec.size_gib.unwrap_or(DEFAULT_SIZE_GIB))});
    let access_modes = [get_access_mode(spec)];
    let build_claim = |storage_class: Option<&str>, volume_name: Option<&str>| {
        let claim_spec = json!({
            "accessModes": access_modes,
            "resources": {"requests": size},
            "storageClassName": storage_class,
            "volumeName": volume_name,
        });
        build_manifest("v1", "PersistentVolumeClaim", NAMESPACE, VOLUME_NAME, claim_spec)
    };
    match spec.storage {
        RegistryStorage::EmptyDir => Vec::new(),
        RegistryStorage::Pvc => vec![build_claim(spec.storage_class.as_deref(), None)],
        RegistryStorage::Nfs => {
            let volume_spec = json!({
                "accessModes": access_modes,
                "capacity": size,
                "persistentVolumeReclaimPolicy": "Retain",
                "claimRef": {"namespace": NAMESPACE, "name": VOLUME_NAME},
                "nfs": spec.nfs,
            });
            // An empty class keeps the default StorageClass from provisioning another volume.
            let claim = build_claim(Some(""), Some(VOLUME_NAME));
            vec![build_manifest("v1", "PersistentVolume", "", VOLUME_NAME, volume_spec), claim]
        }
    }
}

fn build_config(cluster: &Cluster, spec: &ImageRegistrySpec) -> Value {
    let storage = match spec.storage {
        RegistryStorage::EmptyDir => json!({"emptyDir": {}}),
        RegistryStorage::Pvc | RegistryStorage::Nfs => json!({"pvc": {"claim": VOLUME_NAME}}),
    };
    // Two pods need shared storage, even during a rollout, and a node each.
    let is_replicated =
        get_access_mode(spec) == AccessMode::ReadWriteMany && cluster.inventory.master_count() > 1;
    let (replica_count, strategy) =
        if is_replicated { (2, "RollingUpdate") } else { (1, "Recreate") };
    let config_spec = json!({
        "managementState": "Managed",
        "replicas": replica_count,
        "rolloutStrategy": strategy,
        "storage": storage,
    });
    build_manifest("imageregistry.operator.openshift.io/v1", "Config", "", "cluster", config_spec)
}

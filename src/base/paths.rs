//! The names of the files in an install directory.

pub(crate) const INSTALL_CONFIG: &str = "install-config.yaml";
pub(crate) const INSTALLER_STATE: &str = ".openshift_install_state.json";
pub(crate) const INSTALLER_LOG: &str = ".openshift_install.log";
pub(crate) const METADATA: &str = "metadata.json";
pub(crate) const MASTER_IGN: &str = "master.ign";
pub(crate) const WORKER_IGN: &str = "worker.ign";
pub(crate) const ARBITER_IGN: &str = "arbiter.ign";
pub(crate) const BOOTSTRAP_IGN: &str = "bootstrap.ign";
/// Replaces bootstrap.ign and master.ign where a single node bootstraps in place.
pub(crate) const IN_PLACE_IGN: &str = "bootstrap-in-place-for-live-iso.ign";
pub(crate) const KUBECONFIG: &str = "auth/kubeconfig";
pub(crate) const KUBEADMIN_PASSWORD: &str = "auth/kubeadmin-password";

/// The installer reads `manifests/` only if this file exists.
pub(crate) const CLUSTER_CONFIG: &str = "manifests/cluster-config.yaml";
pub(crate) const SCHEDULER: &str = "manifests/cluster-scheduler-02-config.yml";
pub(crate) const CLUSTER_VERSION: &str = "manifests/cvo-overrides.yaml";
pub(crate) const INFRASTRUCTURE: &str = "manifests/cluster-infrastructure-02-config.yml";
pub(crate) const ROOT_CA_CONFIG_MAP: &str = "manifests/kube-system-configmap-root-ca.yaml";
pub(crate) const KUBEADMIN_SECRET: &str = "openshift/99_kubeadmin-password-secret.yaml";

/// The installer reads the files in these directories that have one of these extensions.
pub(crate) const MANIFEST_DIRECTORIES: [&str; 2] = ["manifests", "openshift"];
pub(crate) const MANIFEST_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Contains copies of what the installer consumes, under the same paths.
pub(crate) const RENDERED: &str = "rendered/";
pub(crate) const POST_INSTALL: &str = "post-install/";
pub(crate) const PREVIOUS: &str = "previous";
/// The directories that oc-upi adds to the installer's.
pub(crate) const OUTPUT_DIRECTORIES: [&str; 5] =
    ["rendered", "boot", "infra", "post-install", PREVIOUS];
pub(crate) const TERRAFORM_VARIABLES: &str = "infra/terraform.tfvars.json";
pub(crate) const SERVED_BOOTSTRAP_IGN: &str = "boot/bootstrap.ign";

/// The size limit of one ConfigMap or Secret.
pub(crate) const MAX_CONFIG_MAP_BYTES: usize = 1 << 20;

/// The lock, the build record and other state of oc-upi.
pub(crate) const STATE_DIRECTORY: &str = ".oc-upi";
pub(crate) const RECORD: &str = ".oc-upi/record.json";
/// Exists only while a transaction is being applied.
pub(crate) const JOURNAL: &str = ".oc-upi/journal.json";
pub(crate) const STORED_CLUSTER: &str = ".oc-upi/cluster.yaml";
/// The cluster file that the manifests were rendered from, once `--nodes-only` has stored another.
pub(crate) const SEALED_CLUSTER: &str = ".oc-upi/sealed-cluster.yaml";
/// The install-config that `boot/` and `infra/` follow, if it differs from the one in `rendered/`.
pub(crate) const APPLIED_INSTALL_CONFIG: &str = ".oc-upi/install-config.yaml";
pub(crate) const STORED_STREAM: &str = ".oc-upi/stream.json";

/// The installer's files at the top of the directory.
pub(crate) const INSTALLER_FILES: [&str; 9] = [
    INSTALL_CONFIG,
    INSTALLER_STATE,
    INSTALLER_LOG,
    METADATA,
    MASTER_IGN,
    WORKER_IGN,
    ARBITER_IGN,
    BOOTSTRAP_IGN,
    IN_PLACE_IGN,
];
pub(crate) const INSTALLER_DIRECTORIES: [&str; 4] = ["manifests", "openshift", "auth", "tls"];

/// The path of the copy that outlives the installer's run.
pub(crate) fn to_rendered_path(path: &str) -> String {
    format!("{RENDERED}{path}")
}

/// The Secret that contains the pointer config of `role`.
pub(crate) fn get_user_data_secret_path(role: &str) -> String {
    format!("openshift/99_openshift-cluster-api_{role}-user-data-secret.yaml")
}

/// In lower case, as the installer requires.
pub(crate) fn has_manifest_extension(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| MANIFEST_EXTENSIONS.contains(&extension))
}

pub(crate) fn is_installer_path(path: &str) -> bool {
    match path.split_once('/') {
        Some((directory, _)) => INSTALLER_DIRECTORIES.contains(&directory),
        None => INSTALLER_FILES.contains(&path),
    }
}

/// Whether the file follows the inventory, and so may change in a sealed directory.
pub(crate) fn is_inventory_output(path: &str) -> bool {
    ["boot/", "infra/", POST_INSTALL].iter().any(|directory| path.starts_with(directory))
}

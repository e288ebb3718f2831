//! The keys of the state file.

pub(crate) const INSTALL_CONFIG: &str = "*installconfig.InstallConfig";
pub(crate) const CLUSTER_ID: &str = "*installconfig.ClusterID";
pub(crate) const PLATFORM_CREDENTIALS_CHECK: &str = "*installconfig.PlatformCredsCheck";
pub(crate) const PASSWORD: &str = "*password.KubeadminPassword";
pub(crate) const ROOT_CA: &str = "*tls.RootCA";
pub(crate) const MACHINE_CONFIG_SERVER: &str = "*tls.MCSCertKey";

/// The asset for [`VERSION_FILE`].
pub(crate) const VERSION: &str = "*openshiftinstall.Config";
pub(crate) const VERSION_FILE: &str = "openshift/openshift-install-manifests.yaml";

/// The roles for which every cluster has a pointer config, each with its asset.
pub(crate) const POINTER_ASSETS: [(&str, &str); 2] = [MASTER_POINTER_ASSET, WORKER_POINTER_ASSET];
pub(crate) const MASTER_POINTER_ASSET: (&str, &str) = ("master", "*machine.Master");
pub(crate) const WORKER_POINTER_ASSET: (&str, &str) = ("worker", "*machine.Worker");
/// Has a file only in a cluster with an arbiter node.
pub(crate) const ARBITER_POINTER_ASSET: (&str, &str) = ("arbiter", "*machine.Arbiter");

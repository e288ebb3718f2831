//! The platforms, releases and architectures that can apply each setting.

use super::describe_field;
use crate::base::diagnostics::{Report, Severity, rules};
use crate::model::cluster::storage::StorageSettings;
use crate::model::cluster::{Cluster, Node, Platform};
use crate::model::install_plan::layout::iter_disk_partitions;
use crate::model::release::{Architecture, Release};

rules! {
    UNSUPPORTED_STORAGE = "unsupported-storage-setting": "The platform, release or architecture cannot apply a node's disk, encryption, partitions, kernel arguments or files.";
}

const USE_MACHINE_CONFIG: &str =
    "remove it; to configure all nodes of a role, use `machineConfigs` or `manifests`";

/// A node setting, and what it requires.
struct Feature {
    key: &'static str,
    is_used: fn(&StorageSettings) -> bool,
    works_on_vsphere: bool,
    is_in_release: fn(&Release) -> bool,
    unsupported_architectures: &'static [Architecture],
}

const BARE_METAL: Feature = Feature {
    key: "",
    is_used: |_| false,
    works_on_vsphere: false,
    is_in_release: Release::has_installer_config,
    unsupported_architectures: &[],
};
const ON_PREMISES: Feature = Feature { works_on_vsphere: true, ..BARE_METAL };

const FEATURES: [Feature; 8] = [
    Feature { key: "disk", is_used: |storage| storage.disk_hints().is_some(), ..BARE_METAL },
    Feature { key: "multipath", is_used: StorageSettings::uses_multipath, ..BARE_METAL },
    Feature {
        key: "mirrorDisks",
        is_used: |storage| !storage.mirror_disks().is_empty(),
        is_in_release: Release::has_boot_disk_link,
        unsupported_architectures: &[Architecture::S390x],
        ..BARE_METAL
    },
    // The generated machines have no virtual TPM.
    Feature {
        key: "encryption.tpm2",
        is_used: StorageSettings::uses_tpm,
        unsupported_architectures: &[Architecture::S390x, Architecture::Ppc64le],
        ..BARE_METAL
    },
    // On s390x the root partition has no label, and its device depends on the type of disk.
    Feature {
        key: "encryption.tang",
        is_used: |storage| !storage.tang_servers().is_empty(),
        unsupported_architectures: &[Architecture::S390x],
        ..ON_PREMISES
    },
    Feature {
        key: "partitions",
        is_used: |storage| !storage.partitions().is_empty(),
        is_in_release: Release::has_boot_disk_link,
        unsupported_architectures: &[Architecture::S390x],
        ..ON_PREMISES
    },
    Feature {
        key: "kernelArguments",
        is_used: |storage| !storage.kernel_arguments().is_empty(),
        ..ON_PREMISES
    },
    Feature {
        key: "files",
        is_used: |storage| !storage.files().is_empty(),
        is_in_release: |_| true,
        ..ON_PREMISES
    },
];

/// Returns whether every setting of `node` can be applied.
pub(super) fn check_support(cluster: &Cluster, node: &Node, report: &mut Report) -> bool {
    let storage = &node.settings.storage;
    let mut is_supported = true;
    for feature in FEATURES.iter().filter(|feature| (feature.is_used)(storage)) {
        // A device-mapper path implies `multipath`.
        let is_implied = feature.key == "multipath" && storage.multipath.is_none();
        let key = if is_implied { "disk" } else { feature.key };
        let (severity, limit, help) = match find_limit(cluster, feature) {
            Some((limit, help)) => (Severity::Error, limit, help),
            None if cluster.spec.keep_machine_sets => {
                let help = "list the workers under `nodes`, or use a MachineConfig";
                (Severity::Warning, "the workers of `keepMachineSets`".to_owned(), help.to_owned())
            }
            None => continue,
        };
        let field = cluster.get_node_field(node, key);
        if severity == Severity::Error || field.path.to_string().starts_with("nodeDefaults") {
            let message = format!("{limit} cannot apply {}", describe_field(node, &field));
            report.add_finding(severity, &UNSUPPORTED_STORAGE, field, message, help);
        }
        is_supported &= severity != Severity::Error;
    }
    check_unused_disk_path(cluster, node, report);
    check_multipath_partitioning(cluster, node, report);
    is_supported
}

/// What prevents `feature`, and the help for that.
fn find_limit(cluster: &Cluster, feature: &Feature) -> Option<(String, String)> {
    let spec = &cluster.spec;
    let is_on_platform = match spec.platform {
        Platform::BareMetal => true,
        Platform::Vsphere => feature.works_on_vsphere,
        Platform::Aws | Platform::Gcp | Platform::Aro => false,
    };
    if !is_on_platform {
        let help = if feature.works_on_vsphere { USE_MACHINE_CONFIG } else { "remove it" };
        Some((format!("`platform: {}`", spec.platform.name()), help.to_owned()))
    } else if !(feature.is_in_release)(&spec.release) {
        let first_version = Release::find_first_version(feature.is_in_release);
        let help = format!("remove it, or install {first_version} or later");
        Some((format!("release {}", spec.release), help))
    } else if feature.unsupported_architectures.contains(&spec.architecture) {
        let architecture = format!("`architecture: {}`", spec.architecture.go_name());
        Some((architecture, USE_MACHINE_CONFIG.to_owned()))
    } else {
        None
    }
}

/// Only a warning, because oc-upi 0.1 accepted such a cluster file.
fn check_unused_disk_path(cluster: &Cluster, node: &Node, report: &mut Report) {
    let platform = cluster.spec.platform;
    let storage = &node.settings.storage;
    if platform != Platform::BareMetal && storage.disk_path().is_some() && !storage.uses_multipath()
    {
        let field = cluster.get_node_field(node, "disk");
        let message = format!(
            "{} has no effect on `platform: {}`",
            describe_field(node, &field),
            platform.name()
        );
        let help = "remove it: a virtual machine boots from a copy of the image";
        report.add_warning(&UNSUPPORTED_STORAGE, field, message, help);
    }
}

/// Only a warning, because a boot image may have the fixes as backports.
fn check_multipath_partitioning(cluster: &Cluster, node: &Node, report: &mut Report) {
    let storage = &node.settings.storage;
    let release = &cluster.spec.release;
    let changes_disk =
        storage.active_encryption().is_some() || iter_disk_partitions(node, None).next().is_some();
    if changes_disk && storage.uses_multipath() && !release.has_multipath_partitioning() {
        let field = cluster.get_node_field(node, "multipath");
        let message = format!(
            "the boot image of release {release} may fail to encrypt or partition a multipath device"
        );
        let help = format!(
            "install the newest patch release of {} or later, or remove `encryption` and \
             `partitions` from multipath nodes",
            Release::find_first_version(Release::has_multipath_partitioning)
        );
        report.add_warning(&UNSUPPORTED_STORAGE, field, message, help);
    }
}

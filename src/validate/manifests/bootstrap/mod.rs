//! Errors in manifests that would stall or break the bootstrap of a cluster.
//!
//! The bootstrap node retries each object until it is created, and times out after an hour.

pub(super) mod layout;
mod machine_config;
mod prerequisites;
mod registry_access;
mod runtime_config;
mod subscriptions;
mod validity;

use std::collections::HashMap;

use self::machine_config::MachineConfigPools;
pub(super) use self::machine_config::MountIndex;
pub(crate) use self::machine_config::{MIN_ROOT_SIZE_MIB, ROOT_PARTITION_SIZE, SHARED_DISK_ID};
use self::registry_access::MirrorPolicies;
use self::subscriptions::OperatorSetup;
use crate::base::diagnostics::{Report, rules};
use crate::model::kubernetes::addons::Phase;
use crate::model::kubernetes::apis::OLM_GROUP;
use crate::model::kubernetes::object::{KubernetesObject, ObjectId, is_machine_config};
use crate::model::kubernetes::prerequisites::ProvidedResources;
use crate::model::kubernetes::target::TargetCluster;

rules! {
    DUPLICATE_OBJECT = "duplicate-object": "Two manifests define the same object, which the installer rejects.";
}

/// Indexes of all the objects that a cluster gets, during its bootstrap and afterwards.
pub(super) struct InstallObjects<'a> {
    target: TargetCluster<'a>,
    bootstrap_resources: ProvidedResources<'a>,
    first_by_id: HashMap<ObjectId<'a>, &'a KubernetesObject>,
    operators: OperatorSetup<'a>,
    pools: MachineConfigPools<'a>,
    mounts: MountIndex<'a>,
    mirror_policies: MirrorPolicies,
}

impl<'a> InstallObjects<'a> {
    pub(super) fn new(
        bootstrap_objects: &[&'a KubernetesObject],
        post_install_objects: &[&'a KubernetesObject],
        target: TargetCluster<'a>,
    ) -> Self {
        let mut first_by_id = HashMap::new();
        let mut unique_objects = [bootstrap_objects, post_install_objects].concat();
        unique_objects.retain(|object| {
            std::ptr::eq(*first_by_id.entry(object.id()).or_insert(*object), *object)
        });
        Self {
            target,
            bootstrap_resources: ProvidedResources::new(bootstrap_objects.iter().copied()),
            first_by_id,
            operators: OperatorSetup::new(&unique_objects),
            pools: MachineConfigPools::new(&unique_objects),
            mounts: MountIndex::new(&unique_objects),
            mirror_policies: MirrorPolicies::new(&unique_objects, target),
        }
    }

    pub(super) fn check_object(
        &self,
        object: &KubernetesObject,
        phase: Phase,
        report: &mut Report,
    ) {
        if !validity::check_identity(object, report) {
            return;
        }
        validity::check_validity(object, report);
        self.check_uniqueness(object, report);
        prerequisites::check_api_version(object, self.target, report);
        if phase == Phase::Bootstrap {
            prerequisites::check_prerequisites(
                object,
                &self.bootstrap_resources,
                self.target,
                report,
            );
        }
        check_node_settings(object, self.target, phase, report);
        self.mirror_policies.check_conflicts(object, report);
        if object.is_kind(OLM_GROUP, "Subscription") {
            self.operators.check_subscription(object, self.target.release, report);
        } else if is_machine_config(object) {
            self.pools.check_member(object, report);
            self.mounts.check_file_systems(object, report);
        }
    }

    fn check_uniqueness(&self, object: &KubernetesObject, report: &mut Report) {
        let first = self.first_by_id.get(&object.id());
        if let Some(first) = first.filter(|first| !std::ptr::eq(**first, object)) {
            let message = format!("the object is also defined at {}", first.format_location());
            let help = "remove or rename one of the two";
            report.add_error(&DUPLICATE_OBJECT, object.get_field("metadata.name"), message, help);
        }
    }
}

/// Checks an object that the machine-config operator turns into node configuration. These checks
/// need no other objects, so they also run outside an install.
pub(super) fn check_node_settings(
    object: &KubernetesObject,
    target: TargetCluster,
    phase: Phase,
    report: &mut Report,
) {
    match object.kind() {
        "MachineConfig" if is_machine_config(object) => {
            machine_config::check_machine_config(object, target, phase, report);
            registry_access::check_replaced_files(object, target, report);
        }
        "KubeletConfig" => runtime_config::check_kubelet_config(object, target.release, report),
        "ContainerRuntimeConfig" => runtime_config::check_container_runtime_config(object, report),
        "Image" if object.group() == "config.openshift.io" => {
            registry_access::check_image_config(object, target, report);
        }
        "ImageDigestMirrorSet" | "ImageTagMirrorSet" | "ImageContentSourcePolicy" => {
            registry_access::check_mirror_set(object, target, report);
        }
        _ => {}
    }
}

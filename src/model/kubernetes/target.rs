//! The cluster that a set of manifests is for.

use serde_json::{Map, Value};

use crate::base::yaml::find_key_ignoring_case;
use crate::model::cluster::Cluster;
use crate::model::install_config::fields::capabilities::Capabilities;
use crate::model::release::Release;

#[derive(Clone, Copy, Default)]
pub(crate) struct TargetCluster<'a> {
    /// Without one, the rules of the newest release apply, and no limit on the Ignition spec.
    pub release: Option<&'a Release>,
    /// `None` where manifests are checked without a cluster file.
    pub cluster: Option<&'a Cluster>,
}

impl<'a> TargetCluster<'a> {
    pub(crate) fn from_cluster(cluster: &'a Cluster) -> Self {
        Self { release: Some(&cluster.spec.release), cluster: Some(cluster) }
    }

    pub(crate) fn from_release(release: Option<&'a Release>) -> Self {
        Self { release, cluster: None }
    }

    pub(crate) fn bootstraps_in_place(self) -> bool {
        self.cluster.is_some_and(|cluster| cluster.inventory.bootstraps_in_place())
    }

    /// Whether `installConfig.capabilities` disables `capability`. The installer accepts its keys
    /// in any letter case.
    pub(crate) fn is_capability_disabled(self, capability: &str) -> bool {
        let Some(cluster) = self.cluster else { return false };
        let settings = get_ignoring_case(cluster.get_field("installConfig").value, "capabilities");
        let canonical_settings: Map<_, _> =
            ["baselineCapabilitySet", "additionalEnabledCapabilities"]
                .into_iter()
                .map(|key| (key.to_owned(), get_ignoring_case(settings, key).clone()))
                .collect();
        let document = cluster.document.with_value(Value::Object(canonical_settings));
        Capabilities::from_settings(&document.root_field(), &cluster.spec.release)
            .is_disabled(capability)
    }
}

fn get_ignoring_case<'a>(mapping: &'a Value, key: &str) -> &'a Value {
    &mapping[find_key_ignoring_case(mapping, key)]
}

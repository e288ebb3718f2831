//! The canonical form of an add-on manifest.

use serde_json::Value;

use super::SettingDigest;

/// The lists that are sets, by kind. In any other list the order may have a meaning.
const SET_POINTERS: [(&str, &str); 7] = [
    ("MachineConfig", "/spec/config/storage/files"),
    ("MachineConfig", "/spec/config/systemd/units"),
    ("MachineConfig", "/spec/extensions"),
    ("OperatorGroup", "/spec/targetNamespaces"),
    ("ImageDigestMirrorSet", "/spec/imageDigestMirrors"),
    ("ImageTagMirrorSet", "/spec/imageTagMirrors"),
    ("ImageContentSourcePolicy", "/spec/repositoryDigestMirrors"),
];

/// `source` is the cluster.yaml value that `object` was generated from. A list there is a set.
pub(crate) fn compute_manifest_digest(object: &Value, source: Option<&Value>) -> SettingDigest {
    let mut canonical = object.clone();
    for (_, pointer) in SET_POINTERS.iter().filter(|(kind, _)| object["kind"] == *kind) {
        canonical.pointer_mut(pointer).into_iter().for_each(sort_items);
    }
    // OLM's default.
    if object["kind"] == "Subscription" && object["spec"]["installPlanApproval"] == "Automatic" {
        canonical["spec"]["installPlanApproval"] = Value::Null;
    }
    let mut source = source.cloned();
    source.iter_mut().for_each(sort_items);
    SettingDigest::with_source(&canonical, source.as_ref())
}

fn sort_items(list: &mut Value) {
    if let Value::Array(items) = list {
        items.sort_by_cached_key(SettingDigest::new);
    }
}

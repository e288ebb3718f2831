//! Machine API and Cluster API objects.

use crate::base::yaml;

/// The kind of a Machine API or Cluster API object with which the cluster would create machines.
pub(crate) fn detect_machine_kind(path: &str, bytes: &[u8]) -> Option<&'static str> {
    // Avoids parsing nearly every file.
    let text = str::from_utf8(bytes).ok()?;
    if !text.contains("machine.openshift.io/") && !text.contains("cluster.x-k8s.io/") {
        return None;
    }
    let object = yaml::from_bytes(path, bytes).ok()?;
    ["Machine", "MachineSet", "ControlPlaneMachineSet"]
        .into_iter()
        .find(|kind| object["kind"] == *kind)
}

//! MachineConfig objects, which embed an Ignition config for a pool of nodes.

use serde_json::{Value, json};

use crate::base::yaml::as_text;

pub(crate) const API_GROUP: &str = "machineconfiguration.openshift.io";
pub(crate) const ROLE_LABEL: &str = "machineconfiguration.openshift.io/role";

/// The role whose pool selects `machine_config`.
pub(crate) fn get_role(machine_config: &Value) -> &str {
    as_text(&machine_config["metadata"]["labels"][ROLE_LABEL])
}

/// A MachineConfig for the pool of `role`.
pub(crate) fn build_machine_config(role: &str, name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": format!("{API_GROUP}/v1"),
        "kind": "MachineConfig",
        "metadata": {"name": name, "labels": {ROLE_LABEL: role}},
        "spec": spec,
    })
}

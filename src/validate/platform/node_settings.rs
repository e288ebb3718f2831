//! The node settings that only some platforms can apply.

use super::common::find_node_settings;
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;
use crate::model::cluster::{Cluster, Platform};

rules! {
    UNSUPPORTED_NODE_SETTING = "unsupported-node-setting": "The platform can't apply a node's `networks`, `labels`, `dataDisks` or `portGroup`, or MachineSets create workers without them.";
}

const NODE_KEYS: [&str; 3] = ["networks", "labels", "dataDisks"];

pub(super) fn check_node_settings(cluster: &Cluster, report: &mut Report) {
    let platform = cluster.spec.platform;
    let fields: Vec<_> = match platform {
        Platform::BareMetal => {
            find_node_settings(cluster, "dataDisks").chain(find_port_groups(cluster)).collect()
        }
        Platform::Aws | Platform::Gcp => {
            NODE_KEYS.iter().flat_map(|key| find_node_settings(cluster, key)).collect()
        }
        Platform::Vsphere => return check_machine_set_defaults(cluster, report),
        // It rejects `nodes` and `nodeDefaults` altogether.
        Platform::Aro => return,
    };
    for field in fields {
        let message = format!("`platform: {}` can't apply `{}`", platform.name(), field.path);
        let location = field.location().with_key_focus();
        report.add_error(&UNSUPPORTED_NODE_SETTING, location, message, "remove it");
    }
}

fn find_port_groups(cluster: &Cluster) -> impl Iterator<Item = Field<'_>> {
    find_node_settings(cluster, "networks")
        .flat_map(|networks| networks.iter_entries())
        .map(|(_, network)| network.get_child("portGroup"))
        .filter(Field::is_set)
}

fn check_machine_set_defaults(cluster: &Cluster, report: &mut Report) {
    let defaults = NODE_KEYS.map(|key| cluster.get_field("nodeDefaults").get_child(key));
    for field in defaults.iter().filter(|field| field.is_set() && cluster.spec.keep_machine_sets) {
        let message = format!(
            "`{}` does not apply to the workers that `keepMachineSets` creates",
            field.path
        );
        let help = "list the workers under `nodes`, or change the MachineSets with `patches`";
        let location = field.location().with_key_focus();
        report.add_warning(&UNSUPPORTED_NODE_SETTING, location, message, help);
    }
}

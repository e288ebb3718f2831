//! Nodes keep their zone or failure domain when other nodes change.

use serde_json::{Map, Value, json};

use super::{VARIABLES, create_sealed_sandbox, run_build};
use crate::sandbox::Sandbox;

/// A name that starts with `m` is a master, and one that starts with `w` a worker.
pub(crate) fn list_nodes(names: &str) -> Value {
    let nodes = names.split(' ').map(|name| {
        let role = match name.as_bytes()[0] {
            b'm' => "master",
            b'w' => "worker",
            _ => "bootstrap",
        };
        json!({"name": name, "role": role})
    });
    nodes.collect()
}

/// The failure domain, zone or zone index of each node.
fn read_placements(sandbox: &Sandbox) -> Map<String, Value> {
    let variables = sandbox.parse_file(VARIABLES);
    let nodes = variables["nodes"].as_object().unwrap().iter();
    nodes
        .map(|(name, node)| {
            let values = ["placement", "zone", "zone_index"].map(|key| &node[key]);
            (name.clone(), values.into_iter().find(|value| !value.is_null()).unwrap().clone())
        })
        .collect()
}

#[test]
fn removing_and_reordering_nodes_moves_no_other_node() {
    let domains = json!([{"name": "a", "region": "r"}, {"name": "b", "region": "r", "cluster": "b"},
        {"name": "c", "region": "r", "cluster": "c"}]);
    for (platform, section) in [
        ("aws", json!({})),
        ("aws", json!({"zones": ["us-east-2a", "us-east-2b", "us-east-2c"]})),
        ("gcp", json!({"zones": ["us-central1-a", "us-central1-b", "us-central1-f"]})),
        ("vsphere", json!({"failureDomains": domains})),
    ] {
        let nodes = list_nodes("bootstrap m1 m2 m3 w1 w2 w3");
        let patch = json!({"workers": null, "nodes": nodes, platform: section});
        let sandbox = create_sealed_sandbox(platform, &patch.to_string());
        let mut expected = read_placements(&sandbox);

        let nodes = list_nodes("w4 w3 w1 m3 m1 m2 bootstrap");
        sandbox.patch_cluster_file(&json!({"nodes": nodes}).to_string());
        run_build(&sandbox);
        // The new worker gets the zone that has no worker left.
        let vacated = expected.remove("w2").unwrap();
        expected.insert("w4".to_owned(), vacated);
        assert_eq!(read_placements(&sandbox), expected, "{platform} {section}");
    }
}

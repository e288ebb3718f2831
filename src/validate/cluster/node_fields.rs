//! Locates the entries of a node's mappings, which merge with those of `nodeDefaults`.

use crate::base::yaml::Field;
use crate::model::cluster::{Cluster, Node};

/// A field of one entry, such as `networks.storage.mtu`, and the subject of messages about it.
pub(super) struct NodeField<'a> {
    pub field: Field<'a>,
    /// `node NAME` or `nodeDefaults`. Nodes that inherit the field get the same text, so that their
    /// findings are merged.
    pub owner: String,
}

/// The field at `path` in the entry `name` of `mapping`: the node's, or else the inherited one.
/// `name` is one key, even if it contains dots.
pub(super) fn locate_entry<'a>(
    cluster: &'a Cluster,
    node: &Node,
    [mapping, name]: [&str; 2],
    path: &str,
) -> NodeField<'a> {
    let descend = |parent: &str| {
        let entry = cluster.get_field(parent).get_child(mapping).get_child(name);
        if path.is_empty() { entry } else { entry.get_field(path) }
    };
    let inherited = descend("nodeDefaults");
    match node.index.map(|index| descend(&format!("nodes[{index}]"))) {
        Some(field) if field.is_set() || !inherited.is_set() => {
            NodeField { field, owner: format!("node {}", node.name) }
        }
        _ => NodeField { field: inherited, owner: "`nodeDefaults`".to_owned() },
    }
}

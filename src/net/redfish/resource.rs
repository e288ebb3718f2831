//! A JSON document of a Redfish service.

use serde_json::Value;

pub(super) struct Resource {
    pub path: String,
    pub body: Value,
    pub etag: Option<String>,
}

impl Resource {
    /// The path that the property `key` links to.
    pub(super) fn get_link(&self, key: &str) -> Option<&str> {
        get_link_path(&self.body[key])
    }

    /// The paths in the array `Links.KEY`.
    pub(super) fn iter_related_paths(&self, key: &str) -> impl Iterator<Item = &str> {
        iter_array(&self.body["Links"][key]).filter_map(get_link_path)
    }

    /// The path to POST to for the action `name`, such as `#ComputerSystem.Reset`.
    pub(super) fn get_action_target(&self, name: &str) -> Option<&str> {
        self.body["Actions"][name]["target"].as_str()
    }

    /// Empty if the property is missing or not a string.
    pub(super) fn get_text(&self, key: &str) -> &str {
        self.body[key].as_str().unwrap_or_default()
    }
}

pub(super) fn get_link_path(link: &Value) -> Option<&str> {
    link["@odata.id"].as_str()
}

pub(super) fn iter_array(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

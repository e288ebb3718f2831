//! The installer's conversions of deprecated keys, and its defaults.
//!
//! Rules run on the result, so any tree is accepted: a value of the wrong type is left as it is.

mod cloud;
mod editor;
mod networking;
mod vsphere;

use editor::ConfigEditor;
use serde_json::json;

use crate::base::yaml::Document;
use crate::model::release::Release;

/// The configuration that the installer of `release` works with. Deprecated keys stay in it.
pub(crate) fn apply_defaults(normalized: &Document, release: &Release) -> Document {
    let mut editor = ConfigEditor(normalized.clone());
    if matches!(normalized.get_field("apiVersion").as_text(), "v1beta3" | "v1beta4") {
        editor.set_value("apiVersion", "v1");
    }
    networking::apply_networking_defaults(&mut editor, release);
    apply_machine_pool_defaults(&mut editor);
    if release.has_publish() {
        editor.set_default("publish", "External");
    }
    if release.has_trust_bundle_policy() {
        editor.set_default("additionalTrustBundlePolicy", "Proxyonly");
    }
    if release.defaults_os_image_stream() {
        editor.set_default("osImageStream", release.default_os_image_stream());
    }
    for (platform, settings) in normalized.get_field("platform").iter_entries() {
        match platform {
            _ if !settings.value.is_object() => {}
            "aws" => cloud::apply_aws_defaults(&mut editor, release),
            "gcp" => cloud::apply_gcp_defaults(&mut editor, release),
            "vsphere" => vsphere::apply_vsphere_defaults(&mut editor, release),
            _ => {}
        }
    }
    editor.0
}

fn apply_machine_pool_defaults(editor: &mut ConfigEditor) {
    // The installer's default is its release's architecture, which must be the control plane's.
    editor.set_default("controlPlane.architecture", "amd64");
    let architecture = editor.get_field("controlPlane.architecture").value.clone();
    editor.set_value("controlPlane.name", "master");
    if editor.get_field("arbiter").is_set() {
        editor.set_value("arbiter.name", "arbiter");
    }
    let names: Vec<_> = editor
        .get_field("compute")
        .iter_items()
        .map(|pool| pool.get_child("name").as_text())
        .collect();
    if names.is_empty() {
        editor.set_default("compute", json!([{"name": "worker"}]));
    } else if !names.contains(&"worker")
        && let Some(pools) = editor.0.value["compute"].as_array_mut()
    {
        pools.push(json!({"name": "worker"}));
    }
    for pool in editor.list_pool_paths() {
        let is_optional =
            matches!(editor.get_field(&pool).get_child("name").as_text(), "edge" | "arbiter");
        editor.set_default(&format!("{pool}.replicas"), if is_optional { 0 } else { 3 });
        editor.set_default(&format!("{pool}.hyperthreading"), "Enabled");
        editor.set_default(&format!("{pool}.architecture"), architecture.clone());
        for credential in editor.list_item_paths(&format!("{pool}.fencing.credentials")) {
            let path = format!("{credential}.macAddress");
            if let Some(address) = normalize_mac_address(editor.get_field(&path).as_text()) {
                editor.set_value(&path, address);
            }
        }
    }
}

/// Converts the forms that Go's `net.ParseMAC` accepts to lower case with colons.
fn normalize_mac_address(text: &str) -> Option<String> {
    let group_length = if text.contains('.') { 4 } else { 2 };
    let mut groups = text.split([':', '-', '.']);
    if text.contains([':', '-', '.']) && groups.any(|group| group.len() != group_length) {
        return None;
    }
    let bytes = hex::decode(text.replace([':', '-', '.'], "")).ok()?;
    let octets: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    matches!(octets.len(), 6 | 8 | 20).then(|| octets.join(":"))
}

#[cfg(test)]
mod tests;

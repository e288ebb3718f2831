//! Common reasons for which the API server rejects an object. No message quotes a data value.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::base::diagnostics::{Report, rules};
use crate::base::paths::MAX_CONFIG_MAP_BYTES;
use crate::base::yaml::{Field, Location};
use crate::model::kubernetes::names;
use crate::model::kubernetes::object::{KubernetesObject, list_containers};

rules! {
    INVALID_MANIFEST = "invalid-manifest": "The API server rejects a manifest, so the bootstrap cannot finish.";
}

/// Returns whether `object` has the `apiVersion`, `kind` and name that further checks need.
pub(super) fn check_identity(object: &KubernetesObject, report: &mut Report) -> bool {
    let fields = ["apiVersion", "kind", "metadata.name"].map(|path| object.get_field(path));
    let Some(missing) = fields.iter().find(|field| field.as_str().is_none()) else { return true };
    // The document may be anything, even a password file, so the location shows no value.
    let line_number = missing.location().get_line_number().unwrap_or(1);
    let location = Location::from_line(object.document.source.clone(), line_number);
    let message = format!("a document has no {}", missing.path);
    let help = "each document must be a Kubernetes object whose apiVersion, kind and \
                metadata.name are strings";
    report.add_error(&INVALID_MANIFEST, location, message, help);
    false
}

pub(super) fn check_validity(object: &KubernetesObject, report: &mut Report) {
    check_name(object, report);
    check_metadata(&object.get_field("metadata"), report);
    if let Some(pod) = object.get_pod_template() {
        if object.kind() != "Pod" {
            check_metadata(&pod.get_child("metadata"), report);
        }
        for container in list_containers(&pod) {
            for variable in container.get_child("env").iter_items() {
                check_is_string(&variable.get_child("value"), report);
            }
        }
    } else if object.is_kind("", "ConfigMap") {
        check_data(object, "data", "binaryData", report);
    } else if object.is_kind("", "Secret") {
        check_data(object, "stringData", "data", report);
    }
}

fn check_name(object: &KubernetesObject, report: &mut Report) {
    let name = object.name();
    let (is_valid, constraint) = match (object.group(), object.kind()) {
        ("", "Namespace" | "Service") => (names::is_dns_label(name), "63 of a-z, 0-9 and `-`"),
        ("" | "apps" | "batch" | "machineconfiguration.openshift.io", _) => {
            (names::is_dns_name(name), "253 of a-z, 0-9, `-` and `.`")
        }
        _ => (!name.contains(['/', '%']), "253 characters other than `/` and `%`"),
    };
    if !is_valid {
        let field = object.get_field("metadata.name");
        let help = format!("use up to {constraint}");
        report.add_error(&INVALID_MANIFEST, field, "metadata.name is invalid", help);
    }
}

fn check_metadata(metadata: &Field, report: &mut Report) {
    check_is_string(&metadata.get_child("namespace"), report);
    for (_, annotation) in metadata.get_child("annotations").iter_entries() {
        check_is_string(&annotation, report);
    }
    for (key, label) in metadata.get_child("labels").iter_entries() {
        check_is_string(&label, report);
        if !names::is_label_key(key) || !names::is_label_value(label.as_text()) {
            let message = format!("the label {key} has an invalid key or value");
            let help = "use up to 63 letters and digits, with `-`, `_` and `.` between them";
            report.add_error(&INVALID_MANIFEST, label, message, help);
        }
    }
}

fn check_is_string(field: &Field, report: &mut Report) {
    if field.is_set() && !field.value.is_string() {
        let location = field.location().with_key_focus();
        let message = format!("`{}` must be a string", field.path);
        report.add_error(&INVALID_MANIFEST, location, message, "put the value in quotes");
    }
}

/// Checks a ConfigMap or Secret, which has text under `text_key` and base64 under `base64_key`.
fn check_data(object: &KubernetesObject, text_key: &str, base64_key: &str, report: &mut Report) {
    let mut byte_count = 0;
    for (_, entry) in object.get_field(text_key).iter_entries() {
        check_is_string(&entry, report);
        byte_count += entry.as_text().len();
    }
    for (_, entry) in object.get_field(base64_key).iter_entries() {
        check_is_string(&entry, report);
        match BASE64_STANDARD.decode(entry.as_text().replace(['\r', '\n'], "")) {
            Ok(decoded) => byte_count += decoded.len(),
            // Go's decoder ignores the unused bits of the last symbol.
            Err(base64::DecodeError::InvalidLastSymbol { .. }) => {}
            Err(_) => {
                let location = entry.location().with_key_focus();
                let message = format!("`{}` is not base64", entry.path);
                let help = format!("encode it, or move it to `{text_key}`");
                report.add_error(&INVALID_MANIFEST, location, message, help);
            }
        }
    }
    if byte_count > MAX_CONFIG_MAP_BYTES {
        let message =
            format!("the data has {byte_count} bytes, over the limit of {MAX_CONFIG_MAP_BYTES}");
        let field = object.get_field("metadata.name");
        report.add_error(&INVALID_MANIFEST, field, message, "split it into several objects");
    }
}

//! Builders for common Kubernetes objects. `name` is `NAMESPACE/NAME`, or just the name of a
//! cluster-scoped object.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::base::pki::CertifiedKey;
use crate::base::yaml;

pub(crate) const CONFIG_API: &str = "config.openshift.io/v1";
pub(crate) const OPERATOR_API: &str = "operator.openshift.io/v1";

pub(crate) fn build_object(api_version: &str, kind: &str, name: &str, body: Value) -> Value {
    let metadata = match name.split_once('/') {
        Some((namespace, name)) => json!({"name": name, "namespace": namespace}),
        None => json!({"name": name}),
    };
    merge_fields(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), body)
}

/// The singleton named `cluster` of a kind in `config.openshift.io`.
pub(crate) fn build_config_object(kind: &str, body: Value) -> Value {
    build_object(CONFIG_API, kind, "cluster", body)
}

pub(crate) fn build_config_map(name: &str, data: Value) -> Value {
    build_object("v1", "ConfigMap", name, json!({"data": data}))
}

/// The values of `data` are plain text.
pub(crate) fn build_secret<'a>(
    name: &str,
    secret_type: Option<&str>,
    data: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Value {
    let data = data.into_iter().map(|(key, text)| (key, BASE64_STANDARD.encode(text)));
    build_object("v1", "Secret", name, json!({"type": secret_type, "data": Value::from_iter(data)}))
}

pub(crate) fn build_tls_secret(name: &str, secret_type: &str, pair: &CertifiedKey) -> Value {
    build_secret(name, Some(secret_type), [("tls.crt", &*pair.certificate), ("tls.key", &pair.key)])
}

/// Merges `fields`, which may be `null`, into `mapping` recursively.
pub(crate) fn merge_fields(mut mapping: Value, fields: Value) -> Value {
    if !fields.is_null() {
        yaml::apply_merge_patch(&mut mapping, &fields);
    }
    mapping
}

pub(crate) fn add_annotations(object: Value, annotations: Value) -> Value {
    merge_fields(object, json!({"metadata": {"annotations": annotations}}))
}

/// `None` for an empty list, as Go's `omitempty` has it.
pub(crate) fn omit_empty<T>(items: &[T]) -> Option<&[T]> {
    (!items.is_empty()).then_some(items)
}

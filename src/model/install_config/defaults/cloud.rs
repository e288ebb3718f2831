//! `platform.aws` and `platform.gcp`.

use serde_json::{Value, json};

use super::editor::ConfigEditor;
use crate::model::install_config::resolved::REPLACED_POOL_MAPPINGS;
use crate::model::release::Release;

const AWS_DEFAULT_POOL: &str = "platform.aws.defaultMachinePlatform";
const GCP_DEFAULT_POOL: &str = "platform.gcp.defaultMachinePlatform";
const EUROPEAN_SOVEREIGN_REGION: &str = "eusc-de-east-1";

pub(super) fn apply_aws_defaults(editor: &mut ConfigEditor, release: &Release) {
    if release.converts_aws_ami() {
        editor.inherit_value("platform.aws.defaultMachinePlatform.amiID", "platform.aws.amiID");
        if editor.get_field("platform.aws.preserveBootstrapIgnition").is_true() {
            editor.set_value("platform.aws.bestEffortDeleteIgnition", true);
        }
    }
    if let Some(propagate) =
        editor.get_field("platform.aws.experimentalPropagateUserTags").value.as_bool()
    {
        editor.set_value("platform.aws.propagateUserTags", propagate);
    }
    let subnets = "platform.aws.vpc.subnets";
    let deprecated = "platform.aws.subnets";
    if release.has_aws_vpc_subnets() && editor.is_unset(subnets) && !editor.is_unset(deprecated) {
        let ids = editor.list_item_paths(deprecated);
        editor.set_derived(subnets, vec![json!({}); ids.len()], deprecated);
        for (index, id) in ids.iter().enumerate() {
            editor.inherit_value(&format!("{subnets}[{index}].id"), id);
        }
    }
    if release.defaults_aws_ip_family() {
        editor.set_default("platform.aws.ipFamily", "IPv4");
        if editor.get_field("platform.aws.ipFamily").as_text().starts_with("DualStack") {
            editor.set_default("platform.aws.lbType", "NLB");
        }
        if editor.get_field("platform.aws.region").as_text() == EUROPEAN_SOVEREIGN_REGION {
            editor.set_default("platform.aws.serviceEndpoints", build_sovereign_endpoints());
        }
    }
    if release.defaults_aws_pools() {
        for pool in editor.list_pool_paths() {
            apply_aws_pool_defaults(editor, &pool);
        }
    }
}

/// The SDK cannot resolve this region's endpoints, so the installer lists them
/// (`pkg/types/aws/defaults/platform.go`, aa90ac2470f6).
fn build_sovereign_endpoints() -> Value {
    let services = ["ec2", "elasticloadbalancing", "s3", "route53", "iam", "sts", "tagging"];
    let endpoints = services.into_iter().map(|name| {
        let host = match name {
            "route53" => name.to_owned(),
            _ => format!("{name}.{EUROPEAN_SOVEREIGN_REGION}"),
        };
        json!({"name": name, "url": format!("https://{host}.amazonaws.eu")})
    });
    endpoints.collect()
}

fn apply_aws_pool_defaults(editor: &mut ConfigEditor, pool: &str) {
    let settings = format!("{pool}.platform.aws");
    if editor.is_unset(&settings) && editor.is_unset(AWS_DEFAULT_POOL) {
        return;
    }
    inherit_pool_settings(editor, &settings, AWS_DEFAULT_POOL);
    let is_edge = editor.get_field(pool).get_child("name").as_text() == "edge";
    editor.set_default(&format!("{settings}.rootVolume.type"), if is_edge { "gp2" } else { "gp3" });
    let size = format!("{settings}.rootVolume.size");
    if editor.is_unset(&size) || editor.get_field(&size).as_i64() == Some(0) {
        editor.set_value(&size, 120);
    }
}

pub(super) fn apply_gcp_defaults(editor: &mut ConfigEditor, release: &Release) {
    for pool in editor.list_pool_paths() {
        let settings = format!("{pool}.platform.gcp");
        if release.merges_gcp_default_pool() {
            inherit_pool_settings(editor, &settings, GCP_DEFAULT_POOL);
        }
        if release.defaults_gcp_pools() {
            apply_kms_key_defaults(editor, &settings);
        }
    }
    if release.defaults_gcp_key_location() {
        apply_kms_key_defaults(editor, GCP_DEFAULT_POOL);
    }
}

fn apply_kms_key_defaults(editor: &mut ConfigEditor, pool_settings: &str) {
    let key = format!("{pool_settings}.osDisk.encryptionKey.kmsKey");
    if !editor.is_unset(&key) {
        editor.inherit_value(&format!("{key}.projectID"), "platform.gcp.projectID");
        editor.inherit_value(&format!("{key}.location"), "platform.gcp.region");
    }
}

/// Fills the unset values of the mapping at `path` from the one at `default_path`, recursively.
fn inherit_pool_settings(editor: &mut ConfigEditor, path: &str, default_path: &str) {
    let entries = editor.get_field(default_path).iter_entries();
    let keys: Vec<_> = entries.map(|(key, _)| key.to_owned()).collect();
    for key in keys {
        let child_path = format!("{path}.{key}");
        let default_child_path = format!("{default_path}.{key}");
        let is_merged = editor.get_field(&default_child_path).value.is_object()
            && !REPLACED_POOL_MAPPINGS.contains(&key.as_str());
        if is_merged {
            inherit_pool_settings(editor, &child_path, &default_child_path);
            continue;
        }
        if editor.get_field(&child_path).as_i64() == Some(0) {
            editor.set_value(&child_path, Value::Null);
        }
        editor.inherit_value(&child_path, &default_child_path);
    }
}

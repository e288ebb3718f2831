//! The rules that redirect image pulls to a mirror.

use serde_json::{Value, json};

use super::context::ManifestSet;
use super::objects::{CONFIG_API, build_object, omit_empty};
use crate::model::install_config::ResolvedConfig;
use crate::model::install_config::resolved::MirrorRule;

pub(crate) const CONTENT_POLICY_PATH: &str = "manifests/image-content-source-policy.yaml";

pub(crate) fn render_mirror_rules(config: &ResolvedConfig, manifests: &mut ManifestSet) {
    if let Some(rules) = omit_empty(&config.image_digest_sources) {
        let body = json!({"spec": {"imageDigestMirrors": serialize_rules(rules)}});
        let set = build_object(CONFIG_API, "ImageDigestMirrorSet", "image-digest-mirror", body);
        manifests.insert("manifests/image-digest-mirror-set.yaml", set);
    }
    if let Some(rules) = omit_empty(&config.image_content_sources) {
        manifests.insert(CONTENT_POLICY_PATH, build_content_policy("image-policy", rules));
    }
}

pub(crate) fn build_content_policy(name: &str, rules: &[MirrorRule]) -> Value {
    let body = json!({"spec": {"repositoryDigestMirrors": serialize_rules(rules)}});
    build_object("operator.openshift.io/v1alpha1", "ImageContentSourcePolicy", name, body)
}

fn serialize_rules(rules: &[MirrorRule]) -> Value {
    let entries = rules.iter().map(|rule| {
        json!({
            "source": rule.source,
            "mirrors": omit_empty(&rule.mirrors),
            "mirrorSourcePolicy": rule.source_policy,
        })
    });
    entries.collect()
}

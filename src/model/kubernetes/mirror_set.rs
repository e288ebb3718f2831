//! Mirror rules, as ImageDigestMirrorSet, ImageTagMirrorSet and ImageContentSourcePolicy have them.

use super::object::KubernetesObject;
use crate::base::yaml::Field;

pub(crate) const DIGEST_RULES_KEY: &str = "imageDigestMirrors";
pub(crate) const TAG_RULES_KEY: &str = "imageTagMirrors";
pub(crate) const LEGACY_DIGEST_RULES_KEY: &str = "repositoryDigestMirrors";
pub(crate) const SOURCE_POLICY_KEY: &str = "mirrorSourcePolicy";
pub(crate) const NEVER_CONTACT_SOURCE: &str = "NeverContactSource";

/// The rules of `object` that redirect pulls by digest. Other kinds have none.
pub(crate) fn iter_digest_rules(object: &KubernetesObject) -> impl Iterator<Item = Field<'_>> {
    let key = match object.kind() {
        "ImageDigestMirrorSet" => Some(DIGEST_RULES_KEY),
        "ImageContentSourcePolicy" => Some(LEGACY_DIGEST_RULES_KEY),
        _ => None,
    };
    key.into_iter().flat_map(|key| object.get_field("spec").get_child(key).iter_items())
}

/// The rules of `object` that redirect pulls by tag. Other kinds have none.
pub(crate) fn iter_tag_rules(object: &KubernetesObject) -> impl Iterator<Item = Field<'_>> {
    let key = (object.kind() == "ImageTagMirrorSet").then_some(TAG_RULES_KEY);
    key.into_iter().flat_map(|key| object.get_field("spec").get_child(key).iter_items())
}

pub(crate) fn iter_mirror_rules(object: &KubernetesObject) -> impl Iterator<Item = Field<'_>> {
    iter_digest_rules(object).chain(iter_tag_rules(object))
}

/// Whether `rule` forbids nodes to fall back to its source registry.
pub(crate) fn is_source_blocked(rule: &Field) -> bool {
    rule.value[SOURCE_POLICY_KEY] == NEVER_CONTACT_SOURCE
}

/// Whether `repository` is in `scope`: a host, namespace, repository or `*.domain` wildcard.
pub(crate) fn is_in_scope(repository: &str, scope: &str) -> bool {
    if let Some(domain_suffix) = scope.strip_prefix('*') {
        let host = repository.split([':', '/']).next().unwrap_or_default();
        return domain_suffix.starts_with('.') && host.ends_with(domain_suffix);
    }
    repository.strip_prefix(scope).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

//! The `mirror:` section of cluster.yaml.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ClusterSpec, SecretSource, TextInput};
use crate::base::image_ref::{ImageReference, strip_scope};
use crate::model::release::Release;

/// The repository of release images under the mirror's prefix, as in oc-mirror v2.
pub(crate) const RELEASE_PATH: &str = "openshift/release-images";
/// The repository of component images under the mirror's prefix, as in oc-mirror v2.
pub(crate) const COMPONENT_PATH: &str = "openshift/release";

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Mirror {
    /// The registry and an optional path, such as `mirror.example.com:8443/ocp`.
    #[schemars(with = "Option<super::schema::format::Registry>")]
    pub registry: Option<String>,
    /// Mirror rules that replace those derived from `registry`, for a mirror with another layout.
    #[serde(default)]
    pub sources: Vec<MirrorRule>,
    /// The CA of the registry's certificate, as PEM.
    pub ca: Option<TextInput>,
    /// The credentials that nodes pull with: an auth file, or `user:password`. Only entries whose
    /// key covers the mirror's repositories are added to the pull secret.
    pub auth: Option<SecretSource>,
    /// The credentials that `mirror copy` and `load` push with. They never reach a node.
    pub push_auth: Option<SecretSource>,
    /// The release image to copy, if not the public one.
    pub from: Option<String>,
    /// Additional images to copy.
    #[serde(default)]
    pub images: Vec<String>,
    /// An ImageSetConfiguration of oc-mirror, whose content is copied too. Its operators get a
    /// CatalogSource, but no Subscription.
    #[schemars(with = "Option<super::schema::format::Path>")]
    pub image_set: Option<PathBuf>,
    /// Regular expressions for images that are not copied, such as an operator's related image
    /// that its registry lacks. Each matches any part of an image's name.
    #[serde(default)]
    pub blocked_images: Vec<BlockedImage>,
    /// Whether nodes may pull operators and additional images from their original registry when
    /// the mirror lacks them. All mirror sets of a cluster must agree on this for each source.
    #[serde(default)]
    pub source_policy: MirrorSourcePolicy,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum BlockedImage {
    Pattern(String),
    Named {
        /// The regular expression, as in an ImageSetConfiguration.
        name: String,
    },
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct MirrorRule {
    /// The repository that image references name.
    pub source: String,
    /// The repositories that contain the copies.
    pub mirrors: Vec<String>,
}

/// Whether nodes may pull from an image's original registry when the mirror lacks the image.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) enum MirrorSourcePolicy {
    #[default]
    AllowContactingSource,
    NeverContactSource,
}

impl MirrorSourcePolicy {
    /// The `mirrorSourcePolicy` of a mirror set's rule. `None` for the default.
    pub(crate) fn to_manifest_value(self) -> Option<&'static str> {
        (self == Self::NeverContactSource).then_some("NeverContactSource")
    }
}

impl Mirror {
    /// The rules for install-config: `sources`, or else those that follow from `registry`.
    pub(crate) fn get_mirror_rules(&self, release: &Release) -> Vec<MirrorRule> {
        match &self.registry {
            Some(registry) if self.sources.is_empty() => build_release_rules(registry, release),
            _ => self.sources.clone(),
        }
    }
}

impl BlockedImage {
    pub(crate) fn as_pattern(&self) -> &str {
        let (Self::Pattern(pattern) | Self::Named { name: pattern }) = self;
        pattern
    }
}

impl MirrorRule {
    fn new(source: String, mirror: String) -> Self {
        Self { source, mirrors: vec![mirror] }
    }
}

/// The rules that redirect the release image and each component repository to `registry`.
pub(crate) fn build_release_rules(registry: &str, release: &Release) -> Vec<MirrorRule> {
    let release_source = release.release_repository().to_owned();
    let mut rules = vec![MirrorRule::new(release_source, format!("{registry}/{RELEASE_PATH}"))];
    for source in release.list_component_repositories() {
        rules.push(MirrorRule::new(source, format!("{registry}/{COMPONENT_PATH}")));
    }
    rules
}

/// The tag of `image` in a mirror: its own, or else `sha256-HEX`.
pub(crate) fn derive_mirror_tag(image: &ImageReference) -> String {
    image.tag.clone().unwrap_or_else(|| image.get_digest_or_tag().replace(':', "-"))
}

impl ClusterSpec {
    /// `mirror.registry`.
    pub(crate) fn mirror_registry(&self) -> Option<&str> {
        self.mirror.as_ref()?.registry.as_deref()
    }

    /// The rules in install-config, from which the installer generates mirror sets.
    pub(crate) fn release_mirror_rules(&self) -> Vec<MirrorRule> {
        let mirror = self.mirror.as_ref();
        mirror.map(|mirror| mirror.get_mirror_rules(&self.release)).unwrap_or_default()
    }

    /// The first mirror of `scope` according to the most specific rule in install-config.
    pub(crate) fn find_rule_mirror(&self, scope: &str) -> Option<String> {
        let rules = self.release_mirror_rules();
        let candidates = rules.iter().filter_map(|rule| {
            let remainder = strip_scope(scope, &rule.source)?;
            Some((rule.source.len(), format!("{}{remainder}", rule.mirrors.first()?)))
        });
        candidates.max().map(|(_, mirror)| mirror)
    }

    /// The mirror of a host, namespace or repository.
    ///
    /// As with oc-mirror v2, that is its path under `mirror.registry`. A rule in install-config
    /// takes precedence, because nodes apply only the most specific rule.
    pub(crate) fn resolve_mirror_scope(&self, scope: &str) -> Option<String> {
        self.find_rule_mirror(scope).or_else(|| {
            let prefix = self.mirror_registry().map(str::to_owned);
            let prefix = prefix.or_else(|| self.infer_oc_mirror_prefix())?;
            let path = &scope[scope.find('/').unwrap_or(scope.len())..];
            Some(format!("{prefix}{path}"))
        })
    }

    /// The destination that oc-mirror was run with, inferred from the release image's rule.
    fn infer_oc_mirror_prefix(&self) -> Option<String> {
        self.content.oc_mirror_resources.as_ref()?;
        let source = self.release.release_repository();
        let rule = self.release_mirror_rules().into_iter().find(|rule| rule.source == source)?;
        let mirror = rule.mirrors.first()?;
        let (_, source_path) = source.split_once('/')?;
        let prefix = mirror.strip_suffix(RELEASE_PATH).or(mirror.strip_suffix(source_path))?;
        prefix.strip_suffix('/').map(str::to_owned)
    }
}

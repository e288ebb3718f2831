//! The catalogs that `operators:` subscribes to.

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::operator::Operator;
use crate::base::image_ref::{ImageReference, MAX_TAG_LENGTH};
use crate::model::cluster::ClusterSpec;
use crate::model::cluster::mirror::derive_mirror_tag;
use crate::model::release::Release;

/// A CatalogSource that a connected cluster has by default.
struct DefaultCatalog {
    name: &'static str,
    index_name: &'static str,
    /// The registries that have the images of its operators.
    registries: &'static [&'static str],
}

/// Source: `defaults/` and `Dockerfile.okd` in operator-framework/operator-marketplace, from
/// f0c3f9d6a (4.6) to affb558a3 (5.0).
const DEFAULT_CATALOGS: [DefaultCatalog; 4] = [
    DefaultCatalog {
        name: RED_HAT_CATALOG,
        index_name: "redhat-operator-index",
        registries: RED_HAT_REGISTRIES,
    },
    DefaultCatalog {
        name: "certified-operators",
        index_name: "certified-operator-index",
        registries: PUBLIC_REGISTRIES,
    },
    DefaultCatalog {
        name: MARKETPLACE_CATALOG,
        index_name: "redhat-marketplace-index",
        registries: PUBLIC_REGISTRIES,
    },
    DefaultCatalog {
        name: COMMUNITY_CATALOG,
        index_name: "community-operator-index",
        registries: PUBLIC_REGISTRIES,
    },
];
const RED_HAT_CATALOG: &str = "redhat-operators";
const MARKETPLACE_CATALOG: &str = "redhat-marketplace";
const COMMUNITY_CATALOG: &str = "community-operators";
const RED_HAT_REGISTRIES: &[&str] =
    &["registry.redhat.io", "registry.access.redhat.com", "quay.io"];
const PUBLIC_REGISTRIES: &[&str] = &[
    "registry.redhat.io",
    "registry.access.redhat.com",
    "registry.connect.redhat.com",
    "registry.marketplace.redhat.com",
    "quay.io",
    "docker.io",
    "gcr.io",
    "ghcr.io",
    "icr.io",
    "nvcr.io",
    "registry.k8s.io",
];

impl DefaultCatalog {
    /// OKD pulls the community catalog from a registry that needs no Red Hat credentials.
    fn format_image(&self, release: &Release) -> String {
        let is_anonymous = release.is_okd() && self.name == COMMUNITY_CATALOG;
        let host = if is_anonymous { "registry.access.redhat.com" } else { "registry.redhat.io" };
        format!("{host}/redhat/{}:v{}", self.index_name, release.minor_version())
    }
}

/// A catalog image, and the operators that come from it.
pub(crate) struct OperatorCatalog<'a> {
    pub image: ImageReference,
    /// Its CatalogSource, if a connected cluster has one by default.
    pub default_source: Option<&'static str>,
    /// The tag of the filtered copy, which is specific to this cluster.
    pub mirrored_tag: String,
    /// The filtered copy. Needs `mirror.registry`.
    pub mirrored_image: Option<String>,
    pub operators: Vec<&'a Operator>,
    /// The registries that nodes redirect to the mirror. A build is offline and cannot read the
    /// catalog, so it redirects entire registries.
    pub registries: Vec<String>,
    /// The subset of `registries` for which pulls by tag are redirected too.
    pub tag_registries: Vec<String>,
}

impl OperatorCatalog<'_> {
    /// The catalog `image` with no operators.
    pub(crate) fn new(spec: &ClusterSpec, image: ImageReference) -> Self {
        let image_name = image.to_string();
        let default = DEFAULT_CATALOGS
            .iter()
            .find(|catalog| catalog.format_image(&spec.release) == image_name);
        let known_registries = default.map_or(PUBLIC_REGISTRIES, |catalog| catalog.registries);
        let mut registries: Vec<_> =
            known_registries.iter().map(|host| (*host).to_owned()).collect();
        registries.push(image.repository.host.clone());
        // The other default catalogs refer to every image by digest.
        let uses_tags = default.is_none_or(|catalog| catalog.name == COMMUNITY_CATALOG);
        let mirror_repository = spec.resolve_mirror_scope(&image.repository.to_string());
        let mirrored_tag = derive_cluster_tag(spec, &image);
        Self {
            mirrored_image: mirror_repository
                .map(|repository| format!("{repository}:{mirrored_tag}")),
            mirrored_tag,
            default_source: default.map(|catalog| catalog.name),
            operators: Vec::new(),
            tag_registries: if uses_tags { registries.clone() } else { Vec::new() },
            registries,
            image,
        }
    }

    pub(crate) fn provides_operator(&self, operator: &Operator) -> bool {
        self.operators.iter().any(|candidate| std::ptr::eq(*candidate, operator))
    }
}

pub(crate) fn is_default_catalog(name: &str) -> bool {
    DEFAULT_CATALOGS.iter().any(|catalog| catalog.name == name)
}

/// The names of the default catalogs that `release` has.
pub(crate) fn list_default_catalogs(release: &Release) -> Vec<&'static str> {
    let names = DEFAULT_CATALOGS.iter().map(|catalog| catalog.name);
    names.filter(|name| *name != MARKETPLACE_CATALOG || release.has_marketplace_catalog()).collect()
}

/// The image of the catalog of `operator`, or `None` if it uses an existing `source`.
pub(crate) fn resolve_catalog_image(
    operator: &Operator,
    release: &Release,
) -> Result<Option<ImageReference>> {
    if operator.source.is_some() {
        return Ok(None);
    }
    let default_name = if release.is_okd() { COMMUNITY_CATALOG } else { RED_HAT_CATALOG };
    let name = operator.catalog.as_deref().unwrap_or(default_name).trim();
    ensure!(
        name != MARKETPLACE_CATALOG || release.has_marketplace_catalog(),
        "release {} no longer has the catalog {name}",
        release.minor_version()
    );
    let image = match DEFAULT_CATALOGS.iter().find(|catalog| catalog.name == name) {
        Some(catalog) => ImageReference::parse_with_default_tag(&catalog.format_image(release)),
        None => ImageReference::parse_with_default_tag(name).filter(|_| name.contains('/')),
    };
    image.map(Some).with_context(|| {
        format!(
            "the catalog {name:?} of {} is neither a default catalog nor an image",
            operator.package
        )
    })
}

/// Each catalog that `operators:` uses, in order of first use.
pub(crate) fn list_catalogs(spec: &ClusterSpec) -> Result<Vec<OperatorCatalog<'_>>> {
    let mut catalogs: Vec<OperatorCatalog> = Vec::new();
    for operator in &spec.content.operators {
        let Some(image) = resolve_catalog_image(operator, &spec.release)? else { continue };
        let existing_index = catalogs.iter().position(|catalog| catalog.image == image);
        let index = existing_index.unwrap_or_else(|| {
            catalogs.push(OperatorCatalog::new(spec, image));
            catalogs.len() - 1
        });
        let catalog = &mut catalogs[index];
        catalog.operators.push(operator);
        catalog.registries.extend(operator.registries.iter().cloned());
        catalog.tag_registries.extend(operator.registries.iter().cloned());
    }
    Ok(catalogs)
}

/// The catalogs that `mirror copy` copies: none if oc-mirror does that.
pub(crate) fn list_catalogs_to_mirror(spec: &ClusterSpec) -> Result<Vec<OperatorCatalog<'_>>> {
    if spec.content.oc_mirror_resources.is_some() {
        return Ok(Vec::new());
    }
    list_catalogs(spec)
}

/// `v4.20-lab.example.com`, so that clusters that share a mirror keep separate filtered catalogs.
fn derive_cluster_tag(spec: &ClusterSpec, catalog: &ImageReference) -> String {
    let tag = format!("{}-{}", derive_mirror_tag(catalog), spec.domain());
    if tag.len() <= MAX_TAG_LENGTH {
        return tag;
    }
    let hash = hex::encode(&Sha256::digest(&tag)[..8]);
    format!("{}-{hash}", &tag[..tag.floor_char_boundary(MAX_TAG_LENGTH - hash.len() - 1)])
}

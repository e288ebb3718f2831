//! Maps each image to its repository in a mirror.

use anyhow::{Context, Result};

use crate::model::cluster::mirror::{COMPONENT_PATH, RELEASE_PATH};
use crate::model::cluster::{Cluster, ClusterSpec};
use crate::net::registry::{ImageReference, Repository};
use crate::store::bundle::MirroredImage;

pub(crate) enum MirrorLayout {
    /// oc-mirror v2's layout, under this registry and path.
    Prefix(Repository),
    /// The layout that the cluster's `mirror.sources` define.
    Rules(Box<ClusterSpec>),
}

impl MirrorLayout {
    /// The layout under `prefix`, or else that of the cluster's mirror.
    pub(crate) fn select(prefix: Option<&Repository>, cluster: Option<&Cluster>) -> Result<Self> {
        if let Some(prefix) = prefix {
            return Ok(Self::Prefix(prefix.clone()));
        }
        let spec = cluster.map(|cluster| &cluster.spec);
        if let Some(spec) = spec
            && spec.mirror.as_ref().is_some_and(|mirror| !mirror.sources.is_empty())
        {
            return Ok(Self::Rules(Box::new(spec.clone())));
        }
        let registry = spec.and_then(ClusterSpec::mirror_registry);
        let registry =
            registry.context("pass --to, or set `mirror.registry` in the cluster file")?;
        registry.parse().map(Self::Prefix).context("reading `mirror.registry`")
    }

    pub(crate) fn get_release_repository(&self) -> Result<Repository> {
        match self {
            Self::Prefix(prefix) => Ok(prefix.join(RELEASE_PATH)),
            Self::Rules(spec) => resolve_release_rule(spec, spec.release.release_repository()),
        }
    }

    /// The repository for images from `source`, which oc-mirror would store at `path`.
    pub(crate) fn resolve_repository(&self, source: &Repository, path: &str) -> Result<Repository> {
        match (self, path) {
            (Self::Prefix(prefix), _) => Ok(prefix.join(path)),
            (Self::Rules(_), RELEASE_PATH) => self.get_release_repository(),
            (Self::Rules(spec), COMPONENT_PATH) => {
                resolve_component_rule(spec, &source.to_string())
            }
            (Self::Rules(spec), _) => {
                let scope = format!("{}/{path}", source.host);
                parse_rule_mirror(spec.resolve_mirror_scope(&scope), &scope)
            }
        }
    }

    pub(crate) fn resolve_destination(&self, image: &MirroredImage) -> Result<ImageReference> {
        Ok(self.resolve_repository(&image.source.repository, &image.path)?.with_tag(&image.tag))
    }
}

/// The repository that the cluster's nodes pull the release image from, if they use a mirror.
pub(crate) fn find_cluster_mirror(cluster: &Cluster) -> Option<Repository> {
    MirrorLayout::select(None, Some(cluster))
        .and_then(|layout| layout.get_release_repository())
        .ok()
}

/// Each public component repository has its own rule. A custom release uses the primary one's.
fn resolve_component_rule(spec: &ClusterSpec, source: &str) -> Result<Repository> {
    let repositories = spec.release.list_component_repositories();
    let repository = repositories.iter().find(|repository| *repository == source);
    resolve_release_rule(spec, repository.or(repositories.first()).map_or(source, String::as_str))
}

/// During the bootstrap, nodes have only the rules of install-config, so one must cover `source`.
fn resolve_release_rule(spec: &ClusterSpec, source: &str) -> Result<Repository> {
    parse_rule_mirror(spec.find_rule_mirror(source), source)
}

fn parse_rule_mirror(mirror: Option<String>, source: &str) -> Result<Repository> {
    let mirror =
        mirror.with_context(|| format!("no entry of `mirror.sources` covers {source}; add one"))?;
    mirror.parse().with_context(|| format!("reading the mirror of {source} in `mirror.sources`"))
}

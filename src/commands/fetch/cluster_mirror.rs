//! Finds a cluster's release in its mirror registry.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use crate::model::cluster::Cluster;
use crate::model::release::{Architecture, Release};
use crate::net::registry::{ImageReference, RegistryPool, Repository};

const MULTI_ARCH_SUFFIX: &str = "multi";

/// The mirror repository from which the cluster's nodes pull the release image.
pub(crate) fn find_release_repository(cluster: &Cluster) -> Option<Repository> {
    cluster.spec.resolve_mirror_scope(cluster.spec.release.release_repository())?.parse().ok()
}

/// The mirror repository of the component images that a release lists in `source`. Those of a
/// custom release are mirrored with the publisher's main component repository.
pub(crate) fn find_component_repository(
    cluster: &Cluster,
    source: &Repository,
) -> Option<Repository> {
    let source = source.to_string();
    let public_repositories = cluster.spec.release.list_component_repositories();
    let scope = if public_repositories.contains(&source) {
        &source
    } else {
        public_repositories.first()?
    };
    cluster.spec.resolve_mirror_scope(scope)?.parse().ok()
}

/// The release image in `mirror.from`, if that is an image and not a version.
pub(crate) fn find_custom_release_image(cluster: &Cluster) -> Option<ImageReference> {
    let from = cluster.spec.mirror.as_ref()?.from.as_ref()?;
    from.parse().ok().filter(|_| from.contains('/'))
}

/// The mirror's image of an exact version, or its newest of a minor version or channel.
pub(crate) async fn find_release_image(
    registries: &RegistryPool,
    repository: &Repository,
    release: &Release,
    architecture: Architecture,
) -> Result<ImageReference> {
    let context = || format!("reading the mirror repository {repository}");
    let registry = registries.get(&repository.host)?;
    let tags = match release.exact_version() {
        Some(version) => list_release_tags(version, architecture),
        None => {
            let all_tags = registry.list_tags(repository).await.with_context(context)?;
            rank_release_tags(all_tags, release, architecture)
        }
    };
    for image in tags.into_iter().map(|tag| repository.with_tag(tag)) {
        if registry.get_manifest(&image).await.with_context(context)?.is_some() {
            return Ok(image);
        }
    }
    bail!("release {release} was not found in the mirror repository {repository}")
}

/// The tags that the release image of `version` may have. OKD's own tags have no suffix.
pub(crate) fn list_release_tags(version: &str, architecture: Architecture) -> Vec<String> {
    vec![
        format!("{version}-{}", architecture.linux_name()),
        format!("{version}-{MULTI_ARCH_SUFFIX}"),
        version.to_owned(),
    ]
}

/// The tags of the release images of `minor_version`, newest first. `oc adm release mirror` tags
/// component images in the same repository.
fn rank_release_tags(
    tags: Vec<String>,
    minor_version: &Release,
    architecture: Architecture,
) -> Vec<String> {
    let suffixes = [MULTI_ARCH_SUFFIX, architecture.linux_name()];
    let ranked: BTreeMap<_, _> = tags
        .into_iter()
        .filter_map(|tag| {
            let (version, suffix) = tag.rsplit_once('-')?;
            let preference = suffixes.iter().position(|known| *known == suffix)?;
            let version: Release =
                version.parse().ok().filter(|version| minor_version.includes_version(version))?;
            Some((Reverse((version.to_sort_key()?, preference)), tag))
        })
        .collect();
    ranked.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_release_tags_newest_first() {
        let expected = ["4.20.10-x86_64", "4.20.10-multi", "4.20.9-x86_64", "4.20.0-rc.1-x86_64"];
        let others = ["4.21.0-x86_64", "4.20.11-aarch64", "4.20.12-x86_64-etcd", "sha256-0.sig"];
        let tags = expected.iter().rev().chain(&others).map(|tag| tag.to_string()).collect();
        let ranked = rank_release_tags(tags, &"4.20".parse().unwrap(), Architecture::Amd64);
        assert_eq!(ranked, expected);
    }
}

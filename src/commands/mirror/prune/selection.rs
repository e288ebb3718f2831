//! Decides which of the pushed images in one repository can be deleted.
//!
//! Registries delete a manifest by digest, with all of its tags. So a manifest stays if any tag
//! that stays points to it or to a list that includes it, whoever pushed that tag.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use futures_util::future::try_join_all;

use super::required::RequiredImages;
use super::{ObsoleteImage, PushedImage};
use crate::commands::mirror::target::MirrorTarget;
use crate::net::registry::{Digest, ImageReference, RegistryClient, Repository};
use crate::store::bundle::ImageRole;

pub(super) struct Selection {
    pub obsolete_images: Vec<ObsoleteImage>,
    /// The releases that no set needs, but that stay because of a tag that someone else added.
    pub retained_releases: Vec<ImageReference>,
}

struct RepositoryContent {
    digests_by_tag: BTreeMap<String, Digest>,
    /// The manifests that each existing image includes, itself first.
    manifests_by_digest: HashMap<Digest, Vec<Digest>>,
}

/// `candidates` are the images that were pushed to `repository` under a tag that no set has for them.
pub(super) async fn select_obsolete_images(
    target: &MirrorTarget,
    repository: &Repository,
    candidates: &[&PushedImage],
    required: &RequiredImages,
) -> Result<Selection> {
    let untagged_digests =
        candidates.iter().map(|pushed| pushed.digest).chain(required.iter_digests(repository));
    let content = RepositoryContent::read(target, repository, untagged_digests).await?;
    let pushed_tags: HashSet<_> =
        candidates.iter().map(|pushed| (pushed.image.clone(), pushed.digest)).collect();
    let retained_tags = content.digests_by_tag.iter().filter(|&(tag, &digest)| {
        let image = repository.with_tag(tag);
        required.includes_tag(&image) || !pushed_tags.contains(&(image, digest))
    });
    let roots = retained_tags.map(|(_, &digest)| digest).chain(required.iter_digests(repository));
    let mut unavailable: HashSet<_> = roots.flat_map(|root| content.list_manifests(root)).collect();
    let signatures = unavailable
        .iter()
        .filter_map(|digest| content.digests_by_tag.get(&digest.to_signature_tag()));
    unavailable.extend(signatures.copied().collect::<Vec<_>>());

    let required_manifests: HashSet<_> =
        required.iter_digests(repository).flat_map(|root| content.list_manifests(root)).collect();
    let retained_releases = candidates
        .iter()
        .filter(|pushed| pushed.role == ImageRole::Release && unavailable.contains(&pushed.digest))
        .filter(|pushed| !required_manifests.contains(&pushed.digest))
        .map(|pushed| pushed.image.clone())
        .collect();

    let mut images = Vec::new();
    for &&PushedImage { role, digest, .. } in candidates {
        // Inserting also keeps a manifest from being selected twice.
        if content.manifests_by_digest.contains_key(&digest) && unavailable.insert(digest) {
            let tags = content.digests_by_tag.iter().filter(|(_, other)| **other == digest);
            images.push(ObsoleteImage {
                role,
                repository: repository.clone(),
                digest,
                tags: tags.map(|(tag, _)| tag.clone()).collect(),
                children: Vec::new(),
            });
        }
    }
    for image in &mut images {
        image.children = content
            .list_manifests(image.digest)
            .filter(|&child| unavailable.insert(child))
            .collect();
    }
    images.sort_by(|a, b| (&a.tags, a.digest).cmp(&(&b.tags, b.digest)));
    Ok(Selection { obsolete_images: images, retained_releases })
}

impl RepositoryContent {
    /// Reads every tagged image, and those of `other_digests` that exist.
    async fn read(
        target: &MirrorTarget,
        repository: &Repository,
        other_digests: impl Iterator<Item = Digest>,
    ) -> Result<Self> {
        let registry = target.get_registry(repository)?;
        let tags = registry.list_tags(repository).await?;
        let tagged_images: Vec<_> = tags.iter().map(|tag| repository.with_tag(tag)).collect();
        let tag_heads =
            try_join_all(tagged_images.iter().map(|image| registry.head_manifest(image))).await?;
        let digests_by_tag: BTreeMap<_, _> = tags
            .into_iter()
            .zip(&tag_heads)
            .filter_map(|(tag, head)| Some((tag, head.as_ref()?.digest)))
            .collect();

        let mut is_list_by_digest: HashMap<_, _> =
            tag_heads.into_iter().flatten().map(|head| (head.digest, head.is_list)).collect();
        let untagged_digests: HashSet<_> =
            other_digests.filter(|digest| !is_list_by_digest.contains_key(digest)).collect();
        let untagged_images: Vec<_> =
            untagged_digests.into_iter().map(|digest| repository.with_digest(digest)).collect();
        let heads =
            try_join_all(untagged_images.iter().map(|image| registry.head_manifest(image))).await?;
        is_list_by_digest
            .extend(heads.into_iter().flatten().map(|head| (head.digest, head.is_list)));

        let lookups = is_list_by_digest.into_iter().map(async |(digest, is_list)| {
            let manifests = if is_list {
                read_listed_digests(&registry, repository, digest).await?
            } else {
                vec![digest]
            };
            anyhow::Ok((digest, manifests))
        });
        Ok(Self {
            digests_by_tag,
            manifests_by_digest: try_join_all(lookups).await?.into_iter().collect(),
        })
    }

    fn list_manifests(&self, root: Digest) -> impl Iterator<Item = Digest> {
        self.manifests_by_digest.get(&root).into_iter().flatten().copied()
    }
}

/// `root` and all that it lists, each before its children. A sparse list may lack some of them.
async fn read_listed_digests(
    registry: &RegistryClient,
    repository: &Repository,
    root: Digest,
) -> Result<Vec<Digest>> {
    let mut digests = vec![root];
    let mut unread_lists = vec![root];
    while let Some(digest) = unread_lists.pop() {
        let list = registry.get_manifest(&repository.with_digest(digest)).await?;
        for child in list.into_iter().flat_map(|list| list.children) {
            if !digests.contains(&child.digest) {
                digests.push(child.digest);
                unread_lists.extend(child.is_list().then_some(child.digest));
            }
        }
    }
    Ok(digests)
}

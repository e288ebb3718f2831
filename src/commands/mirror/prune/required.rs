//! Resolves the sets that are passed to `prune` into the images that the mirror must keep.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::ledger::get_mirror_name;
use super::{PruneOptions, PushedImage};
use crate::base::format::format_truncated_list;
use crate::commands::mirror::destination::build_push_access;
use crate::commands::mirror::layout::MirrorLayout;
use crate::commands::mirror::load::plan_bundle;
use crate::commands::mirror::options::{MirrorOptions, SourceOptions, TagOverwritePolicy};
use crate::commands::mirror::plan::MirrorPlan;
use crate::commands::mirror::session::MirrorSession;
use crate::commands::mirror::source::plan_source;
use crate::commands::mirror::target::MirrorTarget;
use crate::commands::mirror::verify::{is_directory_argument, plan_cluster_in_mirror};
use crate::net::registry::{Digest, ImageReference, RegistryPool, Repository};
use crate::store::bundle::{Bundle, ImageRole, MirroredImage};

#[derive(Default)]
pub(super) struct RequiredImages {
    /// Each required tag in the mirror, with the digests that the sets have for it.
    digests_by_tag: HashMap<ImageReference, HashSet<Digest>>,
    /// The destinations that have the image of some set.
    present_destinations: HashSet<ImageReference>,
    /// The destination and name of each image that a set has and the mirror lacks.
    missing_images: Vec<(ImageReference, String)>,
    digests: HashMap<Repository, HashSet<Digest>>,
}

/// The mirror as one cluster file, or none, addresses it.
struct MirrorView<'a> {
    session: MirrorSession<'a>,
    target: MirrorTarget,
}

impl RequiredImages {
    /// Fails unless the mirror has every set, as one may resolve to newer images than it has.
    pub(super) async fn resolve_sets(
        options: &MirrorOptions,
        prune_options: &PruneOptions,
    ) -> Result<(MirrorTarget, Self)> {
        let PruneOptions { subjects, prefix, downloads, .. } = prune_options;
        let (bundle_directories, releases): (Vec<_>, Vec<_>) =
            subjects.iter().partition(|subject| is_directory_argument(subject));
        let explicit_sets = list_explicit_sets(prune_options, &releases)?;
        let has_explicit_set = !explicit_sets.is_empty() || !bundle_directories.is_empty();
        let missing_option = match prefix {
            None => Some("--to"),
            Some(_) => (!has_explicit_set).then_some("--from or --config"),
        };
        let options_by_cluster = list_options_by_cluster(options, &prune_options.cluster_files);
        let views = options_by_cluster
            .iter()
            .map(|options| MirrorView::open(options, missing_option, prefix.as_ref()));
        let mut views: Vec<_> = views.collect::<Result<_>>()?;
        ensure_one_mirror(&views)?;

        let mut required = Self::default();
        let cluster_set =
            SourceOptions { additional_images: Vec::new(), ..prune_options.source.clone() };
        for MirrorView { session, target } in
            views.iter().filter(|view| view.session.cluster.is_some())
        {
            if bundle_directories.is_empty() {
                required.add_plan(
                    &plan_source(session, &cluster_set, downloads, target).await?,
                    target,
                )?;
            } else {
                // Where bundles are loaded, the cluster's sources are unreachable.
                let plan = plan_cluster_in_mirror(session.options, prefix.as_ref()).await?;
                plan.errors.ensure_empty(
                    "the mirror lacks images of the cluster, so nothing was deleted",
                )?;
                required.add_images(plan.iter_images(), target)?;
            }
        }
        let MirrorView { session, target } = &views[0];
        for set in &explicit_sets {
            required.add_plan(&plan_source(session, set, downloads, target).await?, target)?;
        }
        for directory in bundle_directories {
            let bundle = Arc::new(Bundle::open(Path::new(directory))?);
            required.add_images(&bundle.record.images, target)?;
            for MirrorView { session, target } in &views {
                required.add_plan(&plan_bundle(session, bundle.clone(), target).await?, target)?;
            }
        }
        required.ensure_images_present()?;
        Ok((views.swap_remove(0).target, required))
    }

    /// A required tag keeps its image only if that is the required one, or still has the tag.
    pub(super) fn includes_pushed_image(&self, pushed: &PushedImage) -> bool {
        self.digests_by_tag
            .get(&pushed.image)
            .is_some_and(|digests| digests.contains(&pushed.digest))
    }

    pub(super) fn includes_tag(&self, image: &ImageReference) -> bool {
        self.digests_by_tag.contains_key(image)
    }

    pub(super) fn iter_digests(&self, repository: &Repository) -> impl Iterator<Item = Digest> {
        self.digests.get(repository).into_iter().flatten().copied()
    }

    fn add_plan(&mut self, plan: &MirrorPlan, target: &MirrorTarget) -> Result<()> {
        plan.errors.ensure_empty("these images can't be resolved, so nothing was deleted")?;
        for planned in &plan.images {
            let destination = target.layout.resolve_destination(&planned.image)?;
            if planned.is_complete() {
                self.present_destinations.insert(destination);
            } else if planned.image.role != ImageRole::Graph {
                // The graph data changes daily, and no other image depends on it.
                self.missing_images.push((destination, planned.image.format_name()));
            }
        }
        self.add_images(plan.iter_images(), target)
    }

    /// A tag has one image, so it is enough that it has that of any set, such as the newest bundle.
    fn ensure_images_present(&self) -> Result<()> {
        let missing_names: Vec<_> = self
            .missing_images
            .iter()
            .filter(|(destination, _)| !self.present_destinations.contains(destination))
            .map(|(_, name)| name)
            .collect();
        ensure!(
            missing_names.is_empty(),
            "the mirror lacks {}, so nothing was deleted: the images that they replace may be in \
             use; run `oc-upi mirror copy` or `load` first",
            format_truncated_list(&missing_names)
        );
        Ok(())
    }

    fn add_images<'a>(
        &mut self,
        images: impl IntoIterator<Item = &'a MirroredImage>,
        target: &MirrorTarget,
    ) -> Result<()> {
        for image in images {
            let destination = target.layout.resolve_destination(image)?;
            self.digests.entry(destination.repository.clone()).or_default().insert(image.digest);
            self.digests_by_tag.entry(destination).or_default().insert(image.digest);
        }
        Ok(())
    }
}

impl<'a> MirrorView<'a> {
    fn open(
        options: &'a MirrorOptions,
        missing_option: Option<&str>,
        prefix: Option<&Repository>,
    ) -> Result<Self> {
        let session = MirrorSession::open(options, missing_option)?;
        let layout = MirrorLayout::select(prefix, session.cluster.as_ref())?;
        let registries = RegistryPool::for_pushing(build_push_access(&session, &layout)?);
        Ok(Self {
            target: MirrorTarget::new(registries, layout, TagOverwritePolicy::None),
            session,
        })
    }
}

fn list_options_by_cluster(
    options: &MirrorOptions,
    cluster_files: &[PathBuf],
) -> Vec<MirrorOptions> {
    if cluster_files.is_empty() {
        return vec![options.clone()];
    }
    let files = cluster_files.iter().cloned();
    files.map(|file| MirrorOptions { cluster_file: Some(file), ..options.clone() }).collect()
}

/// One set for each ImageSetConfiguration, and one for the releases and additional images.
fn list_explicit_sets(options: &PruneOptions, releases: &[&String]) -> Result<Vec<SourceOptions>> {
    let releases =
        releases.iter().map(|text| text.parse().with_context(|| format!("reading --from {text}")));
    let listed =
        SourceOptions { releases: releases.collect::<Result<_>>()?, ..options.source.clone() };
    let files = options.image_set_files.iter().cloned();
    let mut sets: Vec<_> = files
        .map(|file| SourceOptions { image_set_file: Some(file), ..options.source.clone() })
        .collect();
    if !listed.releases.is_empty() || !listed.additional_images.is_empty() {
        sets.push(listed);
    }
    Ok(sets)
}

fn ensure_one_mirror(views: &[MirrorView<'_>]) -> Result<()> {
    let mut names: Vec<_> = views.iter().map(|view| get_mirror_name(&view.target)).collect();
    names.dedup();
    ensure!(
        names.len() == 1,
        "the cluster files use different mirrors ({}); prune each mirror separately",
        format_truncated_list(&names)
    );
    Ok(())
}

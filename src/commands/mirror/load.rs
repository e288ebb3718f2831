//! `oc-upi mirror load`.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::catalog::CatalogReader;
use super::content::MirrorContent;
use super::destination::{MirrorDestination, PushSummary};
use super::dry_run::TransferList;
use super::history::read_mirrored_versions;
use super::integrity::{VerificationDepth, verify_blobs, verify_bundled_files};
use super::options::{DestinationOptions, MirrorOptions, RunMode};
use super::plan::MirrorPlan;
use super::session::MirrorSession;
use super::target::MirrorTarget;
use crate::base::format::format_truncated_list;
use crate::commands::fetch::{DownloadOptions, FetchRequest};
use crate::model::cluster::Cluster;
use crate::model::cluster::content::list_catalogs_to_mirror;
use crate::store::bundle::Bundle;
use crate::store::image_store::ImageSource;
use crate::store::release_image::ReleaseImage;

/// Pushes a bundle's images to a mirror, and copies its binaries and boot images to the cache.
pub(crate) async fn load_bundle(
    options: &MirrorOptions,
    directory: &Path,
    destination_options: &DestinationOptions,
) -> Result<PushSummary> {
    let session = MirrorSession::open(options, destination_options.find_missing_option())?;
    let destination = MirrorDestination::open(&session, destination_options)?;
    let bundle = Arc::new(Bundle::open(directory)?);
    let (content, plan) = plan_content(&session, &bundle, &destination.target).await?;
    plan.errors.ensure_empty("these images can't be loaded, so nothing was copied")?;
    // Digests are verified as the blobs are pushed, and as the boot images are cached.
    let (_, mut errors) = verify_blobs(&plan, VerificationDepth::Size).await;
    errors.merge_errors(verify_bundled_files(&bundle, VerificationDepth::Size).await);
    errors.ensure_empty(format_args!(
        "bundle {} is corrupt, so nothing was copied; copy it again, or repeat `oc-upi mirror save`",
        directory.display()
    ))?;
    if let Some(cluster) = &session.cluster {
        report_missing_operators(cluster, &content)?;
    }
    report_dropped_versions(&session, &content, &plan, &destination.target).await?;
    let summary = destination.push_content(&plan, &content).await?;
    for release in select_install_releases(&session, &bundle, &content) {
        cache_release(&session, &bundle, release).await.with_context(|| {
            format!(
                "release {} is mirrored, but caching its binaries and boot images failed",
                release.format_tag()
            )
        })?;
    }
    Ok(summary)
}

/// Lists what [`load_bundle`] would put in the mirror, without contacting it.
pub(crate) async fn preview_load(
    options: &MirrorOptions,
    directory: &Path,
    destination_options: &DestinationOptions,
) -> Result<TransferList> {
    let session = MirrorSession::open(options, destination_options.find_missing_option())?;
    let layout = MirrorDestination::open(&session, destination_options)?.target.layout;
    let bundle = Arc::new(Bundle::open(directory)?);
    let source = ImageSource::Bundle(bundle.clone());
    let mut content = MirrorContent::default();
    content.add_releases(&session, &source, &bundle.record.releases).await?;
    content.add_recorded_images(&session, &bundle.record)?;
    let plan = session.create_planner(&source).build_plan(&content).await?;
    TransferList::for_mirror(&plan, &content, &layout)
}

/// What `load` would push to `target`.
pub(super) async fn plan_bundle(
    session: &MirrorSession<'_>,
    bundle: Arc<Bundle>,
    target: &MirrorTarget,
) -> Result<MirrorPlan> {
    Ok(plan_content(session, &bundle, target).await?.1)
}

async fn plan_content(
    session: &MirrorSession<'_>,
    bundle: &Arc<Bundle>,
    target: &MirrorTarget,
) -> Result<(MirrorContent, MirrorPlan)> {
    let source = ImageSource::Bundle(bundle.clone());
    let mut content = MirrorContent::default();
    content.add_releases(session, &source, &bundle.record.releases).await?;
    content
        .verify_signatures(&session.create_fetcher(&DownloadOptions::default())?, &source)
        .await?;
    // Loading for one cluster must not update the catalog of another.
    for image in content.add_recorded_images(session, &bundle.record)? {
        if target.find_existing_tag(image).await?.is_some_and(|tag| tag.digest != image.digest) {
            content.remove_catalog(image);
        }
    }
    let plan = session.create_planner(&source).with_target(target).build_plan(&content).await?;
    Ok((content, plan))
}

fn report_missing_operators(cluster: &Cluster, content: &MirrorContent) -> Result<()> {
    for catalog in list_catalogs_to_mirror(&cluster.spec)? {
        let copy = content
            .catalogs
            .iter()
            .find(|copy| copy.tag == catalog.mirrored_tag && copy.source == catalog.image);
        let missing = match copy {
            Some(copy) => copy.list_missing_packages(&catalog),
            None => catalog.operators.iter().map(|operator| operator.package.as_str()).collect(),
        };
        if !missing.is_empty() {
            log::warn!(
                "the bundle lacks the cluster's operators {} from {}; to include them, pass this \
                 cluster file to `oc-upi mirror save`",
                missing.join(", "),
                catalog.image
            );
        }
    }
    Ok(())
}

/// Warns if a catalog replaces one with versions that `save` knew nothing about.
async fn report_dropped_versions(
    session: &MirrorSession<'_>,
    content: &MirrorContent,
    plan: &MirrorPlan,
    target: &MirrorTarget,
) -> Result<()> {
    let mut reader = CatalogReader::new(session, RunMode::Write)?;
    for catalog in content.catalogs.iter().filter(|catalog| !catalog.versions.is_empty()) {
        let replaces_tag = plan.images.iter().any(|planned| {
            let image = &planned.image;
            catalog.is_at_location(&image.path, &image.tag)
                && planned.existing_tag.is_some()
                && !planned.is_tagged()
        });
        if !replaces_tag {
            continue;
        }
        let mirrored = read_mirrored_versions(target, catalog, &mut reader).await?;
        let dropped: BTreeSet<_> = mirrored
            .iter_bundles()
            .filter(|([package, _, bundle], _)| !catalog.versions.has_bundle(package, bundle))
            .map(|([_, _, bundle], _)| bundle)
            .collect();
        if !dropped.is_empty() {
            log::warn!(
                "the bundle's catalog {}:{} lacks {}, which the mirror's has, so a cluster that runs \
                 one may get no upgrades; save with --since and the previous bundle to keep them",
                catalog.path,
                catalog.tag,
                format_truncated_list(dropped)
            );
        }
    }
    Ok(())
}

/// The releases that were saved for installing, oldest first. If the cluster's release is not
/// among them, also the newest update that matches it.
fn select_install_releases<'a>(
    session: &MirrorSession<'_>,
    bundle: &Bundle,
    content: &'a MirrorContent,
) -> Vec<&'a ReleaseImage> {
    let mut releases: Vec<_> = content.releases.iter().collect();
    releases.retain(|release| release.components.contains_key("installer"));
    releases
        .sort_by_key(|release| release.parse_version().and_then(|version| version.to_sort_key()));
    let (updates, mut selected): (Vec<_>, Vec<_>) = releases.into_iter().partition(|release| {
        bundle.record.content.update_releases.contains(&release.manifest.digest)
    });
    let is_for_cluster =
        |release: &&ReleaseImage| find_matching_cluster(session, release).is_some();
    if !selected.iter().any(is_for_cluster) {
        selected.extend(updates.into_iter().rfind(is_for_cluster));
    }
    selected
}

/// A release that doesn't match the cluster is for updating it, or for another cluster.
fn find_matching_cluster<'a>(
    session: &'a MirrorSession<'_>,
    release: &ReleaseImage,
) -> Option<&'a Cluster> {
    session.cluster.as_ref().filter(|cluster| {
        release.matches_release(&cluster.spec.release)
            && release.architecture == cluster.spec.architecture
    })
}

async fn cache_release(
    session: &MirrorSession<'_>,
    bundle: &Arc<Bundle>,
    release: &ReleaseImage,
) -> Result<()> {
    let cluster = find_matching_cluster(session, release);
    let request = FetchRequest {
        architecture: Some(release.architecture),
        ..cluster.map(FetchRequest::from_cluster).unwrap_or_default()
    };
    let fetcher = session.create_fetcher(&DownloadOptions::default())?;
    let fetched =
        fetcher.unpack_bundle_release(bundle.clone(), &release.to_reference(), request).await?;
    for path in fetched.paths {
        log::info!("Cached {}", path.display());
    }
    Ok(())
}

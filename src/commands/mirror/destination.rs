//! Writes what `copy` and `load` mirror: the images to a registry, and the objects for a
//! running cluster to disk.

use anyhow::{Context, Result};

use super::content::MirrorContent;
use super::layout::{MirrorLayout, find_cluster_mirror};
use super::options::DestinationOptions;
use super::plan::{MirrorPlan, PlannedImage};
use super::progress::TransferTotals;
use super::prune::record_pushed_tags;
use super::push::push_plan;
use super::resources::MirrorResources;
use super::session::{MirrorSession, read_secret};
use super::target::MirrorTarget;
use crate::model::cluster::mirror::MirrorSourcePolicy;
use crate::model::release::Release;
use crate::net::registry::{CredentialStore, ImageReference, RegistryAccess, RegistryPool};
use crate::store::release_image::ReleaseImage;

pub(crate) struct PushSummary {
    /// The release images in the mirror, by digest.
    pub releases: Vec<ImageReference>,
    /// `None` if the mirror already had everything.
    pub uploaded: Option<TransferTotals>,
}

pub(crate) struct MirrorDestination {
    pub target: MirrorTarget,
    resources: MirrorResources,
    source_policy: Option<MirrorSourcePolicy>,
    cluster_release: Option<Release>,
}

impl MirrorDestination {
    pub(crate) fn open(session: &MirrorSession<'_>, options: &DestinationOptions) -> Result<Self> {
        let cluster = session.cluster.as_ref();
        let layout = MirrorLayout::select(options.prefix.as_ref(), cluster)?;
        let registries = RegistryPool::for_pushing(build_push_access(session, &layout)?);
        let mirror = cluster.and_then(|cluster| cluster.spec.mirror.as_ref());
        Ok(Self {
            target: MirrorTarget::new(registries, layout, options.overwrite_policy),
            resources: MirrorResources::read(&options.resources_directory)?,
            source_policy: mirror.map(|mirror| mirror.source_policy),
            cluster_release: cluster.map(|cluster| cluster.spec.release.clone()),
        })
    }

    pub(crate) async fn push_content(
        mut self,
        plan: &MirrorPlan,
        content: &MirrorContent,
    ) -> Result<PushSummary> {
        let is_up_to_date = plan.images.iter().all(PlannedImage::is_complete);
        if !is_up_to_date {
            log::info!("Copying {}", plan.summarize_content());
        }
        let (totals, errors) = push_plan(plan, &self.target).await?;
        record_pushed_tags(&self.resources.directory, &self.target)?;
        errors.ensure_empty(
            "the mirror is incomplete. Fix the errors below and repeat the command, which skips \
             the images that were copied",
        )?;
        let layout = &self.target.layout;
        self.resources.add_rules(plan, layout, self.source_policy)?;
        // The objects must suit a cluster that runs the oldest release.
        let versions = content.releases.iter().filter_map(ReleaseImage::parse_version);
        let version = versions.min_by_key(Release::to_sort_key).or(self.cluster_release);
        self.resources.write_files(
            plan,
            content,
            layout,
            &version.unwrap_or_else(Release::newest_known),
        )?;
        let mut releases = Vec::new();
        for release in &content.releases {
            releases.push(layout.get_release_repository()?.with_digest(release.manifest.digest));
        }
        Ok(PushSummary { releases, uploaded: (!is_up_to_date).then_some(totals) })
    }
}

/// In order of precedence: `mirror.pushAuth`, the user's credentials, the nodes' credentials.
pub(super) fn build_push_access(
    session: &MirrorSession<'_>,
    layout: &MirrorLayout,
) -> Result<RegistryAccess> {
    let connection = &session.options.connection;
    let mut access = session.access.clone();
    access.credentials =
        CredentialStore::from_environment(&connection.environment, connection.authfile.as_deref())?
            .with_fallback(access.credentials);
    if let Some(cluster) = &session.cluster
        && let Some(mirror) = &cluster.spec.mirror
        && let Some(push_auth) = read_secret(cluster, mirror.push_auth.as_ref(), "mirror.pushAuth")?
    {
        // These credentials are for the cluster's mirror, even if --to names another registry.
        let repository =
            find_cluster_mirror(cluster).map_or_else(|| layout.get_release_repository(), Ok)?;
        access
            .credentials
            .prepend_credentials(&repository.host, &push_auth)
            .context("reading `mirror.pushAuth`")?;
    }
    Ok(access)
}

//! Reads what `copy` and `save` mirror from its registries.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::catalog::CatalogReader;
use super::channels::{ChannelRelease, select_channel_releases};
use super::content::{MAX_CONCURRENT_RELEASES, MirrorContent};
use super::history::HistorySource;
use super::operators::list_catalog_tasks;
use super::options::{ReleaseSelector, RunMode, SourceOptions};
use super::plan::MirrorPlan;
use super::session::MirrorSession;
use super::target::MirrorTarget;
use crate::base::format::{format_count, format_truncated_list};
use crate::commands::fetch::{DownloadOptions, Fetcher};
use crate::model::cluster::Cluster;
use crate::model::image_set::ImageSet;
use crate::model::release::{Architecture, Release};
use crate::net::http::HttpClient;
use crate::net::registry::{Digest, ImageReference, RegistryPool, Repository};
use crate::store::bundle::ImageRole;
use crate::store::image_store::ImageSource;
use crate::store::release_image::ReleaseImage;

/// Reads the releases, catalogs and images that the options and the files select.
pub(crate) struct SourceReader<'a> {
    session: &'a MirrorSession<'a>,
    options: &'a SourceOptions,
    update_service: Option<&'a str>,
    mode: RunMode,
    pub image_set: Option<ImageSet>,
    pub fetcher: Fetcher,
    pub registries: ImageSource,
    client: HttpClient,
}

pub(crate) struct SourceContent {
    pub content: MirrorContent,
    /// The digests of the releases that only the ImageSetConfiguration selects.
    pub image_set_releases: BTreeSet<Digest>,
}

/// What `copy` would push to `target`.
pub(super) async fn plan_source(
    session: &MirrorSession<'_>,
    options: &SourceOptions,
    downloads: &DownloadOptions,
    target: &MirrorTarget,
) -> Result<MirrorPlan> {
    let reader = SourceReader::new(session, options, downloads, RunMode::Write)?;
    let content = reader.read_content(&HistorySource::Mirror(target)).await?.content;
    session.create_planner(&reader.registries).with_target(target).build_plan(&content).await
}

impl<'a> SourceReader<'a> {
    pub(crate) fn new(
        session: &'a MirrorSession<'a>,
        options: &'a SourceOptions,
        downloads: &'a DownloadOptions,
        mode: RunMode,
    ) -> Result<Self> {
        Ok(Self {
            session,
            options,
            update_service: downloads.update_service.as_deref(),
            mode,
            image_set: session.load_image_set(options.image_set_file.as_deref())?,
            fetcher: session.create_fetcher(downloads)?,
            registries: ImageSource::Registries(RegistryPool::new(session.access.clone())),
            client: HttpClient::new(&session.access.http)?,
        })
    }

    pub(crate) async fn read_content(&self, history: &HistorySource<'_>) -> Result<SourceContent> {
        let cluster = self.session.cluster.as_ref();
        let image_set = self.image_set.as_ref();
        let mut content = MirrorContent::new(cluster, image_set)?;
        let no_history = HistorySource::Bundles(&[]);
        let history = if self.options.drops_old_versions { &no_history } else { history };
        let image_set_releases = self.add_releases(&mut content, history).await?;
        for image in &self.options.additional_images {
            content.add_image(ImageRole::Extra, image.clone(), None);
        }
        if let Some(cluster) = cluster {
            content.add_cluster_images(cluster)?;
        }
        if let Some(image_set) = image_set {
            content.add_image_set_images(image_set)?;
            content.add_chart_images(image_set)?;
        }
        if image_set.is_some_and(|image_set| image_set.mirror.platform.graph) {
            let directory = self.session.get_temporary_directory();
            let image =
                self.options.graph.build_image(&self.client, &self.registries, &directory).await?;
            content.add_derived_image(self.options.graph.build_request()?, image);
        }

        let mut reader = CatalogReader::new(self.session, self.mode)?;
        for task in list_catalog_tasks(cluster, image_set)? {
            task.add_filtered_catalog(&mut content, &mut reader, &self.registries, history).await?;
        }
        if !content.blocked_names.is_empty() {
            let count = format_count(content.blocked_names.len(), "image");
            let names = format_truncated_list(&content.blocked_names);
            log::info!("Skipping {count} that `blockedImages` matches: {names}");
        }
        ensure!(
            !content.requests.is_empty(),
            "there is nothing to mirror; set `platform`, `operators`, `additionalImages` or `helm` \
             under `mirror:` in the ImageSetConfiguration, and check `blockedImages`"
        );
        Ok(SourceContent { content, image_set_releases })
    }

    /// Pins the cluster's channel to the mirrored version, so that `build` uses that one.
    pub(crate) fn pin_channel(&self, content: &MirrorContent) -> Result<()> {
        let cluster = self.session.cluster.as_ref().filter(|_| self.options.releases.is_empty());
        let (Some(cluster), Some(release)) = (cluster, content.releases.first()) else {
            return Ok(());
        };
        let channel = &cluster.spec.release;
        match release.parse_version().filter(|version| channel.includes_version(version)) {
            Some(version) => {
                self.fetcher.record_channel_version(channel, &version, release.architecture)
            }
            None => Ok(()),
        }
    }

    /// Adds those of `--from` or else the cluster's, and then those of the ImageSetConfiguration,
    /// whose digests it returns.
    async fn add_releases(
        &self,
        content: &mut MirrorContent,
        history: &HistorySource<'_>,
    ) -> Result<BTreeSet<Digest>> {
        for selector in &self.options.releases {
            content.add_release(self.read_selected_release(selector, None).await?)?;
        }
        if let Some(cluster) = &self.session.cluster
            && self.options.releases.is_empty()
        {
            let selector = select_cluster_release(cluster)?;
            let release =
                self.read_selected_release(&selector, Some(&cluster.spec.release)).await?;
            content.add_release(release)?;
        }
        let selected_count = content.releases.len();
        for release in self.read_image_set_releases(history).await? {
            content.add_release(release)?;
        }
        // Verification caches signatures and keys.
        if self.mode == RunMode::Write {
            content.verify_signatures(&self.fetcher, &self.registries).await?;
        }
        let image_set_releases = content.releases[selected_count..].iter();
        Ok(image_set_releases.map(|release| release.manifest.digest).collect())
    }

    /// The image must belong to `cluster_release`, if that is set.
    async fn read_selected_release(
        &self,
        selector: &ReleaseSelector,
        cluster_release: Option<&Release>,
    ) -> Result<ReleaseImage> {
        let architecture = self.options.architecture.or(self.session.get_architecture());
        let (reference, version) = match selector {
            ReleaseSelector::Image(reference) => (reference.clone(), None),
            ReleaseSelector::Release(release) => {
                let preferred = architecture.unwrap_or_default();
                let version = self.fetcher.resolve_version(release, preferred, false).await?;
                (build_public_reference(&version, preferred)?, Some(version))
            }
        };
        let image = self.read_release(&reference, architecture).await?;
        if let Some(expected) = version.as_ref().or(cluster_release) {
            ensure!(
                image.matches_release(expected),
                "{reference} is release {}, not {expected}",
                image.version
            );
        }
        Ok(image)
    }

    async fn read_image_set_releases(
        &self,
        history: &HistorySource<'_>,
    ) -> Result<Vec<ReleaseImage>> {
        let Some(image_set) = &self.image_set else { return Ok(Vec::new()) };
        let platform = &image_set.mirror.platform;
        if let Some(name) = &platform.release {
            return Ok(vec![self.read_release(&name.parse()?, None).await?]);
        }
        let earlier_tags = history.list_release_tags();
        let releases =
            select_channel_releases(&self.client, self.update_service, platform, &earlier_tags)
                .await?;
        let images = stream::iter(&releases).map(|release| self.read_channel_release(release));
        images.buffered(MAX_CONCURRENT_RELEASES).try_collect().await
    }

    async fn read_channel_release(&self, release: &ChannelRelease) -> Result<ReleaseImage> {
        let image = self.read_release(&release.image, release.architecture.to_single()).await?;
        ensure!(
            image.version == release.version.to_string(),
            "{} is release {}, but the update graph lists it as {}",
            release.image,
            image.version,
            release.version
        );
        Ok(image)
    }

    /// The image must be for `architecture`, if that is set.
    async fn read_release(
        &self,
        reference: &ImageReference,
        architecture: Option<Architecture>,
    ) -> Result<ReleaseImage> {
        let preferred = architecture.unwrap_or_default();
        let image = ReleaseImage::read(&self.registries, reference, preferred).await?;
        ensure!(
            architecture.is_none_or(|expected| image.architecture == expected),
            "{reference} is for {}, not {}",
            image.architecture.go_name(),
            preferred.go_name()
        );
        Ok(image)
    }
}

fn select_cluster_release(cluster: &Cluster) -> Result<ReleaseSelector> {
    match cluster.spec.mirror.as_ref().and_then(|mirror| mirror.from.as_deref()) {
        Some(text) => text.parse().context("reading `mirror.from`"),
        None => Ok(ReleaseSelector::Release(cluster.spec.release.clone())),
    }
}

fn build_public_reference(version: &Release, architecture: Architecture) -> Result<ImageReference> {
    let repository: Repository = version.release_repository().parse()?;
    // OKD's tags have no architecture.
    if version.is_okd() {
        return Ok(repository.with_tag(version.to_string()));
    }
    Ok(repository.with_tag(format!("{version}-{}", architecture.linux_name())))
}

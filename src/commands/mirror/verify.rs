//! `oc-upi mirror verify`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::catalog::CatalogReader;
use super::channels::{format_tag, match_channel_tags, select_channel_releases};
use super::content::MirrorContent;
use super::errors::ImageErrors;
use super::integrity::{VerificationDepth, verify_blobs, verify_bundled_files, verify_oci_layout};
use super::layout::{MirrorLayout, find_cluster_mirror};
use super::operators::list_catalog_tasks;
use super::options::{GraphOptions, MirrorOptions, ReleaseSelector, RunMode};
use super::plan::{ContentSummary, MirrorPlan};
use super::progress::TransferTotals;
use super::session::{MirrorSession, read_mirror_auth, read_secret};
use crate::base::format::format_count;
use crate::commands::fetch::DownloadOptions;
use crate::model::cluster::mirror::RELEASE_PATH;
use crate::model::image_set::ImageSet;
use crate::model::release::Release;
use crate::net::http::HttpClient;
use crate::net::registry::{
    CredentialStore, ImageReference, RegistryAccess, RegistryPool, Repository,
};
use crate::store::bundle::{Bundle, ImageRole};
use crate::store::image_store::ImageSource;

pub(crate) struct VerifyOptions {
    /// Each is a bundle's directory, a release image or a version.
    pub subjects: Vec<String>,
    /// The registry and path that must contain the subjects.
    pub prefix: Option<Repository>,
    /// An ImageSetConfiguration whose content must be there too.
    pub image_set_file: Option<PathBuf>,
    /// The update service that lists the releases of its channels.
    pub update_service: Option<String>,
    pub depth: VerificationDepth,
}

pub(crate) struct VerifiedContent {
    /// A bundle's directory or a registry's host.
    pub location: String,
    pub content: ContentSummary,
    pub blobs: TransferTotals,
}

enum VerifySubject {
    Bundle(Arc<Bundle>),
    Selected(ReleaseSelector),
}

struct MirrorVerifier<'a> {
    session: MirrorSession<'a>,
    options: &'a VerifyOptions,
    image_set: Option<ImageSet>,
}

/// Verifies bundles and release images where they are, and the content of a mirror.
pub(crate) async fn verify_mirror(
    options: &MirrorOptions,
    verify_options: &VerifyOptions,
) -> Result<Vec<VerifiedContent>> {
    let subjects = verify_options.subjects.iter().map(|text| VerifySubject::parse(text));
    let subjects: Vec<_> = subjects.collect::<Result<_>>()?;
    let has_prefix = verify_options.prefix.is_some();
    let (in_place, in_mirror): (Vec<_>, Vec<_>) =
        subjects.into_iter().partition(|subject| !has_prefix && subject.has_location());
    let reads_mirror = in_place.is_empty() || !in_mirror.is_empty();
    let missing_option = (reads_mirror && !has_prefix).then_some("--to or --from");
    let session = MirrorSession::open(options, missing_option)?;
    let image_set = session.load_image_set(verify_options.image_set_file.as_deref())?;
    let verifier = MirrorVerifier { session, options: verify_options, image_set };

    let mut verified = Vec::new();
    for subject in in_place {
        match subject {
            VerifySubject::Bundle(bundle) => verified.push(verifier.verify_bundle(bundle).await?),
            VerifySubject::Selected(ReleaseSelector::Image(image)) => {
                verified.push(verifier.verify_release_image(image).await?);
            }
            VerifySubject::Selected(ReleaseSelector::Release(_)) => {}
        }
    }
    if reads_mirror {
        let (plan, host) = verifier.plan_in_mirror(&in_mirror).await?;
        verified.push(verifier.verify_plan(&plan, ImageErrors::default(), host).await?);
    }
    Ok(verified)
}

/// What `verify -f` requires of the mirror, read from the mirror.
pub(super) async fn plan_cluster_in_mirror(
    options: &MirrorOptions,
    prefix: Option<&Repository>,
) -> Result<MirrorPlan> {
    let verify_options = VerifyOptions {
        subjects: Vec::new(),
        prefix: prefix.cloned(),
        image_set_file: None,
        update_service: None,
        depth: VerificationDepth::Size,
    };
    let session = MirrorSession::open(options, prefix.is_none().then_some("--to"))?;
    let image_set = session.load_image_set(None)?;
    let verifier = MirrorVerifier { session, options: &verify_options, image_set };
    Ok(verifier.plan_in_mirror(&[]).await?.0)
}

impl VerifySubject {
    fn parse(text: &str) -> Result<Self> {
        if is_directory_argument(text) {
            return Ok(Self::Bundle(Arc::new(Bundle::open(Path::new(text))?)));
        }
        text.parse().map(Self::Selected)
    }

    fn has_location(&self) -> bool {
        !matches!(self, Self::Selected(ReleaseSelector::Release(_)))
    }
}

/// Whether `text` is a path, even one that doesn't exist, instead of a release.
pub(super) fn is_directory_argument(text: &str) -> bool {
    let is_file_name = !text.contains('/') && text.parse::<Release>().is_err();
    is_file_name || text.starts_with(['.', '/']) || Path::new(text).exists()
}

/// The copy of the release `image` in `repository`, whose releases have `tags`. A copy is tagged
/// with its version, so for a tag that is no version, any release may be the copy.
fn locate_release(
    image: &ImageReference,
    repository: &Repository,
    tags: &[String],
) -> Result<Vec<ImageReference>> {
    if let Some(digest) = image.digest {
        return Ok(vec![repository.with_digest(digest)]);
    }
    let original = image.get_digest_or_tag();
    let is_version = original.starts_with(|c: char| c.is_ascii_digit());
    let is_copy = |tag: &&String| {
        !is_version || **tag == original || tag.rsplit_once('-').unwrap_or_default().0 == original
    };
    let releases = tags.iter().filter(|tag| !tag.starts_with("sha256-"));
    let copies: Vec<_> = releases.filter(is_copy).map(|tag| repository.with_tag(tag)).collect();
    ensure!(!copies.is_empty(), "{image} of `platform.release` is not mirrored");
    Ok(copies)
}

impl MirrorVerifier<'_> {
    async fn verify_bundle(&self, bundle: Arc<Bundle>) -> Result<VerifiedContent> {
        let (session, record) = (&self.session, &bundle.record);
        let source = ImageSource::Bundle(bundle.clone());
        let mut content = self.create_content()?;
        content.add_releases(session, &source, &record.releases).await?;
        let fetcher = session.create_fetcher(&DownloadOptions::default())?;
        content.verify_signatures(&fetcher, &source).await?;
        if !record.earlier.is_empty() {
            log::info!(
                "This incremental bundle omits {}; load its base bundle (--since) first",
                format_count(record.earlier.len(), "blob")
            );
        }
        let releases = record.images.iter().filter(|image| image.role == ImageRole::Release);
        let tags: Vec<_> = releases.map(|image| image.tag.clone()).collect();
        let repository = Repository { host: "bundle".to_owned(), path: RELEASE_PATH.to_owned() };
        for image in self.list_image_set_releases(&repository, &tags).await? {
            ensure!(
                source.find_manifest(&image).await?.is_some(),
                "{} lacks release {}, which the ImageSetConfiguration selects",
                bundle.directory.display(),
                image.get_digest_or_tag()
            );
        }
        content.add_recorded_images(session, record)?;
        self.add_configured_content(&mut content, &source, None).await?;
        let plan = session.create_planner(&source).build_plan(&content).await?;
        let mut errors = verify_bundled_files(&bundle, self.options.depth).await;
        errors.merge_errors(verify_oci_layout(&bundle, &plan));
        self.verify_plan(&plan, errors, bundle.directory.display().to_string()).await
    }

    /// Verifies a release in the repository that `image` names.
    async fn verify_release_image(&self, image: ImageReference) -> Result<VerifiedContent> {
        let source = ImageSource::Registries(RegistryPool::new(self.session.access.clone()));
        let layout = image.repository.strip_suffix(RELEASE_PATH).map(MirrorLayout::Prefix);
        let host = image.repository.host.clone();
        let mut content = self.create_content()?;
        content.add_releases(&self.session, &source, &[image]).await?;
        if layout.is_some() {
            self.add_configured_content(&mut content, &source, layout.as_ref()).await?;
        } else if self.options.image_set_file.is_some() {
            bail!("--config needs the mirror's registry and path; pass --to");
        } else if let Some(origin) =
            content.releases.iter().find_map(|release| release.find_unmirrored_repository())
        {
            bail!(
                "{host} has the release image, but not its components from {origin}; run `oc-upi \
                 mirror copy`"
            );
        }
        let planner = self.session.create_planner(&source).with_source_layout(layout.as_ref());
        self.verify_plan(&planner.build_plan(&content).await?, ImageErrors::default(), host).await
    }

    /// Resolves `subjects` and the content of the files in the mirror. Returns its host too.
    async fn plan_in_mirror(&self, subjects: &[VerifySubject]) -> Result<(MirrorPlan, String)> {
        let session = &self.session;
        let layout = MirrorLayout::select(self.options.prefix.as_ref(), session.cluster.as_ref())?;
        let repository = layout.get_release_repository()?;
        let registries = RegistryPool::new(self.build_node_access(&repository)?);
        let images = self.list_expected_releases(subjects, &registries, &repository).await?;
        let source = ImageSource::Registries(registries);
        let mut content = self.create_content()?;
        content.add_releases(session, &source, &images).await?;
        for subject in subjects {
            if let VerifySubject::Bundle(bundle) = subject {
                content.add_recorded_images(session, &bundle.record)?;
                content.add_recorded_signatures(&bundle.record);
            }
        }
        self.add_configured_content(&mut content, &source, Some(&layout)).await?;
        let planner = session.create_planner(&source).with_source_layout(Some(&layout));
        Ok((planner.build_plan(&content).await?, repository.host))
    }

    fn create_content(&self) -> Result<MirrorContent> {
        MirrorContent::new(self.session.cluster.as_ref(), self.image_set.as_ref())
    }

    /// The releases of `subjects` and of the image set. Without subjects, also the cluster's
    /// release or, without either file, every release in `repository`.
    async fn list_expected_releases(
        &self,
        subjects: &[VerifySubject],
        registries: &RegistryPool,
        repository: &Repository,
    ) -> Result<Vec<ImageReference>> {
        let relocate = |image: &ImageReference| ImageReference {
            repository: repository.clone(),
            ..image.clone()
        };
        let mut images = Vec::new();
        let mut versions = Vec::new();
        for subject in subjects {
            match subject {
                VerifySubject::Bundle(bundle) => {
                    images.extend(bundle.record.releases.iter().map(relocate))
                }
                VerifySubject::Selected(ReleaseSelector::Image(image)) => {
                    images.push(relocate(image))
                }
                VerifySubject::Selected(ReleaseSelector::Release(release)) => {
                    versions.push(Some(release.clone()));
                }
            }
        }
        if subjects.is_empty() && (self.session.cluster.is_some() || self.image_set.is_none()) {
            versions.push(self.resolve_cluster_release()?);
        }
        let selects_releases = self.image_set.as_ref().is_some_and(|image_set| {
            image_set.mirror.platform.release.is_some()
                || !image_set.mirror.platform.channels.is_empty()
        });
        if versions.is_empty() && !selects_releases {
            return Ok(images);
        }
        let tags = registries.get(&repository.host)?.list_tags(repository).await?;
        for release in versions {
            let matching: Vec<_> =
                tags.iter().filter(|tag| self.is_release_tag(tag, release.as_ref())).collect();
            ensure!(
                !matching.is_empty(),
                "{repository} has no release{}; run `oc-upi mirror copy` or `oc-upi mirror load`",
                release.map(|release| format!(" {release}")).unwrap_or_default()
            );
            images.extend(matching.into_iter().map(|tag| repository.with_tag(tag)));
        }
        images.extend(self.list_image_set_releases(repository, &tags).await?);
        Ok(images)
    }

    /// The image set's releases as images in `repository`, whose releases have `tags`.
    async fn list_image_set_releases(
        &self,
        repository: &Repository,
        tags: &[String],
    ) -> Result<Vec<ImageReference>> {
        let Some(image_set) = &self.image_set else { return Ok(Vec::new()) };
        let platform = &image_set.mirror.platform;
        if let Some(name) = &platform.release {
            return locate_release(&name.parse()?, repository, tags);
        }
        let expected_tags = match &self.options.update_service {
            Some(url) => {
                let client = HttpClient::new(&self.session.access.http)?;
                let releases =
                    select_channel_releases(&client, Some(url), platform, &BTreeSet::new()).await?;
                releases
                    .iter()
                    .map(|release| format_tag(&release.version, release.architecture))
                    .collect()
            }
            None => match_channel_tags(platform, tags)
                .context("checking `platform.channels` of the ImageSetConfiguration")?,
        };
        Ok(expected_tags.into_iter().map(|tag| repository.with_tag(tag)).collect())
    }

    /// Adds the images and catalogs of the cluster and the image set, as `source` has them.
    async fn add_configured_content(
        &self,
        content: &mut MirrorContent,
        source: &ImageSource,
        layout: Option<&MirrorLayout>,
    ) -> Result<()> {
        let cluster = self.session.cluster.as_ref();
        if let Some(cluster) = cluster {
            content.add_cluster_images(cluster)?;
        }
        if let Some(image_set) = &self.image_set {
            content.add_image_set_images(image_set)?;
            if image_set.mirror.platform.graph {
                content.add_request(GraphOptions::default().build_request()?);
            }
            // In an air gap, the charts are unavailable.
            if let Err(error) = content.add_chart_images(image_set) {
                log::warn!(
                    "the images of `helm` are verified only as part of a bundle (--from): {error:#}"
                );
            }
        }
        let mut reader = CatalogReader::new(&self.session, RunMode::Write)?;
        for task in list_catalog_tasks(cluster, self.image_set.as_ref())? {
            task.add_mirrored_catalog(content, &mut reader, source, layout).await?;
        }
        Ok(())
    }

    /// With a cluster, replaces this machine's CAs and credentials by those of the nodes.
    fn build_node_access(&self, repository: &Repository) -> Result<RegistryAccess> {
        let mut access = self.session.access.clone();
        let Some(cluster) = &self.session.cluster else { return Ok(access) };
        access.http.ignores_local_cas = true;
        if self.session.options.connection.authfile.is_some() {
            return Ok(access);
        }
        let credentials = &mut access.credentials;
        *credentials = CredentialStore::empty_with_hint("set `mirror.auth`, which nodes pull with");
        if let Some(file) = read_secret(cluster, cluster.spec.pull_secret.as_ref(), "pullSecret")? {
            credentials.prepend_auth_file(&file).context("reading `pullSecret`")?;
        }
        if let Some(auth) = read_mirror_auth(cluster)? {
            // These credentials are for the cluster's mirror, even if --to names another registry.
            let mirror = find_cluster_mirror(cluster).unwrap_or_else(|| repository.clone());
            credentials
                .prepend_credentials(&mirror.host, &auth)
                .context("reading `mirror.auth`")?;
        }
        Ok(access)
    }

    /// The version that the cluster's `release` is pinned to, or else `release` itself.
    fn resolve_cluster_release(&self) -> Result<Option<Release>> {
        let Some(cluster) = &self.session.cluster else { return Ok(None) };
        let release = &cluster.spec.release;
        let version =
            self.session.open_cache()?.resolve_version(release, cluster.spec.architecture);
        Ok(Some(version.unwrap_or_else(|| release.clone())))
    }

    fn is_release_tag(&self, tag: &str, release: Option<&Release>) -> bool {
        let (version, suffix) = tag.rsplit_once('-').unwrap_or_default();
        let Ok(version) = version.parse::<Release>() else { return false };
        let architecture = self.session.get_architecture();
        architecture
            .is_none_or(|architecture| ["multi", architecture.linux_name()].contains(&suffix))
            && release.is_none_or(|release| release.includes_version(&version))
    }

    async fn verify_plan(
        &self,
        plan: &MirrorPlan,
        mut errors: ImageErrors,
        location: String,
    ) -> Result<VerifiedContent> {
        let (blobs, blob_errors) = verify_blobs(plan, self.options.depth).await;
        errors.merge_errors(plan.errors.clone());
        errors.merge_errors(blob_errors);
        let fix = match plan.source {
            ImageSource::Bundle(_) => "repeat `oc-upi mirror save` to repair it",
            ImageSource::Registries(_) => {
                "delete corrupt blobs from the registry, then repeat `oc-upi mirror copy` or `load`"
            }
        };
        errors.ensure_empty(format_args!("the content of {location} is incomplete; {fix}"))?;
        Ok(VerifiedContent { location, content: plan.summarize_content(), blobs })
    }
}

//! `oc-upi mirror save`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::bundle_writer::BundleWriter;
use super::content::MirrorContent;
use super::dry_run::{PlannedTransfer, TransferList};
use super::history::HistorySource;
use super::options::{MirrorOptions, RunMode, SourceOptions};
use super::plan::{ContentSummary, MirrorPlan};
use super::progress::TransferTotals;
use super::session::{DEFAULT_CLUSTER_FILE, MirrorSession};
use super::source::{SourceContent, SourceReader};
use crate::commands::fetch::DownloadOptions;
use crate::model::image_set::BundleContent;
use crate::net::registry::Digest;
use crate::store::bundle::{BundleRecord, ImageRole, RECORD_FILE, find_layout_directory};
use crate::store::release_image::ReleaseImage;

pub(crate) struct SaveOptions {
    pub directory: PathBuf,
    /// The bundles, or their records, whose blobs are omitted.
    pub base_bundles: Vec<PathBuf>,
    /// The size limit of a volume. It overrides `archiveSize`.
    pub volume_bytes: Option<u64>,
    pub downloads: DownloadOptions,
}

pub(crate) struct SaveSummary {
    pub content: ContentSummary,
    pub downloaded: TransferTotals,
}

/// What a run saves, and what earlier runs did.
struct PlannedSave {
    content: MirrorContent,
    plan: MirrorPlan,
    /// The digests of the releases that get no boot images.
    update_releases: BTreeSet<Digest>,
    /// The record in the output directory, if it has one, and then those of the base bundles.
    earlier_records: Vec<BundleRecord>,
}

/// Saves releases, operators and other images as a bundle, or adds them to an existing one.
pub(crate) async fn save_bundle(
    options: &MirrorOptions,
    source_options: &SourceOptions,
    save_options: &SaveOptions,
) -> Result<SaveSummary> {
    let session = open_session(options, source_options, save_options)?;
    let reader =
        SourceReader::new(&session, source_options, &save_options.downloads, RunMode::Write)?;
    let mut save = PlannedSave::resolve_content(&session, &reader, save_options).await?;
    let archive_bytes = reader.image_set.as_ref().and_then(|image_set| image_set.volume_bytes);
    let mut writer = BundleWriter::create(
        &save_options.directory,
        save.list_base_records(save_options),
        save_options.volume_bytes.or(archive_bytes),
    )?;
    writer.retain_existing_images(&mut save.plan).await?;
    save.plan.ensure_copyable()?;

    let summary = save.plan.summarize_content();
    log::info!("Saving {summary}");
    writer.set_content(save.describe_content(writer.get_existing_record(), source_options));
    for release in &save.content.releases {
        let signature = save.content.signatures.get(&release.manifest.digest);
        writer.add_release(release.to_reference(), signature.map(Vec::as_slice));
    }
    for release in save.iter_install_releases() {
        let cluster = session.cluster.as_ref();
        for (artifact, path) in reader.fetcher.fetch_release_boot_images(release, cluster).await? {
            let digest = format!("sha256:{}", artifact.sha256).parse()?;
            writer.add_boot_image(artifact.file_name(), &path, digest).await?;
        }
    }
    let downloaded = writer.save_images(&save.plan).await?;
    reader.pin_channel(&save.content)?;
    Ok(SaveSummary { content: summary, downloaded })
}

/// Lists what [`save_bundle`] would add to the bundle.
pub(crate) async fn preview_save(
    options: &MirrorOptions,
    source_options: &SourceOptions,
    save_options: &SaveOptions,
) -> Result<TransferList> {
    let session = open_session(options, source_options, save_options)?;
    let reader =
        SourceReader::new(&session, source_options, &save_options.downloads, RunMode::DryRun)?;
    let save = PlannedSave::resolve_content(&session, &reader, save_options).await?;
    let base_records = save.list_base_records(save_options);
    let mut list =
        TransferList::for_bundle(&save.plan, &save.content, &save_options.directory, |blob| {
            base_records.iter().any(|record| record.blobs.contains_key(&blob.digest))
        })?;
    let mut urls = BTreeSet::new();
    for release in save.iter_install_releases() {
        let artifacts =
            reader.fetcher.list_release_boot_images(release, session.cluster.as_ref())?;
        urls.extend(artifacts.into_iter().map(|artifact| artifact.location));
    }
    let destination = save_options.directory.display().to_string();
    for source in urls {
        list.transfers.push(PlannedTransfer {
            source,
            destination: destination.clone(),
            bytes: None,
        });
    }
    Ok(list)
}

/// `--since` continues an earlier bundle, so it reads ./cluster.yaml even if `--from` is set.
fn open_session<'a>(
    options: &'a MirrorOptions,
    source_options: &SourceOptions,
    save_options: &SaveOptions,
) -> Result<MirrorSession<'a>> {
    let missing_option = source_options.find_missing_option();
    let implies_default_file = !save_options.base_bundles.is_empty()
        && missing_option.is_none()
        && options.cluster_file.is_none()
        && source_options.image_set_file.is_none()
        && Path::new(DEFAULT_CLUSTER_FILE).exists();
    if implies_default_file {
        log::info!("Including the operators and images of ./{DEFAULT_CLUSTER_FILE}");
        return MirrorSession::open(options, Some("-f"));
    }
    MirrorSession::open(options, missing_option)
}

impl PlannedSave {
    async fn resolve_content(
        session: &MirrorSession<'_>,
        reader: &SourceReader<'_>,
        options: &SaveOptions,
    ) -> Result<Self> {
        let mut earlier_records = Vec::from_iter(BundleRecord::read(&options.directory));
        for path in &options.base_bundles {
            earlier_records.push(read_base_record(path, &options.directory)?);
        }
        let SourceContent { content, image_set_releases: mut update_releases } =
            reader.read_content(&HistorySource::Bundles(&earlier_records)).await?;
        if options.downloads.boot_images.as_ref().is_some_and(|media| !media.is_empty()) {
            update_releases.clear();
        }
        let plan = session.create_planner(&reader.registries).build_plan(&content).await?;
        let save = Self { content, plan, update_releases, earlier_records };
        save.report_omitted_catalogs(options);
        Ok(save)
    }

    fn list_base_records(&self, options: &SaveOptions) -> &[BundleRecord] {
        &self.earlier_records[self.earlier_records.len() - options.base_bundles.len()..]
    }

    fn iter_install_releases(&self) -> impl Iterator<Item = &ReleaseImage> {
        let releases = self.content.releases.iter();
        releases.filter(|release| !self.update_releases.contains(&release.manifest.digest))
    }

    fn report_omitted_catalogs(&self, options: &SaveOptions) {
        let images = self.list_base_records(options).iter().flat_map(|record| &record.images);
        let catalogs = images.filter(|image| image.role == ImageRole::Catalog);
        let omitted: BTreeSet<_> = catalogs
            .filter(|image| {
                let mut saved = self.content.catalogs.iter();
                saved.all(|catalog| catalog.source.repository != image.source.repository)
            })
            .map(|image| image.source.repository.to_string())
            .collect();
        for catalog in omitted {
            log::warn!(
                "the base bundle has operators from {catalog}, which this bundle doesn't update; \
                 to include them, pass the same -f or --config as for the base bundle"
            );
        }
    }

    /// Continues the catalogs of earlier bundles, so that the next `--since` needs only this one.
    fn describe_content(
        &self,
        existing: Option<&BundleRecord>,
        options: &SourceOptions,
    ) -> BundleContent {
        let mut described = existing.map(|record| record.content.clone()).unwrap_or_default();
        let base_records = self.earlier_records.iter().filter(|_| !options.drops_old_versions);
        let base_catalogs = base_records.flat_map(|record| record.content.catalogs.clone());
        let existing_catalogs =
            std::mem::replace(&mut described.catalogs, self.content.catalogs.clone());
        for catalog in existing_catalogs.into_iter().chain(base_catalogs) {
            if described.find_catalog(&catalog.path, &catalog.tag).is_none() {
                described.catalogs.push(catalog);
            }
        }
        described.earlier_releases.clear();
        if self.content.releases.is_empty() && !options.drops_old_versions {
            let history = HistorySource::Bundles(&self.earlier_records);
            described.earlier_releases = history.list_release_tags();
        }
        described.blocked_components.extend(self.content.blocked_components.iter().cloned());
        for release in &self.content.releases {
            let digest = release.manifest.digest;
            let mut existing_releases = existing.iter().flat_map(|record| &record.releases);
            if !self.update_releases.contains(&digest) {
                described.update_releases.remove(&digest);
            } else if existing_releases.all(|image| image.digest != Some(digest)) {
                described.update_releases.insert(digest);
            }
        }
        described
    }
}

fn read_base_record(path: &Path, output_directory: &Path) -> Result<BundleRecord> {
    let record = BundleRecord::read(path).context("reading --since")?;
    let find_record_file = |directory| find_layout_directory(directory).join(RECORD_FILE);
    let record_file = if path.is_dir() { find_record_file(path) } else { path.to_owned() };
    ensure!(
        record_file.canonicalize().ok() != find_record_file(output_directory).canonicalize().ok(),
        "--since {} and --to {} are the same bundle; omit --since to add to it, or save to a new \
         directory",
        path.display(),
        output_directory.display()
    );
    Ok(record)
}

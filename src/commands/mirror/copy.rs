//! `oc-upi mirror copy`.

use anyhow::Result;

use super::destination::{MirrorDestination, PushSummary};
use super::dry_run::TransferList;
use super::history::HistorySource;
use super::options::{DestinationOptions, MirrorOptions, RunMode, SourceOptions};
use super::session::MirrorSession;
use super::source::SourceReader;
use crate::commands::fetch::DownloadOptions;

/// Copies releases, operators and other images from their registries to a mirror.
pub(crate) async fn copy_images(
    options: &MirrorOptions,
    source_options: &SourceOptions,
    destination_options: &DestinationOptions,
    downloads: &DownloadOptions,
) -> Result<PushSummary> {
    let session = open_session(options, source_options, destination_options)?;
    let destination = MirrorDestination::open(&session, destination_options)?;
    let reader = SourceReader::new(&session, source_options, downloads, RunMode::Write)?;
    let content = reader.read_content(&HistorySource::Mirror(&destination.target)).await?.content;
    let planner = session.create_planner(&reader.registries).with_target(&destination.target);
    let plan = planner.build_plan(&content).await?;
    plan.ensure_copyable()?;
    let summary = destination.push_content(&plan, &content).await?;
    reader.pin_channel(&content)?;
    Ok(summary)
}

/// Lists what [`copy_images`] would put in the mirror, whether or not the mirror has it.
pub(crate) async fn preview_copy(
    options: &MirrorOptions,
    source_options: &SourceOptions,
    destination_options: &DestinationOptions,
    downloads: &DownloadOptions,
) -> Result<TransferList> {
    let session = open_session(options, source_options, destination_options)?;
    let target = MirrorDestination::open(&session, destination_options)?.target;
    let reader = SourceReader::new(&session, source_options, downloads, RunMode::DryRun)?;
    let content = reader.read_content(&HistorySource::Mirror(&target)).await?.content;
    let plan = session.create_planner(&reader.registries).build_plan(&content).await?;
    TransferList::for_mirror(&plan, &content, &target.layout)
}

fn open_session<'a>(
    options: &'a MirrorOptions,
    source_options: &SourceOptions,
    destination_options: &DestinationOptions,
) -> Result<MirrorSession<'a>> {
    let missing_option = source_options.find_missing_option();
    MirrorSession::open(options, missing_option.or(destination_options.find_missing_option()))
}

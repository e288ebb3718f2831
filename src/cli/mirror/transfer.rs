//! `oc-upi mirror copy`, `save` and `load`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::DecimalBytes;

use super::options::{ChannelArgs, CommonArgs, DestinationArgs, SourceArgs};
use crate::cli::fetch::DownloadArgs;
use crate::cli::terminal;
use crate::commands::mirror::{
    PushSummary, SaveOptions, TransferList, copy_images, load_bundle, preview_copy, preview_load,
    preview_save, save_bundle,
};
use crate::net::http::block_on;

const SIZE_UNITS: [(&str, u64); 9] = [
    ("B", 1),
    ("kB", 1_000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
    ("TB", 1_000_000_000_000),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
    ("TiB", 1 << 40),
];
const MIN_VOLUME_BYTES: u64 = 100_000;

/// Copy releases, operators and other images, with their signatures, to a registry
///
/// Only what the mirror lacks is copied, so repeating the command resumes an interrupted run and
/// restores lost blobs.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  oc-upi mirror copy -f cluster.yaml
  oc-upi mirror copy --config imageset-config.yaml --to mirror.example.com:8443/ocp
  oc-upi mirror copy --from 4.20.2 --to mirror.example.com:8443/ocp")]
pub(crate) struct CopyArgs {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    destination: DestinationArgs,
    /// Print each image's source, destination and size in bytes, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    channels: ChannelArgs,
    #[command(flatten)]
    common: CommonArgs,
}

/// Save releases, operators, other images and boot images as a bundle, to carry into an air gap
///
/// Saving to an existing bundle adds to it, and repairs it.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  oc-upi mirror save -f cluster.yaml --to /media/usb/bundle
  oc-upi mirror save --config imageset-config.yaml --to /media/usb/bundle
  oc-upi mirror save -f cluster.yaml --from 4.20.3 --to /media/usb/next --since /media/usb/bundle")]
pub(crate) struct SaveArgs {
    #[command(flatten)]
    source: SourceArgs,
    /// The bundle's directory
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
    /// Omit the blobs that are in this base bundle, and keep the upgrade paths of what it had.
    /// Its oc-upi.json is sufficient
    #[arg(long, value_name = "PATH")]
    since: Vec<PathBuf>,
    /// Split the bundle into directories of at most this size, such as 4GB or 23GiB [default:
    /// archiveSize]
    #[arg(long, value_name = "SIZE", value_parser = parse_volume_size)]
    volume_size: Option<u64>,
    /// Print each image's source, destination and size in bytes, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    downloads: DownloadArgs,
    #[command(flatten)]
    common: CommonArgs,
}

/// Load a bundle into a registry, and its binaries and boot images into the cache
///
/// Each blob is verified as it is uploaded, so a corrupt one never reaches the registry.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  oc-upi mirror load --from /media/usb/bundle --to mirror.example.com:8443/ocp"
)]
pub(crate) struct LoadArgs {
    /// The bundle's directory
    #[arg(long, value_name = "DIR")]
    from: PathBuf,
    #[command(flatten)]
    destination: DestinationArgs,
    /// Print each image's source, destination and size in bytes, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    common: CommonArgs,
}

fn parse_volume_size(text: &str) -> Result<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = SIZE_UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit));
    let size = number.trim().parse::<f64>().ok().zip(unit);
    let (number, (_, unit_bytes)) =
        size.context("expected a number and a unit, such as 4GB or 23GiB")?;
    let bytes = (number * *unit_bytes as f64) as u64;
    ensure!(bytes >= MIN_VOLUME_BYTES, "expected at least {}", DecimalBytes(MIN_VOLUME_BYTES));
    Ok(bytes)
}

pub(crate) fn run_copy(args: CopyArgs) -> Result<()> {
    let options = args.common.into_options();
    let source = args.source.into_options();
    let destination = args.destination.into_options();
    let downloads = args.channels.into_options();
    if args.dry_run {
        return print_transfers(&block_on(preview_copy(
            &options,
            &source,
            &destination,
            &downloads,
        ))?);
    }
    let summary = block_on(copy_images(&options, &source, &destination, &downloads))?;
    print_push_summary(&summary, &destination.resources_directory)
}

pub(crate) fn run_save(args: SaveArgs) -> Result<()> {
    let options = args.common.into_options();
    let source = args.source.into_options();
    let save_options = SaveOptions {
        directory: args.to,
        base_bundles: args.since,
        volume_bytes: args.volume_size,
        downloads: args.downloads.to_options(),
    };
    if args.dry_run {
        return print_transfers(&block_on(preview_save(&options, &source, &save_options))?);
    }
    let summary = block_on(save_bundle(&options, &source, &save_options))?;
    Ok(terminal::print_result(format_args!(
        "Saved {} in {} ({})",
        summary.content,
        save_options.directory.display(),
        summary.downloaded
    ))?)
}

pub(crate) fn run_load(args: LoadArgs) -> Result<()> {
    let options = args.common.into_options();
    let destination = args.destination.into_options();
    if args.dry_run {
        return print_transfers(&block_on(preview_load(&options, &args.from, &destination))?);
    }
    let summary = block_on(load_bundle(&options, &args.from, &destination))?;
    print_push_summary(&summary, &destination.resources_directory)
}

fn print_push_summary(summary: &PushSummary, resources_directory: &Path) -> Result<()> {
    let transfer = match &summary.uploaded {
        Some(totals) => format!("Copied {totals}"),
        None => "Nothing to copy".to_owned(),
    };
    let directory = resources_directory.display();
    log::info!("{transfer}. The objects to apply to a running cluster are in {directory}");
    Ok(summary.releases.iter().try_for_each(terminal::print_result)?)
}

/// Prints tab-separated lines, with `-` for an unknown size.
fn print_transfers(list: &TransferList) -> Result<()> {
    for transfer in &list.transfers {
        let size = transfer.bytes.map_or_else(|| "-".to_owned(), |bytes| bytes.to_string());
        terminal::print_result(format_args!(
            "{}\t{}\t{size}",
            transfer.source, transfer.destination
        ))?;
    }
    if !list.repositories.is_empty() {
        let lines: String = list.repositories.iter().map(|name| format!("\n  {name}")).collect();
        log::info!("Repositories in the mirror:{lines}");
    }
    log::info!(
        "Dry run: nothing was written. The images' blobs have {}",
        DecimalBytes(list.total_bytes)
    );
    Ok(())
}

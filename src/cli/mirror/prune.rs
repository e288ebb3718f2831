//! `oc-upi mirror prune`.

use std::path::PathBuf;

use anyhow::Result;

use super::options::{ChannelArgs, GraphArgs};
use crate::base::format::format_count;
use crate::cli::fetch::{ConnectionArgs, SignatureArgs};
use crate::cli::options::read_environment;
use crate::cli::terminal;
use crate::commands::mirror::prune::{PruneOptions, plan_prune};
use crate::commands::mirror::{MirrorOptions, SourceOptions};
use crate::model::release::Architecture;
use crate::net::http::{DEFAULT_MAX_CONNECTIONS, block_on};
use crate::net::registry::{ImageReference, Repository};

/// List the mirrored images that no current set needs, and delete them with --yes
///
/// Pass every set that a cluster still uses, including the release that it runs. Only images that
/// `copy` or `load` pushed, as recorded in --resources, are deleted.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  oc-upi mirror prune --config imageset.yaml --to mirror.example.com:8443/ocp
  oc-upi mirror prune -f cluster.yaml --from /media/usb/march --yes")]
pub(crate) struct PruneArgs {
    /// Keep the content of this cluster file. May be repeated [default: ./cluster.yaml, if the
    /// other options don't specify both a set and the mirror]
    #[arg(short, long, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// Keep the content of this ImageSetConfiguration. May be repeated
    #[arg(short, long, value_name = "FILE")]
    config: Vec<PathBuf>,
    /// Keep this bundle, release image, version or channel. May be repeated
    #[arg(long, value_name = "DIR|RELEASE")]
    from: Vec<String>,
    /// Keep this image, named as at its source. May be repeated
    #[arg(long, value_name = "IMAGE")]
    image: Vec<ImageReference>,
    /// The architecture of a version or channel [default: the cluster's, or amd64]
    #[arg(long, value_enum)]
    architecture: Option<Architecture>,
    /// The registry and path to prune [default: the cluster's]
    #[arg(long, value_name = "REF")]
    to: Option<Repository>,
    /// The directory in which `copy` and `load` recorded the images that they pushed
    #[arg(long, value_name = "DIR", default_value = "mirror-resources")]
    resources: PathBuf,
    /// Delete the listed images
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    channels: ChannelArgs,
    #[command(flatten)]
    graph: GraphArgs,
    #[command(flatten, next_help_heading = "Registries")]
    connection: ConnectionArgs,
    #[command(flatten, next_help_heading = "Signatures")]
    signatures: SignatureArgs,
}

pub(crate) fn run_prune(args: PruneArgs) -> Result<()> {
    let options = MirrorOptions {
        cluster_file: None,
        jobs: DEFAULT_MAX_CONNECTIONS,
        connection: args.connection.to_options(&read_environment()),
        signatures: args.signatures.to_policy(),
    };
    let prune_options = PruneOptions {
        cluster_files: args.file,
        image_set_files: args.config,
        subjects: args.from,
        source: SourceOptions {
            architecture: args.architecture,
            additional_images: args.image,
            graph: args.graph.into_options(),
            ..SourceOptions::default()
        },
        downloads: args.channels.into_options(),
        prefix: args.to,
        resources_directory: args.resources,
    };
    block_on(async {
        let plan = plan_prune(&options, &prune_options).await?;
        let images = plan.list_images();
        images.iter().try_for_each(terminal::print_result)?;
        let count = format_count(images.len(), "image");
        if images.is_empty() {
            log::info!("Nothing to prune");
        } else if args.yes {
            plan.delete_images().await?;
            log::info!("Deleted {count}. The registry's garbage collection frees their space");
        } else {
            log::info!("Found {count} that no given set needs. To delete, repeat with --yes");
        }
        Ok(())
    })
}

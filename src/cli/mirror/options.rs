//! Arguments that several mirror commands share.

use std::path::PathBuf;

use crate::cli::fetch::{ConnectionArgs, SignatureArgs, parse_http_url};
use crate::cli::options::read_environment;
use crate::commands::fetch::DownloadOptions;
use crate::commands::mirror::{
    DestinationOptions, GraphOptions, MirrorOptions, ReleaseSelector, SourceOptions,
    TagOverwritePolicy,
};
use crate::model::release::Architecture;
use crate::net::registry::{ImageReference, Repository};

#[derive(clap::Args)]
pub(crate) struct CommonArgs {
    /// The cluster file [default: ./cluster.yaml, if the other options don't specify both the
    /// content and the destination]
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// The most connections to each registry; fewer are used unless more are faster
    #[arg(short, long, value_name = "N", default_value_t = 64)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=64))]
    jobs: u8,
    #[command(flatten, next_help_heading = "Registries")]
    connection: ConnectionArgs,
    #[command(flatten, next_help_heading = "Signatures")]
    signatures: SignatureArgs,
}

#[derive(clap::Args)]
pub(crate) struct SourceArgs {
    /// A release image, a version or a channel. May be repeated [default: the cluster's]
    #[arg(long, value_name = "RELEASE")]
    from: Vec<ReleaseSelector>,
    /// An ImageSetConfiguration of oc-mirror [default: the cluster's mirror.imageSet]
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The architecture of a version or channel [default: the cluster's, or amd64]
    #[arg(long, value_enum)]
    architecture: Option<Architecture>,
    /// An additional image to mirror. May be repeated
    #[arg(long, value_name = "IMAGE")]
    image: Vec<ImageReference>,
    /// Leave out the operator versions that were mirrored before and are no longer selected. A
    /// cluster that runs one may get no upgrades
    #[arg(long)]
    drop_old_versions: bool,
    #[command(flatten)]
    graph: GraphArgs,
}

#[derive(clap::Args)]
pub(crate) struct GraphArgs {
    /// For `graph: true`, a copy of https://api.openshift.com/api/upgrades_info/graph-data
    #[arg(long, value_name = "URL", value_parser = parse_http_url)]
    #[arg(env = "OC_UPI_GRAPH_DATA", hide_env_values = true)]
    graph_data: Option<String>,
    /// For `graph: true`, a copy of registry.access.redhat.com/ubi9/ubi:latest
    #[arg(long, value_name = "IMAGE", env = "OC_UPI_GRAPH_BASE_IMAGE", hide_env_values = true)]
    graph_base_image: Option<ImageReference>,
}

#[derive(clap::Args)]
pub(crate) struct ChannelArgs {
    /// Where to resolve a channel: a copy of https://mirror.openshift.com/pub/openshift-v4
    #[arg(long, value_name = "URL", value_parser = parse_http_url)]
    #[arg(env = "OC_UPI_DOWNLOAD_SITE", hide_env_values = true)]
    download_site: Option<String>,
    /// Where to resolve an eus- channel and those of --config: the graph URL of an OpenShift
    /// update service
    #[arg(long, value_name = "URL", value_parser = parse_http_url)]
    #[arg(env = "OC_UPI_UPDATE_SERVICE", hide_env_values = true)]
    update_service: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct DestinationArgs {
    /// The registry and an optional path, such as mirror.example.com:8443/ocp [default: the cluster's]
    #[arg(long, value_name = "REF")]
    to: Option<Repository>,
    /// Replace the mirror's catalogs, if they or the selected operators have changed
    #[arg(long)]
    update_catalogs: bool,
    /// Replace any tag that points to another image
    #[arg(long)]
    move_tags: bool,
    /// No effect: every run uploads the blobs that the registry has lost
    #[arg(long, hide = true)]
    repair: bool,
    /// The directory for the mirror sets, catalogs and signatures to apply to a running cluster
    #[arg(long, value_name = "DIR", default_value = "mirror-resources")]
    resources: PathBuf,
}

impl CommonArgs {
    pub(crate) fn into_options(self) -> MirrorOptions {
        MirrorOptions {
            cluster_file: self.file,
            jobs: self.jobs.into(),
            connection: self.connection.to_options(&read_environment()),
            signatures: self.signatures.to_policy(),
        }
    }
}

impl SourceArgs {
    pub(crate) fn into_options(self) -> SourceOptions {
        SourceOptions {
            releases: self.from,
            image_set_file: self.config,
            architecture: self.architecture,
            additional_images: self.image,
            drops_old_versions: self.drop_old_versions,
            graph: self.graph.into_options(),
        }
    }
}

impl DestinationArgs {
    pub(crate) fn into_options(self) -> DestinationOptions {
        let overwrite_policy = if self.move_tags {
            TagOverwritePolicy::All
        } else if self.update_catalogs {
            TagOverwritePolicy::Catalogs
        } else {
            TagOverwritePolicy::None
        };
        DestinationOptions {
            prefix: self.to,
            overwrite_policy,
            resources_directory: self.resources,
        }
    }
}

impl GraphArgs {
    pub(crate) fn into_options(self) -> GraphOptions {
        GraphOptions { data_url: self.graph_data, base_image: self.graph_base_image }
    }
}

impl ChannelArgs {
    pub(crate) fn into_options(self) -> DownloadOptions {
        let Self { download_site, update_service } = self;
        DownloadOptions { download_site, update_service, ..DownloadOptions::default() }
    }
}

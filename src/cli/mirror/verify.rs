//! `oc-upi mirror verify`.

use std::path::PathBuf;

use anyhow::Result;

use super::options::CommonArgs;
use crate::cli::fetch::parse_http_url;
use crate::cli::terminal;
use crate::commands::mirror::{VerificationDepth, VerifyOptions, verify_mirror};
use crate::net::http::block_on;
use crate::net::registry::Repository;

/// Check that a bundle or a registry has every manifest, blob and required signature
///
/// With a cluster file, the registry is read with only the CAs and credentials that the nodes have.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  oc-upi mirror verify -f cluster.yaml
  oc-upi mirror verify --from /media/usb/bundle
  oc-upi mirror verify --config imageset-config.yaml --to mirror.example.com:8443/ocp
  oc-upi mirror verify --from 4.20.2 --to mirror.example.com:8443/ocp")]
pub(crate) struct VerifyArgs {
    /// A bundle, a release image or a version. Without --to, a bundle or image is verified in
    /// place. May be repeated [default: the releases of the cluster and of --config, or else every
    /// release in the registry]
    #[arg(long, value_name = "DIR|RELEASE")]
    from: Vec<String>,
    /// An ImageSetConfiguration whose content must be there [default: the cluster's mirror.imageSet]
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Require every release that this update service lists for the ImageSetConfiguration's
    /// channels [default: require a release of each channel]
    #[arg(long, value_name = "URL", value_parser = parse_http_url)]
    #[arg(env = "OC_UPI_UPDATE_SERVICE", hide_env_values = true)]
    update_service: Option<String>,
    /// The registry and path that must contain it [default: the cluster's, unless --from is set]
    #[arg(long, value_name = "REF")]
    to: Option<Repository>,
    /// Check only that each blob exists with the right size, without reading it
    #[arg(long)]
    quick: bool,
    #[command(flatten)]
    common: CommonArgs,
}

pub(crate) fn run_verify(args: VerifyArgs) -> Result<()> {
    let depth = if args.quick { VerificationDepth::Size } else { VerificationDepth::Digest };
    let verify_options = VerifyOptions {
        subjects: args.from,
        prefix: args.to,
        image_set_file: args.config,
        update_service: args.update_service,
        depth,
    };
    for verified in block_on(verify_mirror(&args.common.into_options(), &verify_options))? {
        terminal::print_result(format_args!(
            "{} contains {}, {}",
            verified.location, verified.content, verified.blobs
        ))?;
    }
    Ok(())
}

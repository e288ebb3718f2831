//! `oc-upi mirror serve`.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use time::OffsetDateTime;

use crate::cli::options::read_environment;
use crate::cli::terminal;
use crate::commands::mirror::{ServeOptions, normalize_host_name, start_server};

/// Serve a bundle as a read-only TLS registry, to install a lab from
///
/// Nodes pull images for as long as they run, so a permanent cluster needs a real registry.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  oc-upi mirror serve --from /media/usb/bundle --name mirror.lab.example.com"
)]
pub(crate) struct ServeArgs {
    /// The bundle's directory. Repeat it for the base bundles of one saved with --since
    #[arg(long, value_name = "DIR", required = true)]
    from: Vec<PathBuf>,
    /// The cluster file, whose `mirror.registry` sets the name and port, and `mirror.auth` the
    /// credentials [default: ./cluster.yaml; with --name or --listen, only its `mirror.auth`]
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// A host name or address by which nodes reach this machine. May be repeated
    #[arg(long, value_name = "HOST", value_parser = normalize_host_name)]
    name: Vec<String>,
    /// Where to listen [default: every address, on the cluster's port or 8443]
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: Option<SocketAddr>,
    /// The directory of ca.crt, tls.crt and tls.key, which are generated if they don't exist
    #[arg(long, value_name = "DIR", default_value = "mirror-certs")]
    certs: PathBuf,
    /// Require credentials, and accept these in addition to `mirror.auth`: an auth file, or a file
    /// with user:password
    #[arg(long, value_name = "FILE")]
    auth: Option<PathBuf>,
}

pub(crate) fn run_serve(args: ServeArgs) -> Result<()> {
    let options = ServeOptions {
        bundle_directories: args.from,
        cluster_file: args.file,
        names: args.name,
        listen_address: args.listen,
        certificate_directory: args.certs,
        auth_file: args.auth,
    };
    let server = start_server(&options, &read_environment(), OffsetDateTime::now_utc())?;
    let audience = if server.requires_credentials {
        "authenticated clients"
    } else {
        "anyone who can connect"
    };
    let ca_option = server.ca_path.as_ref().map(|path| format!(" --ca {}", path.display()));
    log::info!(
        "Serving on {} to {audience}. To install from here:\n  oc-upi mirror configure --registry {}{}",
        server.url,
        server.prefix,
        ca_option.unwrap_or_default()
    );
    server.releases.iter().try_for_each(terminal::print_result)?;
    server.serve_until_interrupted();
    Ok(())
}

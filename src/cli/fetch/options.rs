//! The download options of `fetch`, `build --fetch` and `mirror`.

use std::path::PathBuf;

use url::Url;

use crate::base::environment::Environment;
use crate::commands::fetch::signature::SignaturePolicy;
use crate::commands::fetch::{BootMedia, ConnectionOptions, DownloadOptions, FetchOptions};
use crate::net::http::RetryPolicy;

#[derive(clap::Args)]
#[group(id = "fetching")]
pub(crate) struct FetchingArgs {
    /// Extract the installer and oc from this release image or bundle [default: the cluster's
    /// mirror, if it has the release, else the download site]
    #[arg(long, value_name = "IMAGE|DIR")]
    pub from: Option<String>,
    /// Resolve a minor version or channel again, instead of using its pinned version
    #[arg(long)]
    refresh: bool,
    #[command(flatten)]
    downloads: DownloadArgs,
    #[command(flatten)]
    signatures: SignatureArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Args)]
pub(crate) struct DownloadArgs {
    /// A copy of https://mirror.openshift.com/pub/openshift-v4, or for OKD of
    /// https://github.com/okd-project/okd/releases/download
    #[arg(long, value_name = "URL", value_parser = parse_http_url)]
    #[arg(env = "OC_UPI_DOWNLOAD_SITE", hide_env_values = true)]
    download_site: Option<String>,
    /// A copy of the boot image site, https://rhcos.mirror.openshift.com
    #[arg(long, value_name = "URL", value_parser = parse_http_url)]
    #[arg(env = "OC_UPI_BOOT_IMAGE_SITE", hide_env_values = true)]
    boot_image_site: Option<String>,
    /// The update graph that resolves eus- channels [default:
    /// https://api.openshift.com/api/upgrades_info/v1/graph]
    #[arg(long, value_name = "URL", value_parser = parse_http_url)]
    #[arg(env = "OC_UPI_UPDATE_SERVICE", hide_env_values = true)]
    update_service: Option<String>,
    /// Which boot images to download [default: those that the cluster boots from; without a
    /// cluster file, pxe,iso]
    #[arg(long, value_name = "KINDS", value_enum, value_delimiter = ',')]
    boot_images: Option<Vec<BootMediaArg>>,
    /// The OS image stream of the boot images, such as rhel-9 [default: the cluster's
    /// osImageStream, else the release's default]
    #[arg(long, value_name = "NAME")]
    os_image_stream: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum BootMediaArg {
    /// The kernel, initramfs and root file system
    Pxe,
    /// The live ISO
    Iso,
    /// The vSphere template
    Ova,
    /// No boot image
    None,
}

#[derive(clap::Args)]
pub(crate) struct SignatureArgs {
    /// Trust this OpenPGP public key in addition to the publisher's
    #[arg(long, value_name = "FILE", env = "OC_UPI_TRUST_KEY", hide_env_values = true)]
    trust_key: Vec<PathBuf>,
    /// The location of the release image's signature: a store's URL or directory, a signature
    /// file, or the ConfigMap from oc or oc-mirror [default: the stores that the release lists]
    #[arg(long, value_name = "URL|PATH", env = "OC_UPI_SIGNATURE_STORE", hide_env_values = true)]
    signature_store: Vec<String>,
    /// Accept a release without a trusted signature. Checksums and digests are still verified
    #[arg(long)]
    allow_unsigned: bool,
}

#[derive(clap::Args)]
pub(crate) struct ConnectionArgs {
    /// Registry credentials [default: the cluster's, then podman's and docker's]
    #[arg(long, value_name = "FILE")]
    authfile: Option<PathBuf>,
    /// A PEM file of CAs to trust in addition to the system's and the cluster's
    #[arg(long, value_name = "FILE")]
    ca: Vec<PathBuf>,
    /// Use plain HTTP with a registry that does not support TLS
    #[arg(long)]
    plain_http: bool,
    /// How many times to retry a request after a transient error
    #[arg(long, value_name = "N", env = "OC_UPI_RETRIES", hide_env_values = true)]
    #[arg(default_value_t = RetryPolicy::default().retries)]
    retries: u32,
    /// Abort and retry a transfer that makes no progress for this long
    #[arg(long, value_name = "SECONDS", env = "OC_UPI_STALL_TIMEOUT", hide_env_values = true)]
    #[arg(default_value_t = RetryPolicy::default().stall_timeout)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    stall_timeout: u32,
}

impl FetchingArgs {
    pub(crate) fn to_options(&self, environment: &Environment) -> FetchOptions {
        FetchOptions {
            from: self.from.clone(),
            refresh: self.refresh,
            downloads: self.downloads.to_options(),
            signatures: self.signatures.to_policy(),
            connection: self.connection.to_options(environment),
        }
    }
}

impl DownloadArgs {
    pub(crate) fn to_options(&self) -> DownloadOptions {
        let boot_images = self.boot_images.as_deref();
        DownloadOptions {
            download_site: self.download_site.clone(),
            boot_image_site: self.boot_image_site.clone(),
            update_service: self.update_service.clone(),
            boot_images: boot_images
                .map(|values| values.iter().filter_map(|value| value.to_media()).collect()),
            os_image_stream: self.os_image_stream.clone(),
        }
    }
}

impl BootMediaArg {
    fn to_media(self) -> Option<BootMedia> {
        match self {
            Self::Pxe => Some(BootMedia::Pxe),
            Self::Iso => Some(BootMedia::Iso),
            Self::Ova => Some(BootMedia::Ova),
            Self::None => None,
        }
    }
}

impl SignatureArgs {
    pub(crate) fn to_policy(&self) -> SignaturePolicy {
        SignaturePolicy {
            trust_key: self.trust_key.clone(),
            signature_store: self.signature_store.clone(),
            allow_unsigned: self.allow_unsigned,
            oc_mirror_resources: None,
        }
    }
}

impl ConnectionArgs {
    pub(crate) fn to_options(&self, environment: &Environment) -> ConnectionOptions {
        ConnectionOptions {
            authfile: self.authfile.clone(),
            ca: self.ca.clone(),
            plain_http: self.plain_http,
            retry_policy: RetryPolicy { retries: self.retries, stall_timeout: self.stall_timeout },
            environment: environment.clone(),
        }
    }
}

pub(crate) fn parse_http_url(text: &str) -> Result<String, String> {
    match Url::parse(text.trim()) {
        Ok(url) if ["http", "https"].contains(&url.scheme()) => {
            Ok(url.as_str().trim_end_matches('/').to_owned())
        }
        _ => Err("expected a URL that starts with https:// or http://".to_owned()),
    }
}

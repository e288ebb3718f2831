//! `oc-upi mirror serve`.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use time::OffsetDateTime;
use url::{Host, Url};

use super::bundle_registry::BundleRegistry;
use super::certificate::CertificateDirectory;
use super::layout::find_cluster_mirror;
use super::session::{DEFAULT_CLUSTER_FILE, find_cluster, read_mirror_auth};
use crate::base::auth_file::{AuthFile, Credentials};
use crate::base::environment::Environment;
use crate::base::format::format_host_port;
use crate::base::secret::Secret;
use crate::base::text_file;
use crate::model::cluster::Cluster;
use crate::model::cluster::mirror::RELEASE_PATH;
use crate::net::http::server::HttpServer;
use crate::net::registry::{ImageReference, Repository};
use crate::store::bundle::Bundle;
use crate::store::cluster_file::load_cluster;

const DEFAULT_PORT: u16 = 8443;

pub(crate) struct ServeOptions {
    pub bundle_directories: Vec<PathBuf>,
    pub cluster_file: Option<PathBuf>,
    /// Host names and addresses for the certificate.
    pub names: Vec<String>,
    pub listen_address: Option<SocketAddr>,
    pub certificate_directory: PathBuf,
    pub auth_file: Option<PathBuf>,
}

/// A registry that is listening, but not yet responding.
pub(crate) struct MirrorServer {
    pub url: String,
    /// The value for a cluster's `mirror.registry`.
    pub prefix: Repository,
    /// `None` if the user provided the certificate without its CA.
    pub ca_path: Option<PathBuf>,
    pub requires_credentials: bool,
    /// The release of each bundle, by digest.
    pub releases: Vec<ImageReference>,
    server: HttpServer,
    registry: BundleRegistry,
}

impl MirrorServer {
    pub(crate) fn serve_until_interrupted(self) {
        let Self { server, registry, .. } = self;
        server.serve_until_interrupted(move |request| registry.handle_request(request));
    }
}

/// Opens the bundles and the certificate, and binds the listening socket.
pub(crate) fn start_server(
    options: &ServeOptions,
    environment: &Environment,
    now: OffsetDateTime,
) -> Result<MirrorServer> {
    let directories = options.bundle_directories.iter();
    let bundles: Vec<_> = directories.map(|path| Bundle::open(path)).collect::<Result<_>>()?;
    let has_address = !options.names.is_empty() || options.listen_address.is_some();
    let missing_option = (!has_address).then_some("--name");
    let cluster = find_cluster(options.cluster_file.as_deref(), missing_option, environment)?;
    let cluster_prefix = cluster.as_ref().and_then(|cluster| cluster.spec.mirror_registry());
    let cluster_prefix: Option<Repository> =
        cluster_prefix.map(str::parse).transpose().context("reading `mirror.registry`")?;
    let cluster_url = cluster_prefix
        .as_ref()
        .map(|prefix| Url::parse(&format!("https://{}", prefix.host)))
        .transpose()?;

    let names = list_certificate_names(options, cluster_url.as_ref())?;
    let first_name = names
        .first()
        .context("pass --name: the certificate needs this machine's name or address")?;
    let port = options.listen_address.map(|address| address.port());
    let port =
        port.or(cluster_url.and_then(|url| url.port_or_known_default())).unwrap_or(DEFAULT_PORT);
    let mut prefix = cluster_prefix.clone().unwrap_or_else(|| build_prefix(first_name, port));

    let credentials = collect_credentials(options, cluster, &prefix, environment)?;
    let releases: Vec<_> =
        bundles.iter().flat_map(|bundle| bundle.record.releases.clone()).collect();
    let registry = BundleRegistry::new(bundles, &credentials)?;
    let certificates = CertificateDirectory { path: &options.certificate_directory, now };
    let server = bind_server(options.listen_address, port, &certificates, &names)?;

    let url = server.get_base_url()?;
    if cluster_prefix.is_none() {
        // With port 0, the system has only now chosen the port.
        prefix =
            build_prefix(first_name, Url::parse(&url)?.port_or_known_default().unwrap_or(port));
    }
    let repository = prefix.join(RELEASE_PATH);
    Ok(MirrorServer {
        url,
        prefix,
        ca_path: Some(certificates.get_ca_path()).filter(|path| path.exists()),
        requires_credentials: !credentials.is_empty(),
        releases: releases
            .into_iter()
            .map(|release| ImageReference { repository: repository.clone(), ..release })
            .collect(),
        server,
        registry,
    })
}

/// Converts a host name or address to the form that a certificate has.
pub(crate) fn normalize_host_name(text: &str) -> Result<String> {
    let text = text.trim().trim_end_matches('.');
    match (text.parse::<Ipv6Addr>(), Host::parse(text)) {
        (Ok(address), _) | (_, Ok(Host::Ipv6(address))) => Ok(address.to_string()),
        (_, Ok(host)) => Ok(host.to_string()),
        _ => bail!("expected a host name or address, without a port"),
    }
}

fn build_prefix(name: &str, port: u16) -> Repository {
    Repository { host: format_host_port(name, port), path: String::new() }
}

fn list_certificate_names(
    options: &ServeOptions,
    cluster_url: Option<&Url>,
) -> Result<Vec<String>> {
    let cluster_name = cluster_url.and_then(Url::host_str).map(normalize_host_name).transpose()?;
    let listen_ip = options.listen_address.map(|address| address.ip());
    let listen_name = listen_ip.filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string());
    Ok(cluster_name.into_iter().chain(options.names.clone()).chain(listen_name).collect())
}

/// The credentials of `--auth` and of `mirror.auth`. If there are none, anyone may pull.
fn collect_credentials(
    options: &ServeOptions,
    cluster: Option<Cluster>,
    prefix: &Repository,
    environment: &Environment,
) -> Result<Vec<Credentials>> {
    let mut credentials = Vec::new();
    if let Some(path) = &options.auth_file {
        let secret = Secret::new(text_file::read_text_file(path)?);
        credentials = parse_credentials(&secret, &prefix.host, None)
            .with_context(|| format!("reading --auth {}", path.display()))?;
    }
    match read_cluster_credentials(cluster, prefix, environment) {
        Ok(cluster_credentials) => credentials.extend(cluster_credentials),
        Err(error) if credentials.is_empty() => return Err(error),
        Err(error) => log::warn!("accepting only the credentials of --auth: {error:#}"),
    }
    Ok(credentials)
}

/// Reads ./cluster.yaml even if no option needs it, so that no option disables `mirror.auth`.
fn read_cluster_credentials(
    mut cluster: Option<Cluster>,
    prefix: &Repository,
    environment: &Environment,
) -> Result<Vec<Credentials>> {
    let default_file = Path::new(DEFAULT_CLUSTER_FILE);
    if cluster.is_none() && default_file.exists() {
        cluster = Some(load_cluster(default_file, environment)?);
    }
    let Some(cluster) = cluster else { return Ok(Vec::new()) };
    let Some(secret) = read_mirror_auth(&cluster)? else { return Ok(Vec::new()) };
    let repository = find_cluster_mirror(&cluster);
    let host = &repository.as_ref().unwrap_or(prefix).host;
    parse_credentials(&secret, host, repository.as_ref()).context("reading `mirror.auth`")
}

/// The passwords in `secret` for `host`. With `repository`, only the one that covers it.
fn parse_credentials(
    secret: &Secret,
    host: &str,
    repository: Option<&Repository>,
) -> Result<Vec<Credentials>> {
    let file = AuthFile::from_secret(secret, host)?.select_host(host);
    let entries = match repository {
        Some(repository) => Vec::from_iter(file.find_entry(&repository.to_string())),
        None => file.iter_entries().collect(),
    };
    let mut credentials: Vec<_> =
        entries.iter().map(|entry| entry.decode_credentials()).collect::<Result<_>>()?;
    credentials.retain(|entry| matches!(entry, Credentials::Password { .. }));
    ensure!(
        !credentials.is_empty(),
        "the auth file has no password for {}",
        repository.map_or_else(|| host.to_owned(), Repository::to_string)
    );
    Ok(credentials)
}

fn bind_server(
    address: Option<SocketAddr>,
    port: u16,
    certificates: &CertificateDirectory<'_>,
    names: &[String],
) -> Result<HttpServer> {
    let tls = certificates.load_or_generate_tls(names)?;
    if let Some(address) = address {
        return HttpServer::bind(address, Some(tls));
    }
    // On a machine without IPv6, the first attempt fails.
    HttpServer::bind((Ipv6Addr::UNSPECIFIED, port).into(), Some(tls)).or_else(|_| {
        let tls = certificates.load_or_generate_tls(names)?;
        HttpServer::bind((Ipv4Addr::UNSPECIFIED, port).into(), Some(tls))
    })
}

//! `serve`: the HTTP server for `boot/`, the boot images and the nodes' ISOs.

mod images;
mod instance;
mod iso_cache;
mod listen;
mod node_iso;
mod progress;
mod routes;
mod served_build;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use ipnet::IpNet;

pub(crate) use self::images::BootImageLocator;
pub(crate) use self::instance::is_boot_server_running;
use self::iso_cache::IsoCache;
pub(crate) use self::node_iso::{NodeIsoBuilder, get_iso_url, open_base_iso, require_base_iso};
pub(crate) use self::progress::NodeSummary;
use self::progress::ProgressTracker;
use self::served_build::BuildReloader;
pub(crate) use self::served_build::{ServedBuild, load_served_context};
use crate::base::environment::Environment;
use crate::model::boot_paths::{
    BOOT_DIRECTORY, BOOTSTRAP_CONFIG_PATH, IsoResource, format_boot_url,
};
use crate::model::cluster::Node;
use crate::net::http;
pub(crate) use crate::net::http::server::BackgroundServer;
use crate::net::http::server::{HttpServer, ServerTls};

pub(crate) struct ServeOptions {
    pub install_directory: PathBuf,
    /// The default is the address of `bootServer`.
    pub listen_address: Option<SocketAddr>,
    pub tls: Option<ServerTls>,
    /// Clients that may download any node's secrets.
    pub allowed_clients: Vec<IpNet>,
    /// A directory of boot images, searched before the cache.
    pub image_directory: Option<PathBuf>,
    /// The live ISO to customize, instead of one in `image_directory` or the cache.
    pub base_iso: Option<PathBuf>,
    /// The names of nodes to offer the installer again.
    pub reinstall_nodes: Vec<String>,
    pub environment: Environment,
    /// Receives a line for each download, rejected request and install.
    pub write_access_log: fn(&str),
}

impl ServeOptions {
    /// Serves at `bootServer` from the cache, without an access log.
    pub(crate) fn new(install_directory: PathBuf, environment: Environment) -> Self {
        Self {
            install_directory,
            listen_address: None,
            tls: None,
            allowed_clients: Vec::new(),
            image_directory: None,
            base_iso: None,
            reinstall_nodes: Vec::new(),
            environment,
            write_access_log: |_| {},
        }
    }

    /// Whether a server that is already running could do all that these options request.
    fn requests_only_reinstall(&self) -> bool {
        !self.reinstall_nodes.is_empty()
            && self.listen_address.is_none()
            && self.tls.is_none()
            && self.allowed_clients.is_empty()
            && self.image_directory.is_none()
            && self.base_iso.is_none()
    }

    fn select_address(&self, build: &ServedBuild) -> Result<SocketAddr> {
        match self.listen_address {
            Some(address) => Ok(address),
            None => listen::get_default_address(&build.context.cluster, self.tls.is_some()),
        }
    }

    fn find_reinstall_nodes<'a>(&self, build: &'a ServedBuild) -> Result<Vec<&'a Node>> {
        self.reinstall_nodes
            .iter()
            .map(|name| build.context.cluster.inventory.find_node_by_name(name))
            .collect()
    }
}

/// What all requests share.
struct BootServerState {
    reloader: BuildReloader,
    images: BootImageLocator,
    isos: IsoCache,
    progress: ProgressTracker,
    allowed_clients: Vec<IpNet>,
}

impl BootServerState {
    fn new(options: &ServeOptions) -> Result<(Arc<Self>, Arc<ServedBuild>)> {
        let reloader = BuildReloader::new(&options.install_directory, &options.environment);
        let build = reloader.get_current_build()?;
        let images = BootImageLocator::new(
            options.image_directory.clone(),
            options.base_iso.clone(),
            &options.environment,
            &build.context,
        )?;
        let isos = IsoCache::default();
        // What prevents the use of an explicit base image is an error, not a warning.
        if options.base_iso.is_some() {
            NodeIsoBuilder::new(&build)?;
            isos.get_base_iso(&build, &images)?;
        }
        let progress = ProgressTracker::new(options.write_access_log);
        let allowed_clients = options.allowed_clients.clone();
        Ok((Arc::new(Self { reloader, images, isos, progress, allowed_clients }), build))
    }
}

pub(crate) enum ServeOutcome {
    /// What each node downloaded.
    Stopped(Vec<NodeSummary>),
    /// A server for this directory was running, and now offers the requested reinstalls.
    ReinstallDelegated,
}

/// Serves until SIGINT or SIGTERM.
pub(crate) fn run_boot_server(options: ServeOptions) -> Result<ServeOutcome> {
    let (state, build) = BootServerState::new(&options)?;
    let reinstall_nodes = options.find_reinstall_nodes(&build)?;
    let root = &options.install_directory;
    if options.requests_only_reinstall()
        && http::block_on(is_boot_server_running(root, &options.environment))?
    {
        request_reinstalls(&build, &reinstall_nodes)?;
        return Ok(ServeOutcome::ReinstallDelegated);
    }
    let address = options.select_address(&build)?;
    let server = HttpServer::bind(address, options.tls).map_err(listen::add_bind_help)?;
    request_reinstalls(&build, &reinstall_nodes)?;
    let bootstrap_warning = get_bootstrap_warning(&build, &options.allowed_clients);
    for warning in
        state.images.collect_warnings(&build.context).into_iter().chain(bootstrap_warning)
    {
        log::warn!("{warning}");
    }
    let server_url = format!("{}{}", server.get_base_url()?, build.url_prefix);
    if let Err(error) = log_iso_urls(&state, &build, &server_url) {
        log::warn!("no ISO can be served: {error:#}");
    }
    log::info!("Serving {} at {server_url} until Ctrl-C", root.join(BOOT_DIRECTORY).display());

    let handler_state = state.clone();
    server.serve_until_interrupted(move |request| routes::handle_request(&handler_state, request));
    let build = state.reloader.get_current_build().unwrap_or_else(|_| build.clone());
    Ok(ServeOutcome::Stopped(state.progress.summarize_nodes(&build)))
}

/// Serves from other threads until the result is dropped.
pub(crate) fn start_boot_server(options: ServeOptions) -> Result<BackgroundServer> {
    let (state, build) = BootServerState::new(&options)?;
    let reinstall_nodes = options.find_reinstall_nodes(&build)?;
    let address = options.select_address(&build)?;
    let handler = move |request: &_| routes::handle_request(&state, request);
    let server =
        BackgroundServer::start(address, options.tls, handler).map_err(listen::add_bind_help)?;
    request_reinstalls(&build, &reinstall_nodes)?;
    if let Some(warning) = get_bootstrap_warning(&build, &options.allowed_clients) {
        log::warn!("{warning}");
    }
    Ok(server)
}

fn request_reinstalls(build: &ServedBuild, nodes: &[&Node]) -> Result<()> {
    nodes.iter().try_for_each(|node| build.install_state.forget_node(node))
}

/// Builds the ISO of each node that is not installed, if there is a base image, and logs its URL
/// or why it cannot be built. `server_url` is used if the cluster has no `bootServer`.
fn log_iso_urls(state: &BootServerState, build: &Arc<ServedBuild>, server_url: &str) -> Result<()> {
    let context = &build.context;
    if state.images.locate_base_iso(context)?.is_none() {
        return Ok(());
    }
    // The cache may have an ISO for a platform or release that cannot use it.
    let Ok(builder) = NodeIsoBuilder::new(build) else { return Ok(()) };
    let base = state.isos.get_base_iso(build, &state.images)?;
    let key = build.get_url_key()?;
    for node in &context.cluster.inventory.nodes {
        if build.install_state.is_installed(node) || build.has_expired_config(node) {
            continue;
        }
        match builder.build_iso(&base, node) {
            Ok(iso) => {
                state.isos.insert_node_iso(build, node, iso.image);
                let path = IsoResource::Image.format_path(&key.derive_node_token(node), node);
                let url = format_boot_url(&context.cluster, &path);
                log::info!(
                    "ISO of {}: {}",
                    node.name,
                    url.unwrap_or(format!("{server_url}{path}"))
                );
            }
            Err(error) => log::warn!("{error:#}"),
        }
    }
    Ok(())
}

/// Why the bootstrap node's request for bootstrap.ign will be rejected, if it will.
fn get_bootstrap_warning(build: &ServedBuild, allowed_clients: &[IpNet]) -> Option<String> {
    let node = build.find_bootstrap_node()?;
    if build.install_state.is_installed(node) {
        return None;
    }
    if build.has_expired() {
        return Some(build.format_expiry_message());
    }
    if !allowed_clients.is_empty() {
        return None;
    }
    let config = &build.context.resolved;
    let boot_server = build.context.cluster.spec.boot_server.as_ref();
    let proxy = boot_server.and_then(|url| config.select_proxy(url.scheme(), url.host_str()?));
    let (cause, client) = match proxy {
        Some(_) => ("reaches bootServer through the proxy", "PROXY_IP"),
        None if node.addresses.is_empty() => ("has no ip in cluster.yaml", "NODE_IP"),
        None => return None,
    };
    Some(format!(
        "node {} {cause}, so its request for {BOOTSTRAP_CONFIG_PATH} will get HTTP 403; pass \
         `--allow {client}`",
        node.name
    ))
}

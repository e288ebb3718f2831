//! The response to each request. Any path that no function here matches gets HTTP 404.

mod virtual_media;

use std::borrow::Cow;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use super::BootServerState;
use super::progress::{InstallStep, record_event};
use super::served_build::{NodeKey, ServedBuild};
use crate::model::boot_paths::{
    BOOTSTRAP_CONFIG_PATH, BootImageKind, BootLoader, HASH_HEADER, INSTALL_FUNCTIONS_PATH,
    INSTALL_SCRIPT_DIRECTORY, INSTALLED_HEADER, IsoResource, LIVE_CONFIG_PATH,
    LIVE_CONFIG_QUERY_KEY, TFTP_DIRECTORY, get_install_report_prefix, get_instance_path,
    get_reinstall_query_prefix, parse_gated_kernel_path,
};
use crate::model::cluster::{MacAddress, Node};
use crate::model::ignition::config::compute_ignition_hash;
use crate::net::http::server::{
    Method, ResponseBody, ServerRequest, ServerResponse, StatusCode, header,
};
use crate::render::boot::render_local_boot_entry;
use crate::render::ignition::disk_guard::allow_reinstall;
use crate::render::ignition::nodes::{
    contains_secret, has_secret_files, is_in_place_node, runs_bootstrap,
};
use crate::store::install_state::{InstallStatus, NodeEvent};

const OCTET_STREAM: &str = "application/octet-stream";

/// Entries from oc-upi 0.1.0, which TFTP servers may still have, request `images/KERNEL?mac=MAC`.
const KERNEL_QUERY_KEY: &str = "mac";

pub(super) fn handle_request(
    state: &Arc<BootServerState>,
    request: &ServerRequest,
) -> ServerResponse {
    // A live system reads its root file system from the ISO, and a BMC does not retry a read.
    let is_iso_read = |build: &Arc<ServedBuild>| {
        matches!(
            IsoResource::parse_path(&decode_path(build, request)),
            Some((IsoResource::Image, ..))
        )
    };
    let current_build = (state.reloader.get_current_build())
        .or_else(|error| state.reloader.get_loaded_build().filter(is_iso_read).ok_or(error));
    let build = match current_build {
        Ok(build) => build,
        Err(error) => {
            log::info!("responding to {} with HTTP 503: {error:#}", request.peer);
            return respond_unavailable();
        }
    };
    let path = &*decode_path(&build, request);
    let response = RequestContext { state, build: &build, request, path }.route_request();
    // A response that the old build's rules allowed may contain the new build's file.
    if !is_iso_read(&build) && !state.reloader.is_current(&build) {
        return respond_unavailable();
    }
    response.with_header(header::CACHE_CONTROL, "no-store")
}

/// The request's path relative to `boot/`; empty if it is outside `bootServer`.
fn decode_path<'a>(build: &ServedBuild, request: &'a ServerRequest) -> Cow<'a, str> {
    let path = request.uri.path().strip_prefix(&build.url_prefix).unwrap_or_default();
    percent_decode_str(path).decode_utf8_lossy()
}

/// Ignition and coreos-installer retry after a 5xx status, and fail after a 4xx status.
fn respond_unavailable() -> ServerResponse {
    ServerResponse::from_text(
        StatusCode::SERVICE_UNAVAILABLE,
        "the install directory is being rebuilt",
    )
    .with_header(header::RETRY_AFTER, "2")
}

struct RequestContext<'a> {
    state: &'a Arc<BootServerState>,
    build: &'a Arc<ServedBuild>,
    request: &'a ServerRequest,
    /// Relative to `boot/`.
    path: &'a str,
}

impl RequestContext<'_> {
    fn route_request(&self) -> ServerResponse {
        let Self { build, request, path, .. } = *self;
        let cluster_id = &build.context.identity.cluster_id;
        if let Some(node_name) = path.strip_prefix(&get_install_report_prefix(cluster_id))
            && request.method == Method::POST
        {
            self.accept_install_report(node_name)
        } else if ![Method::GET, Method::HEAD].contains(&request.method) {
            ServerResponse::from_text(StatusCode::METHOD_NOT_ALLOWED, "this path is read-only")
                .with_header(header::ALLOW, "GET, HEAD")
        } else if let Some((resource, token, node_name)) = IsoResource::parse_path(path) {
            self.serve_iso_resource(resource, token, node_name)
        } else if let Some(node_name) = path.strip_prefix(&get_reinstall_query_prefix(cluster_id)) {
            self.answer_reinstall_query(node_name)
        } else if path == BootImageKind::LiveIso.get_stable_url_path() {
            self.serve_base_iso()
        } else if self.is_instance_path() {
            ServerResponse::from_text(StatusCode::OK, "serving this install directory")
        } else if path == BOOTSTRAP_CONFIG_PATH {
            self.serve_node_config(build.find_bootstrap_node())
        } else if let Some(node) = build.find_node(&NodeKey::ConfigPath(path.to_owned())) {
            self.serve_node_config(Some(node))
        } else if path == LIVE_CONFIG_PATH {
            self.serve_live_config()
        } else if let Some(mac) = parse_gated_kernel_path(path) {
            self.serve_gated_kernel(mac)
        } else if let Some(kind) = build.find_image_kind(path) {
            match self.get_query_value(KERNEL_QUERY_KEY).and_then(|mac| mac.parse().ok()) {
                Some(mac) if kind == BootImageKind::Kernel => self.serve_gated_kernel(mac),
                _ => self.serve_boot_image(kind, self.get_image_step(kind)),
            }
        } else {
            self.serve_public_file()
        }
    }

    fn accept_install_report(&self, node_name: &str) -> ServerResponse {
        let Some(node) = self.build.find_node(&NodeKey::Name(node_name.to_owned())) else {
            return self.reject_request(StatusCode::NOT_FOUND, "the cluster has no such node");
        };
        self.log_event(format_args!(
            "reports that {0} has CoreOS on its disk; `serve --reinstall {0}` erases it",
            node.name
        ));
        self.state.progress.record_install(self.build, node);
        record_event(self.build, node, NodeEvent::InstallReported, "");
        ServerResponse::from_text(StatusCode::OK, "recorded")
    }

    /// Lets the disk guard of an ISO erase an install of this cluster, once for each request of the
    /// user. The ISO itself cannot say so, because a BMC may keep a copy and boot it again.
    fn answer_reinstall_query(&self, node_name: &str) -> ServerResponse {
        let install_state = &self.build.install_state;
        let node = self.build.find_node(&NodeKey::Name(node_name.to_owned()));
        if let Some(node) = node.filter(|_| self.is_node_download())
            && install_state.get_status(node) == InstallStatus::ReinstallRequested
        {
            self.state.progress.record_install(self.build, node);
            if install_state.is_installed(node) {
                self.log_event(format_args!("may erase the disk of {}, as requested", node.name));
                let cluster_id = self.build.context.identity.cluster_id.clone();
                return ServerResponse::new(StatusCode::OK, "text/plain", cluster_id);
            }
        }
        self.reject_request(StatusCode::NOT_FOUND, "no reinstall of that node was requested")
    }

    fn is_instance_path(&self) -> bool {
        let key =
            self.path.starts_with(&get_instance_path("")).then(|| self.build.get_url_key().ok());
        key.flatten()
            .is_some_and(|key| self.path == get_instance_path(&key.derive_instance_token()))
    }

    /// bootstrap.ign or a node's config. `owner` is `None` once the bootstrap node is removed.
    fn serve_node_config(&self, owner: Option<&Node>) -> ServerResponse {
        let Some(bytes) = self.build.read_boot_file(self.path) else {
            return self.respond_not_found();
        };
        let is_bootstrap_config = self.path == BOOTSTRAP_CONFIG_PATH;
        let is_secret = is_bootstrap_config
            || owner.is_some_and(has_secret_files)
            || serde_json::from_slice(&bytes).map_or(true, |config| contains_secret(&config));
        let client = self.request.peer;
        let is_allowed = owner.is_some_and(|node| node.addresses.contains(&client))
            || self.state.allowed_clients.iter().any(|cidr| cidr.contains(&client));
        let starts_cluster = owner.is_none_or(|node| runs_bootstrap(&self.build.context, node));
        let rejection = if starts_cluster && self.build.has_expired() {
            self.reject_node_request(owner, StatusCode::GONE, self.build.format_expiry_message())
        } else if is_secret && !is_allowed {
            let name = owner.map_or("the bootstrap node", |node| &node.name);
            let reason = format_args!(
                "the file contains secrets, and {client} is not an address of {name}; if it is \
                 that node, run `serve` with --allow {client}"
            );
            self.reject_node_request(owner, StatusCode::FORBIDDEN, reason)
        } else if let Some(node) = owner.filter(|_| !is_bootstrap_config) {
            let live_node = Some(node).filter(|node| is_in_place_node(&self.build.context, node));
            let step = InstallStep::NodeConfig { node_name: node.name.clone() };
            return self.send_config(self.apply_reinstall_request(bytes, live_node), Some(step));
        } else {
            return self.send_config(bytes, Some(InstallStep::BootstrapConfig));
        };
        rejection.with_header(HASH_HEADER, &compute_ignition_hash(&bytes))
    }

    fn serve_live_config(&self) -> ServerResponse {
        let Some(bytes) = self.build.read_boot_file(self.path) else {
            return self.respond_not_found();
        };
        let node_name = self.get_query_value(LIVE_CONFIG_QUERY_KEY);
        let node = node_name.and_then(|name| self.build.find_node(&NodeKey::Name(name)));
        self.send_config(self.apply_reinstall_request(bytes, node), None)
    }

    /// Disables the disk guard in a live system's config if the user requested a reinstall of `node`.
    fn apply_reinstall_request(&self, config: Vec<u8>, node: Option<&Node>) -> Vec<u8> {
        let status = node.map(|node| self.build.install_state.get_status(node));
        if status != Some(InstallStatus::ReinstallRequested) || self.is_preflight() {
            return config;
        }
        allow_reinstall(&config).unwrap_or(config)
    }

    fn serve_gated_kernel(&self, mac: MacAddress) -> ServerResponse {
        match self.find_node_to_install(mac) {
            Ok(node) => {
                let has_disk_guard = self.build.context.resolved.release.has_live_boot_images()
                    && parse_gated_kernel_path(self.path).is_some();
                let step = InstallStep::Kernel { node_name: node.name.clone(), has_disk_guard };
                self.serve_boot_image(BootImageKind::Kernel, Some(step))
            }
            Err(reason) => {
                self.log_local_boot(&reason);
                ServerResponse::from_text(StatusCode::GONE, reason)
            }
        }
    }

    fn get_image_step(&self, kind: BootImageKind) -> Option<InstallStep> {
        let sources = BootImageKind::list_install_sources(&self.build.context.resolved.release);
        sources.contains(&kind).then_some(InstallStep::InstallSource)
    }

    fn serve_boot_image(&self, kind: BootImageKind, step: Option<InstallStep>) -> ServerResponse {
        let client_node = self.build.find_node(&NodeKey::Address(self.request.peer));
        let file = match self.state.images.find_image_file(&self.build.context, kind) {
            Ok(file) => file,
            Err(error) => {
                return self.reject_node_request(
                    client_node,
                    StatusCode::NOT_FOUND,
                    format_args!("{error:#}"),
                );
            }
        };
        let response = match ResponseBody::open_file(&file.path) {
            Ok(body) => self.send_download(OCTET_STREAM, body, step),
            Err(error) => {
                let reason = format_args!("opening {}: {error}", file.path.display());
                return self.reject_node_request(client_node, StatusCode::NOT_FOUND, reason);
            }
        };
        match file.sha256 {
            Some(sha256) => response.with_header(HASH_HEADER, &format!("sha256-{sha256}")),
            None => response,
        }
    }

    /// Boot entries, install scripts, and any boot loader that the user put in their directories.
    fn serve_public_file(&self) -> ServerResponse {
        if let Some((loader, mac)) = BootLoader::parse_entry_path(self.path)
            && let Err(reason) = self.find_node_to_install(mac)
            && let Ok(entry) = render_local_boot_entry(loader, &reason)
        {
            self.log_local_boot(&reason);
            let response = ServerResponse::new(StatusCode::OK, "text/plain", entry);
            let node = self.build.find_node(&NodeKey::Mac(mac));
            if node.is_some_and(|node| self.build.install_state.is_installed(node)) {
                return response.with_header(INSTALLED_HEADER, "true");
            }
            return response;
        }
        let body = self.resolve_public_path().and_then(|path| {
            match self.build.get_rendered_file(self.path) {
                Some(bytes) => Some(ResponseBody::Memory(bytes.into())),
                None => ResponseBody::open_file(&path).ok(),
            }
        });
        match body {
            Some(body) => self.send_download(OCTET_STREAM, body, None),
            None => self.respond_not_found(),
        }
    }

    /// The node with `mac` if it is offered the installer, else the reason to boot from disk.
    fn find_node_to_install(&self, mac: MacAddress) -> Result<&Node, String> {
        // A TFTP server may still have the entry of a removed node.
        let node = self.build.find_node(&NodeKey::Mac(mac));
        let node = node.ok_or_else(|| format!("{mac} is not in cluster.yaml"))?;
        self.build.get_local_boot_reason(node).map_or(Ok(node), Err)
    }

    /// The requested file under `tftp/` or `install/`. Those directories and the generated files in
    /// them may be symlinks to anywhere; any other symlink must stay inside its directory.
    fn resolve_public_path(&self) -> Option<PathBuf> {
        let (directory_name, _) = self.path.split_once('/')?;
        let has_normal_segments =
            self.path.split('/').all(|segment| !segment.is_empty() && !segment.starts_with('.'));
        if ![TFTP_DIRECTORY, INSTALL_SCRIPT_DIRECTORY].contains(&directory_name)
            || !has_normal_segments
        {
            return None;
        }
        let directory = self.build.boot_directory.join(directory_name).canonicalize().ok()?;
        let path = self.build.boot_directory.join(self.path).canonicalize().ok()?;
        (path.starts_with(directory) || self.is_generated_public_file()).then_some(path)
    }

    fn is_generated_public_file(&self) -> bool {
        let script_node_name = (self.path.strip_prefix(INSTALL_SCRIPT_DIRECTORY))
            .and_then(|path| path.strip_prefix('/'))
            .and_then(|name| {
                [".sh", ".txt", ".ign"].iter().find_map(|suffix| name.strip_suffix(suffix))
            });
        script_node_name
            .is_some_and(|name| self.build.find_node(&NodeKey::Name(name.to_owned())).is_some())
            || self.path == INSTALL_FUNCTIONS_PATH
            || BootLoader::parse_entry_path(self.path).is_some()
            || BootLoader::ALL.iter().any(|loader| loader.default_config_path() == self.path)
    }

    fn get_query_value(&self, key: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.request.uri.query()?.as_bytes());
        pairs.find(|(name, _)| name == key).map(|(_, value)| value.into_owned())
    }

    /// `preflight` downloads what a node does, and installs nothing.
    fn is_preflight(&self) -> bool {
        let user_agent = self.request.get_header(header::USER_AGENT).unwrap_or_default();
        user_agent.starts_with(env!("CARGO_PKG_NAME"))
    }

    /// Whether the request may come from a machine that is being installed, or from its BMC.
    fn is_node_download(&self) -> bool {
        self.request.method == Method::GET && !self.is_preflight()
    }

    fn send_config(&self, bytes: Vec<u8>, step: Option<InstallStep>) -> ServerResponse {
        let hash = compute_ignition_hash(&bytes);
        self.send_download("application/json", ResponseBody::Memory(bytes.into()), step)
            .with_header(HASH_HEADER, &hash)
    }

    fn send_download(
        &self,
        content_type: &str,
        body: ResponseBody,
        step: Option<InstallStep>,
    ) -> ServerResponse {
        let state = self.state.clone();
        let build = self.build.clone();
        let client = self.request.peer;
        let path = self.path.escape_debug().to_string();
        let step = step.filter(|_| !self.is_preflight());
        ServerResponse::from_download(self.request, content_type, body)
            .on_sent(move || state.progress.record_download(&build, client, &path, step))
    }

    fn log_event(&self, event: impl Display) {
        self.state.progress.log_client_event(self.build, self.request.peer, event);
    }

    fn log_local_boot(&self, reason: &str) {
        if !self.is_preflight() {
            self.log_event(format_args!("boots from its disk: {reason}"));
        }
    }

    fn respond_not_found(&self) -> ServerResponse {
        self.reject_request(StatusCode::NOT_FOUND, "no such file")
    }

    /// Rejects a request without which `node` cannot install, and keeps the reason for `deploy`.
    fn reject_node_request(
        &self,
        node: Option<&Node>,
        status: StatusCode,
        reason: impl Display,
    ) -> ServerResponse {
        if let Some(node) = node.filter(|_| !self.is_preflight()) {
            let file_name = self.path.rsplit('/').next().unwrap_or_default();
            let description = format!("HTTP {} for {file_name}: {reason}", status.as_u16());
            record_event(self.build, node, NodeEvent::RequestRejected, &description);
        }
        self.reject_request(status, reason)
    }

    fn reject_request(&self, status: StatusCode, reason: impl Display) -> ServerResponse {
        let path = self.request.uri.path().escape_debug();
        self.log_event(format_args!("got HTTP {} for {path}: {reason}", status.as_u16()));
        // The reason may contain this host's paths, so only the log has it.
        ServerResponse::from_text(status, format_args!("{status}; see the log of `oc-upi serve`"))
    }
}

//! The boot server: whether each URL that a node fetches returns the bytes of this build.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::{Method, Response, StatusCode};
use sha2::{Digest, Sha256};
use time::OffsetDateTime;
use tokio::time::timeout;

use super::server::{describe_server, find_route, report_request_error, verify_tls};
use crate::base::diagnostics::{Severity, rules};
use crate::base::format::{format_count, format_truncated_list};
use crate::base::text_file::MAX_FILE_BYTES;
use crate::commands::preflight::client::route::Route;
use crate::commands::preflight::context::ProbeContext;
use crate::commands::preflight::report::{Check, ProbeReport};
use crate::model::boot_paths::{
    BOOT_DIRECTORY, BOOTSTRAP_CONFIG_PATH, BootImageKind, BootLoader, HASH_HEADER,
    INSTALLED_HEADER, format_boot_url, get_gated_kernel_path, uses_network_boot,
};
use crate::model::build_context::BuildContext;
use crate::model::cluster::Role;
use crate::model::cluster::bmc::BootMethod;
use crate::model::ignition::config::compute_ignition_hash;
use crate::model::topology::servers::{ExternalServer, ExternalService};
use crate::net::http::{HttpClient, RequestError};
use crate::render::boot::render_boot_directory;

rules! {
    MISSING = "boot-file-missing": "The boot server or the TFTP server does not serve a file that nodes fetch.";
    DIFFERS = "boot-file-differs": "The boot server or the TFTP server serves a file that is corrupt, or from another build or release.";
    EXPIRED = "boot-file-expired": "The certificates in the served bootstrap.ign have expired.";
    EXPOSED = "boot-file-exposed": "The boot server serves bootstrap.ign, which contains the cluster's keys, to any host.";
}

const CONNECT_TIMEOUT_SECONDS: u32 = 3;
/// `serve` hashes an image before it first sends it.
const DOWNLOAD_TIMEOUT_SECONDS: u32 = 30;
/// Small web servers drop connections beyond a backlog of five, and each drop costs a second.
const MAX_CONCURRENT_REQUESTS: usize = 4;
const SERVE_HELP: &str = "serve this build with `oc-upi serve --dir DIR`";

struct ExpectedFile {
    path: String,
    /// In the format of [`HASH_HEADER`]. Old releases publish no checksums of their images.
    hash: Option<String>,
    kind: BootFileKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum BootFileKind {
    BootstrapConfig,
    NodeConfig,
    IpxeScript,
    Image,
}

enum FileResponse {
    /// The hash of the bytes that were received.
    Received {
        hash: String,
        has_hash_header: bool,
    },
    /// The server restricts the file to a node. `serve` still reports its hash.
    Withheld {
        status: StatusCode,
        reported_hash: Option<String>,
    },
    /// An image whose checksum is unknown exists.
    Exists,
    /// `serve` replaced the boot entry of an installed node.
    NodeInstalled,
    Failed(StatusCode),
}

struct FileChecker<'a> {
    context: &'a ProbeContext<'a>,
    server: &'a ExternalServer<'a>,
    build: &'a BuildContext,
    client: HttpClient,
}

pub(crate) async fn probe_boot_server(context: &ProbeContext<'_>) -> ProbeReport {
    let mut report = ProbeReport::default();
    let Some(server) = context.iter_servers(ExternalService::Boot).next() else { return report };
    let Some(route) = find_route(context, server, Check::BootServer, &mut report).await else {
        return report;
    };
    let uses_tls =
        context.cluster.spec.boot_server.as_ref().is_some_and(|url| url.scheme() == "https");
    if uses_tls && !verify_tls(context, server, &route, "trustBundle", &mut report).await {
        return report;
    }
    if let Err(error) = check_served_files(context, server, &route, &mut report).await {
        report_request_error(server, &error, Check::BootFiles, &mut report);
    }
    report.truncate_findings();
    report
}

/// The build in `--dir`, or else why it can't be compared with what is served.
pub(crate) fn get_served_build<'a>(
    context: &ProbeContext<'a>,
) -> Result<&'a BuildContext, &'static str> {
    let build = context.build.ok_or("--dir was not passed")?;
    if build.cluster.spec.boot_server != context.cluster.spec.boot_server {
        return Err("--dir was built for a different bootServer");
    }
    Ok(build)
}

async fn check_served_files(
    context: &ProbeContext<'_>,
    server: &ExternalServer<'_>,
    route: &Route<'_>,
    report: &mut ProbeReport,
) -> Result<()> {
    let client = HttpClient::new(&route.to_http_settings(CONNECT_TIMEOUT_SECONDS))?;
    client.send_request(client.build_request(Method::HEAD, server.field.as_text())).await?;
    report.add_passed(Check::BootServer, format!("{} responds", describe_server(server)));
    let build = match get_served_build(context) {
        Ok(build) => build,
        Err(reason) => {
            report.add_untested(Check::BootFiles, "the boot files and their hashes", reason);
            return Ok(());
        }
    };
    if build.identity.bootstrap.is_none() {
        let reason = "the release's installer has not generated it yet";
        report.add_untested(Check::BootFiles, BOOTSTRAP_CONFIG_PATH, reason);
    }
    let client = HttpClient::new(&route.to_http_settings(DOWNLOAD_TIMEOUT_SECONDS))?;
    FileChecker { context, server, build, client }.check_files(report).await
}

fn list_expected_files(build: &BuildContext) -> Result<Vec<ExpectedFile>> {
    let mut files = Vec::new();
    if let Some(bootstrap) = &build.identity.bootstrap {
        files.push(ExpectedFile {
            path: BOOTSTRAP_CONFIG_PATH.to_owned(),
            hash: Some(compute_ignition_hash(&bootstrap.bytes)),
            kind: BootFileKind::BootstrapConfig,
        });
    }
    for (path, file) in render_boot_directory(build)?.iter() {
        let path = path.trim_start_matches(BOOT_DIRECTORY).trim_start_matches('/');
        let is_ipxe_script = path == BootLoader::Ipxe.default_config_path()
            || matches!(BootLoader::parse_entry_path(path), Some((BootLoader::Ipxe, _)));
        let kind = if is_ipxe_script {
            BootFileKind::IpxeScript
        } else if path.ends_with(".ign") && path != BOOTSTRAP_CONFIG_PATH {
            BootFileKind::NodeConfig
        } else {
            continue;
        };
        let hash = Some(compute_ignition_hash(&file.bytes));
        files.push(ExpectedFile { path: path.to_owned(), hash, kind });
    }
    let has_entries = (build.cluster.inventory.nodes.iter())
        .any(|node| node.mac.is_some() && !node.boots_from_virtual_media());
    if has_entries && uses_network_boot(&build.cluster) {
        files.extend(BootImageKind::list_required(build).iter().map(|image| {
            ExpectedFile {
                path: image.get_url_path(build),
                hash: image
                    .find_artifact(build)
                    .map(|artifact| format!("sha256-{}", artifact.sha256.to_lowercase())),
                kind: BootFileKind::Image,
            }
        }));
    }
    Ok(files)
}

impl FileChecker<'_> {
    async fn check_files(&self, report: &mut ProbeReport) -> Result<()> {
        let files = list_expected_files(self.build)?;
        let responses: Vec<_> = stream::iter(&files)
            .map(|file| self.download_file(file))
            .buffered(MAX_CONCURRENT_REQUESTS)
            .try_collect()
            .await?;
        let mut image_responses = (files.iter().zip(&responses))
            .filter_map(|(file, response)| (file.kind == BootFileKind::Image).then_some(response));
        let has_no_images =
            image_responses.all(|response| matches!(response, FileResponse::Failed(_)));
        let boots_only_isos = self.check_live_iso(has_no_images, report).await?;
        let mut verified_count = 0;
        let mut withheld_paths = Vec::new();
        let mut has_all_images = !has_no_images;
        for (file, response) in files.iter().zip(&responses) {
            if file.kind == BootFileKind::BootstrapConfig {
                self.check_bootstrap_config(file, response, report);
                if !self.needs_bootstrap_config() {
                    continue;
                }
            }
            match response {
                FileResponse::Received { hash, .. } if Some(hash) == file.hash.as_ref() => {
                    verified_count += 1;
                }
                FileResponse::Received { hash, .. } => self.report_wrong_hash(file, hash, report),
                FileResponse::Withheld { reported_hash: Some(hash), .. }
                    if Some(hash) != file.hash.as_ref() =>
                {
                    self.report_wrong_hash(file, hash, report);
                }
                FileResponse::Withheld { .. } => withheld_paths.push(&file.path),
                FileResponse::NodeInstalled => {}
                FileResponse::Exists => {
                    let subject = format!("the content of {}", file.path);
                    let reason = "the build has no stream metadata with its checksum";
                    report.add_untested(Check::BootFiles, subject, reason);
                }
                FileResponse::Failed(_) if boots_only_isos && file.kind == BootFileKind::Image => {
                    report.add_untested(
                        Check::BootFiles,
                        &file.path,
                        "the server has only the nodes' ISOs",
                    );
                }
                FileResponse::Failed(status) => {
                    has_all_images &= file.kind != BootFileKind::Image;
                    self.report_missing_file(file, *status, report);
                }
            }
        }
        if verified_count > 0 {
            let count = format_count(verified_count, "boot file");
            report.add_passed(Check::BootFiles, format!("{count} with the expected hash"));
        }
        if !withheld_paths.is_empty() {
            let subject = format!("the content of {}", format_truncated_list(withheld_paths));
            report.add_untested(
                Check::BootFiles,
                subject,
                "the server does not send it to this host",
            );
        }
        if has_all_images {
            self.check_gated_kernel(report).await?;
        }
        Ok(())
    }

    /// Requires the base of the nodes' ISOs if a BMC inserts them. Returns whether the nodes are
    /// meant to boot only from ISOs: the server has them, and none of the images for network boot.
    async fn check_live_iso(&self, has_no_images: bool, report: &mut ProbeReport) -> Result<bool> {
        let nodes = &self.build.cluster.inventory.nodes;
        let boot_methods: Vec<_> = nodes
            .iter()
            .filter_map(|node| node.settings.bmc.as_ref()?.find_boot_method())
            .collect();
        let has_method = |method| boot_methods.contains(&method);
        let may_boot_only_isos = has_no_images && !has_method(BootMethod::Network);
        if !has_method(BootMethod::Iso) && !may_boot_only_isos {
            return Ok(false);
        }
        let path = BootImageKind::LiveIso.get_stable_url_path().to_owned();
        let file = ExpectedFile { path, hash: None, kind: BootFileKind::Image };
        let FileResponse::Failed(status) = self.download_file(&file).await? else {
            report.add_passed(
                Check::BootFiles,
                "the live ISO that the nodes' ISOs are streamed from",
            );
            return Ok(may_boot_only_isos);
        };
        if has_method(BootMethod::Iso) {
            self.report_missing_file(&file, status, report);
        }
        Ok(false)
    }

    fn format_url(&self, path: &str) -> String {
        format_boot_url(&self.build.cluster, path).unwrap_or_default()
    }

    /// `serve` marks no node as installed because of these requests.
    async fn download_file(&self, file: &ExpectedFile) -> Result<FileResponse> {
        let method = if file.hash.is_some() { Method::GET } else { Method::HEAD };
        let request = self.client.build_request(method, self.format_url(&file.path));
        let response = match self.client.send_request(request).await {
            Ok(response) => response,
            Err(error) => {
                let status = RequestError::find_in(&error).and_then(|error| error.status);
                return status.map(FileResponse::Failed).ok_or(error);
            }
        };
        let header = response.headers().get(HASH_HEADER).and_then(|value| value.to_str().ok());
        let reported_hash = header.map(str::to_owned);
        let may_be_withheld = match file.kind {
            BootFileKind::BootstrapConfig => true,
            BootFileKind::NodeConfig => reported_hash.is_some(),
            BootFileKind::IpxeScript | BootFileKind::Image => false,
        };
        Ok(match response.status() {
            StatusCode::OK if response.headers().contains_key(INSTALLED_HEADER) => {
                FileResponse::NodeInstalled
            }
            StatusCode::OK if file.hash.is_none() => FileResponse::Exists,
            StatusCode::OK => FileResponse::Received {
                hash: self.hash_body(response, file.kind).await?,
                has_hash_header: reported_hash.is_some(),
            },
            status @ (StatusCode::FORBIDDEN | StatusCode::GONE) if may_be_withheld => {
                FileResponse::Withheld { status, reported_hash }
            }
            status => FileResponse::Failed(status),
        })
    }

    async fn hash_body(&self, mut response: Response, kind: BootFileKind) -> Result<String> {
        if kind != BootFileKind::Image {
            let body = self.client.read_body(response, MAX_FILE_BYTES as usize).await?;
            return Ok(compute_ignition_hash(&body));
        }
        let mut hasher = Sha256::new();
        let stall_timeout = Duration::from_secs(DOWNLOAD_TIMEOUT_SECONDS.into());
        let url = response.url().clone();
        while let Some(chunk) = timeout(stall_timeout, response.chunk())
            .await
            .with_context(|| format!("downloading {url}"))??
        {
            hasher.update(chunk);
        }
        Ok(format!("sha256-{}", hex::encode(hasher.finalize())))
    }

    /// False once the bootstrap node is removed from the cluster file, as when adding workers.
    fn needs_bootstrap_config(&self) -> bool {
        let nodes = &self.context.cluster.inventory.nodes;
        self.build.identity.bootstraps_in_place
            || nodes.iter().any(|node| node.role == Role::Bootstrap)
    }

    fn check_bootstrap_config(
        &self,
        file: &ExpectedFile,
        response: &FileResponse,
        report: &mut ProbeReport,
    ) {
        let url = self.format_url(&file.path);
        let field = &self.server.field;
        // `serve` sends the header, and sends the file only to addresses that it allows.
        if matches!(response, FileResponse::Received { has_hash_header: false, .. }) {
            let message = format!("{url} contains the cluster's keys and is readable by this host");
            let help = "allow only the bootstrap node's address, as `oc-upi serve` does";
            report.diagnostics.add_warning(&EXPOSED, field.clone(), message, help);
        }
        let bootstrap = self.build.identity.bootstrap.as_ref();
        let has_expired =
            matches!(response, FileResponse::Withheld { status: StatusCode::GONE, .. })
                || bootstrap.is_some_and(|bootstrap| bootstrap.expires < OffsetDateTime::now_utc());
        if has_expired && self.needs_bootstrap_config() {
            let message = format!("the certificates in {url} have expired");
            let help = "if the cluster is installed, remove the bootstrap node from the cluster \
                        file. Otherwise rebuild with --fresh, which creates a new cluster and \
                        erases installed nodes at their next network boot";
            report.diagnostics.add_error(&EXPIRED, field.clone(), message, help);
        }
    }

    /// Boot entries load the kernel from a path that only `serve` has.
    async fn check_gated_kernel(&self, report: &mut ProbeReport) -> Result<()> {
        let cluster = &self.build.cluster;
        let mac = cluster.inventory.nodes.iter().find_map(|node| node.mac);
        let Some(mac) = mac.filter(|_| uses_network_boot(cluster)) else { return Ok(()) };
        let url = self.format_url(&get_gated_kernel_path(mac));
        let response =
            self.client.send_request(self.client.build_request(Method::HEAD, &url)).await?;
        if response.status() == StatusCode::NOT_FOUND {
            let message = format!(
                "{url} returned HTTP 404, so boot entries start the local disk instead of the installer"
            );
            let help = "run `oc-upi serve --dir DIR` as the boot server, or select the install \
                        entry in each node's boot menu";
            report.diagnostics.add_warning(&MISSING, self.server.field.clone(), message, help);
        }
        Ok(())
    }

    fn report_missing_file(
        &self,
        file: &ExpectedFile,
        status: StatusCode,
        report: &mut ProbeReport,
    ) {
        let message = format!("{} returned HTTP {status}", self.format_url(&file.path));
        let help = match file.kind {
            BootFileKind::Image => {
                "run `oc-upi fetch` on the boot server, and check the server's log"
            }
            _ => SERVE_HELP,
        };
        let field = self.server.field.clone();
        report.diagnostics.add_finding(file.kind.get_severity(), &MISSING, field, message, help);
    }

    fn report_wrong_hash(&self, file: &ExpectedFile, actual_hash: &str, report: &mut ProbeReport) {
        let message = format!(
            "{} differs from this build's file: its hash is {:.23}..., expected {:.23}...",
            self.format_url(&file.path),
            actual_hash,
            file.hash.as_deref().unwrap_or_default()
        );
        let help = match file.kind {
            BootFileKind::BootstrapConfig | BootFileKind::NodeConfig => {
                format!("{SERVE_HELP}; nodes would join a previous cluster or fail to boot")
            }
            BootFileKind::IpxeScript => SERVE_HELP.to_owned(),
            BootFileKind::Image => {
                "serve the images that `oc-upi fetch` downloads for this release".to_owned()
            }
        };
        let field = self.server.field.clone();
        report.diagnostics.add_finding(file.kind.get_severity(), &DIFFERS, field, message, help);
    }
}

impl BootFileKind {
    /// Nodes that use another boot loader need no iPXE script.
    fn get_severity(self) -> Severity {
        Severity::error_if(self != Self::IpxeScript)
    }
}

//! The TFTP server on the boot server's host: the boot loaders that DHCP names, and their configs.
//!
//! All findings are warnings: the nodes' firmware is unknown, and iPXE needs none of these files.

use std::net::SocketAddr;

use anyhow::Result;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::boot_server::{DIFFERS, MISSING, get_served_build};
use crate::base::diagnostics::rules;
use crate::base::format::{format_count, format_truncated_list};
use crate::base::yaml::Field;
use crate::commands::preflight::client::tftp::{
    TFTP_PORT, TftpServerError, read_file, wait_for_port_error,
};
use crate::commands::preflight::context::ProbeContext;
use crate::commands::preflight::report::{Check, ProbeReport};
use crate::model::boot_paths::{BOOT_DIRECTORY, BootLoader, DhcpBootOptions, TFTP_DIRECTORY};
use crate::model::topology::servers::ExternalService;
use crate::render::boot::render_boot_directory;

rules! {
    NO_SERVER = "tftp-server": "No TFTP server responds on the boot server's host, so PXE firmware cannot load a boot loader.";
    LOADER = "boot-loader-missing": "The TFTP server does not have a boot loader that DHCP tells firmware to load, or the file is empty or not an executable.";
}

const MAX_CONCURRENT_TRANSFERS: usize = 8;
const COPY_HELP: &str =
    "run `oc-upi helper install`, or copy the contents of boot/tftp/ to the TFTP root";

/// A file that firmware or a boot loader needs, relative to the TFTP root.
struct LoaderFile {
    path: &'static str,
    loader: BootLoader,
}

struct TftpChecker<'a> {
    context: &'a ProbeContext<'a>,
    server: SocketAddr,
    field: &'a Field<'a>,
}

pub(crate) async fn probe_tftp_server(context: &ProbeContext<'_>) -> ProbeReport {
    let mut report = ProbeReport::default();
    let cluster = context.cluster;
    let has_entries = cluster
        .inventory
        .nodes
        .iter()
        .any(|node| node.mac.is_some() && !node.boots_from_virtual_media());
    let options = DhcpBootOptions::from_cluster(cluster).filter(|_| has_entries);
    let Some((options, server)) = options.zip(context.iter_servers(ExternalService::Boot).next())
    else {
        return report;
    };
    report.add_untested(
        Check::Dhcp,
        "DHCP",
        "the server responds only to the nodes' MAC addresses",
    );
    let address = match context.client.resolver.resolve_host(&server.host).await {
        Ok(addresses) => addresses[0],
        Err(error) => {
            report.add_untested(Check::BootLoaders, "the boot loaders", error);
            return report;
        }
    };
    let checker =
        TftpChecker { context, server: SocketAddr::new(address, TFTP_PORT), field: &server.field };
    let result = tokio::select! {
        result = checker.check_files(&options, &mut report) => result,
        error = wait_for_port_error(address) => Err(error.unwrap_or_else(|error| error).into()),
    };
    if let Err(error) = result {
        let message = format!("the request to the TFTP server {} failed: {error}", checker.server);
        let help = "run `oc-upi helper install` on that host and open UDP port 69; if the nodes \
                    use iPXE or another TFTP server, add tftp-server to `allow`";
        report.diagnostics.add_warning(&NO_SERVER, server.field.clone(), message, help);
    }
    report
}

fn list_loader_files(options: &DhcpBootOptions) -> Vec<LoaderFile> {
    let mut files = Vec::new();
    for path in options.uefi.iter().map(|uefi| uefi.program).chain(options.program) {
        if path.starts_with("grub/") {
            files.push(LoaderFile { path, loader: BootLoader::Grub });
        } else {
            // PXELINUX loads this module before its config.
            let paths = [path, "ldlinux.c32"];
            files.extend(paths.map(|path| LoaderFile { path, loader: BootLoader::Pxelinux }));
        }
    }
    files
}

impl TftpChecker<'_> {
    async fn check_files(&self, options: &DhcpBootOptions, report: &mut ProbeReport) -> Result<()> {
        let files = list_loader_files(options);
        let contents = try_join_all(files.iter().map(|file| self.download_file(file.path))).await?;
        let mut loaders = Vec::new();
        for (file, content) in files.iter().zip(contents) {
            let path = file.path;
            let problem = match content {
                Ok(bytes) if is_plausible_loader(path, &bytes) => {
                    let subject = format!("the TFTP server serves {path} ({} bytes)", bytes.len());
                    report.add_passed(Check::BootLoaders, subject);
                    loaders.push(file.loader);
                    continue;
                }
                Ok(bytes) => format!("the file ({} bytes) is not a boot loader", bytes.len()),
                Err(error) => error.to_string(),
            };
            let message =
                format!("cannot load {path} from the TFTP server {}: {problem}", self.server);
            let help = "copy it from your distribution's PXELINUX or GRUB package to the TFTP root; \
                        if no node has that type of firmware, add boot-loader-missing to `allow`";
            report.diagnostics.add_warning(&LOADER, self.field.clone(), message, help);
        }
        self.check_entries(&loaders, report).await
    }

    /// The outer error is a failed transfer, and the inner one a file that the server won't send.
    async fn download_file(&self, path: &str) -> Result<Result<Vec<u8>, TftpServerError>> {
        match read_file(self.server, path).await {
            Ok(bytes) => Ok(Ok(bytes)),
            Err(error) => error.downcast().map(Err),
        }
    }

    /// Compares the configs of `loaders` with the build's, as the TFTP root is a copy of them.
    async fn check_entries(&self, loaders: &[BootLoader], report: &mut ProbeReport) -> Result<()> {
        let build = match get_served_build(self.context) {
            Ok(build) => build,
            Err(reason) => {
                report.add_untested(
                    Check::BootEntries,
                    "the boot entries on the TFTP server",
                    reason,
                );
                return Ok(());
            }
        };
        let boot_files = render_boot_directory(build)?;
        let entries: Vec<_> = boot_files
            .iter()
            .filter_map(|(path, file)| {
                Some((find_entry_tftp_path(path, loaders)?, file.bytes.as_slice()))
            })
            .collect();
        let contents: Vec<_> = stream::iter(&entries)
            .map(|(path, _)| self.download_file(path))
            .buffered(MAX_CONCURRENT_TRANSFERS)
            .try_collect()
            .await?;
        let mut missing_paths = Vec::new();
        let mut stale_paths = Vec::new();
        for ((path, expected), content) in entries.iter().zip(contents) {
            match content {
                Ok(actual) if actual == *expected => {}
                Ok(_) => stale_paths.push(path),
                Err(_) => missing_paths.push(path),
            }
        }
        if let count @ 1.. = entries.len() - missing_paths.len() - stale_paths.len() {
            let subject =
                format!("the TFTP server has {} of this build", format_count(count, "boot config"));
            report.add_passed(Check::BootEntries, subject);
        }
        for (rule, paths, problem) in [
            (&MISSING, missing_paths, "does not serve"),
            (&DIFFERS, stale_paths, "serves another build's version of"),
        ] {
            if !paths.is_empty() {
                let paths = format_truncated_list(paths);
                let message = format!("the TFTP server {} {problem} {paths}", self.server);
                report.diagnostics.add_warning(rule, self.field.clone(), message, COPY_HELP);
            }
        }
        Ok(())
    }
}

/// The path under the TFTP root of a file in the install directory, if one of `loaders` reads it.
fn find_entry_tftp_path<'a>(path: &'a str, loaders: &[BootLoader]) -> Option<&'a str> {
    let path = path.strip_prefix(BOOT_DIRECTORY)?.strip_prefix('/')?;
    let entry_loader = BootLoader::parse_entry_path(path).map(|(loader, _)| loader);
    loaders
        .iter()
        .find(|loader| entry_loader == Some(**loader) || path == loader.default_config_path())?;
    path.strip_prefix(TFTP_DIRECTORY)?.strip_prefix('/')
}

/// Detects empty files, and error pages that were saved in place of a PE or ELF executable.
fn is_plausible_loader(path: &str, bytes: &[u8]) -> bool {
    match path.rsplit('.').next() {
        Some("efi") => bytes.starts_with(b"MZ"),
        Some("elf" | "c32") => bytes.starts_with(b"\x7fELF"),
        _ => !bytes.is_empty(),
    }
}

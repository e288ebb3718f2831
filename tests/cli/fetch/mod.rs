//! `fetch`, against download sites and registries on loopback.

mod build;
mod cache;
mod channels;
mod download;
mod os_image_streams;
mod release_image;
mod signatures;
pub(crate) mod signer;
pub(crate) mod site;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::sandbox::{CommandResult, Sandbox};
use crate::servers::{Reply, Server};

/// A user's host with the bare-metal example. All requests beyond loopback go to a proxy that
/// rejects them.
struct Workstation {
    sandbox: Sandbox,
    proxy: Server,
}

impl Workstation {
    fn new() -> Self {
        Self {
            sandbox: Sandbox::from_example("bare-metal"),
            proxy: Server::start(|_| Reply::from_status(403)),
        }
    }

    fn build_command(&self, arguments: &str) -> Command {
        let mut command = self.sandbox.build_command(arguments);
        command.env("OC_UPI_CACHE", self.sandbox.get_path("cache")).env("OC_UPI_RETRIES", "0");
        command.env("ALL_PROXY", self.proxy.url()).env("NO_PROXY", "127.0.0.1");
        command
    }

    fn run_command(&self, arguments: &str) -> CommandResult {
        CommandResult::from_command(&mut self.build_command(arguments))
    }

    fn list_cached_files(&self) -> Vec<PathBuf> {
        list_files(&self.sandbox.get_path("cache"))
    }

    fn find_cached_file(&self, name: &str) -> Option<PathBuf> {
        self.list_cached_files().into_iter().find(|path| path.ends_with(name))
    }

    #[track_caller]
    fn read_cached_file(&self, name: &str) -> Vec<u8> {
        let path = self.find_cached_file(name).unwrap_or_else(|| panic!("{name} is not cached"));
        fs::read(path).unwrap()
    }
}

fn list_files(directory: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(directory).into_iter().flatten();
    entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path()).collect()
}

/// The file names of the paths that `fetch` printed.
fn list_printed_names(result: &CommandResult) -> Vec<&str> {
    result.stdout.lines().map(|path| path.rsplit('/').next().unwrap()).collect()
}

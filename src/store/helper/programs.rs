//! Runs systemctl and the services' configuration checkers.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

use super::config_lines::{IGNORED_DNSMASQ_SUFFIXES, read_lines};
use super::host::HelperHost;
use super::layout::Service;
use crate::base::environment::Environment;

/// A user's `PATH` usually lacks it.
const DAEMON_DIRECTORY: &str = "/usr/sbin";
/// `haproxy -c` exits with this for a valid configuration without listeners.
const HAPROXY_NO_LISTENER_CODE: i32 = 2;

/// A program and its arguments.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct HostCommand {
    program: &'static str,
    arguments: Vec<String>,
}

impl HostCommand {
    pub(crate) fn new(program: &'static str, arguments: &[&str]) -> Self {
        Self { program, arguments: arguments.iter().map(ToString::to_string).collect() }
    }
}

impl fmt::Display for HostCommand {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.program, self.arguments.join(" "))
    }
}

pub(crate) struct HostPrograms {
    search_directories: Vec<PathBuf>,
}

impl HostPrograms {
    pub(crate) fn new(environment: &Environment) -> Self {
        let mut search_directories = environment.list_path_directories();
        search_directories.push(DAEMON_DIRECTORY.into());
        Self { search_directories }
    }

    pub(crate) fn has_checker(&self, service: Service) -> bool {
        self.find_program(service.program_name()).is_some()
    }

    fn find_program(&self, name: &str) -> Option<PathBuf> {
        self.search_directories
            .iter()
            .map(|directory| directory.join(name))
            .find(|path| path.is_file())
    }

    fn capture_output(&self, program: &str, arguments: &[impl AsRef<OsStr>]) -> Result<Output> {
        let path =
            self.find_program(program).with_context(|| format!("{program} is not in PATH"))?;
        Command::new(path)
            .args(arguments)
            .stdin(Stdio::null())
            .output()
            .with_context(|| format!("running {program}"))
    }

    /// Whether `command`, such as `systemctl is-active`, succeeds.
    pub(crate) fn test_command(&self, command: &HostCommand) -> Result<bool> {
        Ok(self.capture_output(command.program, &command.arguments)?.status.success())
    }

    pub(crate) fn run_command(&self, command: &HostCommand) -> Result<()> {
        let output = self.capture_output(command.program, &command.arguments)?;
        ensure!(
            output.status.success(),
            "`{command}` failed:\n{}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(())
    }

    /// Runs the program's own checker on the files that the service will load.
    pub(crate) fn validate_config(&self, host: &HelperHost, service: Service) -> Result<()> {
        for arguments in list_checker_runs(host, service)? {
            let output = self.capture_output(service.program_name(), &arguments)?;
            let lacks_listeners = service == Service::Haproxy
                && output.status.code() == Some(HAPROXY_NO_LISTENER_CODE);
            ensure!(
                output.status.success() || lacks_listeners,
                "{} rejects its configuration:\n{}",
                service.program_name(),
                String::from_utf8_lossy(&output.stderr).trim()
            );
        }
        Ok(())
    }
}

/// The checker's arguments for each run.
fn list_checker_runs(host: &HelperHost, service: Service) -> Result<Vec<Vec<OsString>>> {
    let main_path = host.layout.get_main_config_path(service);
    // Under `--root`, an include would lead the checker to the running system's files.
    let has_includes = (read_lines(host, main_path)?.iter()).any(|line| {
        matches!(line.keyword.as_str(), "conf-dir" | "conf-file" | "confdir" | "include")
    });
    let main_file = Some(host.resolve_path(main_path))
        .filter(|path| path.exists() && (host.is_running_system() || !has_includes));
    let directory_path = Path::new(host.layout.get_fragment_directory(service));
    let directory = Some(host.resolve_path(directory_path)).filter(|path| path.exists());
    Ok(match service {
        Service::Dnsmasq => {
            let main_file = main_file.unwrap_or_else(|| "/dev/null".into());
            let mut arguments =
                vec!["--test".into(), format_path_option("--conf-file=", &main_file, "")];
            let suffixes = format!(",{IGNORED_DNSMASQ_SUFFIXES}");
            arguments
                .extend(directory.map(|path| format_path_option("--conf-dir=", &path, &suffixes)));
            vec![arguments]
        }
        Service::Haproxy if main_file.is_none() && host.list_files(directory_path)?.is_empty() => {
            Vec::new()
        }
        Service::Haproxy => {
            let files =
                main_file.into_iter().chain(directory).flat_map(|path| ["-f".into(), path.into()]);
            vec![["-c".into()].into_iter().chain(files).collect()]
        }
        Service::Chrony => {
            let fragments = host
                .list_files(directory_path)?
                .into_iter()
                .filter(|path| path.extension() == Some("conf".as_ref()));
            let files = main_file.into_iter().chain(fragments.map(|path| host.resolve_path(path)));
            files.map(|path| vec!["-p".into(), "-f".into(), path.into()]).collect()
        }
    })
}

fn format_path_option(prefix: &str, path: &Path, suffix: &str) -> OsString {
    [prefix.as_ref(), path.as_os_str(), suffix.as_ref()].into_iter().collect()
}

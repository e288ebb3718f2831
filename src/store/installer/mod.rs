//! Runs the release's own `openshift-install`.

pub(crate) mod manifests;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish};

use crate::base::progress::register_bar;
use crate::model::release::stream::StreamMetadata;
use crate::model::release::{Architecture, Release};

#[derive(Clone)]
pub(crate) struct Installer {
    pub path: PathBuf,
    pub version: Release,
    /// The release image that it installs.
    pub release_image: Option<String>,
    /// Of that image, if the installer prints it.
    architecture: Option<String>,
}

impl Installer {
    /// Runs `version` on the binary at `path`.
    pub(crate) fn from_path(path: &Path) -> Result<Self> {
        let output = run_and_capture(Command::new(path).arg("version"))?.stdout;
        let last_token = output.lines().next().and_then(|line| line.split_whitespace().last());
        let version = last_token.and_then(|token| token.parse::<Release>().ok());
        let Some(version) = version.filter(|version| version.exact_version().is_some()) else {
            bail!(
                "`{} version` printed no OpenShift version; specify a released openshift-install",
                path.display()
            );
        };
        Ok(Self {
            path: std::path::absolute(path)?,
            version,
            release_image: find_output_field(&output, "release image "),
            architecture: find_output_field(&output, "release architecture "),
        })
    }

    /// Fails unless this installer installs that release for that architecture.
    pub(crate) fn ensure_release_matches(
        &self,
        release: &Release,
        architecture: Architecture,
    ) -> Result<()> {
        let path = self.path.display();
        ensure!(
            release.includes_version(&self.version),
            "{path} installs {}, not {release}",
            self.version
        );
        let expected = architecture.go_name();
        match self.architecture.as_deref() {
            Some(actual)
                if ![expected, "multi", "unknown"].iter().any(|name| actual.contains(name)) =>
            {
                bail!("{path} installs {actual} nodes, not {expected}")
            }
            _ => Ok(()),
        }
    }

    /// The boot images of `os_image_stream`, or of the release's default stream. Returns `None` if
    /// the installer is too old to list them.
    pub(crate) fn read_boot_images(
        &self,
        os_image_stream: Option<&str>,
    ) -> Result<Option<StreamMetadata>> {
        if !self.version.has_stream_json() {
            return Ok(None);
        }
        let mut command = Command::new(&self.path);
        command.args(["coreos", "print-stream-json"]);
        if let Some(stream) = os_image_stream
            && self.version.default_os_image_stream() != Some(stream)
        {
            command.args(["--stream", stream]);
        }
        let json = run_and_capture(&mut command)?.stdout;
        serde_json::from_str(&json).with_context(|| {
            format!("parsing the output of `{} coreos print-stream-json`", self.path.display())
        })
    }

    /// `openshift-install create TARGET`, for [`run_with_spinner`].
    pub(crate) fn build_create_command(&self, target: &str, directory: &Path) -> Command {
        let mut command = Command::new(&self.path);
        command.args(["create", target, "--dir"]).arg(directory);
        command
    }
}

/// Runs a `create` command and returns its warnings.
pub(crate) fn run_with_spinner(command: &mut Command) -> Result<Vec<String>> {
    let spinner = register_bar(ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear));
    spinner.set_message("Running the installer");
    spinner.enable_steady_tick(Duration::from_millis(200));
    Ok(run_and_capture(command)?.warnings)
}

struct InstallerOutput {
    stdout: String,
    warnings: Vec<String>,
}

/// Runs the installer with no terminal to prompt on.
fn run_and_capture(command: &mut Command) -> Result<InstallerOutput> {
    let arguments = [command.get_program()].into_iter().chain(command.get_args().take(2));
    let arguments: Vec<_> = arguments.map(|argument| argument.display().to_string()).collect();
    let name = arguments.join(" ");
    let output =
        command.stdin(Stdio::null()).output().with_context(|| format!("running {name}"))?;
    let log = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        let lines = log.lines().filter(|line| !is_progress_line(line));
        let messages: Vec<_> = lines.map(parse_log_message).collect();
        bail!("{name} failed ({}):\n  {}", output.status, messages.join("\n  "));
    }
    let warning_lines = log.lines().filter(|line| line.starts_with("level=warning"));
    Ok(InstallerOutput {
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        warnings: warning_lines.map(parse_log_message).collect(),
    })
}

fn is_progress_line(line: &str) -> bool {
    line.starts_with("level=info") || line.starts_with("level=debug")
}

/// Old installers quote the message, and an escaped secret in it would not be masked.
fn parse_log_message(line: &str) -> String {
    let message = line.split_once(" msg=").map_or(line, |(_, message)| message);
    serde_json::from_str(message).unwrap_or_else(|_| message.to_owned())
}

/// The rest of the first line of `output` that starts with `prefix`.
fn find_output_field(output: &str, prefix: &str) -> Option<String> {
    output.lines().find_map(|line| line.strip_prefix(prefix)).map(str::to_owned)
}

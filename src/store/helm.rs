//! Runs `helm` to render charts, with a configuration and cache that are not the user's.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::base::text_file;
use crate::base::yaml::{self, SourceFile};

/// The name under which `helm` knows the current repository.
const REPOSITORY_NAME: &str = "source";

pub(crate) struct Helm {
    directory: TempDir,
}

impl Helm {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self { directory: tempfile::tempdir().context("creating a directory for helm")? })
    }

    /// Downloads the index at `url`. The next repository replaces this one.
    pub(crate) fn select_repository(&self, url: &str) -> Result<()> {
        self.run_command(["repo", "add", "--force-update", "--", REPOSITORY_NAME, url]).map(drop)
    }

    /// The name and version of each chart in the selected repository that can be rendered.
    pub(crate) fn list_charts(&self) -> Result<Vec<(String, String)>> {
        let path = self.directory.path().join(format!("{REPOSITORY_NAME}-index.yaml"));
        let index = yaml::from_bytes("index.yaml", &text_file::read_file_bytes(&path)?)?;
        let mut charts = Vec::new();
        for (name, versions) in index["entries"].as_object().into_iter().flatten() {
            for chart in yaml::as_list(versions).iter().filter(|chart| chart["type"] != "library") {
                charts.push((name.clone(), yaml::as_text(&chart["version"]).to_owned()));
            }
        }
        Ok(charts)
    }

    /// Renders a chart of the selected repository. Without `version`, its newest one.
    pub(crate) fn render_chart(&self, name: &str, version: Option<&str>) -> Result<Vec<Value>> {
        self.run_template(format!("{REPOSITORY_NAME}/{name}").as_ref(), version)
    }

    /// Renders the chart in the directory or archive at `path`.
    pub(crate) fn render_local_chart(&self, path: &Path) -> Result<Vec<Value>> {
        ensure!(path.exists(), "{} does not exist", path.display());
        self.run_template(std::path::absolute(path)?.as_os_str(), None)
    }

    /// The objects that the chart has with its default values.
    fn run_template(&self, chart: &OsStr, version: Option<&str>) -> Result<Vec<Value>> {
        let version = format!("--version={}", version.unwrap_or_default());
        let options = ["template", "--include-crds", "--skip-tests", &version, "--"];
        let output = self.run_command(options.map(OsStr::new).into_iter().chain([chart]))?;
        let text = text_file::decode_text(&output)?;
        let mut objects = Vec::new();
        // One at a time, because only this reader accepts duplicate keys, as helm does.
        for document in text.split("\n---\n") {
            let source = SourceFile::new("the output of helm template", document.to_owned());
            objects.push(source.parse_first_document()?.value);
        }
        Ok(objects)
    }

    /// Returns the standard output.
    fn run_command(
        &self,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<Vec<u8>> {
        let directory = self.directory.path();
        let mut command = Command::new("helm");
        command.args(arguments).current_dir(directory).stdin(Stdio::null());
        command.env("HELM_REPOSITORY_CONFIG", directory.join("repositories.yaml"));
        command.env("HELM_REPOSITORY_CACHE", directory).env("HELM_CACHE_HOME", directory);
        let output = match command.output() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("`helm` is not on PATH; install it, or list the images in `additionalImages`")
            }
            result => result.context("running helm")?,
        };
        let log = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "helm failed: {}", log.trim());
        Ok(output.stdout)
    }
}

//! A temporary directory in which to run `oc-upi` with a clean environment.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

use crate::support::yaml;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_oc-upi");

pub(crate) struct Sandbox(tempfile::TempDir);

/// A path in the repository.
pub(crate) fn get_project_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Contains a copy of `examples/NAME`, with its cluster.yaml at the top.
    pub(crate) fn from_example(name: &str) -> Self {
        Self::from_directory(&format!("examples/{name}"))
    }

    /// Contains a copy of a directory of the repository.
    pub(crate) fn from_directory(path: &str) -> Self {
        let sandbox = Self::new();
        let source = get_project_path(&format!("{path}/."));
        CommandResult::from_command(
            Command::new("cp").arg("-RL").arg(source).arg(sandbox.get_path("")),
        )
        .assert_success();
        sandbox
    }

    pub(crate) fn get_path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub(crate) fn write_file(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.get_path(path).parent().unwrap()).unwrap();
        fs::write(self.get_path(path), content).unwrap();
    }

    pub(crate) fn read_file(&self, path: &str) -> String {
        fs::read_to_string(self.get_path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub(crate) fn exists(&self, path: &str) -> bool {
        self.get_path(path).exists()
    }

    /// Every file below a directory, by its path from there.
    pub(crate) fn read_tree(&self, directory: &str) -> BTreeMap<String, Vec<u8>> {
        let mut files = BTreeMap::new();
        for entry in fs::read_dir(self.get_path(directory)).unwrap().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            if entry.path().is_dir() {
                let descendants = self.read_tree(&format!("{directory}/{name}")).into_iter();
                files.extend(descendants.map(|(path, bytes)| (format!("{name}/{path}"), bytes)));
            } else {
                files.insert(name, fs::read(entry.path()).unwrap());
            }
        }
        files
    }

    /// Parses a YAML or JSON file.
    pub(crate) fn parse_file(&self, path: &str) -> Value {
        yaml::parse(&self.read_file(path))
    }

    /// Replaces text that must be in the file.
    pub(crate) fn replace_text(&self, path: &str, old: &str, new: &str) {
        let text = self.read_file(path);
        assert!(text.contains(old), "{path} has no {old:?}");
        self.write_file(path, text.replace(old, new));
    }

    pub(crate) fn append_text(&self, path: &str, text: &str) {
        self.write_file(path, self.read_file(path) + text);
    }

    /// Merges a YAML patch into cluster.yaml: lists replace and `null` removes.
    pub(crate) fn patch_cluster_file(&self, patch: &str) {
        let mut cluster = self.parse_file("cluster.yaml");
        let patch = yaml::parse(patch);
        yaml::merge(&mut cluster, &patch);
        self.write_file("cluster.yaml", yaml::to_string(&cluster));
    }

    /// `oc-upi` with space-separated arguments. It finds only programs in this directory's `bin/`.
    pub(crate) fn build_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments.split_whitespace()).current_dir(self.get_path("")).env_clear();
        command.env("HOME", self.get_path("home")).env("PATH", self.get_path("bin"));
        command
    }

    pub(crate) fn run_command(&self, arguments: &str) -> CommandResult {
        CommandResult::from_command(&mut self.build_command(arguments))
    }
}

#[derive(Debug)]
pub(crate) struct CommandResult {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl CommandResult {
    #[track_caller]
    pub(crate) fn from_command(command: &mut Command) -> Self {
        let program = command.get_program().to_owned();
        command.output().unwrap_or_else(|error| panic!("{program:?}: {error}")).into()
    }

    pub(crate) fn combined_output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub(crate) fn assert_success(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.combined_output());
        self
    }

    #[track_caller]
    pub(crate) fn assert_failure(self) -> Self {
        assert_eq!(self.code, Some(1), "{}", self.combined_output());
        self
    }

    #[track_caller]
    pub(crate) fn assert_output_contains(self, text: &str) -> Self {
        assert!(
            self.combined_output().contains(text),
            "no {text:?} in:\n{}",
            self.combined_output()
        );
        self
    }

    #[track_caller]
    pub(crate) fn assert_output_lacks(self, text: &str) -> Self {
        assert!(!self.combined_output().contains(text), "{text:?} in:\n{}", self.combined_output());
        self
    }

    /// The rule of each finding, from `--format json` or else from the `error[RULE]` headings.
    pub(crate) fn list_rule_names(&self) -> Vec<String> {
        if let Ok(report) = serde_json::from_str::<Value>(&self.stdout) {
            let findings = report["findings"].as_array().into_iter().flatten();
            return findings.map(|finding| finding["rule"].as_str().unwrap().to_owned()).collect();
        }
        let heading = regex::Regex::new(r"(?m)^(?:error|warning)\[([a-z0-9-]+)\]").unwrap();
        heading.captures_iter(&self.combined_output()).map(|found| found[1].to_owned()).collect()
    }

    #[track_caller]
    pub(crate) fn assert_reports_rule(self, rule: &str) -> Self {
        let is_reported = self.list_rule_names().iter().any(|name| name == rule);
        assert!(is_reported, "no finding of {rule} in:\n{}", self.combined_output());
        self
    }

    #[track_caller]
    pub(crate) fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("no JSON:\n{}", self.combined_output()))
    }
}

impl From<Output> for CommandResult {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

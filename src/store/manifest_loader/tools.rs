//! Runs the user's `kustomize` and `butane`.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use regex::Regex;

use super::discovery::{find_kustomization, get_parent_directory};
use super::secret_output::list_strings;
use crate::base::diagnostics::{Report, rules};
use crate::base::text_file;
use crate::base::yaml::{Location, SourceFile};
use crate::model::kubernetes::object::{KubernetesObject, ObjectOrigin};
use crate::model::kubernetes::parse::parse_objects;

rules! {
    TOOL_FAILED = "manifest-tool": "A manifest needs `kustomize` or `butane`, which is not installed or rejects it.";
}

/// Builds the directory of `kustomization_path`. Findings name that file `display_name`.
pub(super) fn run_kustomize(
    kustomization_path: &Path,
    display_name: &str,
    arguments: &[String],
    report: &mut Report,
) -> Vec<KubernetesObject> {
    let directory = Path::new(".").join(get_parent_directory(kustomization_path));
    let output = Command::new("kustomize").arg("build").args(arguments).arg(directory).output();
    parse_tool_output("kustomize", output, display_name, report)
}

pub(super) fn run_butane(
    source: &SourceFile,
    files_directory: &Path,
    report: &mut Report,
) -> Vec<KubernetesObject> {
    let output = capture_butane_output(&source.text, files_directory);
    parse_tool_output("butane", output, &source.name, report)
}

fn capture_butane_output(config: &str, files_directory: &Path) -> io::Result<Output> {
    // An unnamed file, because a template may have put secrets in `config`.
    let mut input = tempfile::tempfile()?;
    input.write_all(config.as_bytes())?;
    input.rewind()?;
    let mut command = Command::new("butane");
    command.args(["--strict", "--files-dir"]).arg(files_directory).stdin(input).output()
}

fn parse_tool_output(
    program: &str,
    output: io::Result<Output>,
    display_name: &str,
    report: &mut Report,
) -> Vec<KubernetesObject> {
    let mut help = format!("run `{program}` on this file for the full error message");
    let message = match output {
        Ok(output) if output.status.success() => match text_file::decode_text(&output.stdout) {
            Ok(text) => {
                let origin = ObjectOrigin::ToolOutput(display_name.to_owned());
                return parse_objects(&SourceFile::new(display_name, text), &origin, report);
            }
            Err(_) => format!("the output of {program} is not UTF-8"),
        },
        Ok(output) => {
            let log = String::from_utf8_lossy(&output.stderr);
            let cause = extract_butane_findings(&log).unwrap_or_else(|| strip_quoted_content(&log));
            format!("{program} failed: {cause}")
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            help = format!("install `{program}`, and add its directory to PATH");
            format!("{display_name} needs `{program}`, which is not on PATH")
        }
        Err(error) => format!("running {program}: {error}"),
    };
    report.add_error(&TOOL_FAILED, Location::from_file(display_name), message, help);
    Vec::new()
}

/// Returns Butane's findings without the lines and values that it quotes. From 0.29 it prints each
/// finding under a source snippet; earlier versions print one line.
fn extract_butane_findings(log: &str) -> Option<String> {
    let single_line = r" at \S+, line (\d+) col \d+: ";
    let snippet = r"\[\S+\]:\n *--> <stdin>:(\d+):\d+\n(?:.*\n)*? *\| +\^+ ";
    let finding =
        Regex::new(&format!("(?m)^(?:error|warning)(?:{single_line}|{snippet})(.*)")).ok()?;
    let quotation = Regex::new(r#"["`].*["`]"#).ok()?;
    let findings: Vec<_> = finding
        .captures_iter(log)
        .map(|captures| {
            let (_, [line_number, message]) = captures.extract();
            format!("line {line_number}: {}", quotation.replace(message, "..."))
        })
        .collect();
    (!findings.is_empty()).then(|| findings.join("; "))
}

/// Truncates `log` where it starts to quote its input, which may contain secrets.
fn strip_quoted_content(log: &str) -> String {
    let lines: Vec<_> = log.lines().filter(|line| !line.starts_with('#')).collect();
    let log = lines.join("; ");
    let quotation_markers = ["{", "[", "`", "\"", "literal source"];
    match quotation_markers.iter().filter_map(|marker| log.find(marker)).min() {
        Some(start) => format!("{}...", &log[..start]),
        None => log,
    }
}

/// Adds the local paths that a kustomization or Butane `config` refers to, through nested
/// kustomizations too. Any string that names an existing path under `directory` counts.
pub(super) fn collect_referenced_paths(
    config: &str,
    directory: &Path,
    paths: &mut BTreeSet<PathBuf>,
) {
    for value in list_strings(config) {
        // Kustomize's generators take `KEY=PATH`.
        let relative_path = Path::new(value.rsplit('=').next().unwrap_or_default());
        if relative_path.is_absolute()
            || relative_path.file_name().is_none() && !value.contains("..")
        {
            continue;
        }
        let Ok(path) = directory.join(relative_path).canonicalize() else { continue };
        let nested_config = find_kustomization(&path).map(|file| text_file::read_text_file(&file));
        if paths.insert(path.clone())
            && let Some(Ok(nested_config)) = nested_config
        {
            collect_referenced_paths(&nested_config, &path, paths);
        }
    }
}

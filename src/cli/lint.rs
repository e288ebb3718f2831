//! `oc-upi lint`.

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::options::OutputFormat;
use super::{Outcome, terminal};
use crate::base::diagnostics::{Finding, Report, Rule};
use crate::base::format::find_closest_match;
use crate::base::text_file::read_text_stream;
use crate::commands::lint::{self, LintOptions, LintResult};
use crate::model::release::Release;
use crate::validate::manifests::{LintFinding, ObjectSummary};

/// Check manifests for bad practice and for errors that would stall an install
///
/// Runs KubeLinter's default checks, with its names, ignore annotations and line format. The
/// bootstrap node's rules also apply to manifests/ and openshift/ of an install directory.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  oc-upi lint manifests/ --exclude no-anti-affinity")]
pub(crate) struct Args {
    /// Files, directories, Kustomize directories, or `-` for standard input
    #[arg(value_name = "PATH", required_unless_present = "krm")]
    paths: Vec<PathBuf>,
    /// Run as a Kustomize function: pass a ResourceList through, and report on stderr
    #[arg(long, conflicts_with_all = ["paths", "bootstrap", "format"])]
    krm: bool,
    /// Apply the bootstrap node's rules, as if the files were in an install directory
    #[arg(long)]
    bootstrap: bool,
    /// The release whose APIs and Ignition specs apply
    #[arg(long, value_name = "VERSION")]
    release: Option<Release>,
    /// Run only these checks
    #[arg(long, value_name = "CHECKS", value_delimiter = ',', value_parser = parse_rule_name)]
    only: Vec<&'static Rule>,
    /// Skip these checks
    #[arg(long, value_name = "CHECKS", value_delimiter = ',', value_parser = parse_rule_name)]
    exclude: Vec<&'static Rule>,
    /// How to print findings
    #[arg(long, value_enum, default_value = "text")]
    format: OutputFormat,
}

fn parse_rule_name(name: &str) -> Result<&'static Rule, String> {
    let rules = lint::list_lint_rules();
    if let Some(rule) = rules.iter().find(|rule| rule.name == name.trim()) {
        return Ok(rule);
    }
    let names: Vec<_> = rules.iter().map(|rule| rule.name).collect();
    Err(match find_closest_match(name, names.iter().copied()) {
        Some(suggestion) => format!("did you mean {suggestion}?"),
        None => format!("unknown check; the checks are {}", names.join(", ")),
    })
}

pub(crate) fn run_lint(args: Args) -> Result<Outcome> {
    let options = LintOptions {
        release: args.release,
        is_for_bootstrap: args.bootstrap,
        included_rules: args.only,
        excluded_rules: args.exclude,
    };
    let finding_count = if args.krm {
        run_kustomize_function(&options)?
    } else {
        print_result(lint::lint_paths(&args.paths, io::stdin().lock(), &options)?, args.format)?
    };
    if finding_count == 0 {
        return Ok(Outcome::Success);
    }
    terminal::print_status(format_args!("Error: found {finding_count} lint errors"));
    Ok(Outcome::Failure)
}

/// Returns the number of findings.
fn run_kustomize_function(options: &LintOptions) -> Result<usize> {
    let resource_list = read_text_stream(io::stdin().lock()).context("reading standard input")?;
    let LintResult { findings, .. } = lint::lint_resource_list(&resource_list, options)?;
    // Kustomize deletes the items that a function omits.
    terminal::write_raw_output(resource_list)?;
    if !findings.is_empty() {
        terminal::print_status(format_findings(&findings));
    }
    Ok(findings.len())
}

/// Returns the number of findings.
fn print_result(result: LintResult, format: OutputFormat) -> Result<usize> {
    let LintResult { findings, notes, has_objects } = result;
    let finding_count = findings.len();
    for note in notes {
        terminal::print_status(format_args!("note: {note}"));
    }
    if findings.is_empty() && !has_objects {
        terminal::print_status("warning: these paths contain no Kubernetes objects");
    }
    match format {
        OutputFormat::Json => {
            let findings = findings.into_iter().map(LintFinding::into_finding).collect();
            let report = Report { findings, ..Report::default() };
            terminal::write_raw_output(format!("{:#}\n", report.to_json()))?;
        }
        OutputFormat::Text if findings.is_empty() => {
            terminal::print_result("No lint errors found!")?
        }
        OutputFormat::Text => terminal::print_result(format_findings(&findings))?,
    }
    Ok(finding_count)
}

fn format_findings(findings: &[LintFinding]) -> String {
    findings.iter().map(format_kube_linter_line).collect::<Vec<_>>().join("\n")
}

fn format_kube_linter_line(lint: &LintFinding) -> String {
    let Finding { rule, location, message, help, .. } = &lint.finding;
    let ObjectSummary { group, version, kind, namespace, name } =
        lint.object.clone().unwrap_or_default();
    let namespace = if namespace.is_empty() { "<no namespace>" } else { &namespace };
    // Without an object, only the line number locates the finding.
    let line_number = lint.object.is_none().then(|| location.get_line_number()).flatten();
    let line_prefix = line_number.map(|number| format!("line {number}: ")).unwrap_or_default();
    format!(
        "{}: (object: {namespace}/{name} {group}/{version}, Kind={kind}) {line_prefix}{message} \
         (check: {}, remediation: {help})\n",
        location.source.name, rule.name
    )
}

//! The `lint` command.

pub(crate) mod addons;

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::base::diagnostics::{Report, Rule, SYNTAX, list_rules};
use crate::base::parallel::drop_in_background;
use crate::base::text_file::read_text_stream;
use crate::model::kubernetes::manifest_set::ManifestSet;
use crate::model::kubernetes::object::KubernetesObject;
use crate::model::kubernetes::target::TargetCluster;
use crate::model::release::Release;
use crate::store::manifest_loader::{TOOL_FAILED, load_manifest_sets, parse_resource_list};
use crate::validate::manifests::{LintFinding, lint_manifest_set};

pub(crate) struct LintOptions {
    pub release: Option<Release>,
    /// Whether to apply the bootstrap node's rules to files outside an install directory.
    pub is_for_bootstrap: bool,
    /// Empty for all rules.
    pub included_rules: Vec<&'static Rule>,
    pub excluded_rules: Vec<&'static Rule>,
}

pub(crate) struct LintResult {
    pub findings: Vec<LintFinding>,
    /// What was skipped.
    pub notes: Vec<String>,
    pub has_objects: bool,
}

/// The rules that `--only` and `--exclude` accept.
pub(crate) fn list_lint_rules() -> Vec<&'static Rule> {
    let mut rules = list_rules();
    rules.retain(|rule| rule.is_declared_in("validate::manifests") || *rule == &TOOL_FAILED);
    rules
}

/// Lints files and directories. `standard_input` is read only if `paths` contains `-`.
pub(crate) fn lint_paths(
    paths: &[PathBuf],
    standard_input: impl Read,
    options: &LintOptions,
) -> Result<LintResult> {
    let mut input_text = String::new();
    if paths.iter().any(|path| path == Path::new("-")) {
        input_text = read_text_stream(standard_input).context("reading standard input")?;
    }
    let mut load_report = Report::default();
    let sets = load_manifest_sets(paths, &input_text, options.is_for_bootstrap, &mut load_report)?;
    Ok(lint_sets(sets, load_report, options))
}

/// Lints the items of the `ResourceList` that Kustomize passes to a function.
pub(crate) fn lint_resource_list(text: &str, options: &LintOptions) -> Result<LintResult> {
    Ok(lint_sets(vec![parse_resource_list(text)?], Report::default(), options))
}

fn lint_sets(sets: Vec<ManifestSet>, load_report: Report, options: &LintOptions) -> LintResult {
    let target = TargetCluster::from_release(options.release.as_ref());
    let mut findings: Vec<_> = load_report.findings.into_iter().map(LintFinding::from).collect();
    findings.extend(sets.iter().flat_map(|set| lint_manifest_set(set, target)));
    findings.retain(|lint| is_rule_selected(lint.finding.rule, options));
    let has_objects =
        sets.iter().flat_map(ManifestSet::iter_objects).any(KubernetesObject::has_type);
    drop_in_background(sets);
    LintResult { findings, notes: load_report.notes, has_objects }
}

fn is_rule_selected(rule: &Rule, options: &LintOptions) -> bool {
    // A file that failed to load has not passed the included rules, so that is always reported.
    let is_load_failure = [&SYNTAX, &TOOL_FAILED].contains(&rule);
    let is_included = options.included_rules.is_empty() || options.included_rules.contains(&rule);
    (is_included || is_load_failure) && !options.excluded_rules.contains(&rule)
}

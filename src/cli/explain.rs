//! `oc-upi explain`.

use anyhow::Result;

use super::{Outcome, terminal};
use crate::commands::explain::{Explanation, Topic, explain_name, list_top_level_fields};
use crate::commands::rules::list_rule_groups;

/// Describe a rule, or a field of cluster.yaml or install-config.yaml
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  oc-upi explain network-overlap\n  \
                        oc-upi explain nodes.bond.options\n  \
                        oc-upi explain installConfig.networking")]
pub(crate) struct ExplainArgs {
    /// A rule's name or a field's path [default: list the rules and top-level fields]
    #[arg(value_name = "RULE|FIELD")]
    name: Option<String>,
}

pub(crate) fn run_explain(args: ExplainArgs) -> Result<Outcome> {
    let sections = match &args.name {
        Some(name) => explain_name(name)?.iter().map(format_explanation).collect(),
        None => format_index(),
    };
    terminal::write_raw_output(sections.join("\n"))?;
    Ok(Outcome::Success)
}

fn format_index() -> Vec<String> {
    let mut sections = Vec::new();
    for (group, rules) in list_rule_groups() {
        let names = rules.iter().map(|rule| rule.name.to_owned());
        sections.push(format_section(&format!("Rules: {group}"), names));
    }
    sections.push(format_section("Fields: cluster.yaml", list_top_level_fields()));
    sections
}

fn format_explanation(Explanation { topic, child_keys, example }: &Explanation) -> String {
    let (kind, mut lines) = match topic {
        Topic::Rule { rule, group } => {
            let mut lines = vec![rule.summary.to_owned()];
            if let Some(example) = example {
                lines.push(format!("Example: {}", example.describe_input()));
                lines.push(format!("Fix: {}", example.fix));
            }
            let name = rule.name;
            lines.push(format!("To suppress its warnings, add `allow: [{name}]` to cluster.yaml."));
            (format!("rule, {group}"), lines)
        }
        Topic::ClusterField(field) => {
            let required = if field.is_required { ", required" } else { "" };
            let type_line = format!("Type: {}{required}", field.type_name);
            ("cluster.yaml field".to_owned(), vec![field.description.clone(), type_line])
        }
        Topic::InstallConfigField(field) => {
            let lines = vec![
                format!("Value: {}", field.type_name),
                format!("Available in: {}", field.releases),
                format!(
                    "Description: `openshift-install explain installconfig.{}`",
                    field.path.replace("[]", "")
                ),
            ];
            ("install-config field".to_owned(), lines)
        }
    };
    if !child_keys.is_empty() {
        lines.push(format!("Keys: {}", child_keys.join(", ")));
    }
    format_section(&format!("{} ({kind})", topic.name()), lines)
}

fn format_section(heading: &str, lines: impl IntoIterator<Item = String>) -> String {
    let body: String = lines.into_iter().map(|line| format!("  {line}\n")).collect();
    format!("{heading}\n{body}")
}

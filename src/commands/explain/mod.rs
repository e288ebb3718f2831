//! `oc-upi explain`: looks up a rule or a field in the sources of the reference pages.

mod cluster_fields;
#[cfg(test)]
pub(crate) mod reference_tests;
mod rule_examples;

use anyhow::{Result, bail};

pub(crate) use self::cluster_fields::ClusterField;
use self::cluster_fields::list_cluster_fields;
use self::rule_examples::{RuleExample, load_rule_examples};
use super::rules::list_rule_groups;
use crate::base::diagnostics::Rule;
use crate::base::format::find_closest_match;
use crate::model::install_config::fields::{InstallConfigField, list_install_config_fields};

/// The prefix that selects an install-config field rather than a cluster.yaml field.
const INSTALL_CONFIG_PREFIX: &str = "installConfig.";

#[derive(Clone)]
pub(crate) enum Topic {
    Rule { rule: &'static Rule, group: &'static str },
    ClusterField(ClusterField),
    InstallConfigField(InstallConfigField),
}

pub(crate) struct Explanation {
    pub topic: Topic,
    /// The keys directly below a field.
    pub child_keys: Vec<String>,
    /// Set for a rule.
    pub example: Option<RuleExample>,
}

impl Topic {
    /// The rule's name or the field's path.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Rule { rule, .. } => rule.name,
            Self::ClusterField(field) => &field.path,
            Self::InstallConfigField(field) => &field.path,
        }
    }

    /// The name by which a query refers to the topic unambiguously.
    fn to_qualified_name(&self) -> String {
        match self {
            Self::InstallConfigField(field) => format!("{INSTALL_CONFIG_PREFIX}{}", field.path),
            Self::Rule { .. } | Self::ClusterField(_) => self.name().to_owned(),
        }
    }
}

/// Explains every rule and field that `name` refers to. Letter case and list indexes are ignored,
/// and the end of a field's path matches if no complete name does.
pub(crate) fn explain_name(name: &str) -> Result<Vec<Explanation>> {
    let topics = list_topics();
    let names: Vec<_> = topics.iter().map(Topic::to_qualified_name).collect();
    let query = normalize_name(name);
    let best_quality = topics.iter().filter_map(|topic| rate_field_match(topic, &query)).min();
    let mut explanations = Vec::new();
    for topic in &topics {
        let mut explanation =
            Explanation { topic: topic.clone(), child_keys: Vec::new(), example: None };
        match topic {
            Topic::Rule { rule, .. } if rule.name == query => {
                explanation.example = load_rule_examples()?.remove(rule.name);
            }
            _ if best_quality.is_some() && rate_field_match(topic, &query) == best_quality => {
                explanation.child_keys = list_child_keys(&topic.to_qualified_name(), &names);
            }
            _ => continue,
        }
        explanations.push(explanation);
    }
    if explanations.is_empty() {
        bail!("there is no rule or field named `{name}`\nhelp: {}", suggest_name(&query, &topics));
    }
    Ok(explanations)
}

/// The top-level keys of cluster.yaml.
pub(crate) fn list_top_level_fields() -> Vec<String> {
    let paths = list_cluster_fields().into_iter().map(|field| field.path);
    paths.filter(|path| !path.contains('.')).collect()
}

fn list_topics() -> Vec<Topic> {
    let mut topics = Vec::new();
    for (group, rules) in list_rule_groups() {
        topics.extend(rules.into_iter().map(|rule| Topic::Rule { rule, group }));
    }
    topics.extend(list_cluster_fields().into_iter().map(Topic::ClusterField));
    topics.extend(list_install_config_fields().into_iter().map(Topic::InstallConfigField));
    topics
}

/// `Nodes[2].IP` becomes `nodes.ip`. The brackets around a rule's name in a finding are removed too.
fn normalize_name(name: &str) -> String {
    let segments = name.trim_start_matches('[').split('.');
    let keys: Vec<_> = segments.filter_map(|segment| segment.split(['[', ']']).next()).collect();
    keys.join(".").to_lowercase()
}

/// How closely a field's path matches a query, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum MatchQuality {
    FullPath,
    InstallConfigPath,
    ClusterFieldSuffix,
    InstallConfigSuffix,
}

fn rate_field_match(topic: &Topic, query: &str) -> Option<MatchQuality> {
    let path = normalize_name(topic.name());
    let is_suffix = path.ends_with(&format!(".{query}"));
    match topic {
        Topic::Rule { .. } => None,
        _ if normalize_name(&topic.to_qualified_name()) == query => Some(MatchQuality::FullPath),
        Topic::ClusterField(_) => is_suffix.then_some(MatchQuality::ClusterFieldSuffix),
        Topic::InstallConfigField(_) if path == query => Some(MatchQuality::InstallConfigPath),
        Topic::InstallConfigField(_) => is_suffix.then_some(MatchQuality::InstallConfigSuffix),
    }
}

fn list_child_keys(parent: &str, names: &[String]) -> Vec<String> {
    let descendants = names.iter().filter_map(|name| name.strip_prefix(parent));
    descendants
        .filter_map(|rest| rest.trim_start_matches("[]").strip_prefix('.'))
        .filter(|key| !key.contains('.'))
        .map(str::to_owned)
        .collect()
}

fn suggest_name(query: &str, topics: &[Topic]) -> String {
    let query = query.strip_prefix(&INSTALL_CONFIG_PREFIX.to_lowercase()).unwrap_or(query);
    let names = topics.iter().map(Topic::name);
    let last_keys = names.clone().filter_map(|name| name.rsplit('.').next());
    let suggestion = find_closest_match(query, names.clone().chain(last_keys))
        .or_else(|| names.clone().find(|name| name.to_lowercase().contains(query)));
    match suggestion {
        Some(suggestion) => format!("did you mean `{suggestion}`?"),
        None => "run `oc-upi explain` without an argument to list the rules and fields".to_owned(),
    }
}

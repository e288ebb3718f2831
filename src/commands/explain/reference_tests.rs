//! Generates the rule and field references from the data that `oc-upi explain` prints.
//! `OC_UPI_WRITE_DOCS=1 cargo test reference` rewrites the pages.

use std::collections::{BTreeSet, HashSet};
use std::fmt::{Display, Write};
use std::path::Path;

use regex::Regex;
use schemars::Schema;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::Value;
use walkdir::WalkDir;

use super::cluster_fields::list_cluster_fields;
use super::explain_name;
use super::rule_examples::load_rule_examples;
use crate::base::diagnostics::list_rules;
use crate::commands::rules::list_rule_groups;
use crate::model::cluster::ClusterSpec;
use crate::model::cluster::schema::{generate_editor_schema, generate_parser_schema};

pub(crate) const GENERATED_NOTICE: &str =
    "<!-- Generated: change the code, then run `OC_UPI_WRITE_DOCS=1 cargo test reference`. -->";
const PROJECT_ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[track_caller]
pub(crate) fn assert_page_current(path: &str, expected: &str) {
    let file = Path::new(PROJECT_ROOT).join(path);
    if std::env::var_os("OC_UPI_WRITE_DOCS").is_some() {
        std::fs::write(&file, expected).unwrap();
    }
    let actual = std::fs::read_to_string(&file).unwrap_or_default();
    assert!(actual == expected, "{path} is stale; run `OC_UPI_WRITE_DOCS=1 cargo test reference`");
}

pub(crate) fn escape_table_cell(text: impl Display) -> String {
    text.to_string().replace('\n', " ").replace('|', "\\|")
}

#[test]
fn rules_page_is_current() {
    let mut page = format!(
        "{GENERATED_NOTICE}\n\n# Rules\n\nA finding shows its rule's name in brackets, and \
         `oc-upi explain RULE` prints the rule's entry. List a name under `allow:` in cluster.yaml \
         to suppress its warnings. [Checks](checks.md) describes when each group runs.\n"
    );
    let examples = load_rule_examples().unwrap();
    for (heading, rules) in list_rule_groups() {
        write!(page, "\n## {heading}\n").unwrap();
        for rule in rules {
            write!(page, "\n### {}\n\n{}\n\n", rule.name, rule.summary).unwrap();
            let example = examples.get(rule.name).expect(rule.name);
            writeln!(page, "- Example: {}\n- Fix: {}", example.describe_input(), example.fix)
                .unwrap();
        }
    }
    assert_page_current("docs/reference/rules.md", &page);
}

#[test]
fn rules_and_examples_correspond() {
    let rule_names: BTreeSet<_> = list_rules().iter().map(|rule| rule.name.to_owned()).collect();
    let example_names: BTreeSet<_> = load_rule_examples().unwrap().into_keys().collect();
    let unmatched: Vec<_> = rule_names.symmetric_difference(&example_names).collect();
    assert!(unmatched.is_empty(), "only a rule or only an example: {unmatched:?}");
}

#[test]
fn rule_names_are_unique() {
    let mut names = HashSet::new();
    for rule in list_rule_groups().into_iter().flat_map(|(_, rules)| rules) {
        assert!(names.insert(rule.name), "two rules are named {}", rule.name);
    }
}

#[test]
fn schema_file_is_current() {
    assert_page_current("docs/cluster.schema.json", &format!("{:#}\n", generate_editor_schema()));
}

/// Every run parses this file, so it has only the descriptions that errors quote.
#[test]
fn embedded_schema_is_current() {
    let mut schema: Schema = generate_parser_schema::<ClusterSpec>().try_into().unwrap();
    let remove_unused_keywords = |schema: &mut Schema| {
        schema.remove("default");
        let required =
            schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
        let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
        for (name, property) in properties.into_iter().flatten() {
            if !required.contains(&name.as_str().into()) {
                property.as_object_mut().map(|keywords| keywords.shift_remove("description"));
            }
        }
    };
    RecursiveTransform(remove_unused_keywords).transform(&mut schema);
    let schema = schema.to_value();
    assert_page_current("src/model/cluster/schema/generated.json", &format!("{schema}\n"));
}

#[test]
fn cluster_yaml_page_is_current() {
    let mut page =
        format!("{GENERATED_NOTICE}\n\n{}", include_str!("cluster-yaml-introduction.md"));
    page += "\n| Key | Type | Meaning |\n| --- | --- | --- |\n";
    for field in list_cluster_fields() {
        assert!(!field.description.is_empty(), "{} has no doc comment", field.path);
        let required = if field.is_required { ", required" } else { "" };
        let description = escape_table_cell(&field.description);
        writeln!(page, "| `{}` | {}{required} | {description} |", field.path, field.type_name)
            .unwrap();
    }
    assert_page_current("docs/reference/cluster-yaml.md", &page);
}

#[test]
fn every_explain_command_in_messages_resolves() {
    let command = Regex::new(r"`oc-upi explain ([a-z][\w.\[\]-]*)`").unwrap();
    for entry in WalkDir::new(Path::new(PROJECT_ROOT).join("src")) {
        let path = entry.unwrap().into_path();
        let source = std::fs::read_to_string(&path).unwrap_or_default();
        for captures in command.captures_iter(&source) {
            assert!(explain_name(&captures[1]).is_ok(), "{}: {}", path.display(), &captures[0]);
        }
    }
}

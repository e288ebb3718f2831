//! An example and a fix for each rule, from the files in `rule_examples/`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use crate::base::yaml;

const EXAMPLE_FILES: [&str; 6] = [
    include_str!("rule_examples/cluster.yaml"),
    include_str!("rule_examples/content.yaml"),
    include_str!("rule_examples/directory.yaml"),
    include_str!("rule_examples/install-config.yaml"),
    include_str!("rule_examples/lint.yaml"),
    include_str!("rule_examples/preflight.yaml"),
];

#[derive(Clone, Deserialize)]
pub(crate) struct RuleExample {
    #[serde(flatten)]
    input: ExampleInput,
    platform: Option<String>,
    release: Option<String>,
    pub fix: String,
}

/// The YAML variants are merge patches to a valid file, and a test runs each of them.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
enum ExampleInput {
    Cluster(String),
    InstallConfig(String),
    /// A sentence, where one line of YAML can't show the mistake.
    Situation(String),
}

impl RuleExample {
    /// The example as one sentence, with code in backticks.
    pub(crate) fn describe_input(&self) -> String {
        let (patch, file_name) = match &self.input {
            ExampleInput::Situation(sentence) => return sentence.clone(),
            ExampleInput::Cluster(patch) => (patch, "cluster.yaml"),
            ExampleInput::InstallConfig(patch) => (patch, "install-config.yaml"),
        };
        let conditions = self.platform.iter().chain(&self.release);
        let conditions: String = conditions.map(|condition| format!(" for {condition}")).collect();
        format!("`{patch}` in {file_name}{conditions}.")
    }
}

/// The examples by rule name.
pub(crate) fn load_rule_examples() -> Result<BTreeMap<String, RuleExample>> {
    let examples = yaml::from_bytes("the rule examples", EXAMPLE_FILES.concat().as_bytes())?;
    Ok(serde_json::from_value(examples)?)
}

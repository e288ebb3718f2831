//! The registered rules, grouped by the input that they check.

use crate::base::diagnostics::{Report, Rule, list_rules, rules};
use crate::base::format::find_closest_match;
use crate::model::cluster::Cluster;

rules! {
    UNKNOWN_RULE = "unknown-rule": "`allow` lists a rule that does not exist.";
}

/// Each heading with the modules that declare its rules. All other rules belong to the first.
const GROUPS: [(&str, &[&str]); 7] = [
    ("cluster.yaml", &[]),
    ("install-config", &["model::install_config::fields", "validate::install_config"]),
    ("Built-in renderer", &["render::manifests"]),
    ("Install directories", &["validate::directory", "commands::build"]),
    ("Extra manifests and operators", &["render::addons", "store::manifest_loader"]),
    ("Manifest lint", &["validate::manifests", "model::kubernetes"]),
    ("Preflight", &["commands::preflight"]),
];

/// Each group's heading and its rules, sorted by name.
pub(crate) fn list_rule_groups() -> [(&'static str, Vec<&'static Rule>); GROUPS.len()] {
    let mut groups = GROUPS.map(|(heading, _)| (heading, Vec::new()));
    for rule in list_rules() {
        let index = GROUPS
            .iter()
            .position(|(_, modules)| modules.iter().any(|module| rule.is_declared_in(module)));
        groups[index.unwrap_or_default()].1.push(rule);
    }
    groups
}

/// Reports the entries of `allow` that are not rule names, and would suppress nothing.
pub(crate) fn check_allowed_rules(cluster: &Cluster, report: &mut Report) {
    let names: Vec<_> = list_rules().iter().map(|rule| rule.name).collect();
    for field in cluster.get_field("allow").iter_items() {
        let name = field.as_text();
        if !names.contains(&name) {
            let help = match find_closest_match(name, names.iter().copied()) {
                Some(suggestion) => format!("did you mean `{suggestion}`?"),
                None => "run `oc-upi explain` to list the rules".to_owned(),
            };
            let message = format!("`allow` lists the unknown rule `{name}`");
            report.add_error(&UNKNOWN_RULE, &field, message, help);
        }
    }
}

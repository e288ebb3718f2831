//! The variables of the user's templates.

use serde_json::{Map, Value, json};

use super::secret_output::create_decoy;
use crate::base::diagnostics::Report;
use crate::base::secret::remove_public_material;
use crate::base::yaml::{self, Field};
use crate::model::cluster::Cluster;
use crate::model::cluster::untyped::{LITERAL_KEY, find_source, is_escaped};

#[derive(Clone)]
pub(super) struct TemplateVariables {
    pub(super) values: Value,
    /// `values` with a decoy in place of each secret.
    pub(super) decoy_values: Value,
    /// False if a secret could not be read, which has been reported.
    pub(super) is_complete: bool,
}

impl TemplateVariables {
    /// The built-in `cluster` variable and the top-level `variables:`.
    pub(super) fn from_cluster(cluster: &Cluster, report: &mut Report) -> Self {
        let spec = &cluster.spec;
        let values = json!({"cluster": {
            "name": spec.name,
            "baseDomain": spec.base_domain,
            "domain": cluster.domain(),
            "release": spec.release.to_string(),
            "platform": spec.platform.name(),
        }});
        let built_in = Self { decoy_values: values.clone(), values, is_complete: true };
        built_in.with_overrides(cluster, &cluster.get_field("variables"), report)
    }

    /// Merges the variables of `overrides` over these.
    pub(super) fn with_overrides(
        &self,
        cluster: &Cluster,
        overrides: &Field,
        report: &mut Report,
    ) -> Self {
        let mut merged = self.clone();
        let mut read_errors = Report::default();
        for (name, field) in overrides.iter_entries() {
            let (value, decoy) = resolve_variable(cluster, &field, &mut read_errors);
            merge_variable(&mut merged.values[name], value);
            merge_variable(&mut merged.decoy_values[name], decoy);
        }
        merged.is_complete &= !read_errors.has_errors();
        for finding in &mut read_errors.findings {
            finding.help.push_str(
                "; for a plain mapping with the key `env` or `file`, write \
                 `{literal: {env: VALUE}}`",
            );
        }
        report.append_report(read_errors);
        merged
    }

    pub(super) fn has_secrets(&self) -> bool {
        self.values != self.decoy_values
    }

    pub(super) fn iter_names(&self) -> impl Iterator<Item = &str> {
        self.values.as_object().into_iter().flat_map(Map::keys).map(String::as_str)
    }
}

fn merge_variable(variable: &mut Value, new_value: Value) {
    if variable.is_object() && new_value.is_object() {
        yaml::apply_merge_patch(variable, &new_value);
    } else {
        *variable = new_value;
    }
}

/// Returns the value of `field` with its secrets read, and the same value with decoys.
fn resolve_variable(cluster: &Cluster, field: &Field, report: &mut Report) -> (Value, Value) {
    if let Some(source) = find_source(field) {
        let text = cluster.inputs.read_source(&source, field, report).unwrap_or_default();
        let is_public = remove_public_material(&text).trim().is_empty();
        let decoy = if is_public { text.clone() } else { create_decoy(&text) };
        return (text.into(), decoy.into());
    }
    match field.value {
        Value::Array(_) => {
            let items = field.iter_items().map(|item| resolve_variable(cluster, &item, report));
            let (values, decoys): (Vec<_>, Vec<_>) = items.unzip();
            (values.into(), decoys.into())
        }
        Value::Object(_) if is_escaped(field.value) => {
            (field.value[LITERAL_KEY].clone(), field.value[LITERAL_KEY].clone())
        }
        Value::Object(_) => {
            let mut values = Map::new();
            let mut decoys = Map::new();
            for (key, entry) in field.iter_entries() {
                let (value, decoy) = resolve_variable(cluster, &entry, report);
                values.insert(key.to_owned(), value);
                decoys.insert(key.to_owned(), decoy);
            }
            (values.into(), decoys.into())
        }
        scalar => (scalar.clone(), scalar.clone()),
    }
}

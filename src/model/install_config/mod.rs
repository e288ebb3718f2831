//! install-config.yaml: a tree with source locations for rules, and [`ResolvedConfig`] for renderers.

mod defaults;
pub(crate) mod fields;
mod lower;
pub(crate) mod platform;
pub(crate) mod resolved;
pub(crate) mod settings;
mod views;

use crate::base::diagnostics::Report;
use crate::base::yaml::{Document, Field};
use crate::model::release::Release;
pub(crate) use lower::lower_cluster;
pub(crate) use resolved::{ResolvedConfig, matches_no_proxy_entry};

#[derive(Clone)]
pub(crate) struct InstallConfig {
    pub release: Release,
    /// As the user wrote it, or as it was lowered from cluster.yaml.
    pub raw: Document,
    /// What the installer reads from that: known keys only, in their own letter case and types.
    pub normalized: Document,
    /// What the installer works with: deprecated keys converted and defaults filled in.
    pub effective: Document,
}

impl InstallConfig {
    /// Reads `raw` as the installer of `release` does, without validating it.
    pub(crate) fn from_document(raw: Document, release: &Release, report: &mut Report) -> Self {
        crate::base::secret::register_secrets_in_tree(&raw.value);
        let normalized = fields::normalize_document(&raw, release, report);
        let effective = defaults::apply_defaults(&normalized, release);
        Self { release: release.clone(), raw, normalized, effective }
    }

    /// A field of the effective configuration.
    pub(crate) fn get_field(&self, path: &str) -> Field<'_> {
        self.effective.get_field(path)
    }
}

/// Parses `yaml` for `release` and discards the findings.
#[cfg(test)]
pub(crate) fn parse_test_config(yaml: &str, release: &str) -> InstallConfig {
    let source = crate::base::yaml::SourceFile::new("install-config.yaml", yaml.to_owned());
    let raw = source.parse_first_document().expect("valid YAML");
    let release = release.parse().expect("a valid release");
    InstallConfig::from_document(raw, &release, &mut Report::default())
}

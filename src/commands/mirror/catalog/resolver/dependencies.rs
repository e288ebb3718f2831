//! Selects the bundles that satisfy a bundle's declared dependencies.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{BundleRef, BundleResolver, Purpose};
use crate::commands::mirror::catalog::graph::{InstallReason, UpgradeGraph};
use crate::commands::mirror::catalog::index::iter_properties;
use crate::commands::mirror::catalog::requirement::Requirement;

impl<'a> BundleResolver<'a> {
    /// `object` is the `olm.bundle` named `dependent`.
    pub(super) fn resolve_dependencies(
        &mut self,
        dependent: &str,
        object: &Value,
        purpose: Purpose,
    ) -> Result<()> {
        for (property_type, value) in iter_properties(object) {
            match Requirement::from_property(property_type, value) {
                Ok(Some(requirement)) => {
                    self.resolve_requirement(dependent, &requirement, purpose)?
                }
                Ok(None) => {}
                Err(error) => {
                    self.warnings.insert(format!(
                        "a dependency of {dependent} was not resolved: {error:#}; add the operator \
                         that satisfies it to `operators`"
                    ));
                }
            }
        }
        Ok(())
    }

    fn resolve_requirement(
        &mut self,
        dependent: &str,
        requirement: &Requirement,
        purpose: Purpose,
    ) -> Result<()> {
        let candidates = self
            .iter_selected()
            .filter(|selected| self.satisfies_requirement(selected, requirement));
        if let Some(provider) = candidates.max_by_key(|candidate| self.is_required(candidate)) {
            return self.require_bundle(provider, InstallReason::Dependency, purpose);
        }
        let external_packages = &self.request.external_packages;
        let required_package = match requirement {
            Requirement::Package { name, .. } => Some(name),
            _ => None,
        };
        if required_package.is_some_and(|name| external_packages.contains(name)) {
            return Ok(());
        }
        if let Some(provider) = self.find_provider(requirement) {
            return self.require_bundle(provider, InstallReason::Dependency, purpose);
        }
        let message =
            format!("{dependent} requires {requirement}, which this catalog does not provide");
        if purpose == Purpose::Mirror {
            self.warnings.insert(format!("{message}; another catalog must provide it"));
            return Ok(());
        }
        ensure!(
            required_package.is_none() && !external_packages.is_empty(),
            "{message}; add the operator that does to `operators`, with its `catalog`"
        );
        self.warnings
            .insert(format!("{message}; one of {} must provide it", external_packages.join(", ")));
        Ok(())
    }

    fn satisfies_requirement(&self, target: &BundleRef<'_>, requirement: &Requirement) -> bool {
        let bundle = self.index.packages[target.package].bundles.get(target.bundle);
        bundle.is_some_and(|bundle| requirement.is_met_by(target.package, bundle))
    }

    fn is_required(&self, target: &BundleRef<'a>) -> bool {
        self.selected[target.package][target.channel].required.contains_key(target.bundle)
    }

    /// The best bundle for `requirement`: in a default channel, as in OLM, and nearest to the head.
    fn find_provider(&self, requirement: &Requirement) -> Option<BundleRef<'a>> {
        let mut candidates = Vec::new();
        for (package_name, package) in &self.index.packages {
            let providers: BTreeSet<_> = package
                .bundles
                .iter()
                .filter(|(_, bundle)| requirement.is_met_by(package_name, bundle))
                .map(|(name, _)| name.as_str())
                .collect();
            for (channel_name, channel) in &package.channels {
                if channel.entries.iter().any(|entry| providers.contains(&*entry.name))
                    && let Ok(graph) = UpgradeGraph::new(package, channel)
                    && let Some((depth, bundle)) =
                        graph.iter_names().enumerate().find(|(_, name)| providers.contains(name))
                {
                    let rank = (*channel_name != package.default_channel, depth > 0);
                    candidates.push((
                        rank,
                        BundleRef { package: package_name, channel: channel_name, bundle },
                    ));
                }
            }
        }
        candidates.into_iter().min_by_key(|(rank, _)| *rank).map(|(_, provider)| provider)
    }
}

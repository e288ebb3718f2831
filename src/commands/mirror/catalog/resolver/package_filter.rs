//! Selects the bundles that an ImageSetConfiguration lists, as the filter of openshift/oc-mirror
//! 2f880fbc2c does (`internal/pkg/catalog-filter/pkg/filter/mirror-config`).

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::{BundleRef, BundleResolver, MAX_LISTED_NAMES, Purpose};
use crate::commands::mirror::catalog::request::PackageFilter;
use crate::model::image_set::{PackageEntry, VersionBounds};

impl<'a> BundleResolver<'a> {
    pub(super) fn apply_filter(&mut self, filter: &PackageFilter) -> Result<()> {
        if !filter.packages.is_empty() {
            return filter.packages.iter().try_for_each(|entry| self.select_package(entry, filter));
        }
        for (name, package) in &self.index.packages {
            for channel in package.channels.keys() {
                self.select_channel(name, channel, &VersionBounds::default(), filter)?;
            }
        }
        Ok(())
    }

    fn select_package(&mut self, entry: &PackageEntry, filter: &PackageFilter) -> Result<()> {
        let package = self.find_package(&entry.name)?;
        let mut channels = Vec::new();
        for channel in &entry.channels {
            let bounds = if channel.bounds.is_set() { &channel.bounds } else { &entry.bounds };
            channels.push((self.find_channel(package, &channel.name)?, bounds));
        }
        if channels.is_empty() {
            let names = self.index.packages[package].channels.keys();
            channels.extend(names.map(|name| (name.as_str(), &entry.bounds)));
        }
        let mut kept_channels = Vec::new();
        for &(channel, bounds) in &channels {
            if self.select_channel(package, channel, bounds, filter)? {
                kept_channels.push(channel);
                continue;
            }
            // The bounds of a package may leave some of its channels empty.
            ensure!(
                entry.bounds.is_set(),
                "channel {channel} of {package} has no version within {bounds}; available: {}",
                self.format_versions(package, [channel])
            );
        }
        ensure!(
            !kept_channels.is_empty(),
            "package {package} has no version within {}; available: {}",
            entry.bounds,
            self.format_versions(package, channels.iter().map(|(channel, _)| *channel))
        );
        if let Some(default) = &entry.default_channel {
            ensure!(
                kept_channels.contains(&default.as_str()),
                "`defaultChannel` of {package} is {default}, but the selected channels are {}",
                kept_channels.join(", ")
            );
        }
        Ok(())
    }

    /// Selects every bundle, those within `bounds`, or else the head. `false` if that is none.
    fn select_channel(
        &mut self,
        package: &'a str,
        channel: &'a str,
        bounds: &VersionBounds,
        filter: &PackageFilter,
    ) -> Result<bool> {
        let objects = &self.index.packages[package];
        let bundles: Vec<_> = if filter.is_full {
            objects.channels[channel].iter_names().collect()
        } else if bounds.is_set() {
            let is_within_bounds = |name: &&str| {
                objects.find_version(name).is_some_and(|version| bounds.contains(version))
            };
            self.build_graph(package, channel)?.iter_names().filter(is_within_bounds).collect()
        } else {
            vec![self.build_graph(package, channel)?.get_head()]
        };
        for &bundle in &bundles {
            self.select_bundle(BundleRef { package, channel, bundle }, Purpose::Mirror);
            self.get_selection_mut(package, channel).is_complete = filter.is_full;
        }
        Ok(!bundles.is_empty())
    }

    /// The newest versions in `channels`.
    fn format_versions(
        &self,
        package: &str,
        channels: impl IntoIterator<Item = &'a str>,
    ) -> String {
        let package = &self.index.packages[package];
        let names = channels.into_iter().flat_map(|channel| package.channels[channel].iter_names());
        let versions: BTreeSet<_> = names.filter_map(|name| package.find_version(name)).collect();
        let newest = versions.iter().rev().take(MAX_LISTED_NAMES);
        newest.map(ToString::to_string).collect::<Vec<_>>().join(", ")
    }
}

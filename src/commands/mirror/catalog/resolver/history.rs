//! Keeps the operator versions that were mirrored before, each with its upgrade path.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use semver::Version;

use super::{BundleRef, BundleResolver, Purpose};
use crate::commands::mirror::catalog::graph::ChannelSelection;
use crate::commands::mirror::catalog::index::CatalogIndex;
use crate::commands::mirror::catalog::request::OperatorHistory;
use crate::net::registry::ImageReference;

/// A bundle that a cluster may be running. The catalog may no longer have it.
pub(super) struct EarlierBundle<'a> {
    /// `None` if the history has only its image.
    channel: Option<&'a str>,
    name: &'a str,
    version: Option<Version>,
}

/// By package.
pub(super) type EarlierBundles<'a> = BTreeMap<&'a str, Vec<EarlierBundle<'a>>>;

pub(super) fn group_by_package<'a>(
    index: &'a CatalogIndex,
    history: &'a OperatorHistory,
) -> EarlierBundles<'a> {
    let mut groups = EarlierBundles::new();
    for ([package, channel, name], version) in history.versions.iter_bundles() {
        let bundle = EarlierBundle { channel: Some(channel), name, version: version.parse().ok() };
        groups.entry(package).or_default().push(bundle);
    }
    for (package_name, package) in index.packages.iter().filter(|_| !history.images.is_empty()) {
        for (name, bundle) in BTreeMap::from_iter(&package.bundles) {
            let image = ImageReference::parse_with_default_tag(&bundle.image);
            if image.is_some_and(|image| history.images.contains(&image)) {
                let bundle = EarlierBundle { channel: None, name, version: bundle.version.clone() };
                groups.entry(package_name).or_default().push(bundle);
            }
        }
    }
    groups
}

impl<'a> BundleResolver<'a> {
    /// Takes the selected packages out of `history`, and selects their earlier bundles.
    pub(super) fn retain_earlier_versions(
        &mut self,
        history: &mut EarlierBundles<'a>,
    ) -> Result<()> {
        for package in Vec::from_iter(self.selected.keys().copied()) {
            let Some(bundles) = history.remove(package) else { continue };
            let current_channels = Vec::from_iter(self.selected[package].keys().copied());
            for bundle in &bundles {
                self.retain_bundle(package, bundle, &current_channels)?;
            }
            let channels = Vec::from_iter(self.selected[package].keys().copied());
            for channel in channels.into_iter().filter(|name| !current_channels.contains(name)) {
                self.get_selection_mut(package, channel).is_historical = true;
                self.connect_former_channel(package, channel, &current_channels)?;
            }
        }
        Ok(())
    }

    pub(super) fn report_dropped_packages(&mut self) {
        let packages = self.request.history.versions.iter_packages();
        let dropped: Vec<_> = packages.filter(|name| !self.selected.contains_key(name)).collect();
        if !dropped.is_empty() {
            self.warnings.insert(format!(
                "the new catalog lacks {}, which the earlier one had; to keep updating a package, \
                 list it under `operators`",
                dropped.join(", ")
            ));
        }
    }

    fn retain_bundle(
        &mut self,
        package: &'a str,
        bundle: &EarlierBundle<'a>,
        current_channels: &[&'a str],
    ) -> Result<()> {
        let all_channels = self.index.packages[package].channels.keys().map(String::as_str);
        let own_channel = all_channels.clone().filter(|name| Some(*name) == bundle.channel);
        let channels = own_channel
            .chain(current_channels.iter().copied())
            .chain(all_channels.filter(|_| bundle.channel.is_none()));
        if !self.select_upgrade(package, bundle, channels)? {
            self.warnings.insert(format!(
                "{} was mirrored before, but its publisher has removed it and every upgrade from \
                 it; upgrade the clusters that run it before you replace their catalog",
                bundle.name
            ));
        }
        Ok(())
    }

    /// Lets a Subscription move from a channel that is no longer requested to one that is.
    fn connect_former_channel(
        &mut self,
        package: &'a str,
        channel: &'a str,
        current_channels: &[&'a str],
    ) -> Result<()> {
        let graph = self.build_graph(package, channel)?;
        let connected: BTreeSet<_> = graph.connect_bundles(&self.selected[package][channel])?;
        let newest = graph.iter_names().find(|name| connected.contains(name)).unwrap_or_default();
        for name in [newest, graph.get_head()] {
            let version = self.index.packages[package].find_version(name).cloned();
            let bundle = EarlierBundle { channel: Some(channel), name, version };
            if self.select_upgrade(package, &bundle, current_channels.iter().copied())? {
                self.select_bundle(BundleRef { package, channel, bundle: name }, Purpose::Mirror);
                return Ok(());
            }
        }
        self.warnings.insert(format!(
            "{newest} in channel {channel} was mirrored before, and has no upgrade path to {}; to \
             keep updating it, mirror channel {channel} too",
            current_channels.join(" or ")
        ));
        Ok(())
    }

    /// In the first of `channels` that lists or upgrades `bundle`, selects it or its upgrade.
    /// `false` if there is none.
    fn select_upgrade(
        &mut self,
        package: &'a str,
        bundle: &EarlierBundle<'a>,
        channels: impl Iterator<Item = &'a str>,
    ) -> Result<bool> {
        for channel in channels {
            let graph = self.build_graph(package, channel)?;
            let target = BundleRef { package, channel, bundle: bundle.name };
            if graph.iter_names().any(|name| name == bundle.name) {
                self.select_bundle(target, Purpose::Mirror);
                return Ok(true);
            }
            let empty = ChannelSelection::default();
            let selection = self.selected[package].get(channel).unwrap_or(&empty);
            let version = bundle.version.as_ref();
            if let Some(upgrade) = graph.find_entry_point(bundle.name, version, selection) {
                self.select_bundle(BundleRef { bundle: upgrade, ..target }, Purpose::Mirror);
                self.get_selection_mut(package, channel).entry_points.insert(upgrade);
                return Ok(true);
            }
        }
        Ok(false)
    }
}

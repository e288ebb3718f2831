//! Selects the bundles to mirror: the requested ones, their dependencies and their upgrade paths.

mod companions;
mod dependencies;
mod history;
mod output;
mod package_filter;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anyhow::{Context, Result, bail};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::files::CatalogFiles;
use super::graph::{ChannelSelection, InstallReason, UpgradeGraph};
use super::index::CatalogIndex;
use super::request::{CatalogRequest, SubscriptionRequest};
use crate::base::format::find_closest_match;
use crate::base::yaml;
use crate::model::image_set::OperatorVersions;

pub(super) const MAX_LISTED_NAMES: usize = 30;

/// A bundle in one channel of its package.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct BundleRef<'a> {
    package: &'a str,
    channel: &'a str,
    bundle: &'a str,
}

/// What a bundle is selected for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Purpose {
    /// The cluster installs it, so an unsatisfied dependency is an error.
    Install,
    /// It is only mirrored, so an unsatisfied dependency is a warning.
    Mirror,
}

/// The selection of one package, by channel.
type SelectedChannels<'a> = BTreeMap<&'a str, ChannelSelection<'a>>;

/// The image of an operator bundle, or one of its related images.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OperatorImage {
    /// As the catalog has it, which need not be a valid reference.
    pub name: String,
    pub package: String,
    /// The first bundle that has it.
    pub bundle: String,
    /// Whether a Subscription of the cluster installs the package.
    pub is_installed: bool,
}

pub(crate) struct BundleResolver<'a> {
    index: &'a CatalogIndex,
    files: &'a CatalogFiles,
    request: &'a CatalogRequest,
    /// By package.
    selected: BTreeMap<&'a str, SelectedChannels<'a>>,
    /// The packages that have a bundle for [`Purpose::Install`].
    installed_packages: BTreeSet<&'a str>,
    /// The selected bundles whose dependencies are not resolved yet.
    pending: VecDeque<(BundleRef<'a>, Purpose)>,
    /// What has ever been in `pending`.
    visited: BTreeSet<(BundleRef<'a>, Purpose)>,
    /// A bundle that has each image.
    bundles_by_image: BTreeMap<String, BundleRef<'a>>,
    pub warnings: IndexSet<String>,
}

impl<'a> BundleResolver<'a> {
    pub(crate) fn resolve_request(
        index: &'a CatalogIndex,
        files: &'a CatalogFiles,
        request: &'a CatalogRequest,
    ) -> Result<Self> {
        let mut resolver = Self {
            index,
            files,
            request,
            selected: BTreeMap::new(),
            installed_packages: BTreeSet::new(),
            pending: VecDeque::new(),
            visited: BTreeSet::new(),
            bundles_by_image: BTreeMap::new(),
            warnings: IndexSet::new(),
        };
        for subscription in &request.subscriptions {
            resolver.add_subscription(subscription)?;
        }
        if let Some(filter) = &request.filter {
            resolver.apply_filter(filter)?;
        }
        // A bundle on an upgrade path has dependencies, which have earlier versions of their own.
        let mut history = history::group_by_package(index, &request.history);
        while !resolver.pending.is_empty() {
            while let Some((bundle, purpose)) = resolver.pending.pop_front() {
                resolver.visit_bundle(bundle, purpose)?;
            }
            resolver.retain_earlier_versions(&mut history)?;
            resolver.connect_channels()?;
        }
        resolver.report_dropped_packages();
        Ok(resolver)
    }

    pub(crate) fn list_images(&self) -> Vec<OperatorImage> {
        let images = self.bundles_by_image.iter().map(|(name, owner)| OperatorImage {
            name: name.clone(),
            package: owner.package.to_owned(),
            bundle: owner.bundle.to_owned(),
            is_installed: self.installed_packages.contains(owner.package),
        });
        images.collect()
    }

    pub(crate) fn list_versions(&self) -> OperatorVersions {
        let mut versions = OperatorVersions::default();
        for BundleRef { package, channel, bundle } in self.iter_selected() {
            let version = self.index.packages[package].find_version(bundle);
            let version = version.map(ToString::to_string).unwrap_or_default();
            versions.add_bundle([package, channel, bundle], &version);
        }
        versions
    }

    fn add_subscription(&mut self, subscription: &SubscriptionRequest) -> Result<()> {
        let package = self.find_package(&subscription.package)?;
        let default_channel = &self.index.packages[package].default_channel;
        let channel =
            self.find_channel(package, subscription.channel.as_ref().unwrap_or(default_channel))?;
        let graph = self.build_graph(package, channel)?;
        let bundle = match &subscription.starting_csv {
            Some(name) => find_or_suggest(
                graph.iter_names(),
                name,
                &format!("channel {channel} of {package} has no bundle"),
            )?,
            None => graph.get_head(),
        };
        let target = BundleRef { package, channel, bundle };
        self.require_bundle(target, InstallReason::Subscription, Purpose::Install)
    }

    fn require_bundle(
        &mut self,
        target: BundleRef<'a>,
        reason: InstallReason,
        purpose: Purpose,
    ) -> Result<()> {
        self.select_bundle(target, purpose);
        let graph = self.build_graph(target.package, target.channel)?;
        let selection = self.get_selection_mut(target.package, target.channel);
        selection.required.entry(target.bundle).or_insert(reason);
        // A channel has one head, so two of its bundles must be connected by upgrades.
        let needs_paths = reason == InstallReason::Subscription || selection.required.len() > 1;
        if needs_paths && purpose == Purpose::Install {
            let paths = graph.collect_paths_to_head(selection.required.keys().copied())?;
            let main_path = graph.find_main_path(|name| selection.get_required_weight(name));
            for bundle in main_path.into_iter().chain(paths) {
                self.select_bundle(BundleRef { bundle, ..target }, purpose);
            }
        }
        Ok(())
    }

    fn select_bundle(&mut self, target: BundleRef<'a>, purpose: Purpose) {
        self.get_selection_mut(target.package, target.channel).bundles.insert(target.bundle);
        if purpose == Purpose::Install {
            self.installed_packages.insert(target.package);
        }
        if self.visited.insert((target, purpose)) {
            self.pending.push_back((target, purpose));
        }
    }

    /// Collects the images of a selected bundle, and selects what it depends on.
    fn visit_bundle(&mut self, target: BundleRef<'a>, purpose: Purpose) -> Result<()> {
        let BundleRef { package, channel, bundle: name } = target;
        let bundle = self.index.packages[package].bundles.get(name).with_context(|| {
            format!(
                "channel {channel} of {package} lists the bundle {name}, which the catalog lacks"
            )
        })?;
        let object = self.files.read_object(&bundle.location)?;
        let entries = yaml::as_list(&object["relatedImages"]).iter().chain([&object]);
        let images = entries.map(|entry| yaml::as_text(&entry["image"]).trim());
        for image in images.filter(|image| !image.is_empty()) {
            self.bundles_by_image.entry(image.to_owned()).or_insert(target);
        }
        let filter = self.request.filter.as_ref();
        if filter.is_some_and(|filter| filter.skips_dependencies)
            && !self.installed_packages.contains(package)
        {
            return Ok(());
        }
        self.resolve_dependencies(name, &object, purpose)?;
        self.select_companion(target, purpose)
    }

    /// Selects the bundles that each channel needs between those that it has.
    fn connect_channels(&mut self) -> Result<()> {
        let mut missing = Vec::new();
        for (&package, channels) in &self.selected {
            for (&channel, selection) in channels {
                if selection.is_complete || selection.bundles.len() == 1 {
                    continue;
                }
                let connected = self.build_graph(package, channel)?.connect_bundles(selection)?;
                let added = connected.difference(&selection.bundles);
                missing.extend(added.map(|&bundle| BundleRef { package, channel, bundle }));
            }
        }
        missing.into_iter().for_each(|target| self.select_bundle(target, Purpose::Mirror));
        Ok(())
    }

    fn get_selection_mut(
        &mut self,
        package: &'a str,
        channel: &'a str,
    ) -> &mut ChannelSelection<'a> {
        self.selected.entry(package).or_default().entry(channel).or_default()
    }

    fn iter_selected(&self) -> impl Iterator<Item = BundleRef<'a>> {
        self.selected.iter().flat_map(|(&package, channels)| {
            channels.iter().flat_map(move |(&channel, selection)| {
                selection.bundles.iter().map(move |&bundle| BundleRef { package, channel, bundle })
            })
        })
    }

    fn find_package(&self, name: &str) -> Result<&'a str> {
        let names = self.index.packages.keys().map(String::as_str);
        find_or_suggest(names, name, "the catalog has no package")
    }

    fn find_channel(&self, package: &str, name: &str) -> Result<&'a str> {
        let names = self.index.packages[package].channels.keys().map(String::as_str);
        find_or_suggest(names, name, &format!("package {package} has no channel"))
    }

    fn build_graph(&self, package_name: &str, channel: &str) -> Result<UpgradeGraph<'a>> {
        let package = &self.index.packages[package_name];
        UpgradeGraph::new(package, &package.channels[channel])
            .with_context(|| format!("reading channel {channel} of {package_name}"))
    }
}

/// Finds `name` among `candidates`, or fails with `error_prefix` and the alternatives.
fn find_or_suggest<'a>(
    candidates: impl Iterator<Item = &'a str>,
    name: &str,
    error_prefix: &str,
) -> Result<&'a str> {
    let candidates: BTreeSet<_> = candidates.collect();
    if let Some(found) = candidates.get(name) {
        return Ok(found);
    }
    if candidates.len() <= MAX_LISTED_NAMES {
        bail!("{error_prefix} {name}; available: {}", Vec::from_iter(candidates).join(", "));
    }
    match find_closest_match(name, candidates) {
        Some(suggestion) => bail!("{error_prefix} {name}; did you mean {suggestion}?"),
        None => bail!("{error_prefix} {name}; check the name and the operator's `catalog`"),
    }
}

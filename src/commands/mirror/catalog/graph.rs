//! A channel's upgrade graph, and its reduction to a valid graph of fewer bundles.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use semver::Version;

use super::index::{Channel, ChannelEntry, Package};
use super::version_range::VersionRange;

// The weights of bundles on a channel's main path. Each outweighs any number of the next.
const SUBSCRIPTION_WEIGHT: u128 = 1 << 96;
const DEPENDENCY_WEIGHT: u128 = 1 << 64;
const UPGRADE_TARGET_WEIGHT: u128 = 1 << 32;

/// Why a bundle must stay installable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum InstallReason {
    Subscription,
    Dependency,
}

/// What the filtered catalog keeps of one channel.
#[derive(Default)]
pub(crate) struct ChannelSelection<'a> {
    pub bundles: BTreeSet<&'a str>,
    /// Those of `bundles` that must stay installable.
    pub required: BTreeMap<&'a str, InstallReason>,
    /// Those of `bundles` that upgrade an installed version that is not in the channel.
    pub entry_points: BTreeSet<&'a str>,
    /// Whether the channel is kept unchanged, with all its bundles.
    pub is_complete: bool,
    /// Whether the channel is kept only because it was mirrored before.
    pub is_historical: bool,
}

pub(crate) struct UpgradeGraph<'a> {
    package: &'a Package,
    /// By name: the head first, and each entry before those that it upgrades.
    entries: IndexMap<&'a str, &'a ChannelEntry>,
}

/// An upgrade path to the head, with the sum of its bundles' weights.
#[derive(Clone, Default)]
struct WeightedPath<'a> {
    weight: u128,
    bundles: Vec<&'a str>,
}

impl ChannelSelection<'_> {
    /// Zero for a bundle that is not required.
    pub(crate) fn get_required_weight(&self, name: &str) -> u128 {
        match self.required.get(name) {
            Some(InstallReason::Subscription) => SUBSCRIPTION_WEIGHT,
            Some(InstallReason::Dependency) => DEPENDENCY_WEIGHT,
            None => 0,
        }
    }
}

impl<'a> UpgradeGraph<'a> {
    pub(crate) fn new(package: &'a Package, channel: &'a Channel) -> Result<Self> {
        let entries_by_name: HashMap<_, _> =
            channel.entries.iter().map(|entry| (entry.name.as_str(), entry)).collect();
        let mut entries = IndexMap::new();
        let mut next = Some(find_head(channel)?);
        while let Some(entry) = next
            && entries.insert(entry.name.as_str(), entry).is_none()
        {
            next = entry.replaces.as_deref().and_then(|name| entries_by_name.get(name).copied());
        }
        // Skipped bundles come last, because their publisher has withdrawn them.
        let mut index = 0;
        while let Some((_, &entry)) = entries.get_index(index) {
            let predecessors = entry.iter_predecessors();
            entries
                .extend(predecessors.filter_map(|name| Some((name, *entries_by_name.get(name)?))));
            index += 1;
        }
        Ok(Self { package, entries })
    }

    /// The bundles' names, in order of preference.
    pub(crate) fn iter_names(&self) -> impl Iterator<Item = &'a str> {
        self.entries.keys().copied()
    }

    pub(crate) fn get_head(&self) -> &'a str {
        self.iter_names().next().unwrap_or_default()
    }

    /// `starts`, and the bundles that OLM upgrades them through, up to the head.
    pub(crate) fn collect_paths_to_head(
        &self,
        starts: impl IntoIterator<Item = &'a str>,
    ) -> Result<BTreeSet<&'a str>> {
        let mut bundles = BTreeSet::from([self.get_head()]);
        for mut current in starts {
            while bundles.insert(current) {
                current = self
                    .find_successor(current)
                    .with_context(|| format!("no bundle upgrades {current}"))?;
            }
        }
        Ok(bundles)
    }

    /// The selected bundles, and those that a channel of them needs to have one head, which every
    /// bundle upgrades to. That head is as far from the original one as possible.
    pub(crate) fn connect_bundles(
        &self,
        selection: &ChannelSelection<'a>,
    ) -> Result<BTreeSet<&'a str>> {
        let collect_paths = |head_index: usize| {
            let graph = self.retain_entries(|index, _| index >= head_index);
            graph.collect_paths_to_head(selection.bundles.iter().copied())
        };
        let mut head_indexes = (1..=self.find_newest_index(selection)).rev();
        let mut bundles = match head_indexes.find_map(|index| collect_paths(index).ok()) {
            Some(bundles) => bundles,
            None => collect_paths(0)?,
        };
        // OLM upgrades only to bundles on the main path, so one path must pass through them all.
        let targets = self.restrict_to(&bundles).list_upgrade_targets(selection);
        for pair in targets.windows(2) {
            let (newer, older) = (pair[0], pair[1]);
            if self.iter_successors(older).all(|successor| successor != newer) {
                let chain = self.list_replaces_chain(newer);
                let length = chain.iter().position(|name| *name == older).unwrap_or(0);
                bundles.extend(&chain[..length]);
            }
        }
        Ok(bundles)
    }

    /// The entry to upgrade a bundle to that is not in this channel. It is newer than the
    /// selected bundles only if it must be.
    pub(crate) fn find_entry_point(
        &self,
        name: &str,
        version: Option<&Version>,
        selection: &ChannelSelection<'_>,
    ) -> Option<&'a str> {
        let (newer, older) = self.entries.as_slice().split_at(self.find_newest_index(selection));
        let mut candidates = older.values().chain(newer.values().rev());
        candidates.find(|entry| is_upgrade_of(entry, name, version)).map(|entry| &*entry.name)
    }

    /// The path to the head with the greatest weight, which starts at a bundle that has one.
    /// Where that leaves a choice, it follows [`Self::collect_paths_to_head`].
    pub(crate) fn find_main_path(&self, get_weight: impl Fn(&str) -> u128) -> Vec<&'a str> {
        let mut best_paths = IndexMap::<&str, WeightedPath<'a>>::new();
        for name in self.iter_names() {
            let continuations = self.iter_successors(name).filter_map(|next| best_paths.get(next));
            let mut path =
                continuations.min_by_key(|path| Reverse(path.weight)).cloned().unwrap_or_default();
            path.bundles.insert(0, name);
            path.weight += get_weight(name);
            best_paths.insert(name, path);
        }
        let candidates = best_paths.into_values().filter(|path| get_weight(path.bundles[0]) > 0);
        candidates.max_by_key(|path| (path.weight, path.bundles.len())).unwrap_or_default().bundles
    }

    /// The entries for `selection`, which [`Self::connect_bundles`] has completed.
    ///
    /// opm finds the head only by `replaces` and `skips`, and OLM installs no skipped bundle. So
    /// the edges of the main path become `replaces`, and all others `skips`.
    pub(crate) fn filter_entries(&self, selection: &ChannelSelection<'a>) -> Vec<ChannelEntry> {
        let graph = self.restrict_to(&selection.bundles);
        let targets = graph.list_upgrade_targets(selection);
        let installable = self.list_replaces_chain(self.get_head());
        let main_path = graph.find_main_path(|name| {
            let target_weight = u128::from(targets.contains(&name)) * UPGRADE_TARGET_WEIGHT;
            selection.get_required_weight(name)
                + target_weight
                + u128::from(installable.contains(&name))
        });
        let mut entries = IndexMap::new();
        for (&name, &entry) in &graph.entries {
            entries.insert(name, remove_selected_edges(entry.clone(), &selection.bundles));
            let main_successor =
                main_path.iter().skip_while(|bundle| **bundle != name).nth(1).copied();
            let successor = main_successor.or_else(|| graph.find_successor(name));
            let Some(successor) = successor.and_then(|successor| entries.get_mut(successor)) else {
                continue;
            };
            let skipped = match main_successor {
                Some(_) => successor.replaces.replace(name.to_owned()),
                None => Some(name.to_owned()),
            };
            if let Some(skipped) = skipped {
                successor.skips.get_or_insert_default().insert(skipped);
            }
        }
        entries.into_values().rev().collect()
    }

    fn retain_entries(&self, predicate: impl Fn(usize, &str) -> bool) -> Self {
        let entries = self.entries.iter().enumerate();
        let retained = entries.filter(|(index, (name, _))| predicate(*index, name));
        let entries = retained.map(|(_, (&name, &entry))| (name, entry)).collect();
        Self { package: self.package, entries }
    }

    fn restrict_to(&self, bundles: &BTreeSet<&str>) -> Self {
        self.retain_entries(|_, name| bundles.contains(name))
    }

    /// The index of the selected bundle that is nearest to the head, or else of the head.
    fn find_newest_index(&self, selection: &ChannelSelection<'_>) -> usize {
        self.iter_names().position(|name| selection.bundles.contains(name)).unwrap_or(0)
    }

    /// The bundles that another one is upgraded to, starting at the head.
    fn list_upgrade_targets(&self, selection: &ChannelSelection<'_>) -> Vec<&'a str> {
        let successors: HashSet<_> =
            self.iter_names().filter_map(|name| self.find_successor(name)).collect();
        self.iter_names()
            .filter(|name| successors.contains(name) || selection.entry_points.contains(name))
            .collect()
    }

    /// `start`, the bundle that it replaces, and so on.
    fn list_replaces_chain(&self, start: &'a str) -> Vec<&'a str> {
        let find_replaced = |name: &&'a str| self.entries.get(name)?.replaces.as_deref();
        // The limit ends a cycle.
        std::iter::successors(Some(start), find_replaced).take(self.entries.len()).collect()
    }

    /// The entry nearest to the head that upgrades the bundle `name`.
    fn find_successor(&self, name: &str) -> Option<&'a str> {
        self.iter_successors(name).next()
    }

    /// The entries that upgrade the bundle `name`, starting at the head.
    fn iter_successors(&self, name: &str) -> impl Iterator<Item = &'a str> {
        let version = self.package.find_version(name);
        let newer_entries =
            self.entries.values().take(self.entries.get_index_of(name).unwrap_or(0));
        let successors = newer_entries.filter(move |entry| is_upgrade_of(entry, name, version));
        successors.map(|entry| entry.name.as_str())
    }
}

fn is_upgrade_of(entry: &ChannelEntry, name: &str, version: Option<&Version>) -> bool {
    let range = entry.skip_range.as_ref().and_then(|range| range.parse::<VersionRange>().ok());
    entry.iter_predecessors().any(|predecessor| predecessor == name)
        || range.zip(version).is_some_and(|(range, version)| range.contains(version))
}

/// The entry that no other replaces or skips, which need not have the highest version.
fn find_head(channel: &Channel) -> Result<&ChannelEntry> {
    let upgraded: HashSet<_> =
        channel.entries.iter().flat_map(ChannelEntry::iter_predecessors).collect();
    let heads: Vec<_> =
        channel.entries.iter().filter(|entry| !upgraded.contains(&*entry.name)).collect();
    let [head] = heads[..] else {
        bail!("the channel has {} heads, but OLM needs exactly one", heads.len())
    };
    Ok(head)
}

fn remove_selected_edges(mut entry: ChannelEntry, selected: &BTreeSet<&str>) -> ChannelEntry {
    entry.replaces.take_if(|name| name.is_empty() || selected.contains(name.as_str()));
    if let Some(skips) = &mut entry.skips {
        skips.retain(|name| !selected.contains(name.as_str()));
    }
    entry
}

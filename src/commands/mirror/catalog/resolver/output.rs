//! The objects of the filtered catalog.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::{BundleResolver, SelectedChannels};
use crate::base::yaml;

impl<'a> BundleResolver<'a> {
    /// Calls `write_file` with the path and the objects of each file of the filtered catalog. The
    /// bundles, which may be large, are read one at a time.
    pub(crate) fn for_each_file(
        &self,
        mut write_file: impl FnMut(&str, &mut dyn Iterator<Item = Result<Value>>) -> Result<()>,
    ) -> Result<()> {
        let read_object = |location| self.files.read_object(location);
        for (&name, channels) in &self.selected {
            let bundles: BTreeSet<_> =
                channels.values().flat_map(|selection| &selection.bundles).copied().collect();
            let package = &self.index.packages[name];
            let locations = bundles.iter().map(|&bundle| &package.bundles[bundle].location);
            let metadata = self.collect_package_metadata(name, channels, &bundles)?;
            let mut objects = metadata.into_iter().map(Ok).chain(locations.map(read_object));
            write_file(&format!("{name}/catalog.json"), &mut objects)?;
        }
        if self.index.other_objects.is_empty() {
            return Ok(());
        }
        write_file("catalog.json", &mut self.index.other_objects.iter().map(read_object))
    }

    /// The package's objects other than bundles.
    fn collect_package_metadata(
        &self,
        name: &'a str,
        channels: &SelectedChannels<'a>,
        bundles: &BTreeSet<&str>,
    ) -> Result<Vec<Value>> {
        let package = &self.index.packages[name];
        let mut objects = Vec::new();
        for location in &package.other_objects {
            let mut object = self.files.read_object(location)?;
            match yaml::as_text(&object["schema"]) {
                "olm.package" => {
                    object["defaultChannel"] = json!(self.select_default_channel(name, channels));
                }
                "olm.deprecations" => {
                    object["entries"] = filter_deprecations(&object, channels, bundles)
                }
                _ => {}
            }
            objects.push(object);
        }
        for (&channel, selection) in channels {
            let mut object = self.files.read_object(&package.channels[channel].location)?;
            if !selection.is_complete {
                object["entries"] =
                    json!(self.build_graph(name, channel)?.filter_entries(selection));
            }
            objects.push(object);
        }
        Ok(objects)
    }

    /// The requested default, or else the original one, or else the first selected channel. A
    /// Subscription without a channel follows the default, so its package keeps the original one.
    fn select_default_channel(
        &self,
        package: &str,
        channels: &SelectedChannels<'a>,
    ) -> Option<&'a str> {
        let mut subscriptions = self.request.subscriptions.iter();
        let is_followed =
            subscriptions.any(|entry| entry.package == package && entry.channel.is_none());
        let mut entries = self.request.filter.iter().flat_map(|filter| &filter.packages);
        let entry = entries.find(|entry| entry.name == package && !is_followed);
        let requested = entry.and_then(|entry| entry.default_channel.as_deref());
        let original = &self.index.packages[package].default_channel;
        let best = channels.iter().min_by_key(|&(&name, selection)| {
            (Some(name) != requested, selection.is_historical, name != original)
        });
        best.map(|(&name, _)| name)
    }
}

/// opm rejects the deprecation of a channel or bundle that is not in the catalog.
fn filter_deprecations(
    object: &Value,
    channels: &SelectedChannels<'_>,
    bundles: &BTreeSet<&str>,
) -> Value {
    let entries = yaml::as_list(&object["entries"]).iter().filter(|entry| {
        let name = yaml::as_text(&entry["reference"]["name"]);
        match yaml::as_text(&entry["reference"]["schema"]) {
            "olm.channel" => channels.contains_key(name),
            "olm.bundle" => bundles.contains(name),
            _ => true,
        }
    });
    entries.cloned().collect()
}

//! Reads a filtered catalog back out of a mirror, and holds it to opm's rules.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::process::Command;

use flate2::read::GzDecoder;
use semver::Version;
use serde_json::{Deserializer, Value};

use super::CATALOG;
use crate::sandbox::{CommandResult, Sandbox};
use crate::servers::RegistryContent;

pub(crate) struct MirroredCatalog {
    pub config: Value,
    /// The image's file system.
    pub files: BTreeMap<String, Vec<u8>>,
    pub objects: Vec<Value>,
}

fn iter_strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

impl MirroredCatalog {
    /// With `$OC_UPI_TEST_OPM`, that opm is asked as well.
    pub(crate) fn read(mirror: &RegistryContent, tag: &str) -> Self {
        Self::read_at_path(mirror, CATALOG, tag)
    }

    /// Of a manifest list, reads the first image.
    pub(crate) fn read_at_path(mirror: &RegistryContent, path: &str, tag: &str) -> Self {
        let repository = format!("ocp/{path}");
        let root = mirror.find_manifest(&repository, tag).unwrap();
        let document: Value = serde_json::from_slice(&root.bytes).unwrap();
        let child = document["manifests"][0]["digest"].as_str();
        let manifest =
            child.map_or(root, |digest| mirror.find_manifest(&repository, digest).unwrap());
        let blob = |digest| mirror.blobs[&(repository.clone(), digest)].as_slice();
        let mut files = BTreeMap::<String, Vec<u8>>::new();
        for layer in &manifest.layers {
            for entry in tar::Archive::new(GzDecoder::new(blob(layer.digest))).entries().unwrap() {
                let mut entry = entry.unwrap();
                let path = entry.path().unwrap().display().to_string();
                if path.contains(".wh.") {
                    files.retain(|kept, _| !kept.starts_with(&path.replace(".wh.", "")));
                } else if entry.header().entry_type().is_file() {
                    entry
                        .read_to_end(files.entry(path).insert_entry(Vec::new()).into_mut())
                        .unwrap();
                }
            }
        }
        let configs = || files.iter().filter(|(path, _)| path.starts_with("configs/"));
        if let Some(opm) = std::env::var_os("OC_UPI_TEST_OPM") {
            let directory = Sandbox::new();
            configs().for_each(|(path, bytes)| directory.write_file(path, bytes));
            CommandResult::from_command(
                Command::new(opm).arg("validate").arg(directory.get_path("configs")),
            )
            .assert_success();
        }
        let objects = configs().flat_map(|(_, bytes)| Deserializer::from_slice(bytes).into_iter());
        let objects = objects.map(Result::unwrap).collect();
        let config = serde_json::from_slice(blob(manifest.config.unwrap().digest)).unwrap();
        let mirrored = Self { config, files, objects };
        mirrored.assert_complete(mirror);
        mirrored
    }

    pub(crate) fn iter_objects(&self, schema: &str) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(move |object| object["schema"] == schema)
    }

    pub(crate) fn list_bundles(&self) -> Vec<&str> {
        self.iter_objects("olm.bundle").map(|bundle| bundle["name"].as_str().unwrap()).collect()
    }

    /// The versions that OLM can install from a channel, from the head down.
    pub(crate) fn list_installable<'a>(&'a self, channel: &'a Value) -> Vec<&'a str> {
        let entries = channel["entries"].as_array().unwrap();
        let named: BTreeMap<_, _> =
            entries.iter().map(|entry| (entry["name"].as_str().unwrap(), entry)).collect();
        let skipped: BTreeSet<_> =
            entries.iter().flat_map(|entry| iter_strings(&entry["skips"])).collect();
        let is_head = |name: &&str| {
            !skipped.contains(name) && entries.iter().all(|entry| entry["replaces"] != *name)
        };
        let mut chain: Vec<_> = named.keys().copied().filter(is_head).collect();
        assert_eq!(chain.len(), 1, "the heads of {channel}");
        while let Some(next) = named[chain.last().unwrap()]["replaces"].as_str()
            && named.contains_key(next)
            && !skipped.contains(next)
        {
            chain.push(next);
        }
        let is_reached = |name: &&str| chain.contains(name) || skipped.contains(name);
        assert!(named.keys().all(is_reached), "stranded in {channel}");
        chain
    }

    /// Asserts that OLM upgrades the installed `bundle` to the head of `channel`: it is installable
    /// itself, or an installable bundle replaces or skips it. Returns the head.
    #[track_caller]
    pub(crate) fn assert_upgradable(&self, bundle: &str, channel: &str) -> &str {
        let (package, version) = bundle.split_once(".v").unwrap();
        let mut channels = self.iter_objects("olm.channel");
        let channel = channels
            .find(|object| object["package"] == package && object["name"] == channel)
            .unwrap();
        let installable = self.list_installable(channel);
        let version: Version = version.parse().unwrap();
        let is_upgrade = |entry: &Value| {
            let range_end = entry["skipRange"].as_str().and_then(|range| range.split_once('<'));
            entry["name"] == bundle
                || entry["replaces"] == bundle
                || iter_strings(&entry["skips"]).any(|name| name == bundle)
                || range_end.is_some_and(|(_, end)| version < end.parse().unwrap())
        };
        let mut upgrades =
            channel["entries"].as_array().unwrap().iter().filter(|entry| is_upgrade(entry));
        let has_path = upgrades.any(|entry| installable.contains(&entry["name"].as_str().unwrap()));
        assert!(has_path, "{bundle} has no upgrade path in {channel}");
        installable[0]
    }

    fn assert_complete(&self, mirror: &RegistryContent) {
        let mut listed = BTreeSet::new();
        for channel in self.iter_objects("olm.channel") {
            self.list_installable(channel);
            listed.extend(
                channel["entries"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|entry| entry["name"].as_str().unwrap()),
            );
        }
        assert_eq!(listed, self.list_bundles().into_iter().collect());
        for package in self.iter_objects("olm.package") {
            let is_default = |entry: &Value| {
                entry["package"] == package["name"] && entry["name"] == package["defaultChannel"]
            };
            assert!(self.iter_objects("olm.channel").any(is_default), "{package}");
        }
        for bundle in self.iter_objects("olm.bundle") {
            for image in [&bundle["image"], &bundle["relatedImages"][0]["image"]] {
                let (name, digest) = image.as_str().unwrap().split_once('@').unwrap();
                let path = name.split_once('/').unwrap().1.split(':').next().unwrap();
                let repository = format!("ocp/{path}");
                assert!(mirror.find_manifest(&repository, digest).is_some(), "{image}");
            }
        }
    }
}

//! A catalog's packages, channels and bundles, with only the fields that dependency resolution needs.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::files::{CatalogFiles, ObjectLocation};
use crate::base::yaml;

#[derive(Default)]
pub(crate) struct CatalogIndex {
    pub packages: BTreeMap<String, Package>,
    /// Objects of other schemas that belong to no package.
    pub other_objects: Vec<ObjectLocation>,
    /// Each bundle of an operator repeats its APIs, so they are interned.
    capabilities: HashSet<Rc<Capability>>,
}

#[derive(Default)]
pub(crate) struct Package {
    pub default_channel: String,
    pub channels: BTreeMap<String, Channel>,
    pub bundles: HashMap<String, OperatorBundle>,
    /// The `olm.package` object, deprecations and objects of other schemas.
    pub other_objects: Vec<ObjectLocation>,
}

pub(crate) struct Channel {
    pub entries: Vec<ChannelEntry>,
    pub location: ObjectLocation,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ChannelEntry {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skips: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_range: Option<String>,
}

pub(crate) struct OperatorBundle {
    /// `None` if it is missing or invalid, in which case no version range includes the bundle.
    pub version: Option<Version>,
    pub image: String,
    pub capabilities: Vec<Rc<Capability>>,
    pub location: ObjectLocation,
}

/// Something that a bundle provides, and that another may require.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Capability {
    Api { group: String, version: String, kind: String },
    Label(String),
}

impl CatalogIndex {
    pub(crate) fn read(files: &CatalogFiles) -> Result<Self> {
        let mut index = Self::default();
        files.for_each_object(|object, location| index.add_object(&object, location))?;
        Ok(index)
    }

    fn add_object(&mut self, object: &Value, location: ObjectLocation) -> Result<()> {
        let schema = object["schema"].as_str().context("an object has no `schema`")?;
        let name = yaml::as_text(&object["name"]);
        let package_name =
            if schema == "olm.package" { name } else { yaml::as_text(&object["package"]) };
        if package_name.is_empty() {
            self.other_objects.push(location);
            return Ok(());
        }
        let package = self.packages.entry(package_name.to_owned()).or_default();
        let is_duplicate = match schema {
            "olm.channel" => {
                let entries = Vec::deserialize(&object["entries"])
                    .with_context(|| format!("parsing channel {name} of {package_name}"))?;
                package.channels.insert(name.to_owned(), Channel { entries, location }).is_some()
            }
            "olm.bundle" => {
                let bundle = OperatorBundle::new(object, location, &mut self.capabilities);
                package.bundles.insert(name.to_owned(), bundle).is_some()
            }
            "olm.package" => {
                package.default_channel = yaml::as_text(&object["defaultChannel"]).to_owned();
                package.other_objects.insert(0, location);
                false
            }
            _ => {
                package.other_objects.push(location);
                false
            }
        };
        ensure!(!is_duplicate, "package {package_name} has two {schema} objects named {name}");
        Ok(())
    }
}

impl Package {
    pub(crate) fn find_version(&self, bundle: &str) -> Option<&Version> {
        self.bundles.get(bundle)?.version.as_ref()
    }
}

impl Channel {
    pub(crate) fn iter_names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.name.as_str())
    }
}

impl ChannelEntry {
    /// The bundles that this one replaces or skips.
    pub(crate) fn iter_predecessors(&self) -> impl Iterator<Item = &str> {
        self.replaces.iter().chain(self.skips.iter().flatten()).map(String::as_str)
    }
}

impl OperatorBundle {
    fn new(
        object: &Value,
        location: ObjectLocation,
        interned: &mut HashSet<Rc<Capability>>,
    ) -> Self {
        let mut version = None;
        let mut capabilities = Vec::new();
        for (property_type, value) in iter_properties(object) {
            if property_type == "olm.package" {
                version = version.or_else(|| yaml::as_text(&value["version"]).parse().ok());
            } else if let Some(capability) = Capability::from_property(property_type, value) {
                let shared =
                    interned.get(&capability).cloned().unwrap_or_else(|| capability.into());
                interned.insert(Rc::clone(&shared));
                capabilities.push(shared);
            }
        }
        let image = yaml::as_text(&object["image"]).to_owned();
        Self { version, image, capabilities, location }
    }
}

impl Capability {
    pub(crate) fn from_property(property_type: &str, value: &Value) -> Option<Self> {
        match property_type {
            "olm.gvk" => Some(Self::from_gvk(value)),
            "olm.label" => Some(Self::Label(yaml::as_text(&value["label"]).to_owned())),
            _ => None,
        }
    }

    pub(crate) fn from_gvk(value: &Value) -> Self {
        let [group, version, kind] =
            ["group", "version", "kind"].map(|key| yaml::as_text(&value[key]).to_owned());
        Self::Api { group, version, kind }
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Api { group, version, kind } => {
                write!(formatter, "the API {group}/{version} {kind}")
            }
            Self::Label(label) => write!(formatter, "the label {label}"),
        }
    }
}

/// A bundle's properties, as type and value.
pub(crate) fn iter_properties(bundle: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let properties = yaml::as_list(&bundle["properties"]).iter();
    properties.map(|property| (yaml::as_text(&property["type"]), &property["value"]))
}

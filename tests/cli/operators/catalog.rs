//! Builds a catalog image as opm does, with a cache, and the images of its operators.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::servers::{Descriptor, RegistryContent, build_layer};

pub(crate) const CATALOG: &str = "catalogs/index";

pub(crate) struct CatalogBuilder<'a> {
    images: &'a mut RegistryContent,
    host: String,
    /// By package. Bundles are added for the channels' entries when it is published.
    pub objects: BTreeMap<String, Vec<Value>>,
    /// Further properties by bundle.
    properties: BTreeMap<String, Vec<Value>>,
    /// Further related images of every bundle.
    pub related: Vec<String>,
    /// Layers above the configs.
    pub layers: Vec<Vec<u8>>,
    pub label: &'static str,
}

pub(crate) fn build_gvk(kind: &str) -> Value {
    json!({"group": "example.com", "version": "v1", "kind": kind})
}

pub(crate) fn build_package_range(package: &str, range: &str) -> Value {
    json!({"packageName": package, "versionRange": range})
}

impl<'a> CatalogBuilder<'a> {
    pub(crate) fn new(images: &'a mut RegistryContent, host: &str) -> Self {
        let label = "operators.operatorframework.io.index.configs.v1";
        Self {
            images,
            host: host.to_owned(),
            objects: BTreeMap::new(),
            properties: BTreeMap::new(),
            related: Vec::new(),
            layers: Vec::new(),
            label,
        }
    }

    /// Adds a channel, whose package's first is its default. Entries are separated by `;`, and each
    /// is a version followed by any of `replaces=V`, `skips=V` and `below=V`, for a skipRange.
    pub(crate) fn add_channel(&mut self, package: &str, name: &str, entries: &str) -> &mut Self {
        let bundle = |version: &str| json!(format!("{package}.v{version}"));
        let entry = |text: &str| {
            let mut tokens = text.split_whitespace();
            let (mut entry, mut skips) =
                (json!({"name": bundle(tokens.next().unwrap())}), Vec::new());
            for (edge, version) in tokens.map(|token| token.split_once('=').unwrap()) {
                match edge {
                    "skips" => skips.push(bundle(version)),
                    "below" => entry["skipRange"] = json!(format!(">=0.0.0 <{version}")),
                    _ => entry[edge] = bundle(version),
                }
            }
            entry["skips"] = json!((!skips.is_empty()).then_some(skips));
            entry
        };
        let entries: Vec<_> = entries.split(';').map(entry).collect();
        let package_object =
            json!({"schema": "olm.package", "name": package, "defaultChannel": name});
        let objects = self.objects.entry(package.to_owned()).or_insert(vec![package_object]);
        objects.push(
            json!({"schema": "olm.channel", "package": package, "name": name, "entries": entries}),
        );
        self
    }

    pub(crate) fn add_property(&mut self, bundle: &str, kind: &str, value: Value) -> &mut Self {
        self.properties
            .entry(bundle.to_owned())
            .or_default()
            .push(json!({"type": kind, "value": value}));
        self
    }

    /// A shop that needs a database by package, which needs storage by API.
    pub(crate) fn add_standard_packages(&mut self) {
        self.add_channel("shop", "stable", "1.0.0; 1.1.0 replaces=1.0.0; 1.1.1; 1.2.0 replaces=1.1.0 skips=1.1.1; 1.3.0 replaces=1.2.0")
            .add_channel("shop", "fast", "1.2.0; 1.3.0 replaces=1.2.0; 2.0.0 replaces=1.3.0 below=2.0.0")
            .add_channel("db", "stable", "1.0.0; 1.5.0 replaces=1.0.0; 1.9.0 replaces=1.5.0; 2.0.0 replaces=1.9.0")
            .add_channel("db", "alpha", "3.0.0-rc.1")
            .add_channel("archive", "stable", "1.0.0; 2.0.0 replaces=1.0.0")
            .add_channel("storage", "stable", "4.20.0-202501; 4.20.0-202502 skips=4.20.0-202501")
            .add_channel("unrelated", "stable", "1.0.0")
            .add_property("shop.v1.3.0", "olm.package.required", build_package_range("db", ">=1.0.0"))
            .add_property("shop.v1.3.0", "olm.maxOpenShiftVersion", json!(4.21))
            .add_property("shop.v1.2.0", "olm.package.required", build_package_range("db", ">=1.0.0 <1.9.0"))
            .add_property("db.v2.0.0", "olm.gvk.required", build_gvk("Volume"))
            .add_property("archive.v1.0.0", "olm.gvk", build_gvk("Volume"))
            .add_property("storage.v4.20.0-202502", "olm.gvk", build_gvk("Volume"))
            .add_property("storage.v4.20.0-202502", "olm.package.required", build_package_range("db", ">=1.0.0"));
    }

    /// Tags it `v4.20`, as a list. Packages are written as JSON and as YAML in turn.
    pub(crate) fn publish_image(mut self) {
        let mut files =
            vec![("tmp/cache/digest".to_owned(), "of the unfiltered configs".to_owned())];
        for (number, (package, mut objects)) in
            std::mem::take(&mut self.objects).into_iter().enumerate()
        {
            let channels = objects.iter().filter(|object| object["schema"] == "olm.channel");
            let entries = channels.flat_map(|channel| channel["entries"].as_array().unwrap());
            let names: BTreeSet<_> =
                entries.map(|entry| entry["name"].as_str().unwrap().to_owned()).collect();
            objects.extend(names.iter().map(|name| self.build_bundle(&package, name)));
            let (extension, write): (_, fn(&Value) -> String) = match number % 2 {
                0 => ("json", |object| format!("{object:#}\n")),
                _ => ("yaml", |object| {
                    format!("# Next\n---\n---\n{}", crate::support::yaml::to_string(object))
                }),
            };
            files.push((
                format!("configs/{package}/catalog.{extension}"),
                objects.iter().map(write).collect(),
            ));
        }
        let files: Vec<_> =
            files.iter().map(|(path, text)| (path.as_str(), text.as_bytes())).collect();
        let layers =
            [vec![build_layer(&[("bin/opm", b"opm")]), build_layer(&files)], self.layers].concat();
        let image =
            self.images.add_image(CATALOG, "amd64", json!({self.label: "/configs"}), &layers);

        let manifest = self.images.find_manifest(CATALOG, &image.to_string()).unwrap();
        let plain = manifest.config.unwrap();
        let mut config: Value =
            serde_json::from_slice(&self.images.blobs[&(CATALOG.into(), plain.digest)]).unwrap();
        config["config"]["Entrypoint"] = json!(["/bin/opm"]);
        config["config"]["Cmd"] = json!(["serve", "/configs", "--cache-dir=/tmp/cache"]);
        config["history"] = layers.iter().map(|_| json!({"created_by": "COPY"})).collect();
        let described = Descriptor::from_bytes(&plain.media_type, config.to_string().as_bytes());
        self.images.blobs.insert((CATALOG.into(), described.digest), config.to_string().into());
        let mut manifest: Value = serde_json::from_slice(&manifest.bytes).unwrap();
        manifest["config"] = json!(described);
        let image = self.images.add_manifest(CATALOG, manifest.to_string().into());
        let other = self.images.add_image(CATALOG, "s390x", json!({}), &[]);
        let list = self.images.add_list(CATALOG, &[("s390x", other), ("amd64", image)]);
        self.images.add_tag(CATALOG, "v4.20", list);
    }

    fn build_bundle(&mut self, package: &str, name: &str) -> Value {
        let [image, operand] = ["bundle", "operand"].map(|kind| {
            let repository = format!("{package}/{kind}");
            let digest = self.images.add_image(
                &repository,
                "amd64",
                json!({"of": name}),
                &[build_layer(&[(kind, b"")])],
            );
            (format!("{}/{repository}", self.host), digest)
        });
        let (_, version) = name.split_once(".v").unwrap();
        let package_object =
            json!({"type": "olm.package", "value": {"packageName": package, "version": version}});
        let properties =
            [vec![package_object], self.properties.remove(name).unwrap_or_default()].concat();
        let related =
            [vec![format!("{}:{version}@{}", operand.0, operand.1)], self.related.clone()].concat();
        let related: Vec<_> =
            related.iter().map(|image| json!({"name": "", "image": image})).collect();
        json!({
            "schema": "olm.bundle", "package": package, "name": name, "properties": properties,
            "image": format!("{}@{}", image.0, image.1), "relatedImages": related,
        })
    }
}

//! The add-ons of cluster.yaml: extra manifests, patches, node configuration and operators.

mod catalog;
mod operator;

use std::path::{Path, PathBuf};

pub(crate) use catalog::{
    OperatorCatalog, is_default_catalog, list_catalogs, list_catalogs_to_mirror,
    list_default_catalogs, resolve_catalog_image,
};
pub(crate) use operator::{GLOBAL_OPERATORS_NAMESPACE, Operator};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::TextInput;
use super::schema::format;
use crate::base::diagnostics::rules;

rules! {
    NODE_FILE = "node-file": "A file or unit under `machineConfigs:` cannot be read, or its mode is not octal.";
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct ContentSpec {
    /// Extra manifests: YAML and JSON files, Jinja templates (`.j2`), Butane files (`.bu`),
    /// directories of those, and Kustomize directories.
    pub manifests: Vec<Manifests>,
    /// Variables for every template. `{file: PATH}` or `{env: NAME}` is a secret, and
    /// `{literal: {env: VALUE}}` a plain mapping.
    pub variables: Map<String, Value>,
    /// Changes to the generated manifests.
    pub patches: Vec<Patch>,
    /// Files, systemd units and kernel arguments for the nodes.
    pub machine_configs: Vec<MachineConfig>,
    /// Operators to subscribe to.
    pub operators: Vec<Operator>,
    /// The `cluster-resources` directory that oc-mirror wrote. Its catalogs and mirror sets are used
    /// in place of generated ones.
    #[schemars(with = "Option<format::Path>")]
    pub oc_mirror_resources: Option<PathBuf>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Manifests {
    Path(#[schemars(with = "format::Path")] PathBuf),
    Detailed(ManifestOptions),
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ManifestOptions {
    /// A file or directory, relative to cluster.yaml.
    #[schemars(with = "format::Path")]
    pub path: PathBuf,
    /// Variables for these templates, over the top-level ones. With them, files are templates
    /// even without `.j2`.
    pub variables: Option<Map<String, Value>>,
    /// `true` sends every object to `post-install/`, and `false` none. Default: those that must
    /// wait for an operator.
    pub post_install: Option<bool>,
    /// The namespace of objects that need one and specify none.
    #[schemars(with = "Option<format::Name>")]
    pub namespace: Option<String>,
    /// Further arguments for `kustomize build`, such as `--enable-helm`.
    #[serde(default)]
    pub kustomize_arguments: Vec<String>,
}

impl Manifests {
    pub(crate) fn path(&self) -> &Path {
        match self {
            Self::Path(path) | Self::Detailed(ManifestOptions { path, .. }) => path,
        }
    }

    pub(crate) fn options(&self) -> Option<&ManifestOptions> {
        match self {
            Self::Path(_) => None,
            Self::Detailed(options) => Some(options),
        }
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct Patch {
    /// The file to change, such as `cluster-ingress-02-config.yml`.
    pub file: Option<String>,
    /// In place of `file`, the kind of the objects to change, such as `Ingress`.
    pub kind: Option<String>,
    /// With `kind`, the object's name. Default: every object of that kind.
    pub name: Option<String>,
    /// With `kind`, the object's namespace.
    pub namespace: Option<String>,
    /// A JSON merge patch: mappings merge, lists replace and `null` removes.
    #[expect(dead_code, reason = "defines the schema; the value is read from the document")]
    pub merge: Map<String, Value>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MachineConfig {
    /// The last part of each MachineConfig's name, `99-ROLE-NAME`.
    #[schemars(with = "format::Name")]
    pub name: String,
    /// The machine config pools to configure. Default: `master` and `worker`.
    #[serde(default)]
    #[schemars(with = "Vec<format::Name>")]
    pub roles: Vec<String>,
    /// Files to write.
    #[serde(default)]
    pub files: Vec<NodeFile>,
    /// systemd units to add or change.
    #[serde(default)]
    pub units: Vec<NodeUnit>,
    /// Kernel arguments to add.
    #[serde(default)]
    pub kernel_arguments: Vec<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeFile {
    /// Where the file goes on the node, such as `/etc/motd`.
    pub path: String,
    /// The file's contents, which reach the node byte for byte.
    pub contents: TextInput,
    /// Its permissions in octal, with the leading zero. Default: `0600` for `{file:}` and `{env:}`
    /// contents other than certificates and public keys, and otherwise `0644`.
    pub mode: Option<String>,
    /// Convert the contents to UTF-8 with LF line endings and no byte order mark.
    #[serde(default)]
    pub normalize_text: bool,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct NodeUnit {
    /// The unit's name with its type, such as `tune.service`.
    pub name: String,
    /// The unit file. Leave it out for a unit that the node already has.
    pub contents: Option<TextInput>,
    /// Whether it starts at boot. Default: `true` if `contents` has an `[Install]` section.
    pub enabled: Option<bool>,
    /// Keep the unit from ever starting.
    #[serde(default)]
    pub mask: bool,
    /// Files that override parts of the unit.
    #[serde(default)]
    pub dropins: Vec<Dropin>,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct Dropin {
    /// The file's name, such as `10-limits.conf`.
    pub name: String,
    /// The drop-in's contents.
    pub contents: TextInput,
}

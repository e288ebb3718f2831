//! Add-ons: the objects that cluster.yaml adds to the installer's manifests.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::object::KubernetesObject;
use crate::base::file_set::FileSet;

/// What the add-ons of a cluster file are rendered from. `store::manifest_loader` reads it.
#[derive(Clone, Default)]
pub(crate) struct AddonInputs {
    /// The objects of `manifests:`, after templates, Kustomize and Butane.
    pub manifests: Vec<Addon>,
    /// The objects of `ocMirrorResources:`.
    pub oc_mirror_resources: Vec<KubernetesObject>,
    /// The `{file:}` and `{env:}` contents under `machineConfigs:`, by the path of their field.
    pub node_contents: BTreeMap<String, NodeContents>,
}

#[derive(Clone)]
pub(crate) struct NodeContents {
    pub bytes: Arc<[u8]>,
    /// False for certificates and public keys.
    pub is_secret: bool,
}

/// When an object is created.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// By the bootstrap node.
    Bootstrap,
    /// By the user, from `post-install/`.
    PostInstall,
}

#[derive(Clone)]
pub(crate) struct Addon {
    pub object: KubernetesObject,
    /// `None` until the user or the renderer has assigned one.
    pub phase: Option<Phase>,

    /// For a generated MachineConfig, the cluster.yaml value that it came from, with a digest in
    /// place of each `{file:}` and `{env:}`. Equal values mean that the user changed nothing.
    pub source_value: Option<Value>,
}

impl Addon {
    pub(crate) fn new(object: KubernetesObject) -> Self {
        Self { object, phase: None, source_value: None }
    }

    pub(crate) fn is_post_install(&self) -> bool {
        self.phase == Some(Phase::PostInstall)
    }
}

/// The defaults that add-ons are rendered with.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum AddonDefaults {
    #[default]
    Current,
    /// For a directory that oc-upi 0.1 sealed, whose nodes already have that version's output:
    /// mode 0644 for `{file:}`, normalized text files, and `{env:}` without its final newline.
    Version0_1,
}

#[derive(Clone, Default)]
pub(crate) struct RenderedAddons {
    /// Each add-on with its path in `files`.
    pub addons: Vec<(String, Addon)>,
    /// `openshift/99_extra-*` and `post-install/`.
    pub files: FileSet,
}

impl RenderedAddons {
    pub(crate) fn list_objects(&self, phase: Phase) -> Vec<&KubernetesObject> {
        let addons = self.addons.iter().filter(|(_, addon)| addon.phase == Some(phase));
        addons.map(|(_, addon)| &addon.object).collect()
    }
}

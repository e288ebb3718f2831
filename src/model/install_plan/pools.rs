//! What the user's MachineConfigs require of the install of each role's nodes.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;
use url::Url;

use crate::base::file_set::{FileSet, is_manifest};
use crate::base::paths;
use crate::base::yaml::{SourceFile, as_list, as_text};
use crate::model::bootstrap_ign::BootstrapIgn;
use crate::model::cluster::Role;
use crate::model::ignition::machine_config::{ROLE_LABEL, get_role};

/// The prefixes of the kernel arguments that make dracut wait for the network.
const NETWORK_ARGUMENT_PREFIXES: [&str; 3] = ["rd.neednet=1", "netroot=", "rd.iscsi.initiator="];

pub(crate) fn is_network_request(kernel_argument: &str) -> bool {
    kernel_argument == "rd.neednet"
        || NETWORK_ARGUMENT_PREFIXES.iter().any(|prefix| kernel_argument.starts_with(prefix))
}

#[derive(Default)]
pub(crate) struct PoolRequirements {
    /// The initramfs needs the network at every boot.
    pub needs_network: bool,
    /// The root file system moves to another device, such as a LUKS volume.
    pub recreates_root: bool,
    pub tang_urls: BTreeSet<Url>,
}

impl PoolRequirements {
    /// Adds the requirements of a MachineConfig's `spec`.
    pub(crate) fn add_machine_config(&mut self, spec: &Value) {
        let storage = &spec["config"]["storage"];
        for clevis in as_list(&storage["luks"]).iter().map(|volume| &volume["clevis"]) {
            let servers = as_list(&clevis["tang"]);
            self.needs_network |= !servers.is_empty() || clevis["custom"]["needsNetwork"] == true;
            self.tang_urls
                .extend(servers.iter().filter_map(|server| as_text(&server["url"]).parse().ok()));
        }
        let entries = as_list(&spec["kernelArguments"]).iter();
        let mut arguments = entries.flat_map(|entry| as_text(entry).split_whitespace());
        self.needs_network |= arguments.any(is_network_request);
        self.recreates_root |=
            as_list(&storage["filesystems"]).iter().any(|filesystem| filesystem["label"] == "root");
    }
}

/// A node joins a custom pool only after its install, so only the built-in roles matter.
#[derive(Default)]
pub(crate) struct RequirementsByPool(HashMap<String, PoolRequirements>);

impl RequirementsByPool {
    /// Reads the manifests among `files`, and those that the user added to `bootstrap` by running
    /// the installer.
    pub(crate) fn from_manifests(files: &FileSet, bootstrap: Option<&BootstrapIgn>) -> Self {
        let mut pools = Self::default();
        for (path, file) in files.iter() {
            let is_current_copy = |path: &str| is_manifest(path) && !files.contains(path);
            if is_manifest(path) || path.strip_prefix(paths::RENDERED).is_some_and(is_current_copy)
            {
                pools.add_manifest(path, &file.bytes);
            }
        }
        if let Some(bootstrap) = bootstrap {
            for path in bootstrap.asset_paths().filter(|path| is_manifest(path)) {
                if !files.contains(&paths::to_rendered_path(path)) {
                    pools.add_manifest(path, &bootstrap.read_asset(path).unwrap_or_default());
                }
            }
        }
        pools
    }

    /// The lint reports a file that cannot be parsed.
    fn add_manifest(&mut self, path: &str, bytes: &[u8]) {
        let text = str::from_utf8(bytes).unwrap_or_default();
        // Parsing every manifest would slow down each build.
        if !text.contains(ROLE_LABEL)
            || !["filesystems", "luks", "rd.", "netroot"].iter().any(|key| text.contains(key))
        {
            return;
        }
        let documents = SourceFile::new(path, text.to_owned()).parse_documents_with_spans();
        for object in documents.iter().flatten().map(|document| &document.value) {
            if object["kind"] == "MachineConfig" {
                let role = get_role(object);
                self.0.entry(role.to_owned()).or_default().add_machine_config(&object["spec"]);
            }
        }
    }

    pub(crate) fn get_requirements(&self, role: Role) -> Option<&PoolRequirements> {
        self.0.get(role.name())
    }

    pub(crate) fn list_tang_urls(&self) -> BTreeSet<&str> {
        self.0.values().flat_map(|pool| &pool.tang_urls).map(Url::as_str).collect()
    }
}

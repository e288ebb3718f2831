//! Reads which resources Terraform manages from `infra/`. The state is never written.

use std::collections::BTreeMap;
use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

const STATE_FILE: &str = "terraform.tfstate";

/// What the state files of all workspaces show.
#[derive(Default)]
pub(crate) struct TerraformState {
    /// The addresses of the managed resource instances, such as `aws_instance.node["master-0"]`.
    pub resource_addresses: Vec<String>,
    /// A remote backend or an unreadable state file may contain further resources.
    pub is_incomplete: bool,
    /// The module's output of that name: the private address of each cloud node, by node name.
    pub node_addresses: BTreeMap<String, IpAddr>,
}

#[derive(Deserialize)]
struct StateFile {
    #[serde(default)]
    resources: Vec<Resource>,
    #[serde(default)]
    outputs: Value,
    /// Only in `.terraform/terraform.tfstate`, which records the configured backend.
    backend: Option<Value>,
    /// OpenTofu encrypts the whole state into this field.
    encrypted_data: Option<String>,
}

#[derive(Deserialize)]
struct Resource {
    #[serde(default)]
    mode: String,
    #[serde(default, rename = "type")]
    resource_type: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    instances: Vec<ResourceInstance>,
}

#[derive(Deserialize)]
struct ResourceInstance {
    index_key: Option<Value>,
}

impl TerraformState {
    pub(crate) fn read(install_directory: &Path) -> Self {
        let mut state = Self::default();
        for path in list_state_files(&install_directory.join("infra")) {
            match fs::read(path) {
                // Terraform creates an empty file when it locks a new state.
                Ok(bytes) if bytes.trim_ascii().is_empty() => {}
                Ok(bytes) => match serde_json::from_slice(&bytes) {
                    Ok(file) => state.add_state_file(file),
                    Err(_) => state.is_incomplete = true,
                },
                Err(_) => state.is_incomplete = true,
            }
        }
        state
    }

    pub(crate) fn may_have_resources(&self) -> bool {
        self.is_incomplete || !self.resource_addresses.is_empty()
    }

    fn add_state_file(&mut self, file: StateFile) {
        self.is_incomplete |= file.backend.is_some() || file.encrypted_data.is_some();
        let addresses = BTreeMap::deserialize(&file.outputs["node_addresses"]["value"]);
        self.node_addresses.append(&mut addresses.unwrap_or_default());
        for resource in file.resources.iter().filter(|resource| resource.mode != "data") {
            let address = format!("{}.{}", resource.resource_type, resource.name);
            for instance in &resource.instances {
                self.resource_addresses.push(match &instance.index_key {
                    Some(key) => format!("{address}[{key}]"),
                    None => address.clone(),
                });
            }
        }
    }
}

fn list_state_files(module_directory: &Path) -> Vec<PathBuf> {
    let workspaces = fs::read_dir(module_directory.join("terraform.tfstate.d")).into_iter();
    let mut directories = vec![module_directory.to_owned(), module_directory.join(".terraform")];
    directories.extend(workspaces.flatten().flatten().map(|entry| entry.path()));
    let state_files = directories.into_iter().map(|directory| directory.join(STATE_FILE));
    state_files.filter(|path| path.exists()).collect()
}

/// The user's `*.auto.tfvars` file that removes the bootstrap node, if there is one.
pub(crate) fn find_bootstrap_override(install_directory: &Path) -> Option<PathBuf> {
    let entries = fs::read_dir(install_directory.join("infra")).ok()?;
    let mut paths = entries.flatten().map(|entry| entry.path());
    paths.find(|path| {
        path.to_string_lossy().ends_with(".auto.tfvars")
            && fs::read_to_string(path).is_ok_and(|text| {
                text.lines()
                    .any(|line| line.replace([' ', '\t'], "").starts_with("bootstrap=false"))
            })
    })
}

//! Renders MachineConfigs from `machineConfigs:` and `network.ntp`.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::manifest::create_addon;
use crate::base::diagnostics::Report;
use crate::base::template::template;
use crate::base::text_file::read_text_stream;
use crate::base::yaml::{Field, remove_nulls};
use crate::model::cluster::content::{MachineConfig, NODE_FILE, NodeFile, NodeUnit};
use crate::model::cluster::{Cluster, SecretSource, TextInput};
use crate::model::ignition::config::IgnitionConfig;
use crate::model::ignition::machine_config::build_machine_config;
use crate::model::install_plan::node_files::{PUBLIC_FILE_MODE, ResolvedFile, normalize_text};
use crate::model::kubernetes::addons::{Addon, AddonDefaults, NodeContents};

const DEFAULT_ROLES: [&str; 2] = ["master", "worker"];

pub(super) fn render_machine_configs(
    cluster: &Cluster,
    node_contents: &BTreeMap<String, NodeContents>,
    defaults: AddonDefaults,
    report: &mut Report,
) -> Vec<Addon> {
    let mut addons = render_chrony_configs(cluster, report);
    let configs = &cluster.spec.content.machine_configs;
    for (config, field) in configs.iter().zip(cluster.get_field("machineConfigs").iter_items()) {
        let mut builder =
            SpecBuilder { node_contents, defaults, report, content_digests: Vec::new() };
        let spec = builder.build_spec(cluster, config, &field);
        let source_value = json!({"entry": field.value, "contents": builder.content_digests});
        for role in list_roles(config) {
            let mut addon = create_role_addon(cluster, &field, role, &config.name, &spec);

            addon.source_value = Some(source_value.clone());
            for (path, key) in [
                ("metadata", "name"),
                ("metadata.labels", "roles"),
                ("spec.config.storage.files", "files"),
                ("spec.config.systemd.units", "units"),
                ("spec.kernelArguments", "kernelArguments"),
            ] {
                addon.object.document.record_origin(path, field.path.with_key(key));
            }
            addons.push(addon);
        }
    }
    addons
}

fn list_roles(config: &MachineConfig) -> Vec<&str> {
    if config.roles.is_empty() {
        return DEFAULT_ROLES.to_vec();
    }
    config.roles.iter().map(String::as_str).collect()
}

fn create_role_addon(
    cluster: &Cluster,
    field: &Field,
    role: &str,
    name_suffix: &str,
    spec: &Value,
) -> Addon {
    let value = build_machine_config(role, &format!("99-{role}-{name_suffix}"), spec.clone());
    create_addon(cluster, field, remove_nulls(value))
}

fn render_chrony_configs(cluster: &Cluster, report: &mut Report) -> Vec<Addon> {
    let servers = &cluster.spec.network.ntp;
    if servers.is_empty() {
        return Vec::new();
    }
    let field = cluster.get_field("network.ntp");
    let text = template!("addons/chrony.conf.j2").render(json!({"servers": servers}));
    let text = text.unwrap_or_else(|error| {
        report.add_error(&NODE_FILE, &field, format!("{error:#}"), "check the NTP servers");
        String::new()
    });
    let mut config = IgnitionConfig::new(&cluster.spec.release);
    config.add_file("/etc/chrony.conf", PUBLIC_FILE_MODE, text);
    let spec = json!({"config": config.into_value()});
    let addons = DEFAULT_ROLES.iter().map(|role| Addon {
        source_value: Some(json!(servers)),
        ..create_role_addon(cluster, &field, role, "chrony", &spec)
    });
    addons.collect()
}

/// Builds the `spec` for one entry of `machineConfigs:`.
struct SpecBuilder<'a> {
    node_contents: &'a BTreeMap<String, NodeContents>,
    defaults: AddonDefaults,
    report: &'a mut Report,

    content_digests: Vec<String>,
}

impl SpecBuilder<'_> {
    fn build_spec(&mut self, cluster: &Cluster, config: &MachineConfig, field: &Field) -> Value {
        let mut ignition = IgnitionConfig::new(&cluster.spec.release);
        for (file, field) in config.files.iter().zip(field.get_child("files").iter_items()) {
            let file = self.resolve_file(file, &field);
            ignition.add_file(&file.path, file.mode, file.contents);
        }
        for (unit, field) in config.units.iter().zip(field.get_child("units").iter_items()) {
            ignition.add_unit(self.build_unit(unit, &field));
        }
        let arguments = Some(&config.kernel_arguments).filter(|arguments| !arguments.is_empty());
        json!({"config": ignition.into_value(), "kernelArguments": arguments})
    }

    fn resolve_file(&mut self, file: &NodeFile, field: &Field) -> ResolvedFile {
        let contents_field = field.get_child("contents");
        let is_secret = match self.defaults {
            AddonDefaults::Current => (self.node_contents.get(&contents_field.path.to_string()))
                .is_some_and(|contents| contents.is_secret),
            AddonDefaults::Version0_1 => is_from_environment(&file.contents),
        };
        let bytes = self.get_bytes(&file.contents, &contents_field);
        ResolvedFile::new(file, field, bytes, is_secret, self.report)
    }

    fn build_unit(&mut self, unit: &NodeUnit, field: &Field) -> Value {
        let contents = unit.contents.as_ref().map(|input| self.get_unit_text(input, field));
        let mut dropins = Vec::new();
        for (dropin, field) in unit.dropins.iter().zip(field.get_child("dropins").iter_items()) {
            let contents = self.get_unit_text(&dropin.contents, &field);
            dropins.push(json!({"name": dropin.name, "contents": contents}));
        }
        let has_install_section =
            contents.iter().flat_map(|text| text.lines()).any(|line| line.trim() == "[Install]");
        remove_nulls(json!({
            "name": unit.name,
            "enabled": unit.enabled.or((has_install_section && !unit.mask).then_some(true)),
            "mask": unit.mask.then_some(true),
            "contents": contents,
            "dropins": Some(dropins).filter(|dropins| !dropins.is_empty()),
        }))
    }

    /// Ignition stores a unit as a string, and its parser rejects continuation lines with CRLF.
    fn get_unit_text(&mut self, input: &TextInput, unit_field: &Field) -> String {
        if let TextInput::Inline(text) = input {
            return text.clone();
        }
        let field = unit_field.get_child("contents");
        let bytes = self.get_bytes(input, &field);
        normalize_text(&bytes, &field, self.report)
    }

    /// Empty for a source that could not be read, which the loader has reported.
    fn get_bytes(&mut self, input: &TextInput, field: &Field) -> Vec<u8> {
        if let TextInput::Inline(text) = input {
            return text.clone().into_bytes();
        }
        let Some(contents) = self.node_contents.get(&field.path.to_string()) else {
            return Vec::new();
        };

        self.content_digests.push(hex::encode(Sha256::digest(&contents.bytes)));
        match self.defaults {
            AddonDefaults::Current => contents.bytes.to_vec(),
            AddonDefaults::Version0_1 => convert_as_version_0_1(input, &contents.bytes),
        }
    }
}

fn is_from_environment(input: &TextInput) -> bool {
    matches!(input, TextInput::External(SecretSource::Env(_)))
}

/// Version 0.1 trimmed a variable's final newlines, and normalized every file that was text.
fn convert_as_version_0_1(input: &TextInput, bytes: &[u8]) -> Vec<u8> {
    if is_from_environment(input) {
        return String::from_utf8_lossy(bytes).trim_end_matches(['\r', '\n']).into();
    }
    read_text_stream(bytes).map_or_else(|_| bytes.to_vec(), String::into_bytes)
}

//! The commented cluster file that a new user starts from.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::lab::LabLayout;
use super::settings::BasicSettings;
use super::{GeneratedFiles, InitDestination, SCHEMA_FILE_NAME};
use crate::base::environment::Environment;
use crate::base::file_set::{FileMode, FileSet};
use crate::base::template::template;
use crate::base::yaml;
use crate::model::cluster::Platform;

pub(crate) struct StarterOptions {
    pub platform: Platform,
    pub settings: BasicSettings,
    pub machines: StarterMachines,
}

pub(crate) enum StarterMachines {
    OnPremises(Box<LabLayout>),
    Cloud { worker_count: u16 },
}

pub(super) fn render_starter(
    StarterOptions { platform, settings, machines }: &StarterOptions,
    destination: &InitDestination,
    environment: &Environment,
) -> Result<GeneratedFiles> {
    ensure!(
        !(settings.release.is_okd() && *platform == Platform::Aro),
        "platform aro does not offer OKD release {}; choose another --platform or --release",
        settings.release
    );
    let paths = settings.resolve_input_paths(destination, environment)?;
    let (lab, worker_count) = match machines {
        StarterMachines::OnPremises(layout) => (describe_layout(layout), None),
        StarterMachines::Cloud { worker_count } => (Value::Null, Some(worker_count)),
    };
    let text = template!("init/cluster.yaml.j2").render(json!({
        "schema": SCHEMA_FILE_NAME,
        "platform": platform,
        "release": settings.release,
        "is_okd": settings.release.is_okd(),
        "name": format_yaml_scalar(&settings.name),
        "base_domain": format_yaml_scalar(&settings.base_domain),
        "pull_secret": paths.pull_secret.as_deref().map(quote_flow_scalar),
        "ssh_key": paths.ssh_key.as_deref().map(quote_flow_scalar),
        "lab": lab,
        "worker_count": worker_count,
    }))?;
    let mut files = FileSet::default();
    files.add(&destination.name, FileMode::Public, text);
    let mut next_steps = paths.list_missing_inputs(destination, *platform);
    if *platform != Platform::BareMetal {
        next_steps.push(format!("replace the example values under `{}`", platform.name()));
    }
    Ok(GeneratedFiles { files, omitted_fields: Vec::new(), next_steps })
}

fn describe_layout(layout: &LabLayout) -> Value {
    let settings = [("disk", &layout.disk), ("interface", &layout.interface)].into_iter();
    let node_defaults: Vec<_> = settings
        .filter_map(|(key, value)| Some(format!("{key}: {}", format_yaml_scalar(value.as_ref()?))))
        .collect();
    json!({"network": layout.network, "nodes": layout.nodes, "node_defaults": node_defaults.join(", ")})
}

fn format_yaml_scalar(text: &str) -> String {
    yaml::to_string(&json!(text)).trim_end().to_owned()
}

/// Inside braces YAML has more special characters, so the text is always quoted.
fn quote_flow_scalar(text: &str) -> String {
    json!(text).to_string()
}

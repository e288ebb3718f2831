//! Turns the files of other installers into one cluster file, and lists what it can't carry over.

mod difference;
mod draft;
mod helper_node;
mod hosts;
mod install_config;
mod native_fields;
mod nmstate;
mod secrets;
mod sources;
mod tracker;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use time::OffsetDateTime;

use self::draft::ClusterDraft;
use self::secrets::ExtractedFiles;
pub(crate) use self::sources::ImportSources;
pub(crate) use self::tracker::OmittedField;
use super::settings::{BasicSettings, to_cluster_relative_path};
use super::{GeneratedFiles, InitDestination, SCHEMA_FILE_NAME};
use crate::base::environment::Environment;
use crate::base::file_set::FileMode;
use crate::base::template::template;
use crate::base::yaml;
use crate::model::cluster::Platform;
use crate::model::release::Release;

/// Where the cluster's name, domain and credentials come from.
pub(crate) enum ImportBase {
    /// The install-config among the sources, which doesn't specify its release.
    InstallConfig(Release),
    Settings(BasicSettings),
}

pub(super) fn import_sources(
    sources: &ImportSources,
    base: &ImportBase,
    destination: &InitDestination,
    environment: &Environment,
    now: OffsetDateTime,
) -> Result<GeneratedFiles> {
    let mut draft = ClusterDraft::new(ExtractedFiles::new(destination));
    match base {
        ImportBase::InstallConfig(release) => {
            install_config::import_install_config(
                sources.require_install_config()?,
                release,
                now,
                &mut draft,
            )?;
        }
        ImportBase::Settings(settings) => {
            apply_settings(settings, destination, environment, &mut draft)?
        }
    }
    if sources.agent_config.is_some() || sources.helper_node_vars.is_some() {
        ensure!(
            draft.platform.is_on_premises(),
            "the install-config is for platform {}, which has no hosts to import; pass only that file",
            draft.platform.name()
        );
    }
    let bare_metal =
        sources.install_config.as_ref().map(|config| config.get_field("platform.baremetal"));
    let bare_metal = bare_metal.filter(|section| section.is_set());
    let agent_config = sources.agent_config.as_ref().map(|document| document.root_field());
    let helper_node_vars = sources.helper_node_vars.as_ref().map(|document| document.root_field());
    if let Some(vars) = &helper_node_vars {
        helper_node::import_vars(vars, &mut draft);
    } else {
        hosts::import_hosts(agent_config.as_ref(), bare_metal.as_ref(), &mut draft);
    }
    if let Some(path) = &sources.image_set_path {
        draft.cluster["mirror"]["imageSet"] =
            to_cluster_relative_path(path, &destination.directory)?.into();
        draft.add_step("set `mirror.registry` to the registry that the image set is copied to");
    }
    let roots = [bare_metal, agent_config, helper_node_vars].into_iter().flatten();
    let omitted_fields = roots.flat_map(|root| draft.tracker.list_omitted_fields(&root)).collect();
    render_files(draft, omitted_fields, destination)
}

fn apply_settings(
    settings: &BasicSettings,
    destination: &InitDestination,
    environment: &Environment,
    draft: &mut ClusterDraft,
) -> Result<()> {
    let paths = settings.resolve_input_paths(destination, environment)?;
    let to_source = |path: &Option<String>| path.as_ref().map(|path| json!({"file": path}));
    draft.cluster = yaml::remove_nulls(json!({
        "apiVersion": "oc-upi/v1",
        "name": settings.name,
        "baseDomain": settings.base_domain,
        "release": settings.release,
        "platform": Platform::BareMetal,
        "pullSecret": to_source(&paths.pull_secret),
        "sshKey": to_source(&paths.ssh_key),
    }));
    draft.next_steps.extend(paths.list_missing_inputs(destination, Platform::BareMetal));
    Ok(())
}

fn render_files(
    mut draft: ClusterDraft,
    omitted_fields: Vec<OmittedField>,
    destination: &InitDestination,
) -> Result<GeneratedFiles> {
    let (cluster, overrides) = (&mut draft.cluster, &draft.overrides);
    // The nodes come last, followed by the commented-out bootstrap node.
    let nodes = cluster.as_object_mut().and_then(|keys| keys.shift_remove("nodes"));
    let format_section = |key: &str, value: &Value| yaml::to_string(&json!({key: value}));
    let has_overrides = overrides.as_object().is_some_and(|entries| !entries.is_empty());
    let text = template!("init/imported.yaml.j2").render(json!({
        "schema": SCHEMA_FILE_NAME,
        "platform": draft.platform,
        "native_fields": yaml::to_string(cluster),
        "nodes": nodes.as_ref().map(|nodes| format_section("nodes", nodes)),
        "has_hosts": draft.has_hosts,
        "lacks_bootstrap_node": draft.lacks_bootstrap_node,
        "is_worker_count_unknown": cluster["workers"].is_null() && nodes.is_none() && cluster["masters"] != 1,
        "overrides": has_overrides.then(|| format_section("installConfig", overrides)),
        "omitted_fields": omitted_fields.iter().map(OmittedField::to_string).collect::<Vec<_>>(),
    }))?;
    let mut files = draft.extracted.into_referenced_files(&[cluster, overrides, &nodes.into()]);
    files.add(&destination.name, FileMode::Public, text);
    Ok(GeneratedFiles { files, omitted_fields, next_steps: draft.next_steps })
}

//! The `output` command: flat text values for scripts and Terraform's `external` data source.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use time::format_description::well_known::Rfc3339;

use super::installer_search::find_cached_installer;
use super::{require_install_directory, stored};
use crate::base::environment::Environment;
use crate::base::paths;
use crate::model::cluster::{Inventory, Platform};
use crate::model::ignition::config::compute_ignition_hash;
use crate::render::infra;
use crate::render::manifests::edits;
use crate::store::install_dir::{DirectoryContents, Stage};

/// Contains no secret: files with keys are identified by their paths.
pub(crate) fn collect_outputs(root: &Path) -> Result<BTreeMap<String, String>> {
    require_install_directory(root, "build")?;
    let contents = DirectoryContents::read(root)?;
    let cluster = stored::load_cluster(&contents, &Environment::default())?;
    if let Some(cluster) = cluster.as_ref().filter(|cluster| cluster.spec.platform == Platform::Aro)
    {
        return infra::platform::aro::collect_aro_outputs(cluster);
    }
    stored::ensure_ignition_complete(root, &contents)?;
    let files = &contents.files;
    let config = stored::load_applied_config(root, &contents)?;
    let domain = config.cluster_domain();
    let metadata = files.parse_value(paths::METADATA)?;
    let bootstrap = stored::load_bootstrap_config(&contents)?;
    let boot_deadline = bootstrap
        .as_ref()
        .map(|bootstrap| bootstrap.get_boot_deadline().format(&Rfc3339))
        .transpose()?;
    let bootstrap_hash = bootstrap.map(|bootstrap| compute_ignition_hash(&bootstrap.bytes));
    let absolute_root = std::path::absolute(root)?;
    let find_path = |candidates: &[&str]| {
        let existing = candidates.iter().find(|path| files.contains(path));
        existing.map(|path| absolute_root.join(path).display().to_string()).unwrap_or_default()
    };
    let platform =
        cluster.as_ref().map_or(config.platform_name(), |cluster| cluster.spec.platform.name());
    let values = [
        ("cluster_name", config.cluster_name().to_owned()),
        ("base_domain", config.get_field("baseDomain").as_text().to_owned()),
        ("release", config.release.to_string()),
        ("platform", platform.to_owned()),
        ("infra_id", stored::get_metadata_id(&metadata, "infraID")?),
        ("cluster_id", stored::get_metadata_id(&metadata, "clusterID")?),
        ("api_url", format!("https://api.{domain}:6443")),
        ("console_url", format!("https://console-openshift-console.apps.{domain}")),
        ("cluster_domain", domain),
        (
            "masters_schedulable",
            edits::get_masters_schedulable(files).unwrap_or_default().to_string(),
        ),
        ("sealed", (contents.detect_stage() == Stage::Sealed).to_string()),
        ("boot_by", boot_deadline.unwrap_or_default()),
        ("bootstrap_ignition_hash", bootstrap_hash.unwrap_or_default()),
        ("bootstrap_ignition_path", find_path(&[paths::BOOTSTRAP_IGN, paths::IN_PLACE_IGN])),
        ("master_ignition_path", find_path(&[paths::MASTER_IGN])),
        ("worker_ignition_path", find_path(&[paths::WORKER_IGN])),
        ("kubeconfig_path", find_path(&[paths::KUBECONFIG])),
        ("kubeadmin_password_path", find_path(&[paths::KUBEADMIN_PASSWORD])),
    ];
    let mut outputs = BTreeMap::new();
    if let Some(cluster) = cluster {
        let context = stored::create_build_context(&contents, cluster, &config)?;
        outputs = infra::platform::collect_platform_outputs(&context)?;
        outputs.extend(collect_node_outputs(&context.cluster.inventory));
    }
    outputs.extend(values.map(|(key, value)| (key.to_owned(), value)));
    Ok(outputs)
}

/// Terraform accepts only text, so `nodes` is a JSON list in a string.
fn collect_node_outputs(inventory: &Inventory) -> [(String, String); 2] {
    let names: Vec<_> = inventory.nodes.iter().map(|node| node.name.as_str()).collect();
    let nodes = inventory.nodes.iter().map(|node| {
        json!({
            "name": node.name,
            "fqdn": node.fqdn,
            "role": node.role,
            "addresses": node.addresses,
            "mac": node.mac.map(|mac| mac.to_string()),
        })
    });
    [
        ("node_names".to_owned(), names.join(",")),
        ("nodes".to_owned(), Value::from_iter(nodes).to_string()),
    ]
}

/// The cache directory with the installer and `oc` of the release in `root`, if they were fetched.
pub(crate) fn find_tool_directory(
    root: &Path,
    environment: &Environment,
) -> Result<Option<PathBuf>> {
    let config = stored::load_applied_config(root, &DirectoryContents::read(root)?)?;
    let installer_path = find_cached_installer(&config.resolve()?, environment);
    Ok(installer_path.and_then(|path| path.parent().map(Path::to_owned)))
}

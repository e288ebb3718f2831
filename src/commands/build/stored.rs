//! Loads the cluster that a directory describes. Reads none of the files that cluster.yaml names.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::base::diagnostics::Report;
use crate::base::environment::Environment;
use crate::base::file_set::FileMode;
use crate::base::yaml::{Document, SourceFile};
use crate::base::{paths, secret, text_file};
use crate::model::build_context::{BootstrapConfig, BuildContext, BuildIdentity};
use crate::model::cluster::{Cluster, MERGED_FILE_HEADER, Platform};
use crate::model::file_kind::{FileKind, ensure_file_kind};
use crate::model::install_config::InstallConfig;
use crate::model::placement::assign_placements;
use crate::model::release::Release;
use crate::model::snapshot::ClusterSnapshot;
use crate::render::manifests::edits;
use crate::store::cluster_file::parse_cluster;
use crate::store::install_dir::{DirectoryContents, Stage};

/// The cluster of a directory that was built from a cluster file.
pub(crate) fn load_build_context(root: &Path) -> Result<BuildContext> {
    Ok(load_stored_build(root, &Environment::default())?.0)
}

/// As [`load_build_context`], with the applied install-config. The cluster reads `{env:}` and `~/`
/// from `environment`.
pub(crate) fn load_stored_build(
    root: &Path,
    environment: &Environment,
) -> Result<(BuildContext, InstallConfig)> {
    let contents = DirectoryContents::read(root)?;
    let cluster = load_cluster(&contents, environment)?.with_context(|| {
        let name = root.display();
        format!("{name} was not built from a cluster file; run `oc-upi build --dir {name}` first")
    })?;
    ensure!(
        cluster.spec.platform != Platform::Aro,
        "{} is an ARO cluster, whose machines Azure installs; follow it with `az aro show`",
        root.display()
    );
    ensure_ignition_complete(root, &contents)?;
    let config = load_applied_config(root, &contents)?;
    Ok((create_build_context(&contents, cluster, &config)?, config))
}

/// Fails unless the Ignition stage has processed everything in the directory.
pub(super) fn ensure_ignition_complete(root: &Path, contents: &DirectoryContents) -> Result<()> {
    ensure!(
        contents.record.stage == contents.detect_stage()
            && contents.files.contains(paths::METADATA),
        "{0} has no verified Ignition configs; run `oc-upi ignition --dir {0}` first",
        root.display()
    );
    Ok(())
}

pub(super) fn create_build_context(
    contents: &DirectoryContents,
    cluster: Cluster,
    config: &InstallConfig,
) -> Result<BuildContext> {
    let files = &contents.files;
    let mut resolved = config.resolve()?;
    resolved.release = contents.record.release.clone().unwrap_or(resolved.release);
    let read_pointer = |path: &str| {
        let bytes = files.get(path).map(<[u8]>::to_vec);
        bytes.with_context(|| format!("{path} is missing from the install directory; restore it"))
    };
    let metadata = files.parse_value(paths::METADATA)?;
    let bootstraps_in_place = config.is_bootstrap_in_place();
    // After `--nodes-only`, the user sets this on the running cluster.
    let is_made_schedulable = files.contains(paths::SEALED_CLUSTER)
        && (cluster.spec.masters_schedulable == Some(true)
            || cluster.inventory.worker_count() == 0);
    let identity = BuildIdentity {
        infra_id: get_metadata_id(&metadata, "infraID")?,
        cluster_id: get_metadata_id(&metadata, "clusterID")?,
        master_ign: if bootstraps_in_place { Vec::new() } else { read_pointer(paths::MASTER_IGN)? },
        worker_ign: read_pointer(paths::WORKER_IGN)?,
        arbiter_ign: read_pointer(paths::ARBITER_IGN).ok(),
        bootstrap: load_bootstrap_config(contents)?,
        bootstraps_in_place,
        masters_schedulable: is_made_schedulable
            || edits::get_masters_schedulable(files).unwrap_or_default(),
    };
    let recorded = contents.record.snapshot.as_ref().map(ClusterSnapshot::collect_placements);
    let placements = assign_placements(&cluster, config, &recorded.unwrap_or_default())?;
    let bootstrap_ign = contents.parse_bootstrap_ign()?;
    BuildContext::new(cluster, resolved, identity, placements, files, bootstrap_ign.as_deref())
}

/// An ID from metadata.json, which is safe to use in paths and scripts.
pub(super) fn get_metadata_id(metadata: &Value, key: &str) -> Result<String> {
    let is_valid = |id: &&str| {
        id.chars().all(|character| character.is_ascii_alphanumeric() || character == '-')
    };
    let id = metadata[key].as_str().filter(is_valid).map(str::to_owned);
    id.with_context(|| format!("metadata.json has no valid {key}"))
}

pub(super) fn load_bootstrap_config(
    contents: &DirectoryContents,
) -> Result<Option<BootstrapConfig>> {
    let Some((parsed, bytes)) = contents.parse_bootstrap_ign()?.zip(contents.get_bootstrap_ign())
    else {
        return Ok(None);
    };
    let (issued, expires) =
        parsed.find_shortest_validity().context("bootstrap.ign contains no certificates")?;
    Ok(Some(BootstrapConfig { bytes: bytes.to_vec(), issued, expires }))
}

/// Stores the cluster file, merged with the files that it includes, for the step commands, `serve` and `output`.
pub(super) fn store_cluster(contents: &mut DirectoryContents, cluster: &Cluster) {
    contents.record.cluster_file = Some(cluster.path.clone());
    contents.files.add(
        paths::STORED_CLUSTER,
        FileMode::Private,
        cluster.to_standalone_text().into_owned(),
    );
}

pub(super) fn is_stored_cluster(contents: &DirectoryContents, cluster: &Cluster) -> bool {
    contents.files.get(paths::STORED_CLUSTER) == Some(cluster.to_standalone_text().as_bytes())
}

/// The cluster file as the last `build` or `install-config` applied it.
pub(super) fn load_cluster(
    contents: &DirectoryContents,
    environment: &Environment,
) -> Result<Option<Cluster>> {
    let Some((path, bytes)) =
        contents.record.cluster_file.as_ref().zip(contents.files.get(paths::STORED_CLUSTER))
    else {
        return Ok(None);
    };
    let text = text_file::decode_text(bytes)?;
    // The line numbers in findings are not those of the user's file then.
    let suffix = if text.starts_with(MERGED_FILE_HEADER) { " (merged copy in --dir)" } else { "" };
    let source = contents.cluster_source.get_or_insert(format!("{}{suffix}", path.display()), text);
    let mut cluster =
        parse_cluster(&source, path.parent().unwrap_or(path).to_owned(), environment)?;
    cluster.path.clone_from(path);
    apply_recorded_inventory(&mut cluster, contents);
    Ok(Some(cluster))
}

/// Adds what only the directory knows about the nodes of `cluster`.
pub(super) fn apply_recorded_inventory(cluster: &mut Cluster, contents: &DirectoryContents) {
    // Dropping the bootstrap node of an installed one-master cluster doesn't request a new
    // cluster that bootstraps in place.
    let config_path = paths::to_rendered_path(paths::INSTALL_CONFIG);
    cluster.inventory.had_bootstrap_node = cluster.inventory.bootstraps_in_place()
        && contents.detect_stage() == Stage::Sealed
        && contents
            .files
            .parse_value(&config_path)
            .is_ok_and(|config| config["bootstrapInPlace"].is_null());
    if let Some(snapshot) = &contents.record.snapshot {
        snapshot.sort_nodes(&mut cluster.inventory.nodes);
    }
}

/// An install-config in the directory, as a document that findings can point at.
pub(super) fn load_config_document(
    root: &Path,
    contents: &DirectoryContents,
    path: &str,
) -> Result<Option<Document>> {
    let Some(bytes) = contents.files.get(path) else { return Ok(None) };
    let name = root.join(path).display().to_string();
    let text = text_file::read_text_stream(bytes).with_context(|| format!("reading {name}"))?;
    let document = SourceFile::new(name, text).parse_first_document().map_err(Report::from)?;
    secret::register_secrets_in_tree(&document.value);
    let expected = FileKind::InstallConfig;
    ensure_file_kind(&document, &[expected, FileKind::Cluster], expected.describe_kind())?;
    Ok(Some(document))
}

/// The install-config that the manifests were rendered from. `release` overrides the record's.
pub(super) fn load_rendered_config(
    root: &Path,
    contents: &DirectoryContents,
    release: Option<&Release>,
) -> Result<InstallConfig> {
    load_config(root, contents, &paths::to_rendered_path(paths::INSTALL_CONFIG), release)
}

/// The install-config that `boot/` and `infra/` follow.
pub(super) fn load_applied_config(
    root: &Path,
    contents: &DirectoryContents,
) -> Result<InstallConfig> {
    if contents.files.contains(paths::APPLIED_INSTALL_CONFIG) {
        return load_config(root, contents, paths::APPLIED_INSTALL_CONFIG, None);
    }
    load_rendered_config(root, contents, None)
}

fn load_config(
    root: &Path,
    contents: &DirectoryContents,
    path: &str,
    release: Option<&Release>,
) -> Result<InstallConfig> {
    let document = load_config_document(root, contents, path)?;
    let document = document
        .with_context(|| format!("{} is missing; restore it", root.join(path).display()))?;
    let release = release.or(contents.record.release.as_ref());
    let release =
        release.context("no file in the directory specifies its release; pass --release")?;
    // It was validated when it was stored.
    Ok(InstallConfig::from_document(document, release, &mut Report::default()))
}

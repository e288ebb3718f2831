//! Takes over manifests that the user rendered with the installer.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::inputs::{ClusterContent, ManifestInputs};
use super::rejection::FRESH_HELP;
use super::workspace::Workspace;
use super::{render, stored};
use crate::base::file_set::FileMode;
use crate::base::{paths, secret, yaml};
use crate::model::installer_state::{self, InstallerState};
use crate::model::release::Release;
use crate::model::snapshot::ClusterSnapshot;
use crate::render::manifests::edits;
use crate::store::install_dir::{DirectoryContents, RetentionPolicy, Stage};
use crate::validate::directory::verify::parse_logged_version;

/// The install-config values that later stages use, and that the installer's state has unchanged.
const VERBATIM_POINTERS: [&str; 6] = [
    "/metadata/name",
    "/baseDomain",
    "/proxy/httpProxy",
    "/proxy/httpsProxy",
    "/proxy/noProxy",
    "/additionalTrustBundle",
];

/// The version of the installer that worked in the directory, or else its minor version.
pub(super) fn detect_installer_release(contents: &DirectoryContents) -> Option<Release> {
    parse_logged_version(&contents.files).or_else(|| {
        // Every installer of a minor version writes the same version into the manifests.
        let release =
            installer_state::detect_release(|path| contents.files.get(path).map(<[u8]>::to_vec));
        release.ok()?.minor_version().parse().ok()
    })
}

/// Does nothing unless the directory has manifests that its record doesn't know of.
pub(super) fn adopt_installer_output(workspace: &mut Workspace) -> Result<()> {
    let stage = workspace.detect_stage();
    if workspace.contents.record.stage >= Stage::Rendered || stage < Stage::Rendered {
        return Ok(());
    }
    recover_install_config(&mut workspace.contents)?;
    record_installer_release(workspace)?;
    let contents = &mut workspace.contents;
    if let Some(cluster) = stored::load_cluster(contents, &workspace.options.environment)? {
        ensure!(
            stage == Stage::Rendered,
            "openshift-install generated the Ignition configs in {} without the cluster file's \
             edits\nhelp: {FRESH_HELP}",
            workspace.root.display()
        );
        workspace.allowed_rules.clone_from(&cluster.spec.allow);
        let config = stored::load_rendered_config(workspace.root, contents, None)?;
        let content = ClusterContent::load(&cluster, &mut workspace.report);
        let inputs = ManifestInputs::new(config, Some(cluster), content)?;
        edits::remove_machines(&mut contents.files, inputs.get_machine_set_policy());
        return render::apply_cluster_edits(workspace, &inputs);
    }
    if stage == Stage::Rendered {
        render::update_rendered_copies(&mut contents.files);
    } else {
        recover_scheduler_manifest(contents);
    }
    // With this, `manifests` doesn't render over the user's edits.
    let release = contents.record.release.clone().unwrap_or_else(Release::newest_known);
    let config = stored::load_rendered_config(workspace.root, contents, Some(&release))?;
    contents.record.snapshot = Some(ClusterSnapshot::from_install_config(&config));
    Ok(())
}

fn record_installer_release(workspace: &mut Workspace) -> Result<()> {
    let requested = workspace.contents.record.release.take();
    let actual = detect_installer_release(&workspace.contents);
    if let (Some(requested), Some(actual)) = (&requested, &actual) {
        ensure!(
            requested.overlaps_with(actual),
            "openshift-install {actual} rendered {}, but the release is {requested}\nhelp: {FRESH_HELP}",
            workspace.root.display()
        );
    }
    let exact_request = requested.clone().filter(|release| release.exact_version().is_some());
    workspace.contents.record.release = exact_request.or(actual).or(requested);
    Ok(())
}

/// Of the consumed manifests, this one tells later stages whether masters are schedulable.
fn recover_scheduler_manifest(contents: &mut DirectoryContents) {
    let bootstrap = contents.parse_bootstrap_ign().ok().flatten();
    if let Some(manifest) = bootstrap.and_then(|bootstrap| bootstrap.read_asset(paths::SCHEDULER)) {
        contents.files.add(paths::to_rendered_path(paths::SCHEDULER), FileMode::Private, manifest);
    }
}

/// The installer has deleted install-config.yaml, but its state still has the content.
fn recover_install_config(contents: &mut DirectoryContents) -> Result<()> {
    let copy_path = paths::to_rendered_path(paths::INSTALL_CONFIG);
    let state = match InstallerState::from_files(&contents.files) {
        Err(_) if contents.files.contains(&copy_path) => return Ok(()),
        state => state?,
    };
    let config = &state.get(installer_state::INSTALL_CONFIG)["config"];
    ensure!(
        config.is_object(),
        "{} contains no install-config; render the manifests again",
        paths::INSTALLER_STATE
    );
    // The copy is outdated if the user edited the original.
    let is_current = |copy: Value| {
        VERBATIM_POINTERS.iter().all(|path| copy.pointer(path) == config.pointer(path))
    };
    if !contents.files.parse_value(&copy_path).is_ok_and(is_current) {
        secret::register_secrets_in_tree(config);
        contents.files.add(copy_path.as_str(), FileMode::Private, yaml::to_string(config));
        contents.set_retention(copy_path, RetentionPolicy::UserEdit);
    }
    Ok(())
}

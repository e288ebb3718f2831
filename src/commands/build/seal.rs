//! The Ignition stage: bootstrap.ign comes from the release's installer, and seals the directory.

use std::panic::resume_unwind;

use anyhow::{Context, Result, bail, ensure};

use super::reconcile::reconcile_with_installer;
use super::rejection::FRESH_HELP;
use super::render::update_rendered_copies;
use super::seal_lint::{lint_before_sealing, lint_imported_manifests};
use super::stored;
use super::workspace::Workspace;
use crate::base::diagnostics::{Severity, rules};
use crate::base::file_set::FileMode;
use crate::base::paths;
use crate::base::yaml::Location;
use crate::model::install_config::{InstallConfig, ResolvedConfig};
use crate::model::release::stream::StreamMetadata;
use crate::render::ignition;
use crate::store::cache::Cache;
use crate::store::install_dir::{Renderer, RetentionPolicy, ScratchDirectory, Stage};
use crate::store::installer::{self, Installer};
use crate::validate::directory::verify::{BootstrapVerifier, PinnedRelease};

rules! {
    CREDENTIALS_MISSING = "admin-credentials-missing": "The administrator's kubeconfig has been deleted from a sealed directory, and no build can generate it again.";
}

/// The `openshift-install create` target that generates this cluster's Ignition configs.
pub(super) fn get_ignition_target(config: &ResolvedConfig) -> &'static str {
    if config.bootstrap_in_place.is_some() {
        "single-node-ignition-config"
    } else {
        "ignition-configs"
    }
}

/// Manifests that one patch release has rendered must not go to the installer of another.
pub(super) fn resolve_for_directory(
    workspace: &Workspace,
    config: &InstallConfig,
) -> Result<ResolvedConfig> {
    let mut resolved = config.resolve()?;
    let recorded = workspace.contents.record.release.clone();
    resolved.release =
        recorded.filter(|release| release.exact_version().is_some()).unwrap_or(resolved.release);
    Ok(resolved)
}

/// Seals the directory if an installer is available, and otherwise prepares it for one.
pub(super) fn run_ignition_stage(workspace: &mut Workspace, config: &ResolvedConfig) -> Result<()> {
    if workspace.contents.record.stage == Stage::Sealed {
        verify_sealed_directory(workspace)?;
    } else if workspace.detect_stage() == Stage::Sealed {
        import_bootstrap_ign(workspace, config)?;
    } else {
        let installer = workspace.installer_search.find_installer(config, &mut workspace.report)?;
        if let Some(installer) = installer.as_ref().filter(|_| workspace.is_dry_run()) {
            // The plan shows the boot images that a build would use.
            store_stream_metadata(
                workspace,
                installer.read_boot_images(config.os_image_stream.as_deref())?,
            )?;
        }
        let installer = installer.filter(|_| !workspace.is_dry_run());
        lint_before_sealing(workspace, &config.release)?;
        if let Some(installer) = &installer
            && workspace.contents.record.renderer == Some(Renderer::Builtin)
        {
            let rendered_config =
                stored::load_rendered_config(workspace.root, &workspace.contents, None)?;
            let scratch_parent = workspace.get_scratch_parent();
            reconcile_with_installer(
                installer,
                &rendered_config,
                &mut workspace.contents.files,
                &scratch_parent,
                &mut workspace.report,
            )?;
        }
        update_rendered_copies(&mut workspace.contents.files);
        match installer {
            Some(installer) => generate_bootstrap_ign(workspace, &installer, config)?,
            None => ignition::pointers::add_pointer_configs(&mut workspace.contents.files)?,
        }
    }
    if !workspace.contents.files.contains(paths::STORED_STREAM) {
        let release = workspace.contents.record.release.as_ref().unwrap_or(&config.release);
        let cache = Cache::from_environment(&workspace.options.environment).ok();
        let stream = cache.and_then(|cache| {
            cache.for_domain(config.cluster_domain()).read_stream_metadata(
                release,
                config.architecture(),
                config.os_image_stream.as_deref(),
            )
        });
        store_stream_metadata(workspace, stream)?;
    }
    Ok(())
}

fn generate_bootstrap_ign(
    workspace: &mut Workspace,
    installer: &Installer,
    config: &ResolvedConfig,
) -> Result<()> {
    let scratch =
        ScratchDirectory::with_files(&workspace.get_scratch_parent(), &workspace.contents.files)?;
    let mut command = installer.build_create_command(get_ignition_target(config), scratch.path());
    let (warnings, stream) = std::thread::scope(|scope| {
        let stream_thread =
            scope.spawn(|| installer.read_boot_images(config.os_image_stream.as_deref()));
        let warnings = installer::run_with_spinner(&mut command);
        (warnings, stream_thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
    });
    if let Some(warning) = warnings?.iter().find(|warning| warning.contains("Discarding")) {
        bail!(
            "openshift-install discarded the prepared files: {warning}\n\
             help: run `oc-upi check {}` to find the edit that causes it",
            workspace.root.display()
        );
    }
    let contents = &mut workspace.contents;
    contents.files.retain(|path, _| !paths::is_installer_path(path));
    contents.files.merge(scratch.read_files()?);
    // The new state and log continue the old ones, unless those belong to a retired cluster.
    for path in [paths::INSTALLER_STATE, paths::INSTALLER_LOG] {
        contents.retention_policies.entry(path.to_owned()).or_insert(RetentionPolicy::Discard);
    }
    store_stream_metadata(workspace, stream?)?;
    verify_new_bootstrap_ign(workspace, config, Some(installer), Severity::Error)
}

/// Verifies and pins a bootstrap.ign that the user generated with the installer.
fn import_bootstrap_ign(workspace: &mut Workspace, config: &ResolvedConfig) -> Result<()> {
    let installer = workspace.installer_search.find_installer(config, &mut workspace.report)?;
    verify_new_bootstrap_ign(workspace, config, installer.as_ref(), Severity::Warning)?;
    lint_imported_manifests(workspace, &config.release)?;
    let release = workspace.contents.record.release.as_ref();
    let Some(installer) = installer.filter(|installer| Some(&installer.version) == release) else {
        return Ok(());
    };
    store_stream_metadata(workspace, installer.read_boot_images(config.os_image_stream.as_deref())?)
}

fn verify_new_bootstrap_ign(
    workspace: &mut Workspace,
    config: &ResolvedConfig,
    installer: Option<&Installer>,
    mismatch_severity: Severity,
) -> Result<()> {
    let expected_path = if config.bootstrap_in_place.is_some() {
        paths::IN_PLACE_IGN
    } else {
        paths::BOOTSTRAP_IGN
    };
    let files = &workspace.contents.files;
    ensure!(
        files.contains(expected_path),
        "{} has no {expected_path}, which `openshift-install create {}` writes\nhelp: restore it, or {FRESH_HELP}",
        workspace.root.display(),
        get_ignition_target(config),
    );
    let bootstrap =
        workspace.contents.parse_bootstrap_ign()?.context("bootstrap.ign is missing")?;
    let verifier = BootstrapVerifier { root: workspace.root, files, bootstrap: &bootstrap };
    verifier.verify_manifests(paths::RENDERED, mismatch_severity, &mut workspace.report);
    verifier.verify_manifests("", Severity::Error, &mut workspace.report);
    verifier.verify_cluster_identity(&mut workspace.report);
    let pinned = installer.map(|installer| PinnedRelease {
        version: &installer.version,
        image: installer.release_image.as_deref(),
    });
    let version = verifier.verify_embedded_release(&config.release, pinned, &mut workspace.report);
    workspace.contents.record.release = version.or(Some(config.release.clone()));
    Ok(workspace.fail_on_findings()?)
}

/// Reports files that were replaced, added or deleted after sealing.
fn verify_sealed_directory(workspace: &mut Workspace) -> Result<()> {
    let (root, files) = (workspace.root, &workspace.contents.files);
    let report = &mut workspace.report;
    if let Some(bootstrap) = workspace.contents.parse_bootstrap_ign()? {
        let verifier = BootstrapVerifier { root, files, bootstrap: &bootstrap };
        verifier.verify_cluster_identity(report);
        verifier.verify_manifests("", Severity::Error, report);
    } else if let Some((path, _)) =
        files.iter_manifests().find(|(path, _)| paths::has_manifest_extension(path))
    {
        bail!(
            "{} was added after the directory was sealed, so the cluster will never get it\n\
             help: apply it with `oc apply -f`, and move it out of the install directory",
            root.join(path).display()
        );
    } else {
        report.add_note(
            "bootstrap.ign has been removed, so nodes can join this cluster but not install it",
        );
    }
    if !files.contains(paths::KUBECONFIG) {
        report.add_warning(
            &CREDENTIALS_MISSING,
            Location::from_file(root.join(paths::KUBECONFIG).display().to_string()),
            format!("{} is missing, and a build can't generate it again", paths::KUBECONFIG),
            "restore it from a backup; if you moved it on purpose, list this rule under `allow:`",
        );
    }
    Ok(workspace.fail_on_findings()?)
}

fn store_stream_metadata(workspace: &mut Workspace, stream: Option<StreamMetadata>) -> Result<()> {
    if let Some(stream) = stream {
        workspace.contents.files.add(
            paths::STORED_STREAM,
            FileMode::Private,
            serde_json::to_vec(&stream)?,
        );
    }
    Ok(())
}

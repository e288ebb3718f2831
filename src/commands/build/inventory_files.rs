//! Writes `boot/`, `infra/` and `post-install/`, which follow the inventory.

use anyhow::Result;

use super::stored;
use super::workspace::Workspace;
use crate::base::diagnostics::Report;
use crate::base::file_set::{FileMode, FileSet};
use crate::base::paths;
use crate::model::cluster::Cluster;
use crate::model::install_config::InstallConfig;
use crate::model::install_plan::node_files::NodeFiles;
use crate::model::install_plan::pools::RequirementsByPool;
use crate::model::topology::servers::{add_tang_servers, list_external_servers};
use crate::render::infra::network::{ADDITIONS_DIRECTORY, NetworkInputs, render_network_configs};
use crate::render::{boot, infra};
use crate::store::install_dir::read_directory_files;

/// Without Ignition configs, only the DNS, DHCP, load balancer and request files are written.
/// The files of `addons`, if it is given, replace those in `post-install/`.
pub(super) fn write_inventory_files(
    workspace: &mut Workspace,
    cluster: &Cluster,
    config: &InstallConfig,
    addons: Option<FileSet>,
) -> Result<()> {
    let mut report = Report::default();
    let node_files = NodeFiles::read_inputs(cluster, &mut report);
    report.fail_on_errors()?;
    node_files.store_in_files(&mut workspace.contents.files)?;

    let contents = &workspace.contents;
    let addons = addons.as_ref().unwrap_or(&contents.files);
    let mut files = addons.filter_paths(|path| path.starts_with(paths::POST_INSTALL));
    let mut masters_schedulable = cluster.inventory.masters_schedulable();
    let (resolved, pools) = if contents.files.contains(paths::METADATA) {
        let context = stored::create_build_context(contents, cluster.clone(), config)?;
        masters_schedulable = context.identity.masters_schedulable;
        if let Some(bootstrap) = &context.identity.bootstrap {
            files.add(paths::SERVED_BOOTSTRAP_IGN, FileMode::Private, bootstrap.bytes.as_slice());
        }
        files.merge(boot::render_boot_directory(&context)?);
        files.merge(infra::platform::render_platform_files(&context)?);
        (context.resolved, context.pools)
    } else {
        (config.resolve()?, RequirementsByPool::from_manifests(addons, None))
    };
    let mut servers = list_external_servers(cluster, config);
    add_tang_servers(&mut servers, cluster, pools.list_tang_urls());
    let mut existing_files = workspace.before.files.filter_paths(|path| path.starts_with("infra/"));
    existing_files.merge(read_directory_files(workspace.root, ADDITIONS_DIRECTORY, 1)?);
    files.merge(render_network_configs(&NetworkInputs {
        cluster,
        config: &resolved,
        servers: &servers,
        masters_schedulable,
        existing_files: &existing_files,
        now: workspace.options.now,
    })?);
    files.retain(|path, file| {
        file.mode != FileMode::UserOwned || workspace.root.join(path).symlink_metadata().is_err()
    });

    workspace.contents.files.retain(|path, _| !paths::is_inventory_output(path));
    workspace.contents.files.merge(files);
    Ok(())
}

/// Rewrites the files from the stored cluster file, if the directory has one.
pub(super) fn rewrite_stored_inventory(workspace: &mut Workspace) -> Result<()> {
    let Some(cluster) = stored::load_cluster(&workspace.contents, &workspace.options.environment)?
    else {
        return Ok(());
    };
    let config = stored::load_applied_config(workspace.root, &workspace.contents)?;
    write_inventory_files(workspace, &cluster, &config, None)
}

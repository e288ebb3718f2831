//! `iso`: a self-installing ISO for each node.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::base::environment::Environment;
use crate::base::format::format_truncated_list;
use crate::commands::build::staleness::ensure_nodes_current;
use crate::commands::serve::{
    BootImageLocator, NodeIsoBuilder, ServedBuild, get_iso_url, open_base_iso, require_base_iso,
};
use crate::model::boot_paths::IsoResource;
use crate::model::cluster::Node;
use crate::store::live_iso::StagedIso;

pub(crate) struct IsoOptions<'a> {
    pub install_directory: &'a Path,
    /// Empty for all nodes.
    pub node_names: &'a [String],
    pub environment: &'a Environment,
}

pub(crate) struct WrittenIso {
    pub path: PathBuf,
    /// Whether the machine downloads a config from `serve`.
    pub requires_server: bool,
}

pub(crate) struct IsoUrl {
    pub node_name: String,
    pub url: String,
}

/// Writes `NAME.iso` for each selected node. `base_iso` defaults to the release's, from the cache.
pub(crate) fn write_isos(
    options: &IsoOptions,
    base_iso: Option<PathBuf>,
    output_directory: &Path,
) -> Result<Vec<WrittenIso>> {
    let build = ServedBuild::load_from_directory(options.install_directory, options.environment)?;
    ensure_nodes_current(options.install_directory, &build.context.cluster)?;
    let builder = NodeIsoBuilder::new(&build)?;
    let nodes = select_nodes(&build, options.node_names)?;
    let images = BootImageLocator::new(None, base_iso, options.environment, &build.context)?;
    let base_file = require_base_iso(&images, &build.context)?;
    let base = open_base_iso(&base_file, &build.context)?;
    // No file is written unless every node's ISO can be built.
    let isos: Vec<_> =
        nodes.iter().map(|node| builder.build_iso(&base, node)).collect::<Result<_>>()?;
    create_output_directory(output_directory)?;

    let mut written_isos = Vec::new();
    for (index, (node, iso)) in nodes.iter().zip(isos).enumerate() {
        let file_name = IsoResource::Image.format_file_name(node);
        // The base image is verified while it is copied for the first time.
        let (staged, verification) = rayon::join(
            || StagedIso::write(&iso.image, output_directory, &file_name),
            || if index == 0 { images.verify_base_iso(&base_file) } else { Ok(()) },
        );
        verification?;
        written_isos
            .push(WrittenIso { path: staged?.commit()?, requires_server: iso.requires_server });
    }
    Ok(written_isos)
}

/// The URL at which `serve` streams the ISO of each selected node.
pub(crate) fn list_iso_urls(options: &IsoOptions) -> Result<Vec<IsoUrl>> {
    let build = ServedBuild::load_from_directory(options.install_directory, options.environment)?;
    // Fails if the platform or the release has no such ISOs.
    NodeIsoBuilder::new(&build)?;
    let create_entry = |node: &Node| {
        let url = get_iso_url(&build.context, &build.install_state, node)?;
        Ok(IsoUrl { node_name: node.name.clone(), url })
    };
    select_nodes(&build, options.node_names)?.into_iter().map(create_entry).collect()
}

/// The nodes with `names` in inventory order; without names, all that can still be installed.
fn select_nodes<'a>(build: &'a ServedBuild, names: &[String]) -> Result<Vec<&'a Node>> {
    let named_nodes: Vec<_> = names
        .iter()
        .map(|name| build.context.cluster.inventory.find_node_by_name(name))
        .collect::<Result<_>>()?;
    let is_selected =
        |node: &&Node| names.is_empty() || named_nodes.iter().any(|named| named.name == node.name);
    let (expired_nodes, nodes): (Vec<_>, Vec<_>) = (build.context.cluster.inventory.nodes.iter())
        .filter(is_selected)
        .partition(|node| build.has_expired_config(node));
    if !expired_nodes.is_empty() {
        let expired_names = format_truncated_list(expired_nodes.iter().map(|node| &node.name));
        let message =
            format!("node {expired_names} gets no ISO: {}", build.format_expiry_message());
        ensure!(names.is_empty() && !nodes.is_empty(), message);
        log::warn!("{message}");
    }
    ensure!(
        !nodes.is_empty(),
        "cluster.yaml lists no nodes; add them under `nodes`, and build again"
    );
    Ok(nodes)
}

fn create_output_directory(directory: &Path) -> Result<()> {
    let name = directory.display();
    ensure!(!directory.is_file(), "{name} is a file, but --output requires a directory");
    (DirBuilder::new().mode(0o700).recursive(true).create(directory))
        .with_context(|| format!("creating {name}"))
}

//! Each node's ISO. `serve` streams it and `iso` writes it, so both give the same bytes.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};

use super::images::{BootImageFile, BootImageLocator};
use super::served_build::ServedBuild;
use crate::model::boot_paths::{IsoResource, format_boot_url, get_node_config_path};
use crate::model::build_context::BuildContext;
use crate::model::cluster::Node;
use crate::model::ignition::config::compute_ignition_hash;
use crate::render::boot::{LiveIsoContent, LiveIsoRenderer};
use crate::render::ignition::nodes::{render_config_pointer, runs_bootstrap};
use crate::store::install_state::InstallState;
use crate::store::live_iso::{BaseIso, CustomizedIso, build_initrd};

pub(crate) struct NodeIso {
    pub image: CustomizedIso,
    /// Whether the machine downloads a config from `bootServer`.
    pub requires_server: bool,
}

pub(crate) struct NodeIsoBuilder<'a> {
    build: &'a ServedBuild,
    renderer: LiveIsoRenderer<'a>,
}

impl<'a> NodeIsoBuilder<'a> {
    pub(crate) fn new(build: &'a ServedBuild) -> Result<Self> {
        Ok(Self { build, renderer: LiveIsoRenderer::new(&build.context)? })
    }

    pub(crate) fn build_iso(&self, base: &Arc<BaseIso>, node: &Node) -> Result<NodeIso> {
        self.customize_base_iso(base, node)
            .with_context(|| format!("building the ISO of node {}", node.name))
    }

    pub(super) fn render_live_config(&self, node: &Node) -> Result<String> {
        Ok(self.render_content(node)?.live_config)
    }

    fn render_content(&self, node: &Node) -> Result<LiveIsoContent> {
        let path = get_node_config_path(node);
        let node_config = self.build.read_boot_file(&path).with_context(|| {
            let path = self.build.boot_directory.join(&path);
            format!("{} is missing or unreadable; run `oc-upi build` again", path.display())
        })?;
        self.renderer.render_content(node, &node_config)
    }

    fn customize_base_iso(&self, base: &Arc<BaseIso>, node: &Node) -> Result<NodeIso> {
        let context = &self.build.context;
        let content = self.render_content(node)?;
        let mut initrd = build_initrd(&content.live_config, &content.keyfiles)?;
        let capacity = base.get_initrd_capacity();
        let is_too_large = initrd.len() as u64 > capacity;
        let has_boot_server = context.cluster.spec.boot_server.is_some();
        if is_too_large && !has_boot_server {
            bail!(
                "its Ignition config has {} bytes when compressed, and the ISO's embed area has \
                 {capacity} bytes; set bootServer in cluster.yaml and build again, so that the node \
                 downloads the config from `oc-upi serve`",
                initrd.len()
            );
        }
        if is_too_large {
            let url = format_resource_url(
                context,
                &self.build.install_state,
                IsoResource::LiveConfig,
                node,
            )?;
            let hash = compute_ignition_hash(content.live_config.as_bytes());
            let pointer = render_config_pointer(context, &url, &hash)?;
            initrd = build_initrd(&pointer.to_string(), &content.keyfiles)?;
        }
        Ok(NodeIso {
            image: CustomizedIso::new(base.clone(), initrd, &content.kernel_arguments)?,
            requires_server: is_too_large || (has_boot_server && runs_bootstrap(context, node)),
        })
    }
}

/// The URL at which every `serve` of this install directory streams the ISO of `node`.
pub(crate) fn get_iso_url(
    context: &BuildContext,
    install_state: &InstallState,
    node: &Node,
) -> Result<String> {
    format_resource_url(context, install_state, IsoResource::Image, node)
}

fn format_resource_url(
    context: &BuildContext,
    install_state: &InstallState,
    resource: IsoResource,
    node: &Node,
) -> Result<String> {
    let token = install_state.load_url_key()?.derive_node_token(node);
    format_boot_url(&context.cluster, &resource.format_path(&token, node)).context(
        "cluster.yaml has no bootServer, so the ISOs have no URL; add one, such as \
         `bootServer: http://192.168.22.2:8080`, and build again",
    )
}

/// Finds the live ISO, or explains how to get one.
pub(crate) fn require_base_iso(
    images: &BootImageLocator,
    context: &BuildContext,
) -> Result<BootImageFile> {
    images.locate_base_iso(context)?.with_context(|| {
        format!(
            "the live ISO of release {} is not in the cache; run `oc-upi fetch --boot-images iso`, \
             or pass --base FILE",
            context.resolved.release
        )
    })
}

pub(crate) fn open_base_iso(file: &BootImageFile, context: &BuildContext) -> Result<Arc<BaseIso>> {
    let name = file.path.display();
    let release = &context.resolved.release;
    let base = BaseIso::open(&file.path, context.cluster.spec.architecture).map_err(|error| {
        anyhow!(
            "cannot use {name} as the base ISO: {error:#}\nhelp: use the unmodified live ISO of \
             release {release}, which `oc-upi fetch --boot-images iso` downloads"
        )
    })?;
    if !release.is_okd() && !base.volume_id.starts_with("rhcos") {
        log::warn!(
            "{name} contains {}, but nodes of release {release} need RHCOS; use the ISO that \
             `oc-upi fetch --boot-images iso` downloads",
            base.volume_id
        );
    }
    Ok(Arc::new(base))
}

//! The advanced settings through which a machine gets its Ignition config and network.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

use crate::base::file_set::{FileMode, FileSet};
use crate::model::cluster::{Node, Role};
use crate::render::ignition::nodes::NodeConfigRenderer;
use crate::render::infra::platform::inputs::ModuleInputs;

/// A machine's VMX file may have at most 1 MiB, and its other settings need some of that.
const MAX_GUESTINFO_SIZE: usize = 1000 << 10;

/// `infra/guestinfo/`: the value of `guestinfo.ignition.config.data` for each node.
pub(crate) fn render_guestinfo_files(
    inputs: &ModuleInputs,
    node_configs: &NodeConfigRenderer,
) -> Result<FileSet> {
    let mut files = FileSet::default();
    for node in inputs.iter_nodes() {
        if let Some(config) = node_configs.render_config(node)? {
            let path = format!("infra/guestinfo/{}.b64", node.name);
            files.add(path, FileMode::Private, encode_config(node, &config)?);
        }
    }
    Ok(files)
}

/// The settings apart from the config itself, which contain no secret.
pub(crate) fn list_advanced_settings(
    inputs: &ModuleInputs,
    node: &Node,
    node_configs: &NodeConfigRenderer,
) -> Result<BTreeMap<&'static str, String>> {
    let encoding = if is_compressed(node) { "gzip+base64" } else { "base64" };
    let mut settings = BTreeMap::from([
        ("guestinfo.ignition.config.data.encoding", encoding.to_owned()),
        ("stealclock.enable", "TRUE".to_owned()),
    ]);
    if inputs.config.release.reads_guestinfo_network() {
        let arguments = node_configs.render_kernel_arguments(node)?.join(" ");
        settings.insert("guestinfo.afterburn.initrd.network-kargs", arguments);
    }
    Ok(settings)
}

/// Only the bootstrap node's config can be large: without a boot server it embeds bootstrap.ign.
fn is_compressed(node: &Node) -> bool {
    node.role == Role::Bootstrap
}

fn encode_config(node: &Node, config: &Value) -> Result<String> {
    let mut bytes = config.to_string().into_bytes();
    if is_compressed(node) {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&bytes)?;
        bytes = encoder.finish()?;
    }
    let encoded = BASE64_STANDARD.encode(bytes);
    ensure!(
        encoded.len() <= MAX_GUESTINFO_SIZE,
        "the Ignition config of node {} is {} KiB as guestinfo, and vSphere accepts at most {} \
         KiB; set `bootServer`, so that the node fetches bootstrap.ign from `oc-upi serve`",
        node.name,
        encoded.len() >> 10,
        MAX_GUESTINFO_SIZE >> 10,
    );
    Ok(encoded)
}

//! Detects the release of a rendered directory.

use anyhow::{Context, Result};

use super::assets::VERSION_FILE;
use crate::base::paths::CLUSTER_VERSION;
use crate::base::yaml;
use crate::model::release::Release;

/// The installer's version according to the manifests, or else their update channel.
pub(crate) fn detect_release(read_file: impl Fn(&str) -> Option<Vec<u8>>) -> Result<Release> {
    let sources = [(VERSION_FILE, "/data/version"), (CLUSTER_VERSION, "/spec/channel")];
    let release = sources.into_iter().find_map(|(path, pointer)| {
        let object = yaml::from_bytes(path, &read_file(path)?).ok()?;
        object.pointer(pointer)?.as_str()?.parse().ok()
    });
    release.with_context(|| {
        format!(
            "cannot detect the release: {VERSION_FILE} has no valid `data.version` and \
             {CLUSTER_VERSION} has no valid `spec.channel`; restore either file"
        )
    })
}

//! Reads files from an image's layers. Nothing is written to a path that a layer specifies.

use std::collections::HashSet;
use std::io::{self, BufReader, Read};
use std::ops::ControlFlow;
use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;

use crate::net::http::into_blocking_reader;
use crate::net::registry::{Descriptor, Manifest, Repository};
use crate::store::image_store::ImageSource;

const BUFFER_BYTES: usize = 128 << 10;

/// Calls `visit` with `state` and the path and content of each regular file of the image, from the
/// last layer to the first. Files that a later layer replaces or deletes are skipped. After a
/// `Break`, the rest of that layer is still visited, but no other layer.
///
/// A layer's digest is verified at its end, so trust nothing before this has returned `Ok`.
pub(crate) async fn walk_files<S: Send + 'static>(
    source: &ImageSource,
    repository: &Repository,
    image: &Manifest,
    mut state: S,
    visit: impl Fn(&mut S, &str, &mut dyn Read) -> Result<ControlFlow<()>> + Send + 'static,
) -> Result<S> {
    let layers: Vec<_> = image
        .layers
        .iter()
        .rev()
        .map(|layer| (layer.clone(), into_blocking_reader(source.stream_blob(repository, layer))))
        .collect();
    tokio::task::spawn_blocking(move || {
        let mut shadowed = ShadowedPaths::default();
        for (layer, reader) in layers {
            let flow = walk_layer(&layer, reader, &mut shadowed, &mut |path, content| {
                visit(&mut state, path, content)
            });
            if flow.with_context(|| format!("reading layer {}", layer.digest))?.is_break() {
                break;
            }
        }
        Ok(state)
    })
    .await?
}

/// Calls `visit` with the path and content of each regular file in an uncompressed tar archive.
pub(crate) fn walk_archive_files(
    reader: impl Read,
    mut visit: impl FnMut(&str, &mut dyn Read) -> Result<ControlFlow<()>>,
) -> Result<()> {
    walk_archive(reader, &mut ShadowedPaths::default(), &mut visit).map(drop)
}

/// The paths that later layers have replaced or deleted, including their descendants.
#[derive(Default)]
struct ShadowedPaths(HashSet<String>);

impl ShadowedPaths {
    fn contains(&self, path: &str) -> bool {
        let ancestors = path.match_indices('/').map(|(end, _)| &path[..end]);
        ancestors.chain(["", path]).any(|name| self.0.contains(name))
    }
}

fn walk_layer(
    layer: &Descriptor,
    reader: impl Read,
    shadowed: &mut ShadowedPaths,
    visit: &mut impl FnMut(&str, &mut dyn Read) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    ensure!(!layer.media_type.contains("zstd"), "zstd compression is not supported, only gzip");
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, reader);
    let flow = if layer.media_type.ends_with("gzip") {
        walk_archive(MultiGzDecoder::new(&mut reader), shadowed, visit)?
    } else {
        walk_archive(&mut reader, shadowed, visit)?
    };
    // Reading to the end verifies the digest.
    io::copy(&mut reader, &mut io::sink())?;
    Ok(flow)
}

fn walk_archive(
    reader: impl Read,
    shadowed: &mut ShadowedPaths,
    visit: &mut impl FnMut(&str, &mut dyn Read) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    let mut flow = ControlFlow::Continue(());
    let mut layer_paths = Vec::new();
    for entry in tar::Archive::new(reader).entries()? {
        let mut entry = entry?;
        let path = normalize_entry_path(&entry.path()?)?;
        let entry_type = entry.header().entry_type();
        let (directory, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        match name.strip_prefix(".wh.") {
            Some(".wh..opq") => layer_paths.push(directory.trim_end_matches('/').to_owned()),
            Some(deleted_name) => layer_paths.push(format!("{directory}{deleted_name}")),
            None if entry_type.is_dir() || shadowed.contains(&path) => {}
            None => {
                if entry_type.is_file() && visit(&path, &mut entry)?.is_break() {
                    flow = ControlFlow::Break(());
                }
                layer_paths.push(path);
            }
        }
    }
    shadowed.0.extend(layer_paths);
    Ok(flow)
}

/// The path without a leading `/` or `./`.
fn normalize_entry_path(path: &Path) -> Result<String> {
    let mut names = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => names.push(name.to_string_lossy()),
            Component::ParentDir => bail!("the tar entry {path:?} contains `..`"),
            _ => {}
        }
    }
    Ok(names.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_visited_paths(layers: &[&[&str]]) -> Result<Vec<String>> {
        let mut seen = Vec::new();
        let mut shadowed = ShadowedPaths::default();
        for paths in layers.iter().rev() {
            let mut tar = tar::Builder::new(Vec::new());
            for path in *paths {
                let mut header = tar::Header::new_old();
                header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
                header.set_size(0);
                header.set_cksum();
                tar.append(&header, io::empty())?;
            }
            let _ = walk_archive(tar.into_inner()?.as_slice(), &mut shadowed, &mut |path, _| {
                seen.push(path.to_owned());
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(seen)
    }

    #[test]
    fn later_layers_shadow_earlier_files() {
        let first = ["./same", "gone/a", "opaque/old", "/kept"];
        let second = ["same", ".wh.gone", "opaque/.wh..wh..opq", "opaque/new"];
        assert_eq!(list_visited_paths(&[&first, &second]).unwrap(), ["same", "opaque/new", "kept"]);
    }

    #[test]
    fn rejects_entries_with_parent_components() {
        assert!(list_visited_paths(&[&["a/../../b"]]).is_err());
    }
}

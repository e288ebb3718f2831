//! Builds the graph data image, which the OpenShift Update Service reads in an air gap.
//!
//! Its base, directories and command are those of openshift/oc-mirror 2f880fbc2c
//! (`internal/pkg/release/graph.go` and `const.go`).

use std::io::Read;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::bufread::MultiGzDecoder;
use serde_json::json;

use super::derived_image::{BaseImage, DerivedImage, LayerBuilder};
use super::options::GraphOptions;
use super::request::ImageRequest;
use crate::base::text_file;
use crate::net::http::HttpClient;
use crate::net::registry::ImageReference;
use crate::net::update_graph::GRAPH_DATA_URL;
use crate::store::bundle::ImageRole;
use crate::store::image_layers::walk_archive_files;
use crate::store::image_store::ImageSource;

const BASE_IMAGE: &str = "registry.access.redhat.com/ubi9/ubi:latest";
const GRAPH_IMAGE_PATH: &str = "openshift/graph-image";
const GRAPH_IMAGE_TAG: &str = "latest";
const DATA_DIRECTORY: &str = "var/lib/cincinnati-graph-data";
/// The volume that the update service's init container copies the data to.
const MOUNT_DIRECTORY: &str = "var/lib/cincinnati/graph-data";
/// Of the archive, both compressed and extracted.
const MAX_DATA_BYTES: usize = 128 << 20;

impl GraphOptions {
    /// The request for the graph image, without its manifest.
    pub(crate) fn build_request(&self) -> Result<ImageRequest> {
        let source = self.get_base_image()?.repository.with_tag(GRAPH_IMAGE_TAG);
        Ok(ImageRequest::new(ImageRole::Graph, source, GRAPH_IMAGE_PATH, GRAPH_IMAGE_TAG))
    }

    pub(crate) async fn build_image(
        &self,
        client: &HttpClient,
        source: &ImageSource,
        spool_directory: &Path,
    ) -> Result<DerivedImage> {
        let url = self.data_url.as_deref().unwrap_or(GRAPH_DATA_URL);
        let layer = async {
            let archive = client.get_bytes(url, MAX_DATA_BYTES).await?;
            build_data_layer(&archive.context("HTTP 404")?, spool_directory)
        };
        let layer = layer
            .await
            .with_context(|| format!("reading the graph data {url} (see --graph-data)"))?;
        let image = self.get_base_image()?;
        let base = async {
            BaseImage::read(source, &image.repository, source.get_manifest(&image).await?, None)
                .await
        };
        let base = base.await.context("reading the graph image's base (see --graph-base-image)")?;
        let script = format!("exec cp -rp /{DATA_DIRECTORY}/* /{MOUNT_DIRECTORY}");
        base.derive_image(vec![layer], |config| {
            config["config"]["Cmd"] = json!(["/bin/bash", "-c", script]);
        })
    }

    fn get_base_image(&self) -> Result<ImageReference> {
        self.base_image.clone().map_or_else(|| BASE_IMAGE.parse(), Ok)
    }
}

fn build_data_layer(archive: &[u8], spool_directory: &Path) -> Result<LayerBuilder> {
    let mut layer = LayerBuilder::new(spool_directory);
    let mut file_count = 0;
    let mut reader = MultiGzDecoder::new(archive).take(MAX_DATA_BYTES as u64);
    let result = walk_archive_files(&mut reader, |path, content| {
        file_count += 1;
        layer.add_file(
            &format!("{DATA_DIRECTORY}/{path}"),
            &text_file::read_limited_bytes(content)?,
        )?;
        Ok(ControlFlow::Continue(()))
    });
    ensure!(reader.limit() > 0, "the archive exceeds the limit of {} MiB", MAX_DATA_BYTES >> 20);
    result.context("extracting the .tar.gz archive")?;
    ensure!(file_count > 0, "the archive has no files");
    Ok(layer)
}

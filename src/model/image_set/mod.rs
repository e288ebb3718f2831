//! What gets mirrored: oc-mirror's ImageSetConfiguration, and what a bundle records about it.
//!
//! The fields and their meaning are those of openshift/oc-mirror 2f880fbc2c
//! (`internal/pkg/api/v2alpha1`, `internal/pkg/config/validate.go`).

mod blocked;
mod bundle_content;
mod checks;
mod json_path;
mod spec;
mod version_bounds;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use blocked::{BlockedImages, check_blocked_images, format_blocked_entry};
pub(crate) use bundle_content::{BundleContent, CatalogRecord, OperatorVersions};
pub(crate) use json_path::JsonPath;
use spec::ImageSetSpec;
pub(crate) use spec::{
    CatalogEntry, ChartEntry, ChartRepository, HelmSpec, MirrorSpec, PackageEntry, PlatformSpec,
    PlatformType, ReleaseArchitecture, ReleaseChannel, RelocatedImage,
};
pub(crate) use version_bounds::VersionBounds;

use crate::base::diagnostics::Report;
use crate::base::text_file;
use crate::base::yaml::{Location, SourceFile};
use crate::model::cluster::{Cluster, parse_with_schema};

/// An ImageSetConfiguration that has only implemented fields, with valid values.
pub(crate) struct ImageSet {
    pub mirror: MirrorSpec,
    /// `archiveSize`, in bytes.
    pub volume_bytes: Option<u64>,
    /// The base of the file's relative paths.
    pub directory: PathBuf,
}

impl ImageSet {
    pub(crate) fn from_source(source: &Arc<SourceFile>, directory: &Path) -> Result<Self, Report> {
        let documents = source.parse_documents_with_spans()?;
        let raw = checks::select_document(&documents, Location::from_file(&source.name))?;
        let (document, spec): (_, ImageSetSpec) = parse_with_schema(raw)?;
        checks::check_image_set(&spec, &document).fail_on_errors()?;
        Ok(Self {
            mirror: spec.mirror,
            volume_bytes: (spec.archive_size > 0).then_some(u64::from(spec.archive_size) << 30),
            directory: directory.to_owned(),
        })
    }

    /// Reads the file that `mirror.imageSet` specifies, if that field is set.
    pub(crate) fn from_cluster(cluster: &Cluster) -> Result<Option<Self>, Report> {
        let mirror = cluster.spec.mirror.as_ref();
        let Some(path) = mirror.and_then(|mirror| mirror.image_set.as_ref()) else {
            return Ok(None);
        };
        let bytes = cluster.inputs.read_included_file(path);
        let text = bytes.and_then(|bytes| text_file::decode_text(&bytes)).map_err(|error| {
            let mut report = Report::default();
            let field = cluster.get_field("mirror.imageSet");
            let help = "check the path; a relative one starts at the cluster file's directory";
            report.add_error(&checks::IMAGE_SET, field, format!("{error:#}"), help);
            report
        })?;
        let resolved = cluster.resolve_path(path);
        let source = SourceFile::new(path.display().to_string(), text);
        Self::from_source(&source, resolved.parent().unwrap_or(&cluster.directory)).map(Some)
    }
}

//! What `copy`, `save` or `load` would transfer.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::content::MirrorContent;
use super::layout::MirrorLayout;
use super::plan::{MirrorPlan, PlannedImage};
use crate::net::registry::{Descriptor, Repository};
use crate::store::bundle::MirroredImage;

pub(crate) struct TransferList {
    pub transfers: Vec<PlannedTransfer>,
    /// The repositories in the mirror, which some registries need before a push.
    pub repositories: BTreeSet<Repository>,
    /// The size of the distinct blobs, without those that a base bundle has.
    pub total_bytes: u64,
}

pub(crate) struct PlannedTransfer {
    pub source: String,
    pub destination: String,
    /// The size of an image's blobs. `None` for a boot image.
    pub bytes: Option<u64>,
}

impl TransferList {
    /// `plan` has no target, so that it has the manifests of every image.
    pub(crate) fn for_mirror(
        plan: &MirrorPlan,
        content: &MirrorContent,
        layout: &MirrorLayout,
    ) -> Result<Self> {
        let mut list = Self::new(plan, |blob| plan.get_base_bundle_path(blob).is_some())?;
        for planned in &plan.images {
            let destination = layout.resolve_destination(&planned.image)?;
            list.add_image(planned, content, destination.to_string());
            list.repositories.insert(destination.repository);
        }
        Ok(list)
    }

    pub(crate) fn for_bundle(
        plan: &MirrorPlan,
        content: &MirrorContent,
        directory: &Path,
        is_in_base: impl Fn(&Descriptor) -> bool,
    ) -> Result<Self> {
        let mut list = Self::new(plan, is_in_base)?;
        for planned in &plan.images {
            let destination =
                format!("oci:{}:{}", directory.display(), planned.image.format_name());
            list.add_image(planned, content, destination);
        }
        Ok(list)
    }

    fn new(plan: &MirrorPlan, is_in_base: impl Fn(&Descriptor) -> bool) -> Result<Self> {
        plan.ensure_resolved()?;
        let blobs = plan.group_blobs().into_iter().map(|(blob, _)| blob);
        let sizes = blobs.filter(|blob| !is_in_base(blob)).map(|blob| blob.size);
        let total_bytes = sizes.fold(0, u64::saturating_add);
        Ok(Self { transfers: Vec::new(), repositories: BTreeSet::new(), total_bytes })
    }

    fn add_image(&mut self, planned: &PlannedImage, content: &MirrorContent, destination: String) {
        let blobs: BTreeSet<_> =
            planned.iter_blobs().map(|blob| (blob.digest, blob.size)).collect();
        let bytes = blobs.into_iter().map(|(_, size)| size).fold(0, u64::saturating_add);
        // A catalog's image has the tag of its copy.
        let MirroredImage { source, path, tag, .. } = &planned.image;
        let catalog = content.catalogs.iter().find(|catalog| catalog.is_at_location(path, tag));
        let source = catalog.map_or(source, |catalog| &catalog.source).to_string();
        self.transfers.push(PlannedTransfer { source, destination, bytes: Some(bytes) });
    }
}

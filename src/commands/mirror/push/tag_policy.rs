//! Decides what happens to a tag that already points to another image.

use anyhow::Result;

use crate::commands::mirror::errors::ImageErrors;
use crate::commands::mirror::options::TagOverwritePolicy;
use crate::commands::mirror::plan::PlannedImage;
use crate::net::registry::Manifest;
use crate::store::bundle::ImageRole;

/// The target's signature manifest, if the signatures of `planned` are to be merged into it.
pub(super) fn find_merge_base(
    planned: &PlannedImage,
    policy: TagOverwritePolicy,
) -> Option<&Manifest> {
    let existing = planned.existing_tag.as_ref()?.manifest.as_ref()?;
    let is_mergeable = planned.image.role == ImageRole::Signature && !existing.is_list();
    (is_mergeable && policy != TagOverwritePolicy::All).then_some(existing)
}

pub(super) fn ensure_tags_writable(
    images: &[&PlannedImage],
    policy: TagOverwritePolicy,
) -> Result<()> {
    let mut conflicts = ImageErrors::default();
    for planned in images {
        let Some(existing) = planned.existing_tag.as_ref().filter(|_| !planned.is_tagged()) else {
            continue;
        };
        let fix = match (policy, planned.image.role) {
            (TagOverwritePolicy::All, _)
            | (_, ImageRole::Graph)
            | (TagOverwritePolicy::Catalogs, ImageRole::Catalog) => {
                continue;
            }
            _ if find_merge_base(planned, policy).is_some() => continue,
            (_, ImageRole::Catalog) => {
                "--update-catalogs replaces it, and the cluster may then update its operators"
            }
            _ => "--move-tags replaces it",
        };
        conflicts
            .add_error(&planned.name, format_args!("the tag points to {}; {fix}", existing.digest));
    }
    conflicts.ensure_empty(
        "these tags in the mirror point to other images, which clusters may be using, so nothing \
         was copied",
    )
}

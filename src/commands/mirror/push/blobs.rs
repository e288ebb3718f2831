//! Uploads each blob once, and mounts it into the other repositories that need it.

use std::collections::{HashMap, HashSet};

use anyhow::{Error, Result, ensure};
use futures_util::future::join_all;
use tokio::sync::{Mutex, OnceCell};

use crate::commands::mirror::plan::{MirrorPlan, PlannedImage};
use crate::commands::mirror::progress::TransferProgress;
use crate::commands::mirror::target::MirrorTarget;
use crate::commands::mirror::transfer::BlobSource;
use crate::model::cluster::mirror::COMPONENT_PATH;
use crate::net::http::SharedError;
use crate::net::registry::{CorruptBlob, Descriptor, Digest, RegistryClient, Repository};
use crate::store::bundle::ImageRole;
use crate::store::image_store::ImageSource;

pub(super) struct BlobPusher<'a> {
    plan: &'a MirrorPlan,
    target: &'a MirrorTarget,
    uploads: HashMap<Digest, BlobUpload>,
    pub progress: TransferProgress,
}

/// The state of one blob, which is uploaded once and mounted into other repositories.
#[derive(Default)]
struct BlobUpload {
    first_repository: OnceCell<Result<Repository, SharedError>>,
    /// Locked during a mount: distribution rewrites a link in place, and rejects a manifest that
    /// arrives at that moment.
    other_repositories: Mutex<HashSet<Repository>>,
}

/// A blob of an image, and the repository that needs it.
struct BlobTransfer<'a> {
    registry: &'a RegistryClient,
    repository: &'a Repository,
    planned: &'a PlannedImage,
    blob: &'a Descriptor,
}

#[derive(PartialEq, Eq)]
enum TransferOutcome {
    Uploaded,
    /// The repository had the blob, or it was mounted.
    Reused,
}

impl<'a> BlobPusher<'a> {
    pub(super) fn new(
        plan: &'a MirrorPlan,
        target: &'a MirrorTarget,
        images: &[&PlannedImage],
    ) -> Self {
        let blobs = images.iter().flat_map(|planned| planned.iter_blobs());
        let sizes: HashMap<_, _> = blobs.map(|blob| (blob.digest, blob.size)).collect();
        Self {
            plan,
            target,
            uploads: sizes.keys().map(|&digest| (digest, BlobUpload::default())).collect(),
            progress: TransferProgress::new("Copying", sizes.values().sum()),
        }
    }

    /// Puts the blobs of `planned` into `repository`.
    pub(super) async fn push_blobs(
        &self,
        registry: &RegistryClient,
        repository: &Repository,
        planned: &PlannedImage,
    ) -> Result<()> {
        // Quay deletes a blob that no manifest has referenced for an hour, so small ones go last.
        let (small_blobs, large_blobs): (Vec<_>, Vec<_>) =
            planned.iter_blobs().partition(|blob| blob.is_small());
        for blobs in [large_blobs, small_blobs] {
            let transfers = blobs
                .into_iter()
                .map(|blob| self.ensure_blob(BlobTransfer { registry, repository, planned, blob }));
            join_all(transfers).await.into_iter().collect::<Result<()>>()?;
        }
        Ok(())
    }

    async fn ensure_blob(&self, transfer: BlobTransfer<'_>) -> Result<()> {
        let upload = &self.uploads[&transfer.blob.digest];
        let first_repository = upload
            .first_repository
            .get_or_init(|| async {
                self.transfer_first_copy(&transfer).await.map_err(SharedError::new)
            })
            .await
            .as_ref()
            .map_err(SharedError::to_error)?;
        if first_repository != transfer.repository {
            let mut repositories = upload.other_repositories.lock().await;
            if !repositories.contains(transfer.repository) {
                self.transfer_blob(&transfer, Some(first_repository)).await?;
                repositories.insert(transfer.repository.clone());
            }
        }
        Ok(())
    }

    async fn transfer_first_copy(&self, transfer: &BlobTransfer<'_>) -> Result<Repository> {
        let mount_source = self.guess_mount_source(transfer.planned, transfer.blob);
        if self.transfer_blob(transfer, mount_source.as_ref()).await? == TransferOutcome::Reused {
            self.progress.skip_bytes(transfer.blob.size);
        }
        Ok(transfer.repository.clone())
    }

    /// A repository that may have had the blob before this run.
    fn guess_mount_source(&self, planned: &PlannedImage, blob: &Descriptor) -> Option<Repository> {
        // The release image shares its base layers with the components.
        let is_base_layer = planned.image.role == ImageRole::Release && !blob.is_small();
        match self.plan.get_base_bundle_path(blob).or(is_base_layer.then_some(COMPONENT_PATH)) {
            Some(path) => {
                self.target.layout.resolve_repository(&planned.image.source.repository, path).ok()
            }
            // The source may be the same registry.
            None => matches!(self.plan.source, ImageSource::Registries(_))
                .then(|| planned.source_repository.clone()),
        }
    }

    async fn transfer_blob(
        &self,
        transfer: &BlobTransfer<'_>,
        mount_source: Option<&Repository>,
    ) -> Result<TransferOutcome> {
        let BlobTransfer { registry, repository, planned, blob } = *transfer;
        let is_omitted = self.plan.get_base_bundle_path(blob).is_some();
        // Uploading a small blob again costs less than checking whether it exists.
        if (!blob.is_small() || is_omitted || planned.existing_tag.is_some())
            && self.target.has_blob(registry, repository, blob).await?
        {
            return Ok(TransferOutcome::Reused);
        }
        if let Some(mount_source) = mount_source
            && mount_source.host == repository.host
            && mount_source != repository
            && registry.mount_blob(repository, blob.digest, &mount_source.path).await?
        {
            return Ok(TransferOutcome::Reused);
        }
        ensure!(
            !is_omitted,
            "blob {} is in neither this incremental bundle nor {}; first load the bundle that was \
             passed to --since",
            blob.digest,
            repository.host
        );
        let source = BlobSource::new(self.plan, planned, blob);
        let open_source = |offset| self.progress.track_stream(source.stream_from_offset(offset));
        let result = registry.put_blob(repository, blob, open_source).await;
        result.map_err(|error| self.explain_corruption(error, transfer))?;
        self.progress.count_blob(blob.size);
        Ok(TransferOutcome::Uploaded)
    }

    fn explain_corruption(&self, error: Error, transfer: &BlobTransfer<'_>) -> Error {
        if !error.is::<CorruptBlob>() {
            return error;
        }
        error.context(match &self.plan.source {
            ImageSource::Bundle(bundle) => format!(
                "copy {} again, or repeat `oc-upi mirror save`",
                bundle.get_blob_path(transfer.blob.digest).display()
            ),
            ImageSource::Registries(_) => format!("reading {}", transfer.planned.source_repository),
        })
    }
}

//! What to fetch, and from where.

use std::collections::BTreeSet;

use super::connection::ConnectionOptions;
use super::signature::SignaturePolicy;
use crate::model::cluster::bmc::BootMethod;
use crate::model::cluster::{Cluster, Platform};
use crate::model::release::{Architecture, Release};

/// The options of `fetch` and `build --fetch`.
#[derive(Clone, Default)]
pub(crate) struct FetchOptions {
    /// A release image, or the directory of a bundle.
    pub from: Option<String>,
    /// Resolve a channel again, instead of using its pinned version.
    pub refresh: bool,
    pub downloads: DownloadOptions,
    pub signatures: SignaturePolicy,
    pub connection: ConnectionOptions,
}

#[derive(Clone, Default)]
pub(crate) struct DownloadOptions {
    /// Replaces the publisher's base URL for the installer and `oc`.
    pub download_site: Option<String>,
    /// Replaces the origin of the boot images' URLs.
    pub boot_image_site: Option<String>,
    /// Replaces the URL of Red Hat's update graph, which resolves EUS channels.
    pub update_service: Option<String>,
    /// `None` selects the media that the cluster boots from.
    pub boot_images: Option<Vec<BootMedia>>,
    /// Overrides the cluster's `osImageStream`.
    pub os_image_stream: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BootMedia {
    Pxe,
    Iso,
    Ova,
}

/// The release to fetch, and the cluster that it is for.
#[derive(Clone, Copy, Default)]
pub(crate) struct FetchRequest<'a> {
    /// `None` accepts the release that `--from` specifies.
    pub release: Option<&'a Release>,
    /// `None` accepts the architecture of `--from`, and otherwise means amd64.
    pub architecture: Option<Architecture>,
    pub fips: bool,
    pub cluster: Option<&'a Cluster>,
}

impl<'a> FetchRequest<'a> {
    pub(crate) fn from_cluster(cluster: &'a Cluster) -> Self {
        Self {
            release: Some(&cluster.spec.release),
            architecture: Some(cluster.spec.architecture),
            fips: cluster.spec.fips,
            cluster: Some(cluster),
        }
    }
}

impl DownloadOptions {
    /// The requested OS image stream. `None` means the release's default.
    pub(super) fn select_os_image_stream<'a>(
        &'a self,
        cluster: Option<&'a Cluster>,
    ) -> Option<&'a str> {
        let configured = cluster.and_then(|cluster| {
            // The installer's keys are case-insensitive.
            let mut entries = cluster.spec.install_config.iter();
            let entry = entries.find(|(key, _)| key.eq_ignore_ascii_case("osImageStream"));
            entry.and_then(|(_, value)| value.as_str()).or(cluster.spec.os_image_stream.as_deref())
        });
        self.os_image_stream.as_deref().or(configured).filter(|name| !name.is_empty())
    }

    /// The requested media, or else those that `cluster` boots from.
    pub(super) fn select_boot_media(&self, cluster: Option<&Cluster>) -> Vec<BootMedia> {
        match (&self.boot_images, cluster) {
            (Some(media), _) => media.clone(),
            (None, Some(cluster)) => list_required_media(cluster),
            (None, None) => vec![BootMedia::Pxe, BootMedia::Iso],
        }
    }
}

fn list_required_media(cluster: &Cluster) -> Vec<BootMedia> {
    match cluster.spec.platform {
        Platform::BareMetal if cluster.spec.boot_server.is_none() => vec![BootMedia::Iso],
        Platform::BareMetal
            if cluster.inventory.bootstraps_in_place() || uses_virtual_media(cluster) =>
        {
            vec![BootMedia::Pxe, BootMedia::Iso]
        }
        Platform::BareMetal => vec![BootMedia::Pxe],
        Platform::Vsphere if has_vsphere_template(cluster) => Vec::new(),
        Platform::Vsphere => vec![BootMedia::Ova],
        // The images are published in these clouds.
        Platform::Aws | Platform::Gcp | Platform::Aro => Vec::new(),
    }
}

fn uses_virtual_media(cluster: &Cluster) -> bool {
    let mut bmcs = cluster.inventory.nodes.iter().filter_map(|node| node.settings.bmc.as_ref());
    bmcs.any(|bmc| bmc.find_boot_method() == Some(BootMethod::Iso))
}

fn has_vsphere_template(cluster: &Cluster) -> bool {
    cluster.spec.vsphere.as_ref().is_some_and(|vsphere| {
        let domains = &vsphere.failure_domains;
        let is_set_in_each_domain =
            !domains.is_empty() && domains.iter().all(|domain| domain.placement.template.is_some());
        vsphere.placement.template.is_some() || is_set_in_each_domain
    })
}

/// The platform, format and part under which stream metadata lists each file of `media`.
pub(super) fn list_artifact_keys(media: &[BootMedia]) -> BTreeSet<[&'static str; 3]> {
    let mut keys = BTreeSet::new();
    for medium in media {
        match medium {
            BootMedia::Pxe => {
                keys.extend(["kernel", "initramfs", "rootfs"].map(|part| ["metal", "pxe", part]));
            }
            BootMedia::Iso => keys.extend([["metal", "iso", "disk"]]),
            BootMedia::Ova => keys.extend([["vmware", "ova", "disk"]]),
        }
    }
    keys
}

//! The download cache. A file under its final name was verified when it was written.
//!
//! ```text
//! v1/channels/CHANNEL/ARCH                   the version that the channel last resolved to
//! v1/channels/CHANNEL/ARCH.clusters/DOMAIN   the version that one cluster is pinned to
//! v1/releases/VERSION/ARCH/stream.json       stream metadata of the default OS image stream
//! v1/releases/VERSION/ARCH/stream-NAME.json  stream metadata of one OS image stream
//! v1/releases/VERSION/ARCH/HOST/             openshift-install, oc and kubectl for that host
//! v1/images/SHA256/NAME                      boot images
//! v1/signatures/sha256=HEX/signature-1       release signatures, laid out as a signature store
//! v1/keys/FINGERPRINT                        publishers' keys
//! v1/catalogs/HEX[.blob]                     filtered operator catalogs, and their blobs
//! ```

mod checksum;
mod cleanup;
pub(crate) mod staged;
pub(crate) mod tool;

use std::env::consts::{ARCH, OS};
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub(crate) use self::checksum::ChecksumVerifier;
pub(crate) use self::staged::verify_cached_file;
use self::tool::Tool;
use crate::base::environment::Environment;
use crate::model::cluster::Cluster;
use crate::model::release::stream::{
    BootArtifact, StreamMetadata, UNNAMED_KEY_STREAM, is_stream_name,
};
use crate::model::release::{Architecture, Release};

/// Each layout has its own directory, so that different versions of oc-upi can share a cache.
const LAYOUT_VERSION: &str = "v1";

#[derive(Clone)]
pub(crate) struct Cache {
    root: PathBuf,
    /// Selects that cluster's channel pins.
    cluster_domain: Option<String>,
}

impl Cache {
    /// The cache in `$OC_UPI_CACHE`, else in the XDG cache directory. Nothing is created.
    pub(crate) fn from_environment(environment: &Environment) -> Result<Self> {
        let user_cache = environment
            .get_path("XDG_CACHE_HOME")
            .filter(|path| path.is_absolute())
            .or_else(|| environment.get_home_directory().map(|home| home.join(".cache")));
        let directory = environment
            .get_path("OC_UPI_CACHE")
            .or(user_cache.map(|user_cache| user_cache.join("oc-upi")))
            .context("cannot locate the cache because $HOME is not set; set $OC_UPI_CACHE")?;
        let root = std::path::absolute(directory)?.join(LAYOUT_VERSION);
        Ok(Self { root, cluster_domain: None })
    }

    /// Uses the channel pins of `cluster`, which a refresh for another cluster does not change.
    #[must_use]
    pub(crate) fn for_cluster(self, cluster: Option<&Cluster>) -> Self {
        Self { cluster_domain: cluster.map(Cluster::domain), ..self }
    }

    /// As [`Self::for_cluster`], for the cluster with `cluster_domain`.
    #[must_use]
    pub(crate) fn for_domain(self, cluster_domain: String) -> Self {
        Self { cluster_domain: Some(cluster_domain), ..self }
    }

    /// `release` itself if it is an exact version, else the version pinned for its channel.
    pub(crate) fn resolve_version(
        &self,
        release: &Release,
        architecture: Architecture,
    ) -> Option<Release> {
        let Some(channel) = release.update_channel() else { return Some(release.clone()) };
        let cluster_pin = self.get_cluster_pin_path(&channel, architecture);
        let shared_pin = self.get_shared_pin_path(&channel, architecture);
        cluster_pin.into_iter().chain([shared_pin]).find_map(|path| {
            let version = fs::read_to_string(path).ok()?.parse().ok()?;
            release.includes_version(&version).then_some(version)
        })
    }

    /// Pins the channel of `release`, if it has one, to `version`. Returns whether that changed
    /// what [`Self::resolve_version`] returns.
    pub(crate) fn pin_channel(
        &self,
        release: &Release,
        version: &Release,
        architecture: Architecture,
    ) -> Result<bool> {
        let Some(channel) = release.update_channel() else { return Ok(false) };
        let content = format!("{version}\n");
        let cluster_pin = self.get_cluster_pin_path(&channel, architecture);
        if self.resolve_version(release, architecture).as_ref() == Some(version) {
            if let Some(path) = cluster_pin.filter(|path| !path.exists()) {
                // In a read-only cache, the shared pin still gives this version.
                let _ = staged::write_cache_file(&path, content.as_bytes());
            }
            return Ok(false);
        }
        let shared_pin = self.get_shared_pin_path(&channel, architecture);
        for path in cluster_pin.into_iter().chain([shared_pin]) {
            staged::write_cache_file(&path, content.as_bytes())?;
        }
        Ok(true)
    }

    /// The installer for a cluster of this architecture, built to run on this host. Check it with
    /// [`verify_cached_file`] before running it.
    pub(crate) fn find_installer(
        &self,
        release: &Release,
        architecture: Architecture,
        fips: bool,
    ) -> Option<PathBuf> {
        let version = self.resolve_version(release, architecture)?;
        let tool = Tool::select_installer(&version, fips);
        Some(self.get_tool_path(&version, architecture, tool)).filter(|path| path.is_file())
    }

    /// The boot images of `os_image_stream`, or else of the release's default stream.
    pub(crate) fn read_stream_metadata(
        &self,
        release: &Release,
        architecture: Architecture,
        os_image_stream: Option<&str>,
    ) -> Option<StreamMetadata> {
        let version = self.resolve_version(release, architecture)?;
        let read_file = |name| {
            let path = self.get_stream_path(&version, architecture, name)?;
            serde_json::from_slice(&fs::read(path).ok()?).ok()
        };
        let default_name = version.default_os_image_stream();
        let Some(name) = os_image_stream.or(default_name) else { return read_file(None) };
        // oc-upi 0.1 wrote only stream.json, and from a release image always `UNNAMED_KEY_STREAM`.
        let is_in_default_file =
            Some(name) == default_name && (name == UNNAMED_KEY_STREAM || version.is_okd());
        read_file(Some(name)).or_else(|| read_file(None).filter(|_| is_in_default_file))
    }

    /// Stores the boot images of `os_image_stream`, or else of the release's default stream.
    pub(crate) fn write_stream_metadata(
        &self,
        version: &Release,
        architecture: Architecture,
        os_image_stream: Option<&str>,
        metadata: &StreamMetadata,
    ) -> Result<()> {
        let default_name = version.default_os_image_stream();
        let mut names = vec![os_image_stream.or(default_name)];
        if default_name.is_some() && names[0] == default_name {
            names.push(None);
        }
        let content = serde_json::to_vec(metadata)?;
        for name in names {
            let path = self
                .get_stream_path(version, architecture, name)
                .with_context(|| format!("{:?} is not an osImageStream", name.unwrap_or("")))?;
            staged::update_cache_file(&path, &content)?;
        }
        Ok(())
    }

    /// Removes the stream metadata of all OS image streams, after its source was replaced.
    pub(crate) fn remove_stream_metadata(
        &self,
        version: &Release,
        architecture: Architecture,
    ) -> Result<()> {
        let entries = fs::read_dir(self.get_release_path(version, architecture));
        for path in entries.into_iter().flatten().flatten().map(|entry| entry.path()) {
            if path.extension().is_some_and(|extension| extension == "json") {
                fs::remove_file(&path).with_context(|| format!("removing {}", path.display()))?;
            }
        }
        Ok(())
    }

    /// The path of a cached boot image. Read it through a [`ChecksumVerifier`].
    pub(crate) fn find_boot_image(&self, artifact: &BootArtifact) -> Option<PathBuf> {
        self.get_boot_image_path(artifact).filter(|path| path.is_file())
    }

    /// The directory for filtered catalogs, and for the unfiltered files that they are made from.
    pub(crate) fn get_catalogs_path(&self) -> PathBuf {
        self.root.join("catalogs")
    }

    /// Waits until no other process is fetching, then removes what killed ones left behind. The
    /// lock is held until the file is closed.
    pub(crate) fn acquire_lock(&self) -> Result<File> {
        let lock_file = self.lock_root().with_context(|| {
            let root = self.root.display();
            format!("locking the cache in {root} (set $OC_UPI_CACHE to use another directory)")
        })?;
        cleanup::remove_abandoned_files(&self.root, &self.get_catalogs_path());
        Ok(lock_file)
    }

    fn lock_root(&self) -> io::Result<File> {
        fs::create_dir_all(&self.root)?;
        let path = self.root.join("lock");
        // A cache that is read-only for this user can still be read.
        let writable = File::options().create(true).append(true).open(&path);
        let file = writable.or_else(|error| File::open(&path).map_err(|_| error))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                log::info!("Waiting for another fetch to release {}", path.display());
                file.lock()?;
            }
            result => result?,
        }
        Ok(file)
    }

    /// `oc` behaves as `kubectl` when it is run under that name.
    pub(crate) fn link_kubectl(client_path: &Path) -> Result<()> {
        let link = client_path.with_file_name("kubectl");
        if fs::symlink_metadata(&link).is_ok() {
            return Ok(());
        }
        symlink(Tool::Client.file_name(), &link)
            .with_context(|| format!("creating {}", link.display()))
    }

    pub(crate) fn get_key_path(&self, fingerprint: &str) -> PathBuf {
        self.root.join("keys").join(fingerprint)
    }

    pub(crate) fn get_signature_store_path(&self) -> PathBuf {
        self.root.join("signatures")
    }

    pub(crate) fn get_tool_path(
        &self,
        version: &Release,
        architecture: Architecture,
        tool: Tool,
    ) -> PathBuf {
        let host_directory = format!("{OS}-{ARCH}");
        self.get_release_path(version, architecture).join(host_directory).join(tool.file_name())
    }

    /// `None` if the artifact's name or checksum would escape the directory.
    pub(crate) fn get_boot_image_path(&self, artifact: &BootArtifact) -> Option<PathBuf> {
        let directory = self.root.join("images").join(&artifact.sha256);
        artifact.is_well_formed().then(|| directory.join(artifact.file_name()))
    }

    fn get_shared_pin_path(&self, channel: &str, architecture: Architecture) -> PathBuf {
        self.root.join("channels").join(channel).join(architecture.linux_name())
    }

    fn get_cluster_pin_path(&self, channel: &str, architecture: Architecture) -> Option<PathBuf> {
        let directory = self.get_shared_pin_path(channel, architecture).with_extension("clusters");
        Some(directory.join(self.cluster_domain.as_ref()?))
    }

    fn get_release_path(&self, version: &Release, architecture: Architecture) -> PathBuf {
        self.root.join("releases").join(version.to_string()).join(architecture.linux_name())
    }

    /// `None` if `os_image_stream` is not a valid name.
    fn get_stream_path(
        &self,
        version: &Release,
        architecture: Architecture,
        os_image_stream: Option<&str>,
    ) -> Option<PathBuf> {
        let file_name = match os_image_stream {
            Some(name) => is_stream_name(name).then(|| format!("stream-{name}.json"))?,
            None => "stream.json".to_owned(),
        };
        Some(self.get_release_path(version, architecture).join(file_name))
    }
}

//! The build that is being served, reloaded whenever the install directory changes.

use std::collections::HashMap;
use std::fs;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Result, ensure};
use time::OffsetDateTime;

use crate::base::environment::Environment;
use crate::base::file_set::FileSet;
use crate::base::format::format_timestamp;
use crate::base::paths::{JOURNAL, RECORD, SERVED_BOOTSTRAP_IGN};
use crate::commands::build::load_build_context;
use crate::model::boot_paths::{
    BOOT_DIRECTORY, BOOTSTRAP_CONFIG_PATH, BootImageKind, get_node_config_path,
};
use crate::model::build_context::BuildContext;
use crate::model::cluster::{MacAddress, Node};
use crate::render::boot::render_boot_directory;
use crate::render::ignition::nodes::runs_bootstrap;
use crate::store::install_dir::{DirectoryContents, Stage};
use crate::store::install_state::{InstallState, UrlKey};

pub(crate) struct ServedBuild {
    pub context: BuildContext,
    pub boot_directory: PathBuf,
    /// The path of the boot server's URL, ending in `/`.
    pub url_prefix: String,
    pub install_state: InstallState,
    /// False if an install could not be recorded, and would so be offered again.
    can_record_installs: AtomicBool,
    node_indexes: HashMap<NodeKey, usize>,
    /// Every path under which entries request a boot image.
    image_kinds: HashMap<String, BootImageKind>,
    /// `boot/`, rendered again if the running cluster has named other inputs than the build had.
    rendered_files: FileSet,
    url_key: OnceLock<UrlKey>,
    version: DirectoryVersion,
    running_cluster_version: Option<FileVersion>,
}

/// The build in `root`, with the worker config and boot images that the running cluster named.
pub(crate) fn load_served_context(root: &Path, environment: &Environment) -> Result<BuildContext> {
    let mut context = load_build_context(root)?;
    let install_state = InstallState::for_build(root, &context, environment);
    if let Some(inputs) = install_state.read_running_cluster_inputs()? {
        inputs.apply_to_context(&mut context);
    }
    Ok(context)
}

/// What identifies a node in a request.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum NodeKey {
    Name(String),
    Address(IpAddr),
    Mac(MacAddress),
    ConfigPath(String),
    RunsBootstrap,
}

impl ServedBuild {
    pub(crate) fn load_from_directory(root: &Path, environment: &Environment) -> Result<Self> {
        let version = DirectoryVersion::read_from_directory(root);
        let mut context = load_build_context(root)?;
        ensure_installable(root, &context)?;
        let install_state = InstallState::for_build(root, &context, environment);
        let running_cluster_version = read_running_cluster_version(&install_state);
        // Entries on a TFTP server keep the build's file names when the images change.
        let mut image_kinds = index_image_paths(&context);
        let mut rendered_files = FileSet::default();
        if let Some(inputs) = install_state.read_running_cluster_inputs()? {
            inputs.apply_to_context(&mut context);
            image_kinds.extend(index_image_paths(&context));
            rendered_files = render_boot_directory(&context)?;
        }
        let url_path = context.cluster.spec.boot_server.as_ref().map_or("", |url| url.path());
        Ok(Self {
            boot_directory: root.join(BOOT_DIRECTORY),
            url_prefix: format!("{}/", url_path.trim_end_matches('/')),
            can_record_installs: AtomicBool::new(false),
            install_state,
            node_indexes: index_nodes(&context),
            image_kinds,
            rendered_files,
            url_key: OnceLock::new(),
            version,
            running_cluster_version,
            context,
        })
    }

    /// Until this has succeeded, no node is offered the installer.
    fn prepare_install_state(&self, root: &Path) {
        let writable_directory = self.install_state.prepare_writable_directory();
        self.can_record_installs.store(writable_directory.is_ok(), Ordering::Relaxed);
        match writable_directory {
            Ok(directory) if directory.starts_with(root) => {}
            Ok(directory) => log::info!(
                "{} is read-only; recording installs in {}",
                root.display(),
                directory.display()
            ),
            Err(error) => log::warn!(
                "{error:#}; installs cannot be recorded, so every node boots from its disk; set \
                 XDG_STATE_HOME to a writable directory"
            ),
        }
    }

    /// The content of `path` in `boot/`, if it replaces the file on disk.
    pub(super) fn get_rendered_file(&self, path: &str) -> Option<Vec<u8>> {
        self.rendered_files.get(&format!("{BOOT_DIRECTORY}/{path}")).map(<[u8]>::to_vec)
    }

    pub(super) fn read_boot_file(&self, path: &str) -> Option<Vec<u8>> {
        self.get_rendered_file(path).or_else(|| fs::read(self.boot_directory.join(path)).ok())
    }

    pub(super) fn find_image_kind(&self, path: &str) -> Option<BootImageKind> {
        self.image_kinds.get(path).copied()
    }

    pub(crate) fn get_url_key(&self) -> Result<&UrlKey> {
        if let Some(key) = self.url_key.get() {
            return Ok(key);
        }
        let key = self.install_state.load_url_key()?;
        Ok(self.url_key.get_or_init(|| key))
    }

    pub(super) fn find_node(&self, key: &NodeKey) -> Option<&Node> {
        self.context.cluster.inventory.nodes.get(*self.node_indexes.get(key)?)
    }

    pub(crate) fn find_bootstrap_node(&self) -> Option<&Node> {
        self.find_node(&NodeKey::RunsBootstrap)
    }

    /// Whether bootstrap.ign has expired or was deleted.
    pub(crate) fn has_expired(&self) -> bool {
        let bootstrap = self.context.identity.bootstrap.as_ref();
        bootstrap.is_none_or(|bootstrap| OffsetDateTime::now_utc() >= bootstrap.expires)
    }

    /// Whether `node` would bootstrap the cluster from a bootstrap.ign that is no longer valid.
    pub(crate) fn has_expired_config(&self, node: &Node) -> bool {
        self.has_expired() && runs_bootstrap(&self.context, node)
    }

    pub(crate) fn format_expiry_message(&self) -> String {
        let problem = match &self.context.identity.bootstrap {
            Some(bootstrap) => {
                format!("has certificates that expired on {}", format_timestamp(bootstrap.expires))
            }
            None => "was deleted".to_owned(),
        };
        format!(
            "{BOOTSTRAP_CONFIG_PATH} {problem}. A running cluster and new workers do not need it. \
             If the cluster never finished bootstrapping, `oc-upi build --fresh` creates a new \
             cluster, whose install erases every node"
        )
    }

    /// Why `node` must boot from its disk, in text that needs no quoting in any boot loader.
    pub(crate) fn get_local_boot_reason(&self, node: &Node) -> Option<String> {
        if self.install_state.is_installed(node) {
            Some(format!("{} is installed", node.name))
        } else if self.has_expired_config(node) {
            Some(format!("The certificates for {} have expired", node.name))
        } else if !self.can_record_installs.load(Ordering::Relaxed) {
            Some("The boot server cannot write its install state".to_owned())
        } else {
            None
        }
    }

    /// Marks `node` as installed. After a failure, no node is offered the installer.
    pub(crate) fn record_install(&self, node: &Node) -> Result<()> {
        let result = self.install_state.mark_installed(node);
        result.inspect_err(|_| self.can_record_installs.store(false, Ordering::Relaxed))
    }
}

fn ensure_installable(root: &Path, context: &BuildContext) -> Result<()> {
    let root_name = root.display();
    // The user may delete bootstrap.ign once the cluster runs, and still add workers.
    ensure!(
        context.identity.bootstrap.is_some()
            || DirectoryContents::read(root)?.detect_stage() == Stage::Sealed,
        "{root_name}/{SERVED_BOOTSTRAP_IGN} does not exist yet, and no node can install without \
         it; run `oc-upi ignition --dir {root_name}` with the release's installer"
    );
    let platform = context.cluster.spec.platform;
    ensure!(
        platform.is_on_premises(),
        "on {}, nodes get their configs from the cloud; apply the Terraform in {root_name}/infra",
        platform.name()
    );
    Ok(())
}

fn index_image_paths(context: &BuildContext) -> HashMap<String, BootImageKind> {
    (BootImageKind::list_required(context).into_iter())
        .flat_map(|kind| {
            [kind.get_stable_url_path().to_owned(), kind.get_url_path(context)]
                .map(|path| (path, kind))
        })
        .collect()
}

fn index_nodes(context: &BuildContext) -> HashMap<NodeKey, usize> {
    let mut indexes = HashMap::new();
    for (index, node) in context.cluster.inventory.nodes.iter().enumerate() {
        let keys = [&node.name, &node.fqdn]
            .map(|name| NodeKey::Name(name.clone()))
            .into_iter()
            .chain(node.addresses.iter().copied().map(NodeKey::Address))
            .chain(node.mac.map(NodeKey::Mac))
            .chain([NodeKey::ConfigPath(get_node_config_path(node))])
            .chain(runs_bootstrap(context, node).then_some(NodeKey::RunsBootstrap));
        indexes.extend(keys.map(|key| (key, index)));
    }
    indexes
}

/// A file's inode and ctime, which change when it is written or replaced.
#[derive(PartialEq)]
pub(super) struct FileVersion(u64, i64, i64);

impl FileVersion {
    pub(super) fn read_from_path(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        Some(Self(metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
    }
}

/// The versions of files that change when a build starts to commit, and when it finishes.
#[derive(PartialEq)]
struct DirectoryVersion([Option<FileVersion>; 3]);

impl DirectoryVersion {
    fn read_from_directory(root: &Path) -> Self {
        Self(
            [JOURNAL, RECORD, SERVED_BOOTSTRAP_IGN]
                .map(|path| FileVersion::read_from_path(&root.join(path))),
        )
    }
}

fn read_running_cluster_version(install_state: &InstallState) -> Option<FileVersion> {
    FileVersion::read_from_path(&install_state.find_running_cluster_file()?)
}

pub(super) struct BuildReloader {
    root: PathBuf,
    environment: Environment,
    loaded_build: Mutex<Option<Arc<ServedBuild>>>,
}

impl BuildReloader {
    pub(crate) fn new(root: &Path, environment: &Environment) -> Self {
        Self {
            root: root.to_owned(),
            environment: environment.clone(),
            loaded_build: Mutex::new(None),
        }
    }

    pub(crate) fn get_current_build(&self) -> Result<Arc<ServedBuild>> {
        let mut loaded_build = self.loaded_build.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(build) = loaded_build.as_ref().filter(|build| self.is_current(build)) {
            return Ok(build.clone());
        }
        let build = Arc::new(ServedBuild::load_from_directory(&self.root, &self.environment)?);
        build.prepare_install_state(&self.root);
        if let Some(previous) = loaded_build.replace(build.clone()) {
            let [old_url, new_url] =
                [&previous, &build].map(|build| &build.context.cluster.spec.boot_server);
            if let Some(url) = new_url.as_ref().filter(|_| old_url != new_url) {
                log::warn!("bootServer is now {url}; restart `oc-upi serve` to listen there");
            }
            let identity = &build.context.identity;
            if previous.context.identity.cluster_id == identity.cluster_id {
                log::info!("Reloaded the boot files of {}", identity.infra_id);
            } else {
                log::info!(
                    "Now serving {}, a new cluster: every node is offered the installer",
                    identity.infra_id
                );
            }
        }
        Ok(build)
    }

    /// The build that was loaded last, even if the directory has changed since.
    pub(crate) fn get_loaded_build(&self) -> Option<Arc<ServedBuild>> {
        self.loaded_build.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Whether the directory is unchanged since `build` was loaded.
    pub(crate) fn is_current(&self, build: &ServedBuild) -> bool {
        build.version == DirectoryVersion::read_from_directory(&self.root)
            && build.running_cluster_version == read_running_cluster_version(&build.install_state)
    }
}

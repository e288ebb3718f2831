//! What `deploy` has done for a cluster, so that a rerun continues: files in the install directory.
//!
//! ```text
//! .oc-upi/deploy-v1/
//!   lock                  held while `deploy` runs
//!   CLUSTER_ID/
//!     boot-NAME           the node was set to boot the installer, and that has not been undone;
//!                         see `BootRecord`, whose time is the file's
//!     bootstrap-removed   the bootstrap node was powered off
//!     post-install        the fingerprint of the objects that were applied
//! ```

use std::fs::{self, File, Permissions, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use time::OffsetDateTime;

use crate::base::atomic_file::write_atomically;
use crate::base::paths::STATE_DIRECTORY;
use crate::model::cluster::{Inventory, Node};

/// A new format gets a new directory name.
const FORMAT_DIRECTORY: &str = "deploy-v1";
const BOOTSTRAP_REMOVED_FILE: &str = "bootstrap-removed";
const RESUMABLE_TEXT: &str = "resumable";
const POST_INSTALL_FILE: &str = "post-install";

pub(crate) struct BootRecord {
    /// When the machine was powered on, or was about to be.
    pub time: OffsetDateTime,
    /// Whether the boot can succeed after that run of `deploy` has ended.
    pub is_resumable: bool,
}

pub(crate) struct DeployState {
    directory: PathBuf,
}

impl DeployState {
    /// The state of cluster `cluster_id` in the install directory `root`. Creates nothing.
    pub(crate) fn new(root: &Path, cluster_id: &str) -> Self {
        Self { directory: root.join(STATE_DIRECTORY).join(FORMAT_DIRECTORY).join(cluster_id) }
    }

    /// Excludes other runs until the file is closed, including those for a replaced cluster.
    pub(crate) fn acquire_lock(&self) -> Result<File> {
        let path = self.directory.with_file_name("lock");
        let describe_action = || format!("locking {}", path.display());
        fs::create_dir_all(&self.directory).with_context(describe_action)?;
        let file = File::create(&path).with_context(describe_action)?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => bail!(
                "another `oc-upi deploy` holds {}; stop it, or wait until it exits",
                path.display()
            ),
            Err(TryLockError::Error(error)) => Err(error).with_context(describe_action),
        }
    }

    pub(crate) fn read_boot_record(&self, node: &Node) -> Option<BootRecord> {
        let path = self.directory.join(format_boot_file(node));
        Some(BootRecord {
            time: fs::metadata(&path).ok()?.modified().ok()?.into(),
            is_resumable: fs::read_to_string(&path).ok()? == RESUMABLE_TEXT,
        })
    }

    pub(crate) fn record_boot(&self, node: &Node, is_resumable: bool) -> Result<()> {
        self.write_file(&format_boot_file(node), if is_resumable { RESUMABLE_TEXT } else { "" })
    }

    pub(crate) fn remove_boot_record(&self, node: &Node) -> Result<()> {
        let path = self.directory.join(format_boot_file(node));
        match fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result.with_context(|| format!("removing {}", path.display())),
        }
    }

    pub(crate) fn is_bootstrap_removed(&self) -> bool {
        self.directory.join(BOOTSTRAP_REMOVED_FILE).exists()
    }

    /// Whether `deploy`, or the user in the cluster file, has removed the bootstrap node.
    pub(crate) fn is_past_bootstrap(&self, inventory: &Inventory) -> bool {
        self.is_bootstrap_removed()
            || (inventory.bootstrap_node().is_none() && !inventory.bootstraps_in_place())
    }

    pub(crate) fn record_bootstrap_removal(&self) -> Result<()> {
        self.write_file(BOOTSTRAP_REMOVED_FILE, "")
    }

    pub(crate) fn is_post_install_applied(&self, fingerprint: &str) -> bool {
        fs::read_to_string(self.directory.join(POST_INSTALL_FILE))
            .is_ok_and(|recorded| recorded == fingerprint)
    }

    pub(crate) fn record_post_install(&self, fingerprint: &str) -> Result<()> {
        self.write_file(POST_INSTALL_FILE, fingerprint)
    }

    fn write_file(&self, name: &str, text: &str) -> Result<()> {
        let path = self.directory.join(name);
        write_atomically(&path, text.as_bytes(), Permissions::from_mode(0o644))
            .with_context(|| format!("writing {}", path.display()))
    }
}

fn format_boot_file(node: &Node) -> String {
    format!("boot-{}", node.name)
}

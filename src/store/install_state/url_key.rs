//! The secret that makes paths of `serve` unguessable, and the same in every process.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::{constant_time, hmac};
use tempfile::NamedTempFile;

use super::InstallState;
use crate::model::cluster::Node;

const FILE_NAME: &str = "url-key";
const KEY_BYTES: usize = 32;
/// Each guess takes a request, so 96 bits suffice, and BMCs limit the length of a URL.
const TOKEN_BYTES: usize = 12;

pub(crate) struct UrlKey(hmac::Key);

impl UrlKey {
    /// Changes with the MAC address, so that a replaced machine's BMC loses access.
    pub(crate) fn derive_node_token(&self, node: &Node) -> String {
        let mac = node.mac.map(|mac| mac.format_with_separator("-")).unwrap_or_default();
        self.derive_token(&format!("node {} {mac}", node.name))
    }

    pub(crate) fn is_node_token(&self, node: &Node, token: &str) -> bool {
        let expected = self.derive_node_token(node);
        constant_time::verify_slices_are_equal(expected.as_bytes(), token.as_bytes()).is_ok()
    }

    /// Identifies the install directory, and grants no access.
    pub(crate) fn derive_instance_token(&self) -> String {
        self.derive_token("instance")
    }

    fn derive_token(&self, subject: &str) -> String {
        hex::encode(&hmac::sign(&self.0, subject.as_bytes()).as_ref()[..TOKEN_BYTES])
    }
}

impl InstallState {
    /// Reads this cluster's key, which is generated on first use.
    pub(crate) fn load_url_key(&self) -> Result<UrlKey> {
        let path = match self.find_newest_file(FILE_NAME) {
            Some((_, path)) => path,
            None => {
                let directory = self.prepare_writable_directory()?;
                create_key_file(directory)
                    .with_context(|| format!("creating {FILE_NAME} in {}", directory.display()))?;
                directory.join(FILE_NAME)
            }
        };
        let name = path.display();
        let key = fs::read(&path).with_context(|| format!("reading {name}"))?;
        ensure!(
            key.len() == KEY_BYTES,
            "{name} has {} bytes, expected {KEY_BYTES}; delete it, which changes the URL of each ISO",
            key.len()
        );
        Ok(UrlKey(hmac::Key::new(hmac::HMAC_SHA256, &key)))
    }
}

fn create_key_file(directory: &Path) -> io::Result<()> {
    let mut key = [0; KEY_BYTES];
    getrandom::fill(&mut key).map_err(io::Error::other)?;
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(&key)?;
    file.as_file().sync_data()?;
    match file.persist_noclobber(directory.join(FILE_NAME)) {
        // If another process was first, both use its key.
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}

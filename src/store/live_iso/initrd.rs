//! The archive in the embed area, which the kernel unpacks on top of the ISO's initramfs.
//!
//! The paths follow coreos/coreos-installer e043c4e, `src/live/embed.rs` and `src/io/initrd.rs`.

use std::io::{self, Cursor};

use cpio::NewcBuilder;
use flate2::Compression;
use flate2::write::GzEncoder;

const IGNITION_CONFIG_PATH: &str = "config.ign";
const KEYFILE_DIRECTORY: &str = "etc/coreos-firstboot-network";
const DIRECTORY_MODE: u32 = 0o040_755;
/// NetworkManager ignores a keyfile that other users can read.
const FILE_MODE: u32 = 0o100_600;

/// A gzip-compressed cpio archive with the live system's config and its NetworkManager `keyfiles`,
/// each a file name and its content. Equal inputs give equal bytes.
pub(crate) fn build_initrd(
    ignition_config: &str,
    keyfiles: &[(String, String)],
) -> io::Result<Vec<u8>> {
    let mut members = vec![(IGNITION_CONFIG_PATH.to_owned(), FILE_MODE, ignition_config)];
    if !keyfiles.is_empty() {
        // The kernel creates no parent directories.
        members
            .extend(["etc", KEYFILE_DIRECTORY].map(|path| (path.to_owned(), DIRECTORY_MODE, "")));
    }
    for (name, content) in keyfiles {
        members.push((format!("{KEYFILE_DIRECTORY}/{name}"), FILE_MODE, content));
    }
    let members = (members.into_iter())
        .map(|(path, mode, content)| (NewcBuilder::new(&path).mode(mode), Cursor::new(content)));
    cpio::write_cpio(members, GzEncoder::new(Vec::new(), Compression::best()))?.finish()
}

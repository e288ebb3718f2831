//! `oc-upi iso`. `serve/virtual_media.rs` tests the same ISOs as a stream.

pub(crate) mod base_image;
mod coreos_installer;
mod rejections;
mod writing;

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;

use flate2::bufread::GzDecoder;
use serde_json::Value;
use sha2::{Digest, Sha256};

use self::base_image::BaseImage;
use crate::boot::build_sealed;
use crate::sandbox::{CommandResult, Sandbox};
use crate::support::encoding::decode_data_url;

const KEYFILE_PREFIX: &str = "etc/coreos-firstboot-network/";
/// The name that the stub installer lists.
const RELEASE_ISO_NAME: &str = "rhcos-live-iso.x86_64.iso";

/// The regular files in the embed area of `iso`, by path. The live config is `config.ign`.
pub(crate) fn read_embedded_files(iso: &[u8]) -> BTreeMap<String, Vec<u8>> {
    let gzip_header = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0];
    let offset = iso.windows(8).position(|window| window == gzip_header).expect("an initrd");
    let mut archive = GzDecoder::new(&iso[offset..]);
    let mut files = BTreeMap::new();
    loop {
        let mut member = cpio::NewcReader::new(archive).unwrap();
        if member.entry().is_trailer() {
            return files;
        }
        if member.entry().mode() == 0o100_600 {
            let content = files.entry(member.entry().name().to_owned()).or_default();
            member.read_to_end(content).unwrap();
        }
        archive = member.finish().unwrap();
    }
}

pub(crate) fn parse_live_config(iso: &[u8]) -> Value {
    serde_json::from_slice(&read_embedded_files(iso)["config.ign"]).unwrap()
}

/// The files that an Ignition config writes, by path.
pub(crate) fn decode_config_files(config: &Value) -> BTreeMap<String, Vec<u8>> {
    let decode_file = |file: &Value| {
        let mut bytes = decode_data_url(file["contents"]["source"].as_str().unwrap());
        if file["contents"]["compression"] == "gzip" {
            let compressed = std::mem::take(&mut bytes);
            GzDecoder::new(&compressed[..]).read_to_end(&mut bytes).unwrap();
        }
        (file["path"].as_str().unwrap().to_owned(), bytes)
    };
    config["storage"]["files"].as_array().into_iter().flatten().map(decode_file).collect()
}

/// Makes `iso` the release's live ISO for the build in `out`, and returns its path in the cache.
pub(crate) fn add_cached_iso(sandbox: &Sandbox, iso: &[u8]) -> String {
    let [stub_sha256, sha256] =
        [RELEASE_ISO_NAME.as_bytes(), iso].map(|bytes| hex::encode(Sha256::digest(bytes)));
    sandbox.replace_text("out/.oc-upi/stream.json", &stub_sha256, &sha256);
    let path = format!("home/.cache/oc-upi/v1/images/{sha256}/{RELEASE_ISO_NAME}");
    sandbox.write_file(&path, iso);
    path
}

/// The bare-metal example with `patch` merged in, sealed in `out`, and `base.iso`.
fn build_cluster(patch: &str) -> Sandbox {
    let sandbox = build_sealed("bare-metal", patch);
    sandbox.write_file("base.iso", BaseImage::default().build());
    sandbox
}

fn run_iso(sandbox: &Sandbox, options: &str) -> CommandResult {
    sandbox.run_command(&format!("iso --dir out --base base.iso --output isos {options}"))
}

fn read_iso(sandbox: &Sandbox, node: &str) -> Vec<u8> {
    fs::read(sandbox.get_path(&format!("isos/{node}.iso"))).unwrap()
}

fn read_node_config(sandbox: &Sandbox, node: &str) -> Vec<u8> {
    sandbox.read_file(&format!("out/boot/nodes/{node}.ign")).into_bytes()
}

/// The NetworkManager profiles that the installed node gets, by file name.
fn read_node_keyfiles(sandbox: &Sandbox, node: &str) -> BTreeMap<String, Vec<u8>> {
    let files = decode_config_files(&sandbox.parse_file(&format!("out/boot/nodes/{node}.ign")));
    select_directory(files, "/etc/NetworkManager/system-connections/")
}

fn select_directory(files: BTreeMap<String, Vec<u8>>, prefix: &str) -> BTreeMap<String, Vec<u8>> {
    (files.into_iter())
        .filter_map(|(path, content)| Some((path.strip_prefix(prefix)?.to_owned(), content)))
        .collect()
}

const SINGLE_NODE: &str = r#"
network: {loadBalancer: 192.0.2.11}
nodes: [{name: cp1, role: master, ip: 192.0.2.11, mac: "52:54:00:c0:02:0b"}]
"#;

//! Workers get the config and the boot images that `deploy` has read from the running cluster.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::install_state::get_state_path;
use super::virtual_media::{build_cluster_with_base, get_iso_path};
use super::{LOOPBACK_CLUSTER, ROOTFS, ServeProcess, get_cached_image_path};
use crate::iso::{decode_config_files, parse_live_config};
use crate::support::encoding::compute_ignition_hash;

#[test]
fn running_server_switches_to_the_inputs_of_the_cluster() {
    let worker = "  - {name: app1, role: worker, ip: 127.0.9.21, mac: '52:54:00:00:00:21'}";
    let sandbox = build_cluster_with_base(&format!("{LOOPBACK_CLUSTER}{worker}"));
    let server = ServeProcess::start(&sandbox, "--base base.iso");
    let client = server.create_client(200);
    assert_eq!(client.get("images/rootfs.img").into_text(), ROOTFS);

    let new_rootfs = "upgraded-rootfs.img";
    sandbox.write_file(&get_cached_image_path(new_rootfs), new_rootfs);
    let mut stream = sandbox.parse_file("out/.oc-upi/stream.json");
    stream["architectures"]["x86_64"]["artifacts"]["metal"]["formats"]["pxe"]["rootfs"] = json!({
        "location": format!("http://127.0.0.1:9/{new_rootfs}"),
        "sha256": hex::encode(Sha256::digest(new_rootfs)),
    });
    let worker_ign =
        sandbox.read_file("out/worker.ign").replace("/config/worker", "/config/rotated");
    let inputs = json!({"workerIgn": worker_ign, "stream": stream});
    sandbox.write_file(&get_state_path(&sandbox, "running-cluster.json"), inputs.to_string());

    // An entry that was copied to a TFTP server has the old file name.
    for name in ["rootfs.img", ROOTFS, new_rootfs] {
        assert_eq!(client.get(&format!("images/{name}")).into_text(), new_rootfs);
    }
    let config = client.get("nodes/app1.ign").into_text();
    assert!(config.contains("/config/rotated"));
    assert!(client.get("install/app1.sh").into_text().contains(&compute_ignition_hash(&config)));
    let live_config = parse_live_config(&client.get(&get_iso_path(&sandbox, "app1")).body);
    assert!(decode_config_files(&live_config)["/etc/coreos/dest.ign"] == config.as_bytes());
    assert_eq!(
        client.get("nodes/cp1.ign").into_text(),
        sandbox.read_file("out/boot/nodes/cp1.ign")
    );
}

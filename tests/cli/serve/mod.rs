//! `oc-upi serve`, with clients on loopback addresses as the nodes.

mod client;
mod files;
mod install_state;
mod loaders;
mod running_cluster;
mod secrets;
mod virtual_media;

use std::fs::File;
use std::net::SocketAddr;
use std::process::Child;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use sha2::{Digest, Sha256};

use self::client::RawHttpClient;
use crate::boot::build_sealed;
use crate::sandbox::{CommandResult, Sandbox};
use crate::support::yaml;

const KERNEL: &str = "rhcos-live-kernel.x86_64";
const INITRAMFS: &str = "rhcos-live-initramfs.x86_64.img";
const ROOTFS: &str = "rhcos-live-rootfs.x86_64.img";

/// The last byte of each client's address, which is in 127.0.9.0/24.
const BOOTSTRAP: u8 = 10;
const CP1: u8 = 11;
const UNLISTED_CLIENT: u8 = 99;

const LOOPBACK_CLUSTER: &str = r#"
network: {machine: 127.0.9.0/24, gateway: 127.0.9.1, dns: 127.0.9.2, ntp: null, loadBalancer: 127.0.9.2}
bootServer: http://127.0.9.2:8080
nodes:
  - {name: bootstrap, role: bootstrap, ip: 127.0.9.10, mac: "52:54:00:00:00:10"}
  - {name: cp1, role: master, ip: 127.0.9.11, mac: "52:54:00:00:00:11"}
  - {name: cp2, role: master, ip: 127.0.9.12, mac: "52:54:00:00:00:12"}
  - {name: cp3, role: master, mac: "52:54:00:00:00:13"}
"#;

/// The loopback cluster with `patch` merged in, built, and with its images in the cache.
fn build_loopback_cluster(patch: &str) -> Sandbox {
    let mut merged = yaml::parse(LOOPBACK_CLUSTER);
    yaml::merge(&mut merged, &yaml::parse(patch));
    let sandbox = build_sealed("bare-metal", &merged.to_string());
    for name in [KERNEL, INITRAMFS, ROOTFS] {
        sandbox.write_file(&get_cached_image_path(name), name);
    }
    sandbox
}

fn get_cached_image_path(name: &str) -> String {
    format!("home/.cache/oc-upi/v1/images/{}/{name}", hex::encode(Sha256::digest(name)))
}

/// Polls `condition` until it returns a value.
#[track_caller]
fn wait_until<T>(description: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    for _ in 0..12_000 {
        if let Some(found) = condition() {
            return found;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("timed out waiting for {description}");
}

struct ServeProcess<'a> {
    sandbox: &'a Sandbox,
    child: Child,
    address: SocketAddr,
}

impl<'a> ServeProcess<'a> {
    fn start(sandbox: &'a Sandbox, options: &str) -> Self {
        Self::start_on_default_address(sandbox, &format!("--listen 127.0.0.1:0 {options}"))
    }

    fn start_on_default_address(sandbox: &'a Sandbox, options: &str) -> Self {
        let log = File::create(sandbox.get_path("serve.log")).unwrap();
        let mut command = sandbox.build_command(&format!("serve --dir out {options}"));
        let mut child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let address = wait_until("serve to listen", || {
            let log = sandbox.read_file("serve.log");
            assert!(child.try_wait().unwrap().is_none(), "{log}");
            log.split_once("Serving ")?.1.split_once("://")?.1.split_once('/')?.0.parse().ok()
        });
        Self { sandbox, child, address }
    }

    fn create_client(&self, last_byte: u8) -> RawHttpClient {
        RawHttpClient { source: [127, 0, 9, last_byte].into(), server: self.address }
    }

    #[track_caller]
    fn wait_for_log(&self, text: &str) {
        wait_until(text, || self.sandbox.read_file("serve.log").contains(text).then_some(()));
    }

    fn send_interrupt(&self) {
        kill_process(Pid::from_child(&self.child), Signal::INT).unwrap();
    }

    fn wait_for_exit(mut self) -> CommandResult {
        let code = self.child.wait().unwrap().code();
        CommandResult { code, stdout: self.sandbox.read_file("serve.log"), stderr: String::new() }
    }

    fn stop(self) -> CommandResult {
        self.send_interrupt();
        self.wait_for_exit().assert_success()
    }
}

impl Drop for ServeProcess<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

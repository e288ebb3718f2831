//! `deploy` with sushy-tools, dnsmasq and HAProxy from `helper install`, `serve` and a real API server.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use serde_json::{Value, json};

use super::lab::Lab;
use super::{ALL_NODE_NAMES, list_erased_names};
use crate::helper::services::HelperServices;
use crate::iso::add_cached_iso;
use crate::iso::base_image::BaseImage;
use crate::power::mock_bmc::BootDevice;
use crate::power::sushy::{SushyEmulator, SushySystem};
use crate::preflight::namespace::run_in_namespace;
use crate::preflight::servers::Daemon;
use crate::sandbox::{BINARY, Sandbox};
use crate::servers::{Fault, Reply, Request, Server};
use crate::wait::objects::CONSOLE_HOST;
use crate::wait::process::{RunningCommand, wait_until};
use crate::wait::{parse_events, summarize_blockers};

const SUSHY_ADDRESS: &str = "127.0.0.1:8000";
const HAPROXY_FRAGMENT: &str = "root/etc/haproxy/oc-upi.d/zz-oc-upi-demo.example.com.cfg";
const MASTER_NAMES: [&str; 3] = ["cp1", "cp2", "cp3"];
/// The others boot from virtual media.
const NETWORK_BOOT_NAMES: [&str; 3] = ["bootstrap", "cp1", "app1"];
const REGISTRY_CONFIG_PATH: &str = "/apis/imageregistry.operator.openshift.io/v1/configs/cluster";

struct Site {
    sandbox: Sandbox,
    lab: Lab,
    sushy: SushyEmulator,
    /// One for each node, in front of sushy-tools, to record its requests and to drop them.
    bmc_proxies: [Server; 6],
    _serve: Daemon,
}

impl Site {
    fn start() -> Self {
        let sandbox = Sandbox::from_example("bare-metal");
        let mut lab = Lab::start("demo.example.com");
        let mut cluster = sandbox.parse_file("cluster.yaml");
        let nodes = cluster["nodes"].as_array_mut().unwrap();
        let macs: Vec<_> = nodes.iter().map(|node| node["mac"].as_str().unwrap()).collect();
        let sushy = SushyEmulator::start(SUSHY_ADDRESS, &macs);
        let bmc_proxies = ALL_NODE_NAMES.map(|_| Server::start(forward_to_sushy));
        for (index, node) in nodes.iter_mut().enumerate() {
            lab.add_machine(node);
            let uses_network = NETWORK_BOOT_NAMES.contains(&ALL_NODE_NAMES[index]);
            let scheme = if uses_network { "redfish" } else { "redfish-virtualmedia" };
            let address = sushy.format_address(index, scheme);
            node["bmc"] =
                json!({"address": address.replace(SUSHY_ADDRESS, &bmc_proxies[index].address)});
        }
        cluster["imageRegistry"] =
            json!({"storage": "nfs", "nfs": {"server": "nas", "path": "/registry"}});
        sandbox.write_file("cluster.yaml", format!("{cluster:#}"));
        sandbox.add_installer("4.20.0");
        sandbox.run_command("build --dir out").assert_success();
        lab.adopt_build(&sandbox, "out");
        add_cached_iso(&sandbox, &BaseImage::default().build());
        for name in ["kernel.x86_64", "initramfs.x86_64.img", "rootfs.x86_64.img"] {
            let file_name = format!("rhcos-live-{name}");
            sandbox.write_file(&format!("images/{file_name}"), &file_name);
        }
        sandbox.write_file("root/etc/os-release", "ID=debian\n");
        sandbox.run_command("helper install --dir out --root root").assert_success();
        let command_line = format!("{BINARY} serve --dir out --images images");
        let serve = Daemon::start_listening(&sandbox, &command_line, "192.0.2.2:8080");
        Self { sandbox, lab, sushy, bmc_proxies, _serve: serve }
    }

    fn start_deploy(&self) -> RunningCommand {
        RunningCommand::start(&self.sandbox, "deploy --dir out")
    }

    /// Runs `deploy` until it reports `event`, kills it, and returns its events.
    #[track_caller]
    fn kill_deploy_at(&self, event: Value) -> Vec<Value> {
        let mut deploy = self.start_deploy();
        deploy.wait_for_event(&event);
        deploy.read_events()
    }

    fn get_system(&self, name: &str) -> SushySystem {
        self.sushy.get_system(get_node_index(name))
    }

    fn get_bmc_proxy(&self, name: &str) -> &Server {
        &self.bmc_proxies[get_node_index(name)]
    }

    /// The number of power changes that the BMC was sent since the last call.
    fn take_reset_count(&self, name: &str) -> usize {
        let requests = self.get_bmc_proxy(name).take_requests();
        requests.iter().filter(|request| request.matches_route("POST", "Reset")).count()
    }

    /// Waits for the power-on, and boots what the BMC has selected.
    fn boot_installer(&mut self, name: &str) {
        let system =
            wait_until(name, || Some(self.get_system(name)).filter(|system| system.is_powered_on));
        let device = match system.boot_target.as_str() {
            "Pxe" => BootDevice::Network,
            "Cd" => BootDevice::Iso(system.image_url.unwrap()),
            _ => BootDevice::Disk,
        };
        self.lab.boot_installer(name, &device);
    }

    /// sushy-tools ignores one-time boot, so `deploy` has to select the disk.
    fn wait_for_disk_boot(&self, name: &str) {
        wait_until(name, || {
            let system = self.get_system(name);
            (system.boot_target == "Hdd" && system.image_url.is_none()).then_some(())
        });
    }
}

fn get_node_index(name: &str) -> usize {
    ALL_NODE_NAMES.iter().position(|candidate| *candidate == name).unwrap()
}

fn forward_to_sushy(request: &Request) -> Reply {
    let Request { method, path, body, .. } = request;
    let mut stream = TcpStream::connect(SUSHY_ADDRESS).unwrap();
    let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{method} {path} HTTP/1.0\r\n{headers}\r\n\r\n").as_bytes()).unwrap();
    stream.write_all(body).unwrap();
    // Otherwise its web server may wait for more after a body that it has not read.
    stream.shutdown(Shutdown::Write).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    Reply { status: head[9..12].parse().unwrap(), ..Reply::from_body(body) }
}

fn build_phase_event(name: &str, phase: &str) -> Value {
    json!({"node": name, "phase": phase})
}

/// Without the helper's services, preflight fails and no machine is booted.
fn check_preflight_failure(site: &Site) {
    let result = site.sandbox.run_command("deploy --dir out --format json").assert_failure();
    assert_eq!(list_erased_names(&parse_events(&result)), ALL_NODE_NAMES);
    assert!(ALL_NODE_NAMES.iter().all(|name| site.take_reset_count(name) == 0));
    assert!(!result.list_rule_names().is_empty());
}

fn install_control_plane_with_kills(site: &mut Site) {
    for step in ["check-machines", "power-off", "preflight", "boot"] {
        site.kill_deploy_at(json!({"step": step}));
    }
    let deploy = site.start_deploy();
    for name in ["bootstrap", "cp1", "cp2", "cp3", "app1"] {
        wait_until(name, || site.get_system(name).is_powered_on.then_some(()));
        site.take_reset_count(name);
    }
    drop(deploy);

    let names = ["bootstrap", "cp1", "cp2", "cp3"];
    names.iter().for_each(|name| site.boot_installer(name));
    let events = site.kill_deploy_at(build_phase_event("cp2", "media-read"));
    assert_eq!(list_erased_names(&events), ["cp2", "cp3", "app1", "app2"]);
    site.kill_deploy_at(build_phase_event("cp1", "config-fetched"));
    assert!(site.get_system("cp2").image_url.is_some());
    names.iter().for_each(|name| site.lab.report_install(name));
    site.kill_deploy_at(build_phase_event("cp2", "installed"));
    let deploy = site.start_deploy();
    for name in names {
        site.wait_for_disk_boot(name);
        site.lab.boot_from_disk(name);
    }
    drop(deploy);

    MASTER_NAMES.iter().for_each(|name| site.lab.submit_client_csr(name));
    site.kill_deploy_at(json!({"event": "csr-approved", "kind": "client"}));
    let mut deploy = site.start_deploy();
    MASTER_NAMES.iter().for_each(|name| site.lab.register_node(name));
    MASTER_NAMES.iter().for_each(|name| site.lab.make_node_ready(name));
    deploy.wait_for_event(&build_phase_event("cp3", "ready"));
    assert_eq!(site.take_reset_count("bootstrap"), 0);
    site.lab.complete_bootstrap();
    deploy.wait_for_event(&json!({"step": "remove-bootstrap"}));
    drop(deploy);
    site.kill_deploy_at(build_phase_event("bootstrap", "removed"));
    assert!(!site.get_system("bootstrap").is_powered_on);
    assert!(!site.sandbox.read_file(HAPROXY_FRAGMENT).contains("192.0.2.10:"));
}

/// app1 is powered on and never boots, and the BMC of app2 is down.
fn check_timeout_diagnosis(site: &Site) {
    site.lab.complete_install();
    let command = "deploy --dir out --format json --timeout 20s --skip-preflight";
    let result = site.sandbox.run_command(command).assert_failure();
    assert_eq!(
        summarize_blockers(parse_events(&result).last().unwrap()),
        ["bmc app2", "node app2 pending", "node app1 powered"]
    );
    assert_eq!(site.take_reset_count("app1"), 0);
}

fn install_repaired_workers(site: &mut Site) {
    site.get_bmc_proxy("app2").inject_faults(|_| None);
    let mut deploy = site.start_deploy();
    deploy.wait_for_event(&json!({"step": "boot"}));
    for name in ["app1", "app2"] {
        site.boot_installer(name);
        site.lab.report_install(name);
        site.wait_for_disk_boot(name);
        assert!(site.lab.boot_from_disk(name).ends_with("?current"));
    }
    assert_eq!(site.take_reset_count("app1"), 2);
    site.lab.join_nodes(&["app1", "app2"]);
    // It retries until the registry's definition exists.
    deploy.wait_for_event(&json!({"step": "post-install"}));
}

#[test]
#[ignore = "needs root, busybox, curl, dnsmasq, HAProxy, sushy-tools, etcd and kube-apiserver"]
fn install_survives_a_kill_in_each_phase_a_down_bmc_and_a_node_that_never_boots() {
    run_in_namespace(|| {
        let mut site = Site::start();
        check_preflight_failure(&site);
        let _services = HelperServices::start(&site.sandbox, "root");
        site.get_bmc_proxy("app2").inject_faults(|_| Some(Fault::Drop));
        install_control_plane_with_kills(&mut site);
        check_timeout_diagnosis(&site);
        site.lab.power_off("bootstrap");
        install_repaired_workers(&mut site);

        let control_plane = &site.lab.control_plane;
        control_plane.define_resource("imageregistry.operator.openshift.io", "Config", "Cluster");
        let events = site.start_deploy().wait_for_exit(0);
        assert!(list_erased_names(&events).is_empty());
        assert_eq!(events.last().unwrap()["consoleUrl"], format!("https://{CONSOLE_HOST}"));
        assert_eq!(control_plane.get_object(REGISTRY_CONFIG_PATH)["spec"]["replicas"], 2);
        assert!(MASTER_NAMES.iter().all(|name| site.take_reset_count(name) == 0));
    });
}

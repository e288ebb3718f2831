//! Simulated machines, each in a network namespace, that make the requests of real ones. It needs
//! `run_in_namespace`, and the helper's services at 192.0.2.2.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::iso::{decode_config_files, parse_live_config};
use crate::power::mock_bmc::BootDevice;
use crate::preflight::namespace::{SimulatedNode, run_script};
use crate::preflight::servers::{Daemon, start_ntp_server};
use crate::sandbox::Sandbox;
use crate::support::encoding::decode_data_url;
use crate::wait::control_plane::{API_ADDRESS, ControlPlane};
use crate::wait::csr::TestCsr;
use crate::wait::mock_api::write_kubeconfig;
use crate::wait::objects::{self, CSRS_PATH, NODES_PATH};
use crate::wait::process::wait_until;

const BOOT_SERVER_URL: &str = "http://192.0.2.2:8080";
/// DHCP options 93 and 77 of iPXE on UEFI.
const IPXE_DHCP_OPTIONS: &str = "-x 0x5d:0007 -x 0x4d:69505845";

/// The cluster's API server is `control_plane`, behind a proxy on each control plane machine.
pub(crate) struct Lab {
    pub control_plane: ControlPlane,
    domain: String,
    cluster_id: String,
    worker_config: Value,
    machines: BTreeMap<String, LabMachine>,
}

struct LabMachine {
    namespace: SimulatedNode,
    role: String,
    address: String,
    mac: String,
    /// The Ignition config that the live system has fetched, and writes to the disk.
    node_config: Value,
    api_proxy: Option<Daemon>,
}

impl LabMachine {
    /// Retries, as Ignition does.
    #[track_caller]
    fn fetch_url(&self, options_and_url: &str) -> String {
        wait_until(options_and_url, || {
            let command_line = format!("curl -fsS -m 10 --noproxy * {options_and_url}");
            let result = self.namespace.run_program(&command_line);
            (result.code == Some(0)).then_some(result.stdout)
        })
    }

    /// Follows DHCP's boot file and the iPXE entry, and returns the node's config.
    fn boot_from_network(&self, directory: &Sandbox) -> String {
        let lease =
            self.namespace.request_lease(directory, IPXE_DHCP_OPTIONS).assert_success().stdout;
        let script_url = lease.lines().find_map(|line| line.split_once("file=")).unwrap().1;
        assert!(self.fetch_url(script_url).contains("chain"));
        let entry_name = format!("ipxe/{}.ipxe", self.mac.replace(':', "-"));
        let entry = self.fetch_url(&script_url.replace("boot.ipxe", &entry_name));
        let find_url = |prefix: &str| {
            let rest =
                entry.split_once(prefix).unwrap_or_else(|| panic!("no {prefix} in {entry}")).1;
            rest.split_whitespace().next().unwrap()
        };
        for prefix in ["\nkernel ", "initrd --name main ", "rootfs_url=", "ignition.config.url="] {
            self.fetch_url(find_url(prefix));
        }
        self.fetch_url(find_url("coreos.inst.ignition_url="))
    }

    /// Returns the node's config, which the ISO contains.
    fn boot_from_iso(&self, directory: &Sandbox, url: &str) -> String {
        self.namespace.run_program(&format!("ip address replace {}/24 dev eth0", self.address));
        let path = directory.get_path("boot.iso");
        self.fetch_url(&format!("-o {} {url}", path.display()));
        let mut files = decode_config_files(&parse_live_config(&std::fs::read(path).unwrap()));
        String::from_utf8(files.remove("/etc/coreos/dest.ign").unwrap()).unwrap()
    }
}

impl Lab {
    pub(crate) fn start(domain: &str) -> Self {
        run_script(
            "echo nameserver 192.0.2.2 >/run/resolv.conf; mount --bind /run/resolv.conf /etc/resolv.conf",
        );
        start_ntp_server(0);
        let control_plane = ControlPlane::start(domain);
        let directory = &control_plane.directory;
        let config = format!(
            "defaults\n timeout connect 1m\n timeout client 1m\n timeout server 1m\n\
             listen api\n bind :6443\n server api {API_ADDRESS}\n\
             listen machine-config\n bind :22623 ssl crt machine-config.pem\n mode http\n\
             http-request return status 200\n"
        );
        directory.write_file("proxy.cfg", config);
        Self {
            control_plane,
            domain: domain.to_owned(),
            cluster_id: String::new(),
            worker_config: Value::Null,
            machines: BTreeMap::new(),
        }
    }

    /// Connects a machine for `node`, an entry of cluster.yaml.
    pub(crate) fn add_machine(&mut self, node: &Value) {
        let [name, role, address, mac] =
            ["name", "role", "ip", "mac"].map(|key| node[key].as_str().unwrap().to_owned());
        let namespace = SimulatedNode::new(name.clone().leak(), &mac);
        let machine =
            LabMachine { namespace, role, address, mac, node_config: Value::Null, api_proxy: None };
        self.machines.insert(name, machine);
    }

    /// Takes on the identity of the build in `install_directory`, and gives that a kubeconfig which
    /// reaches the API server through the helper's DNS and load balancer.
    pub(crate) fn adopt_build(&mut self, sandbox: &Sandbox, install_directory: &str) {
        let parse_file = |path: &str| sandbox.parse_file(&format!("{install_directory}/{path}"));
        let secret = parse_file("rendered/manifests/machine-config-server-tls-secret.yaml");
        let key_pair = ["tls.crt", "tls.key"]
            .map(|key| BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap());
        self.control_plane.directory.write_file("machine-config.pem", key_pair.concat());
        self.cluster_id = parse_file("metadata.json")["clusterID"].as_str().unwrap().to_owned();
        self.worker_config = parse_file("worker.ign");
        let server = format!("https://api.{}:6443", self.domain);
        write_kubeconfig(sandbox, install_directory, self.control_plane.build_kubeconfig(&server));
    }

    /// Starts the live system, which fetches all that it installs from.
    pub(crate) fn boot_installer(&mut self, name: &str, device: &BootDevice) {
        let machine = self.machines.get_mut(name).unwrap();
        let directory = &self.control_plane.directory;
        let config = match device {
            BootDevice::Network => machine.boot_from_network(directory),
            BootDevice::Iso(url) => machine.boot_from_iso(directory, url),
            BootDevice::Disk => panic!("{name} was not set to boot the installer"),
        };
        machine.node_config = serde_json::from_str(&config).unwrap();
        let host_name = decode_config_files(&machine.node_config).remove("/etc/hostname").unwrap();
        assert_eq!(host_name, format!("{name}.{}\n", self.domain).into_bytes());
    }

    pub(crate) fn report_install(&self, name: &str) {
        let cluster_id = &self.cluster_id;
        self.machines[name]
            .fetch_url(&format!("-X POST {BOOT_SERVER_URL}/installed/{cluster_id}/{name}"));
    }

    /// Fetches the config that the installed one refers to, and returns its URL. All but workers
    /// then serve the API and the machine config port.
    pub(crate) fn boot_from_disk(&mut self, name: &str) -> String {
        let machine = self.machines.get_mut(name).unwrap();
        let directory = &self.control_plane.directory;
        let source = machine.node_config["ignition"]["config"]["merge"][0]["source"].as_str();
        let source = source.unwrap().to_owned();
        let authority =
            &machine.node_config["ignition"]["security"]["tls"]["certificateAuthorities"][0];
        let ca_pem = authority["source"].as_str().map(decode_data_url).unwrap_or_default();
        directory.write_file("pointer-ca.crt", ca_pem);
        machine.fetch_url(&format!(
            "--cacert {} {source}",
            directory.get_path("pointer-ca.crt").display()
        ));
        if machine.role != "worker" {
            let command_line = format!("ip netns exec {name} haproxy -db -f proxy.cfg");
            let address = format!("{}:22623", machine.address);
            machine.api_proxy = Some(Daemon::start_listening(directory, &command_line, &address));
        }
        source
    }

    pub(crate) fn power_off(&mut self, name: &str) {
        self.machines.get_mut(name).unwrap().api_proxy = None;
    }

    pub(crate) fn submit_client_csr(&self, name: &str) {
        let csr = TestCsr::for_client(&self.format_host_name(name));
        self.control_plane.submit_csr(&format!("{name}-client"), &csr);
    }

    /// Registers the Node once its client CSR is approved, and submits the serving CSR.
    pub(crate) fn register_node(&self, name: &str) {
        self.wait_for_approval(&format!("{name}-client"));
        let host_name = self.format_host_name(name);
        self.control_plane.put_object(&objects::build_node(&host_name, false));
        let csr = TestCsr::for_serving(&host_name, &self.machines[name].address);
        self.control_plane.submit_csr(&format!("{name}-serving"), &csr);
    }

    /// Makes the Node Ready once its serving CSR is approved.
    pub(crate) fn make_node_ready(&self, name: &str) {
        self.wait_for_approval(&format!("{name}-serving"));
        self.control_plane.put_object(&objects::build_node(&self.format_host_name(name), true));
    }

    /// Takes installed machines from their first boot to Ready.
    pub(crate) fn join_nodes(&mut self, names: &[&str]) {
        for name in names {
            self.boot_from_disk(name);
            self.submit_client_csr(name);
        }
        names.iter().for_each(|name| self.register_node(name));
        names.iter().for_each(|name| self.make_node_ready(name));
    }

    pub(crate) fn complete_bootstrap(&self) {
        let mut config = self.worker_config.clone();
        let source = format!("https://api-int.{}:22623/config/worker?current", self.domain);
        config["ignition"]["config"]["merge"][0]["source"] = source.into();
        self.control_plane.put_object(&objects::build_worker_user_data(&config));
        self.control_plane.put_object(&objects::build_bootstrap_config_map());
        self.control_plane.put_object(&objects::build_etcd());
    }

    pub(crate) fn complete_install(&self) {
        for object in objects::list_install_complete_objects() {
            self.control_plane.put_object(&object);
        }
    }

    /// Stops the machines and deletes the cluster's state, so that a new cluster can reuse the CA.
    pub(crate) fn discard_cluster(&mut self) {
        self.machines.values_mut().for_each(|machine| machine.api_proxy = None);
        let bootstrap_path = objects::build_bootstrap_config_map().format_path();
        let version_path = objects::build_cluster_version("").format_path();
        for path in [NODES_PATH, CSRS_PATH, &bootstrap_path, &version_path] {
            self.control_plane.delete_objects(path);
        }
    }

    fn wait_for_approval(&self, csr_name: &str) {
        wait_until(csr_name, || {
            let csr = self.control_plane.get_object(&format!("{CSRS_PATH}/{csr_name}"));
            (csr["status"]["conditions"][0]["type"] == "Approved").then_some(())
        });
    }

    fn format_host_name(&self, name: &str) -> String {
        format!("{name}.{}", self.domain)
    }
}

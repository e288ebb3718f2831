//! Each node's Ignition config.

use crate::support::certificates::TestAuthority;
use crate::support::encoding::compute_ignition_hash;
use crate::support::encoding::decode_data_url;
use serde_json::json;

use super::{
    IPV6_ONLY, NETWORKS, build_bare_metal, build_sealed, decode_files, read_network_arguments,
    read_node_config,
};
use crate::sandbox::Sandbox;

const PROFILES: &str = "/etc/NetworkManager/system-connections";

#[test]
fn node_config_has_role_pointer_host_name_and_network() {
    let sandbox = build_bare_metal("{}");
    for (node, role) in [("cp1", "master"), ("app2", "worker")] {
        let pointer = sandbox.parse_file(&format!("out/{role}.ign"));
        assert_eq!(read_node_config(&sandbox, node)["ignition"], pointer["ignition"]);
    }
    let files = decode_files(&read_node_config(&sandbox, "cp1"));
    assert_eq!(files["/etc/hostname"], "cp1.demo.example.com\n");
    assert_eq!(files["/etc/default/nodeip-configuration"], "KUBELET_NODEIP_HINT=192.0.2.0\n");
    let profile = &files[&format!("{PROFILES}/enp1s0.nmconnection")];
    assert!(profile.contains("address1=192.0.2.11/24\ngateway=192.0.2.1\ndns=192.0.2.2;\n"));
}

#[test]
fn kernel_arguments_cover_each_kind_of_network() {
    let (ipv4, ipv6) = (build_bare_metal(NETWORKS), build_bare_metal(IPV6_ONLY));
    let format_static_arguments = |last, node, device| {
        let mask = "255.255.255.0";
        format!(
            "ip=192.0.2.{last}::192.0.2.1:{mask}:{node}.demo.example.com:{device}:none \
             nameserver=192.0.2.2"
        )
    };
    for (sandbox, node, arguments) in [
        (&ipv4, "by-mac", &*format_static_arguments(11, "by-mac", "52-54-00-00-00-11")),
        (&ipv4, "any", &format_static_arguments(12, "any", "")),
        (&ipv4, "reserved", "ip=52-54-00-00-00-13:dhcp"),
        (&ipv4, "jumbo", "ip=::::::dhcp:9000"),
        (
            &ipv4,
            "long",
            &(format_static_arguments(22, "long", "vlan4000") + " vlan=vlan4000:enp175s0f1np1"),
        ),
        (
            &ipv4,
            "bonded",
            "ip=bond0.7:dhcp:9000:52:54:00:00:00:23 \
             bond=bond0:a,b:mode=active-backup,miimon=100:9000 vlan=bond0.7:bond0",
        ),
        (
            &ipv6,
            "cp1",
            "ip=[2001:db8::11]::[fe80::1]:64:cp1.demo.example.com:enp1s0:none \
             nameserver=[2001:db8::2]",
        ),
        (&ipv6, "cp2", "ip=enp1s0:dhcp6"),
    ] {
        assert_eq!(read_network_arguments(sandbox, node), format!("rd.neednet=1 {arguments}"));
    }
    let default_dhcp_files = decode_files(&read_node_config(&ipv4, "reserved"));
    assert!(!default_dhcp_files.keys().any(|path| path.starts_with(PROFILES)));
}

#[test]
fn only_top_device_has_addresses() {
    let files = decode_files(&read_node_config(&build_sealed("dual-stack", "{}"), "cp1"));
    let profile = |device| &files[&format!("{PROFILES}/{device}.nmconnection")];
    assert!(profile("eno2").contains("master=bond0\n") && !profile("eno2").contains("[ipv4]"));
    assert!(profile("bond0").contains("[bond]\nmode=802.3ad\nmiimon=100\n"));
    assert_eq!(profile("bond0").matches("method=disabled").count(), 2);
    for line in ["parent=bond0", "address1=192.0.2.11/24", "address1=2001:db8:2::11/64"] {
        assert!(profile("bond0.100").contains(line), "{line}");
    }
    assert!(
        ["eno1", "bond0", "bond0.100"].iter().all(|device| profile(device).contains("mtu=9000"))
    );
}

#[test]
fn release_4_2_uses_spec_2_and_ifcfg() {
    let sandbox = build_bare_metal("release: 4.2.0");
    let (master, bootstrap) =
        (read_node_config(&sandbox, "cp1"), read_node_config(&sandbox, "bootstrap"));
    assert_eq!(master["ignition"]["version"], "2.2.0");
    assert_eq!(master["storage"]["files"][0]["filesystem"], "root");
    let profile = &decode_files(&master)["/etc/sysconfig/network-scripts/ifcfg-enp1s0"];
    assert!(profile.contains("IPADDR=192.0.2.11\nPREFIX=24\nGATEWAY=192.0.2.1\n"), "{profile}");
    assert!(profile.ends_with("DNS1=192.0.2.2\n"), "{profile}");
    let source = &bootstrap["ignition"]["config"]["append"][0]["source"];
    assert_eq!(source, "http://192.0.2.2:8080/bootstrap.ign");
}

#[test]
fn bootstrap_pointer_pins_hash_after_sealing() {
    let sandbox = build_bare_metal("{}");
    let read_merge_sources =
        || read_node_config(&sandbox, "bootstrap")["ignition"]["config"]["merge"].clone();
    let source = "http://192.0.2.2:8080/bootstrap.ign";
    assert_eq!(read_merge_sources(), json!([{"source": source}]));
    sandbox.add_installer("4.20.0");
    sandbox.run_command("build --dir out").assert_success();
    let hash = compute_ignition_hash(sandbox.read_file("out/boot/bootstrap.ign").as_bytes());
    assert_eq!(read_merge_sources(), json!([{"source": source, "verification": {"hash": hash}}]));
    assert!(sandbox.read_file("out/boot/nodes/bootstrap.ign").len() < 2048);
}

#[test]
fn bootstrap_pointer_has_proxy_and_ca_only_when_required() {
    let certificate = TestAuthority::new("site").certificate_pem;
    let proxy = "http://proxy.example.com:3128";
    let build_pointer = |server: &str, through: &[&str]| {
        let proxy = json!({"http": proxy, "https": proxy, "through": through});
        let patch = json!({"bootServer": server, "proxy": proxy, "trustBundle": certificate});
        read_node_config(&build_bare_metal(&patch.to_string()), "bootstrap")["ignition"].clone()
    };
    let direct = build_pointer("http://boot.example.net", &[]);
    assert!(direct["proxy"].is_null() && direct["security"].is_null(), "{direct}");
    let proxied = build_pointer("https://boot.example.net", &["bootServer"]);
    assert_eq!(proxied["proxy"]["httpsProxy"], proxy);
    let trusted = proxied["security"]["tls"]["certificateAuthorities"][0]["source"].as_str();
    let trusted = String::from_utf8(decode_data_url(trusted.unwrap())).unwrap();
    assert_eq!(trusted.trim(), certificate.trim());
}

#[test]
fn bootstrap_config_is_embedded_without_boot_server() {
    let patch = "{nodes: null, nodeDefaults: null, network: null, bootServer: null, workers: 2}";
    let sandbox = build_bare_metal(patch);
    let files = decode_files(&read_node_config(&sandbox, "worker-1"));
    assert_eq!(Vec::from_iter(files.keys()), ["/etc/hostname"]);
    assert!(!sandbox.get_path("out/boot/tftp").exists());
    assert!(!sandbox.get_path("out/boot/nodes/bootstrap.ign").exists());

    sandbox.add_installer("4.20.0");
    sandbox.run_command("build --dir out").assert_success();
    let merged =
        &read_node_config(&sandbox, "bootstrap")["ignition"]["config"]["merge"][0]["source"];
    let embedded = decode_data_url(merged.as_str().unwrap());
    assert!(embedded == sandbox.read_file("out/bootstrap.ign").as_bytes());
}

#[test]
fn single_node_live_config_persists_host_name() {
    let sandbox = build_sealed("single-node", "{}");
    let live = read_node_config(&sandbox, "node");
    let pinned = &live["ignition"]["config"]["merge"][0]["verification"]["hash"];
    assert_eq!(
        *pinned,
        compute_ignition_hash(
            sandbox.read_file("out/bootstrap-in-place-for-live-iso.ign").as_bytes()
        )
    );
    let manifest = &decode_files(&live)["/opt/openshift/openshift/99-master-host-identity.yaml"];
    let manifest = crate::support::yaml::parse(manifest);
    assert_eq!(
        decode_files(&manifest["spec"]["config"])["/etc/hostname"],
        "node.solo.example.com\n"
    );
    let entry = sandbox.read_file("out/boot/tftp/ipxe/52-54-00-c0-02-0b.ipxe");
    assert!(entry.contains("ignition.config.url=http://192.0.2.2:8080/nodes/node.ign"));
    assert!(!entry.contains("coreos.inst"));
}

#[test]
fn cloud_node_config_equals_role_pointer() {
    let sandbox = build_sealed("aws", "{}");
    assert_eq!(read_node_config(&sandbox, "master-0"), sandbox.parse_file("out/master.ign"));
    assert!(!sandbox.get_path("out/boot/install").exists());
}

#[test]
fn invalid_node_network_fails_build() {
    for (patch, cause) in [
        ("nodeDefaults: {interface: null, vlan: 5}", "interface"),
        ("nodeDefaults: {interface: null, bond: {interfaces: [a, a]}}", "bond"),
        ("nodeDefaults: {interface: null, bond: {interfaces: []}}", "bond"),
    ] {
        let sandbox = Sandbox::from_example("bare-metal");
        sandbox.patch_cluster_file(patch);
        sandbox.run_command("build --dir out").assert_failure().assert_output_contains(cause);
        assert!(!sandbox.get_path("out/boot").exists());
    }
}

#[test]
fn worker_added_to_a_single_node_installs_with_coreos_installer() {
    let sandbox = build_sealed("single-node", "{}");
    let mut cluster = sandbox.parse_file("cluster.yaml");
    let worker = json!({"name": "app1", "role": "worker", "ip": "192.0.2.21", "mac": "52:54:00:00:00:21", "disk": "/dev/sdb"});
    cluster["nodes"].as_array_mut().unwrap().push(worker);
    sandbox.write_file("cluster.yaml", cluster.to_string());
    sandbox.run_command("build --dir out").assert_success();
    let entry = sandbox.read_file("out/boot/tftp/ipxe/52-54-00-00-00-21.ipxe");
    assert!(entry.contains("coreos.inst.install_dev=/dev/sdb"), "{entry}");
    assert!(sandbox.read_file("out/boot/install/app1.sh").contains("coreos-installer install"));
    assert_eq!(
        read_node_config(&sandbox, "app1")["ignition"],
        sandbox.parse_file("out/worker.ign")["ignition"]
    );
}

#[test]
fn arbiter_gets_its_own_pointer_and_is_no_backend() {
    let sandbox = build_bare_metal(
        "
release: 5.0.0
nodes:
  - {name: bootstrap, role: bootstrap, ip: 192.0.2.10}
  - {name: cp1, role: master, ip: 192.0.2.11}
  - {name: cp2, role: master, ip: 192.0.2.12}
  - {name: quorum, role: arbiter, ip: 192.0.2.13, mac: '52:54:00:00:00:13'}",
    );
    let source = &read_node_config(&sandbox, "quorum")["ignition"]["config"]["merge"][0]["source"];
    assert_eq!(source, "https://api-int.demo.example.com:22623/config/arbiter");
    for path in [
        "boot/tftp/ipxe/52-54-00-00-00-13.ipxe",
        "boot/install/quorum.sh",
        "infra/bind/demo.example.com.zone",
        "infra/dnsmasq.conf",
        "infra/kea-dhcp4.conf",
    ] {
        assert!(sandbox.read_file(&format!("out/{path}")).contains("192.0.2.13"), "{path}");
    }
    assert!(!sandbox.read_file("out/infra/haproxy.cfg").contains("quorum"));
}

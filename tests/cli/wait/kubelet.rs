//! `wait` against a real API server, signer and kubelet.

use std::fs;

use serde_json::json;

use super::control_plane::{API_ADDRESS, BOOTSTRAP_TOKEN, ControlPlane};
use super::csr::list_forged_csrs;
use super::mock_api::build_kubeconfig;
use super::objects::{CSRS_PATH, build_node};
use super::process::{RunningCommand, wait_until};
use super::{build_example, format_host_name, select_events};
use crate::preflight::namespace::{run_in_namespace, run_script};
use crate::preflight::servers::Daemon;
use crate::sandbox::Sandbox;

/// The kubelet sets these for the whole host, unless they already have these values.
const KUBELET_SYSCTLS: [(&str, u8); 3] =
    [("kernel/panic", 10), ("kernel/panic_on_oops", 1), ("vm/overcommit_memory", 1)];

const CONTAINERD_CONFIG: &str = r#"version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
[plugins."io.containerd.grpc.v1.cri".cni]
conf_dir = "/run/cni"
"#;

fn read_sysctls() -> [String; 3] {
    KUBELET_SYSCTLS.map(|(name, _)| fs::read_to_string(format!("/proc/sys/{name}")).unwrap())
}

/// Starts containerd and a kubelet for the example's app1. The kubelet gets mount and UTS
/// namespaces of its own, in which private files cover the sysctls.
fn start_kubelet(directory: &Sandbox) -> [Daemon; 2] {
    run_script(
        "ip address add 192.0.2.21/24 dev br0; mount -t tmpfs none /var/log; mkdir /run/cni",
    );
    let network = json!({"cniVersion": "0.3.1", "name": "lo", "plugins": [{"type": "loopback"}]});
    fs::write("/run/cni/10-loopback.conflist", network.to_string()).unwrap();
    directory.write_file("containerd.toml", CONTAINERD_CONFIG);
    let containerd = Daemon::start_and_wait(directory, "containerd -c containerd.toml", |log| {
        log.contains("successfully booted")
    });

    let (server, ca_pem) = (format!("https://{API_ADDRESS}"), directory.read_file("ca.crt"));
    let kubeconfig = build_kubeconfig(&server, &ca_pem, json!({"token": BOOTSTRAP_TOKEN}));
    directory.write_file("bootstrap.kubeconfig", kubeconfig.to_string());
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "serverTLSBootstrap": true,
        "rotateCertificates": true,
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        // It then exits instead of changing any other sysctl.
        "protectKernelDefaults": true,
        "makeIPTablesUtilChains": false,
        "failSwapOn": false,
        "failCgroupV1": false,
        "nodeStatusUpdateFrequency": "1s",
        "volumePluginDir": "/var/lib/volume-plugins",
    });
    directory.write_file("kubelet.json", config.to_string());
    let mut script = format!("hostname {}\n", format_host_name("app1"));
    for (index, (name, value)) in KUBELET_SYSCTLS.into_iter().enumerate() {
        script += &format!(
            "echo {value} >sysctl-{index}\nmount --bind sysctl-{index} /proc/sys/{name}\n"
        );
    }
    script += "exec kubelet --config=kubelet.json --bootstrap-kubeconfig=bootstrap.kubeconfig \
               --kubeconfig=kubelet.kubeconfig --node-ip=192.0.2.21\n";
    directory.write_file("kubelet.sh", script);
    let command_line = "unshare --mount --uts sh -e kubelet.sh";
    [
        containerd,
        Daemon::start_and_wait(directory, command_line, |log| log.contains("Kubelet version")),
    ]
}

fn start_signer(control_plane: &ControlPlane) -> Daemon {
    let kubeconfig = control_plane.build_kubeconfig(&format!("https://{API_ADDRESS}"));
    control_plane.directory.write_file("admin.kubeconfig", kubeconfig.to_string());
    let command_line = "kube-controller-manager --kubeconfig=admin.kubeconfig --leader-elect=false \
        --secure-port=0 --controllers=csrsigning,csrapproving --cluster-signing-cert-file=ca.crt \
        --cluster-signing-key-file=ca.key --flex-volume-plugin-dir=/var/lib/volume-plugins";
    Daemon::start_and_wait(&control_plane.directory, command_line, |log| log.contains("Starting"))
}

#[test]
#[ignore = "needs root, curl, containerd, etcd, kube-apiserver, kube-controller-manager and kubelet"]
fn real_kubelet_gets_both_certificates_and_forged_csrs_stay_pending() {
    let sysctls_before = read_sysctls();
    run_in_namespace(|| {
        let sandbox = build_example("4.20.0", "");
        let mut control_plane = ControlPlane::start("demo.example.com");
        let kubeconfig = control_plane.build_kubeconfig(&format!("https://{API_ADDRESS}"));
        sandbox.write_file("out/auth/kubeconfig", kubeconfig.to_string());
        for name in ["cp1", "cp2", "cp3"] {
            control_plane.put_object(&build_node(&format_host_name(name), true));
        }
        let mut wait = RunningCommand::start(&sandbox, "wait --dir out --for nodes");
        wait.wait_for_event(&json!({"event": "api-available"}));
        control_plane.restart_api_server();
        let _signer = start_signer(&control_plane);
        let _kubelet = start_kubelet(&control_plane.directory);

        let forged_csrs = list_forged_csrs();
        for (name, _, csr) in &forged_csrs {
            control_plane.submit_csr(name, csr);
        }
        for (name, check, _) in &forged_csrs {
            wait.wait_for_event(&json!({"event": "csr-pending", "csr": name, "check": check}));
        }
        wait.wait_for_event(&json!({"node": "app1", "phase": "ready"}));
        control_plane.put_object(&build_node(&format_host_name("app2"), true));
        let events = wait.wait_for_exit(0);

        let approvals = select_events(&events, "csr-approved");
        let approvals: Vec<_> =
            approvals.iter().map(|event| [&event["node"], &event["kind"]]).collect();
        assert_eq!(approvals, [["app1", "client"], ["app1", "serving"]]);
        for kind in ["client", "server"] {
            let path = format!("/var/lib/kubelet/pki/kubelet-{kind}-current.pem");
            wait_until(&path, || fs::metadata(&path).ok());
        }
        for (name, ..) in forged_csrs {
            let csr = control_plane.get_object(&format!("{CSRS_PATH}/{name}"));
            assert_eq!(csr["status"], json!({}), "{name}");
        }
    });
    assert_eq!(read_sysctls(), sysctls_before);
}

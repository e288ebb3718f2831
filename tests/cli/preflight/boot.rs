//! The boot server and the TFTP server.

use std::fs;

use super::lab::{BOOT_IMAGES, Lab, TFTP_ROOT};
use super::namespace::{SimulatedNode, run_in_namespace, run_script};
use super::report::run_preflight;
use crate::sandbox::Sandbox;
use crate::servers::{Reply, Server};
use crate::support::encoding::compute_digest;

const ROOTFS: &str = BOOT_IMAGES[2];

#[test]
#[ignore = "needs root, iproute2, dnsmasq, haproxy and busybox"]
fn healthy_lab_passes_and_still_installs_a_node() {
    run_in_namespace(|| {
        let lab = Lab::start();
        let mut report = lab.run_preflight().assert_findings(&[]);
        for check in [
            "dns-records",
            "load-balancer-port",
            "host-clock",
            "boot-files",
            "boot-loaders",
            "boot-entries",
        ] {
            report = report.assert_passed(check);
        }
        lab.run_preflight().assert_findings(&[]);

        let unknown_node = SimulatedNode::new("unknown", "52:54:00:00:00:99");
        unknown_node.request_lease(&lab.sandbox, "-t 1").assert_failure();
        let node = SimulatedNode::new("cp1", "52:54:00:c0:02:0b");
        node.assert_leases_of_cp1(&lab.sandbox);
        let entry = node
            .run_program("busybox tftp -g -l - -r pxelinux.cfg/01-52-54-00-c0-02-0b 192.0.2.2")
            .assert_success()
            .stdout;
        for (prefix, image) in ["KERNEL ", "initrd=", "rootfs_url="].into_iter().zip(BOOT_IMAGES) {
            let url = entry.split_once(prefix).unwrap().1.split_whitespace().next().unwrap();
            assert_eq!(download_url(&node, url).as_deref(), Some(image));
        }
        let node_config = download_url(&node, "http://192.0.2.2:8080/nodes/cp1.ign");
        assert_eq!(node_config, Some(lab.sandbox.read_file("out/boot/nodes/cp1.ign")));

        let bootstrap_url = "http://192.0.2.2:8080/bootstrap.ign";
        assert_eq!(download_url(&node, bootstrap_url), None);
        let bootstrap = SimulatedNode::new("bootstrap", "52:54:00:c0:02:0a");
        bootstrap.request_lease(&lab.sandbox, "").assert_success();
        assert!(
            download_url(&bootstrap, bootstrap_url)
                == Some(lab.sandbox.read_file("out/bootstrap.ign"))
        );
    });
}

fn download_url(node: &SimulatedNode, url: &str) -> Option<String> {
    let result = node.run_program(&format!("busybox wget -q -O - {url}"));
    (result.code == Some(0)).then_some(result.stdout)
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq and haproxy"]
fn reports_a_missing_image_and_a_stopped_server() {
    run_in_namespace(|| {
        let mut lab = Lab::start();
        fs::remove_file(lab.sandbox.get_path(&format!("images/{ROOTFS}"))).unwrap();
        lab.run_preflight().assert_findings(&[("boot-file-missing", ROOTFS)]);
        lab.boot_server = None;
        lab.run_preflight().assert_findings(&[("server-unreachable", "192.0.2.2:8080")]);
    });
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq and haproxy"]
fn reports_the_configs_of_another_build() {
    run_in_namespace(|| {
        let mut lab = Lab::start();
        lab.sandbox.run_command("build --dir previous").assert_success();
        lab.restart_serve("previous");
        let result = lab.sandbox.run_command("preflight --dir out --format json").assert_failure();
        result
            .assert_reports_rule("boot-file-differs")
            .assert_output_contains("8080/bootstrap.ign")
            .assert_output_contains("8080/nodes/app2.ign");
    });
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq, haproxy and busybox"]
fn warns_about_a_static_web_server() {
    run_in_namespace(|| {
        let mut lab = Lab::start();
        let directory = lab.sandbox.get_path("");
        run_script(&format!("cd {}; cp -r out/boot www; cp -r images www", directory.display()));
        lab.restart_boot_server("busybox httpd -f -p 8080 -h www");
        lab.run_preflight()
            .assert_findings(&[
                ("boot-file-exposed", "bootstrap.ign"),
                ("boot-file-missing", "/kernels/"),
            ])
            .assert_severity("warning");
    });
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq and haproxy"]
fn hashes_images_instead_of_trusting_the_hash_header() {
    run_in_namespace(|| {
        let lab = Lab::start();
        let server = Server::start(|request| {
            let name = request.path.rsplit('/').next().unwrap();
            let content = if name == ROOTFS { &name[..5] } else { name };
            Reply::from_body(content)
                .with_header("oc-upi-hash", compute_digest(name).replace(':', "-"))
        });
        lab.sandbox.patch_cluster_file(&format!("bootServer: {}", server.url()));
        lab.sandbox.run_command("build --dir mock").assert_success();
        let result = lab.sandbox.run_command("preflight --dir mock --format json").assert_failure();
        let image_findings: Vec<_> = (result.parse_json()["findings"].as_array().unwrap().iter())
            .filter(|finding| finding["message"].as_str().unwrap().contains("/images/"))
            .map(|finding| {
                (finding["rule"].clone(), finding["message"].as_str().unwrap().contains(ROOTFS))
            })
            .collect();
        assert_eq!(image_findings, [("boot-file-differs".into(), true)]);
    });
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq and haproxy"]
fn reports_missing_and_invalid_boot_loaders() {
    run_in_namespace(|| {
        let mut lab = Lab::start();
        run_script(&format!("cd {TFTP_ROOT}; rm lpxelinux.0; echo '<html>' >grub/grubx64.efi"));
        lab.run_preflight().assert_findings(&[
            ("boot-loader-missing", "grub/grubx64.efi"),
            ("boot-loader-missing", "lpxelinux.0"),
        ]);
        lab.restart_dnsmasq("enable-tftp", "");
        lab.run_preflight()
            .assert_findings(&[("tftp-server", "192.0.2.2:69")])
            .assert_not_passed("boot-loaders");
    });
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq and haproxy"]
fn reports_a_stale_copy_of_the_boot_entries() {
    run_in_namespace(|| {
        let lab = Lab::start();
        let (missing, stale) =
            ("pxelinux.cfg/01-52-54-00-c0-02-16", "grub/grub.cfg-01-52-54-00-c0-02-0b");
        run_script(&format!("cd {TFTP_ROOT}; rm {missing}; echo >>{stale}"));
        lab.run_preflight()
            .assert_findings(&[("boot-file-missing", missing), ("boot-file-differs", stale)]);
    });
}

#[test]
#[ignore = "needs root and iproute2"]
fn does_not_follow_a_redirect_to_an_unlisted_host() {
    run_in_namespace(|| {
        let other_server = Server::start(|_| Reply::from_body(""));
        let location = other_server.url().replace("127.0.0.1", "localhost");
        let boot_server =
            Server::start(move |_| Reply::from_status(302).with_header("location", &location));
        let sandbox = Sandbox::from_example("bare-metal");
        let network = "{dns: null, ntp: null, loadBalancer: null}";
        let url = boot_server.url();
        sandbox.patch_cluster_file(&format!(
            "{{network: {network}, bootServer: '{url}', nodes: null}}"
        ));
        run_script("echo 127.0.0.1 localhost >/run/hosts");
        run_preflight(&sandbox, "").assert_severity("warning").assert_untested("boot-files");
        assert!(other_server.take_requests().is_empty());
    });
}

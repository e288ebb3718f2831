//! What two clusters, or a cluster and the user's configuration, can't share.

use super::{DEBIAN_OS_RELEASE, build_second_cluster, create_sandbox, run_helper};

#[test]
fn second_cluster_cannot_reuse_an_address_mac_or_port() {
    let sandbox = create_sandbox(DEBIAN_OS_RELEASE);
    run_helper(&sandbox, "install --dir out").assert_success();
    let installed_files = sandbox.read_tree("root");
    for (replacement, expected_value) in [
        (("192.0.2.3}", "192.0.2.2}"), "192.0.2.2:6443"),
        (("192.0.2.111", "192.0.2.11"), "192.0.2.11"),
        (("c0:03:0b", "C0:02:0B"), "52:54:00:c0:02:0b"),
        ((":8081", ":8080"), "http://192.0.2.2:8080"),
    ] {
        build_second_cluster(&sandbox, &[replacement]);
        run_helper(&sandbox, "install --dir second")
            .assert_failure()
            .assert_output_contains(expected_value);
        assert!(sandbox.read_tree("root") == installed_files, "{replacement:?}");
    }
}

#[test]
fn manually_copied_configs_are_reported_with_their_path() {
    for (source, destination) in
        [("dnsmasq.conf", "/etc/dnsmasq.d/lab.conf"), ("haproxy.cfg", "/etc/haproxy/haproxy.cfg")]
    {
        let sandbox = create_sandbox(DEBIAN_OS_RELEASE);
        sandbox.write_file(
            &format!("root{destination}"),
            sandbox.read_file(&format!("out/infra/{source}")),
        );
        run_helper(&sandbox, "install --dir out")
            .assert_failure()
            .assert_output_contains(&format!("{destination}:"));
    }
}

#[test]
fn wildcard_listener_conflicts_only_on_the_clusters_ports() {
    let sandbox = create_sandbox(DEBIAN_OS_RELEASE);
    for (sockets, expected_code) in [("*:81,:443 transparent", 1), ("*:9000", 0)] {
        sandbox
            .write_file("root/etc/haproxy/haproxy.cfg", format!("listen mine\n  bind {sockets}\n"));
        let result = run_helper(&sandbox, "install --dir out");
        assert_eq!(result.code, Some(expected_code), "{result:?}");
    }
}

//! Access control.

use crate::support::encoding::compute_ignition_hash;
use time::Duration;

use super::{BOOTSTRAP, CP1, ServeProcess, UNLISTED_CLIENT, build_loopback_cluster};

#[test]
fn bootstrap_config_is_restricted_to_bootstrap_node() {
    let sandbox = build_loopback_cluster("{}");
    let keys = sandbox.read_file("out/bootstrap.ign");
    let server = ServeProcess::start(&sandbox, "");
    assert!(server.create_client(BOOTSTRAP).get("bootstrap.ign").into_text() == keys);
    for (client, header) in [(CP1, ""), (UNLISTED_CLIENT, "X-Forwarded-For: 127.0.9.10")] {
        for path in ["bootstrap.ign", "%62ootstrap.ign", "bootstrap.ign?x"] {
            let response = server.create_client(client).request_with_header("GET", path, header);
            assert!(response.status == 403 && response.body.len() < 100);
            assert!(response.head.contains(&compute_ignition_hash(keys.as_bytes())));
        }
    }
    assert_eq!(server.create_client(UNLISTED_CLIENT).get("nodes/bootstrap.ign").status, 200);
    server.stop().assert_output_contains("--allow 127.0.9.99");

    let server = ServeProcess::start(&sandbox, "--allow 127.0.9.96/28");
    assert_eq!(server.create_client(UNLISTED_CLIENT).get("bootstrap.ign").status, 200);
    assert_eq!(server.create_client(CP1).get("bootstrap.ign").status, 403);
}

#[test]
fn node_config_with_secrets_is_restricted() {
    let proxy = "{http: 'http://me:planted-password@proxy.example.com', through: [bootServer]}";
    let proxied = build_loopback_cluster(&format!(
        "{{bootServer: 'http://boot.example.net', proxy: {proxy}}}"
    ));
    let embedding = build_loopback_cluster("{}");
    embedding.patch_cluster_file("bootServer: null");
    embedding.run_command("build --dir out").assert_success();
    for sandbox in [proxied, embedding] {
        let server = ServeProcess::start(&sandbox, "");
        assert_eq!(server.create_client(UNLISTED_CLIENT).get("nodes/bootstrap.ign").status, 403);
        assert_eq!(server.create_client(BOOTSTRAP).get("nodes/bootstrap.ign").status, 200);
        assert_eq!(server.create_client(UNLISTED_CLIENT).get("nodes/cp1.ign").status, 200);
        server.stop().assert_output_lacks("planted-password");
    }
}

#[test]
fn other_paths_get_404() {
    let sandbox = build_loopback_cluster("{}");
    for copy in ["bootstrap.ign.bak", "nodes/old.ign", "tftp/.hidden"] {
        sandbox.write_file(&format!("out/boot/{copy}"), "copy");
    }
    std::os::unix::fs::symlink("../../auth", sandbox.get_path("out/boot/tftp/link")).unwrap();
    let server = ServeProcess::start(&sandbox, "");
    let absolute = sandbox.get_path("out/auth/kubeconfig").display().to_string();
    for path in [
        "",
        "tftp",
        "tftp/",
        "../auth/kubeconfig",
        "tftp/../bootstrap.ign",
        "tftp/%2e%2e/bootstrap.ign",
        "tftp/..%2f..%2fauth%2fkubeconfig",
        "tftp/link/kubeconfig",
        "tftp/.hidden",
        "tftp/%00",
        "images/../bootstrap.ign",
        "./bootstrap.ign",
        "/bootstrap.ign",
        "bootstrap.ign/",
        "bootstrap.ign.bak",
        "nodes/old.ign",
        &absolute,
    ] {
        assert_eq!(server.create_client(UNLISTED_CLIENT).get(path).status, 404, "{path}");
    }
    assert!(
        server
            .create_client(UNLISTED_CLIENT)
            .get("tftp/boot.ipxe")
            .into_text()
            .starts_with("#!ipxe")
    );
    assert!(
        server
            .create_client(UNLISTED_CLIENT)
            .get("install/cp1.sh")
            .into_text()
            .contains("coreos-installer")
    );
}

#[test]
fn expired_certificates_block_only_the_bootstrap_node() {
    let sandbox = build_loopback_cluster("{}");
    sandbox.age_installer(Duration::hours(25));
    sandbox.run_command("build --dir out --fresh").assert_success();
    let server = ServeProcess::start(&sandbox, "--allow 127.0.9.0/24");
    assert_eq!(server.create_client(BOOTSTRAP).get("bootstrap.ign").status, 410);
    let entry = server.create_client(BOOTSTRAP).get("tftp/ipxe/52-54-00-00-00-10.ipxe").into_text();
    assert!(entry.contains("expired") && !entry.contains("kernel"), "{entry}");
    assert_eq!(server.create_client(CP1).get("nodes/cp1.ign").status, 200);
    server.stop().assert_output_contains("warning: ").assert_output_contains("--fresh");
}

//! `build`: lowering, the one inventory, and a cluster's identity.

use serde_json::{Value, json};
use time::Duration;

use crate::sandbox::Sandbox;

pub(crate) const BUILD: &str = "build --dir out";
pub(crate) const SCHEDULER: &str = "out/rendered/manifests/cluster-scheduler-02-config.yml";
pub(crate) const THIRD_WORKER: &str =
    "  - {name: app3, role: worker, ip: 192.0.2.23, mac: \"52:54:00:c0:02:17\"}\n";

/// The bare-metal example, built with an installer.
pub(crate) fn seal_bare_metal_example() -> Sandbox {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.add_installer("4.20.0");
    sandbox.run_command(BUILD).assert_success();
    sandbox
}

pub(crate) fn remove_nodes(sandbox: &Sandbox, names: &[&str]) {
    let text = sandbox.read_file("cluster.yaml");
    let is_retained =
        |line: &&str| !names.iter().any(|name| line.contains(&format!("name: {name},")));
    sandbox.write_file(
        "cluster.yaml",
        text.split_inclusive('\n').filter(is_retained).collect::<String>(),
    );
}

pub(crate) fn generate_ca_certificate() -> String {
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem()
}

fn lower_with_patch(sandbox: &Sandbox, patch: &str) -> Value {
    sandbox.patch_cluster_file(patch);
    sandbox.run_command("install-config --dir out").assert_success();
    sandbox.parse_file("out/install-config.yaml")
}

#[test]
fn examples_build_strictly_and_idempotently() {
    for entry in std::fs::read_dir(crate::sandbox::get_project_path("examples")).unwrap() {
        let sandbox = Sandbox::from_example(entry.unwrap().file_name().to_str().unwrap());
        sandbox.run_command("build --dir out --strict").assert_success();
        let before = sandbox.read_tree("out");
        sandbox.run_command(BUILD).assert_success();
        assert!(before == sandbox.read_tree("out"));
    }
}

#[test]
fn minimal_cluster_file_builds() {
    let sandbox = Sandbox::from_example("bare-metal");
    let file = "name: a\nbaseDomain: example.com\nrelease: 4.20\nplatform: bare-metal\n\
                pullSecret: {file: fake-pull-secret.json}\nworkers: 2\n";
    sandbox.write_file("cluster.yaml", file);
    sandbox
        .run_command(BUILD)
        .assert_success()
        .assert_output_contains("create ignition-configs --dir out");
    assert!(sandbox.exists("out/master.ign") && !sandbox.exists("out/install-config.yaml"));
}

#[test]
fn worker_count_decides_scheduling_and_replicas_stay_zero() {
    for (removed_names, schedulable) in
        [(&[][..], false), (&["app2"], true), (&["app1", "app2"], true)]
    {
        let sandbox = Sandbox::from_example("bare-metal");
        remove_nodes(&sandbox, removed_names);
        sandbox.run_command(BUILD).assert_success();
        assert_eq!(sandbox.parse_file(SCHEDULER)["spec"]["mastersSchedulable"], schedulable);
        assert_eq!(
            sandbox.parse_file("out/rendered/install-config.yaml")["compute"][0]["replicas"],
            0
        );
    }
}

#[test]
fn no_proxy_includes_domain_mirror_and_boot_server() {
    for (proxy, expected) in [
        ("noProxy: ['a.test, B.test']", "a.test,b.test,.demo.example.com,mirror.test,192.0.2.2"),
        ("through: [mirror, bootServer]", ".demo.example.com"),
        ("noProxy: [.example.com, .test, 192.0.2.0/24]", ".example.com,.test,192.0.2.0/24"),
        ("noProxy: ['*']", "*"),
    ] {
        let patch = format!(
            "proxy: {{http: 'http://proxy.test:3128', {proxy}}}\nmirror: {{registry: 'mirror.test:8443/ocp'}}"
        );
        assert_eq!(
            lower_with_patch(&Sandbox::from_example("bare-metal"), &patch)["proxy"]["noProxy"],
            expected
        );
    }
}

#[test]
fn mirror_rules_follow_the_release() {
    for (release, key, components) in [
        ("4.12.0", "imageContentSources", "quay.io/openshift-release-dev/ocp-v4.0-art-dev"),
        ("4.20.0", "imageDigestSources", "quay.io/openshift-release-dev/ocp-v4.0-art-dev"),
        ("5.0.1", "imageDigestSources", "quay.io/openshift-release-dev/ocp-v5.0-art-dev"),
        ("4.18.0-okd-scos.8", "imageDigestSources", "quay.io/okd/scos-content"),
    ] {
        let sandbox = Sandbox::from_example("bare-metal");
        let ca = generate_ca_certificate();
        sandbox
            .write_file("ca.pem", format!("subject=lab\r\n{}\r\n\r\n", ca.replace('\n', "\r\n")));
        sandbox.write_file("login", "puller:pull-password\n");
        let mirror = "{registry: 'mirror.test:8443/ocp', ca: {file: ca.pem}, auth: {file: login}}";
        let config = lower_with_patch(&sandbox, &format!("release: {release}\nmirror: {mirror}"));
        let expected =
            json!({"source": components, "mirrors": ["mirror.test:8443/ocp/openshift/release"]});
        assert!(config[key].as_array().unwrap().contains(&expected), "{release}");
        assert_eq!(config["additionalTrustBundle"], ca);
        assert_eq!(config["additionalTrustBundlePolicy"], "Always");
        let secret: Value = serde_json::from_str(config["pullSecret"].as_str().unwrap()).unwrap();
        assert_eq!(secret["auths"]["mirror.test:8443"]["auth"], "cHVsbGVyOnB1bGwtcGFzc3dvcmQ=");
        assert!(secret["auths"]["quay.io"].is_object());
    }
}

#[test]
fn ipv6_cluster_gets_ipv6_service_cidr() {
    let patch = "{nodes: null, workers: 2, bootServer: null, network: {machine: ['2001:db8::/64'], \
                 gateway: null, dns: null, ntp: null, loadBalancer: null}}";
    let config = lower_with_patch(&Sandbox::from_example("bare-metal"), patch);
    assert_eq!(config["networking"]["serviceNetwork"], json!(["fd02::/112"]));
}

#[test]
fn added_worker_changes_only_boot_and_infra() {
    let sandbox = seal_bare_metal_example();
    let read_cluster_files = |sandbox: &Sandbox| {
        let mut files = sandbox.read_tree("out");
        files.retain(|path, _| {
            !["boot/", "infra/", ".oc-upi/"].iter().any(|prefix| path.starts_with(prefix))
        });
        files
    };
    let before = read_cluster_files(&sandbox);
    sandbox.append_text("cluster.yaml", THIRD_WORKER);
    remove_nodes(&sandbox, &["bootstrap"]);
    sandbox.run_command("build --dir out --strict").assert_success();
    sandbox
        .run_command("build --dir out --fresh")
        .assert_failure()
        .assert_reports_rule("bootstrap-node");
    assert!(before == read_cluster_files(&sandbox));
    assert!(
        sandbox.exists("out/boot/nodes/app3.ign")
            && !sandbox.exists("out/boot/nodes/bootstrap.ign")
    );
}

#[test]
fn added_workers_leave_compact_masters_schedulable() {
    let sandbox = Sandbox::from_example("bare-metal");
    let original = sandbox.read_file("cluster.yaml");
    sandbox.add_installer("4.20.0");
    remove_nodes(&sandbox, &["app1", "app2"]);
    sandbox.run_command(BUILD).assert_success();
    sandbox.write_file("cluster.yaml", original);
    sandbox.run_command(BUILD).assert_success();
    assert_eq!(sandbox.run_command("output --dir out").parse_json()["masters_schedulable"], "true");
}

#[test]
fn removing_bootstrap_node_keeps_a_one_master_cluster() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.add_installer("4.20.0");
    remove_nodes(&sandbox, &["cp2", "cp3"]);
    sandbox.run_command(BUILD).assert_success();
    remove_nodes(&sandbox, &["bootstrap"]);
    sandbox.run_command(BUILD).assert_success();
    assert!(sandbox.exists("out/bootstrap.ign"));
}

#[test]
fn directory_stays_sealed_without_bootstrap_ign() {
    let sandbox = seal_bare_metal_example();
    std::fs::remove_file(sandbox.get_path("out/bootstrap.ign")).unwrap();
    let metadata = sandbox.read_file("out/metadata.json");
    sandbox.run_command(BUILD).assert_success();
    assert_eq!(metadata, sandbox.read_file("out/metadata.json"));
}

#[test]
fn passed_boot_deadline_is_reported() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.add_installer("4.20.0");
    sandbox.age_installer(Duration::hours(13));
    sandbox.run_command(BUILD).assert_success();
    sandbox.run_command(BUILD).assert_success().assert_output_contains("--fresh");
}

#[test]
fn warnings_can_be_allowed_by_name_or_made_fatal() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file("mirror: {registry: mirror.test}");
    sandbox.run_command("build --dir out --strict").assert_failure();
    sandbox.run_command("check --strict").assert_failure();
    let findings =
        sandbox.run_command("check --format json").assert_success().parse_json()["findings"].take();
    let names: Vec<_> =
        findings.as_array().unwrap().iter().map(|finding| &finding["rule"]).collect();
    sandbox.patch_cluster_file(&json!({"allow": names}).to_string());
    sandbox.run_command("build --dir out --strict").assert_success();
    sandbox.patch_cluster_file("allow: [unknown-kye]");
    sandbox
        .run_command("check")
        .assert_failure()
        .assert_reports_rule("unknown-rule")
        .assert_output_contains("`unknown-key`");
}

#[test]
fn output_is_flat_text() {
    let sandbox = seal_bare_metal_example();
    let output = sandbox.run_command("output --dir out").assert_success().parse_json();
    assert!(output.as_object().unwrap().values().all(Value::is_string));
    assert_eq!(output["infra_id"], sandbox.parse_file("out/metadata.json")["infraID"]);
    assert_eq!(output["sealed"], "true");
}

#[test]
fn release_without_a_renderer_still_gets_its_network_files() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file("release: 4.17.0");
    sandbox.run_command("build --dir out --renderer builtin").assert_failure();
    sandbox.run_command(BUILD).assert_success().assert_reports_rule("no-renderer");
    for name in ["network.txt", "haproxy.cfg", "dnsmasq.conf", "bind/demo.example.com.zone"] {
        assert!(sandbox.read_file(&format!("out/infra/{name}")).contains("192.0.2.11"), "{name}");
    }
    assert!(!sandbox.exists("out/master.ign") && !sandbox.exists("out/boot"));
    sandbox.add_installer("4.17.0");
    sandbox.run_command("build --dir out --strict").assert_success();
    assert!(sandbox.exists("out/bootstrap.ign") && !sandbox.exists("out/previous"));
}

#[test]
fn sealing_lints_manifests_added_by_hand() {
    let config_map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: undefined}}";
    for (path, rule) in [
        ("openshift/a.yaml", "missing-namespace"),
        ("manifests/sub/a.yaml", "manifest-not-read"),
        ("manifests/a.YAML", "manifest-not-read"),
    ] {
        let sandbox = Sandbox::from_example("bare-metal");
        sandbox.run_command(BUILD).assert_success();
        sandbox.write_file(&format!("out/{path}"), config_map);
        sandbox.add_installer("4.20.0");
        let expected_rules = sandbox
            .run_command("check out --format json")
            .assert_reports_rule(rule)
            .list_rule_names();
        assert_eq!(
            sandbox.run_command("build --dir out --strict").assert_failure().list_rule_names(),
            expected_rules
        );
        assert!(!sandbox.exists("out/bootstrap.ign"));
    }
}

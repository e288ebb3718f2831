use serde_json::json;

use super::{list_finding_locations, merge_cluster_file};
use crate::sandbox::{CommandResult, Sandbox};

const CLUSTER: &str = "clusters/a/cluster.yaml";

/// The bare-metal example, extended by `clusters/site.yaml`, which `CLUSTER` extends.
fn create_chain(site: &str, cluster: &str) -> Sandbox {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.write_file("clusters/site.yaml", format!("extends: ../cluster.yaml\n{site}\n"));
    sandbox.write_file(CLUSTER, format!("extends: ../site.yaml\n{cluster}\n"));
    sandbox
}

#[test]
fn mappings_merge_and_other_values_replace() {
    let sandbox = create_chain(
        "Node_Defaults: {mtu: 9000, labels: {env: test}}\nnetwork: {ntp: [a.test, b.test]}\n\
         variables: {app: {version: 1.20, replicas: 1}}",
        "name: a\nnodeDefaults: {labels: {tier: web}}\nnetwork: {ntp: c.test}\n\
         variables: {app: {replicas: 2}}",
    );
    let merged = merge_cluster_file(&sandbox, CLUSTER);
    assert_eq!((&merged["name"], merged.get("extends")), (&json!("a"), None));
    assert_eq!(merged["nodeDefaults"]["mtu"], 9000);
    assert_eq!(merged["nodeDefaults"]["labels"], json!({"env": "test", "tier": "web"}));
    assert_eq!(merged["network"]["ntp"], json!(["c.test"]));
    assert_eq!(merged["network"]["gateway"], json!(["192.0.2.1"]));
    assert_eq!(merged["variables"]["app"], json!({"version": "1.20", "replicas": 2}));
}

#[test]
fn null_removes_and_an_empty_key_inherits() {
    let sandbox = create_chain(
        "proxy: {http: 'http://proxy.test'}\nnodeDefaults: {mtu: 9000, labels: {a: b, c: d}}\n\
         installConfig: {networking: {serviceNetwork: [172.31.0.0/16]}}",
        "proxy: null\nnetwork:\n  # ntp: null\nnodeDefaults: {mtu: ~, labels: {a: null}}\n\
         installConfig: {networking: {serviceNetwork: null}}",
    );
    let merged = merge_cluster_file(&sandbox, CLUSTER);
    assert_eq!((merged.get("proxy"), merged["nodeDefaults"].get("mtu")), (None, None));
    assert_eq!(merged["nodeDefaults"]["labels"], json!({"c": "d"}));
    assert_eq!(merged["network"]["gateway"], json!(["192.0.2.1"]));
    assert_eq!(merged["installConfig"], json!({"networking": {"serviceNetwork": null}}));
}

#[test]
fn variable_replaces_an_inherited_file() {
    let sandbox = create_chain("", "pullSecret: {env: PULL_SECRET}");
    let secret = sandbox.read_file("fake-pull-secret.json");
    std::fs::remove_file(sandbox.get_path("fake-pull-secret.json")).unwrap();
    let mut check = sandbox.build_command(&format!("check {CLUSTER}"));
    CommandResult::from_command(check.env("PULL_SECRET", secret)).assert_success();
}

#[test]
fn paths_start_at_their_own_file_also_in_later_steps() {
    let sandbox = create_chain(
        "manifests: settings.yaml.j2\nvariables: {token: {file: token}, labels: {file: text}}",
        "variables: {local: {file: token}}",
    );
    sandbox.write_file("clusters/token", "site-token");
    sandbox.write_file("clusters/a/token", "local-token");
    sandbox.write_file(
        "clusters/settings.yaml.j2",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: default},\n \
         data: {value: '{{ token }} {{ local }} {{ labels.file }}'}}",
    );
    sandbox.run_command(&format!("install-config -f {CLUSTER} --dir out")).assert_success();
    assert!(!sandbox.read_file("out/.oc-upi/cluster.yaml").contains("-token"));
    std::fs::remove_file(sandbox.get_path("clusters/site.yaml")).unwrap();
    sandbox.run_command("manifests --dir out").assert_success();
    let manifests = sandbox.read_tree("out/openshift").into_values().flatten().collect();
    assert!(String::from_utf8(manifests).unwrap().contains("site-token local-token text"));
}

#[test]
fn findings_point_into_the_file_that_has_the_value() {
    let sandbox = create_chain("network:\n  ntp: a_b\nfisp: true", "\nnetwork: {dns: x}");
    assert_eq!(
        list_finding_locations(&sandbox, CLUSTER),
        [
            "invalid-value clusters/a/cluster.yaml:3",
            "invalid-value clusters/a/../site.yaml:3",
            "unknown-key clusters/a/../site.yaml:4",
        ]
    );
    let sandbox =
        create_chain("installConfig:\n  publish: Nowhere", "installConfig: {fips: false}");
    let locations = list_finding_locations(&sandbox, CLUSTER);
    assert!(locations[0].ends_with(" clusters/a/../site.yaml:3"), "{locations:?}");
}

#[test]
fn circular_missing_and_overlong_chains_are_rejected() {
    let sandbox = Sandbox::new();
    sandbox.write_file("self.yaml", "extends: ./self.yaml");
    sandbox.write_file("a.yaml", "extends: sub/b.yaml");
    sandbox.write_file("sub/b.yaml", "name: b\nextends: ../link.yaml");
    std::os::unix::fs::symlink("a.yaml", sandbox.get_path("link.yaml")).unwrap();
    sandbox.write_file("missing.yaml", "extends: none.yaml");
    sandbox.write_file("list.yaml", "extends: [a.yaml]");
    for index in 0..20 {
        sandbox.write_file(&format!("{index}.yaml"), format!("extends: {}.yaml", index + 1));
    }
    for (path, location) in [
        ("self.yaml", "self.yaml:1"),
        ("a.yaml", "sub/b.yaml:2"),
        ("missing.yaml", "missing.yaml:1"),
        ("list.yaml", "list.yaml:1"),
        ("0.yaml", "16.yaml:1"),
    ] {
        assert_eq!(list_finding_locations(&sandbox, path), [format!("invalid-extends {location}")]);
    }
}

#[test]
fn secret_pasted_into_a_base_file_is_not_printed() {
    let sandbox = create_chain(r#"pullSecret: {file: '{"auths": "planted"}'}"#, "");
    sandbox
        .run_command(&format!("check {CLUSTER}"))
        .assert_failure()
        .assert_output_lacks("planted");
}

#[test]
fn edit_of_a_base_file_stops_the_ignition_step() {
    let sandbox = create_chain("", "");
    sandbox.run_command(&format!("build -f {CLUSTER} --dir out")).assert_success();
    sandbox.run_command("ignition --dir out").assert_success();
    sandbox.append_text("clusters/site.yaml", "nodeDefaults: {disk: /dev/sdz}\n");
    sandbox.run_command("ignition --dir out").assert_failure();
}

#[test]
fn splitting_the_cluster_file_of_a_sealed_directory_is_no_change() {
    let sandbox = create_chain("", "");
    sandbox.add_installer("4.20.0");
    sandbox.run_command("build --dir out").assert_success();
    let before = sandbox.read_tree("out/boot");
    sandbox.run_command(&format!("build -f {CLUSTER} --dir out")).assert_success();
    assert!(before == sandbox.read_tree("out/boot"));
}

#[test]
fn configure_overrides_inherited_settings_in_the_given_file_only() {
    let site = "mirror: {sources: [{source: quay.io/a, mirrors: [old.test/a]}]}\n\
                proxy: {http: 'http://proxy.test'}";
    let sandbox = create_chain(site, "");
    let [site_text, cluster_text] =
        ["clusters/site.yaml", CLUSTER].map(|path| sandbox.read_file(path));
    sandbox.run_command(&format!("proxy -f {CLUSTER} --http http://proxy.test")).assert_success();
    assert_eq!(sandbox.read_file(CLUSTER), cluster_text);
    for _ in 0..2 {
        sandbox
            .run_command(&format!("mirror configure -f {CLUSTER} --registry new.test"))
            .assert_success();
        assert_eq!(
            sandbox.parse_file(CLUSTER)["mirror"],
            json!({"registry": "new.test", "sources": null})
        );
    }
    sandbox.run_command(&format!("proxy -f {CLUSTER} --https http://tls.test")).assert_success();
    assert_eq!(sandbox.parse_file(CLUSTER)["proxy"], json!({"https": "http://tls.test"}));
    assert_eq!(sandbox.read_file("clusters/site.yaml"), site_text);
}

#[test]
fn configure_edits_an_incomplete_base_file() {
    let sandbox = Sandbox::from_example("datacenter");
    sandbox.run_command("proxy -f site.yaml --http http://proxy.test").assert_success();
    assert_eq!(merge_cluster_file(&sandbox, "cluster.yaml")["proxy"]["http"], "http://proxy.test");
    assert_eq!(sandbox.parse_file("site.yaml").get("name"), None);
}

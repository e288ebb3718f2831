//! `patches:`.

use super::{create_cluster, find_object, run_build};

const INGRESS_PATH: &str = "out/manifests/cluster-ingress-02-config.yml";

#[test]
fn patches_change_base_and_extra_manifests() {
    let sandbox = create_cluster(
        "patches:
          - {file: cluster-ingress-02-config.yml, merge: {spec: {appsDomain: apps.example.org}}}
          - {kind: Ingress.config.openshift.io, merge: {metadata: {labels: {team: web}}}}
          - {kind: clusterversion, merge: {spec: {channel: null}}}
          - {kind: MachineConfig, name: 99-worker-chrony, merge: {spec: {kernelType: realtime}}}",
    );
    run_build(&sandbox).assert_success();
    let ingress = sandbox.parse_file(INGRESS_PATH);
    assert_eq!(ingress["spec"]["appsDomain"], "apps.example.org");
    assert_eq!(ingress["spec"]["domain"], "apps.demo.example.com");
    assert_eq!(ingress["metadata"]["labels"]["team"], "web");
    assert_eq!(sandbox.parse_file("out/manifests/cvo-overrides.yaml")["spec"].get("channel"), None);
    let worker_config = find_object(&sandbox, "MachineConfig", "99-worker-chrony");
    assert_eq!(worker_config["spec"]["kernelType"], "realtime");
    let master_config = find_object(&sandbox, "MachineConfig", "99-master-chrony");
    assert_eq!(master_config["spec"].get("kernelType"), None);

    sandbox.replace_text("cluster.yaml", "example.org", "example.net");
    run_build(&sandbox).assert_success();
    assert_eq!(sandbox.parse_file(INGRESS_PATH)["spec"]["appsDomain"], "apps.example.net");
}

#[test]
fn ineffective_and_unsafe_patches_are_rejected() {
    for (patch, rule, expected_value) in [
        (
            "file: cluster-ingres-02-config.yml, merge: {}",
            "patch-target",
            "cluster-ingress-02-config.yml",
        ),
        ("kind: Ingress, name: other, merge: {}", "patch-target", "Ingress"),
        ("merge: {}", "patch-target", "`kind`"),
        ("kind: Proxy, merge: {spec: {httpProxy: 'http://p'}}", "patch-refused", "`proxy:`"),
        (
            "kind: Scheduler, merge: {spec: {mastersSchedulable: true}}",
            "patch-refused",
            "`mastersSchedulable:`",
        ),
        (
            "kind: ClusterVersion, merge: {spec: {clusterID: x}}",
            "patch-refused",
            "`spec.clusterID`",
        ),
        (
            "kind: Secret, name: kubeadmin, merge: {data: {kubeadmin: planted}}",
            "patch-refused",
            "`data`",
        ),
        ("file: openshift-install-manifests.yaml, merge: {a: b}", "patch-refused", "openshift/"),
        ("kind: DNS, merge: {metadata: {name: other}}", "patch-refused", "`metadata.name`"),
        (
            "kind: MachineConfig, name: 99-master-ssh, merge: {spec: {kernelType: x}}",
            "machine-config-refused",
            "kernelType",
        ),
    ] {
        run_build(&create_cluster(&format!("patches: [{{{patch}}}]")))
            .assert_failure()
            .assert_reports_rule(rule)
            .assert_output_contains(expected_value)
            .assert_output_lacks("planted");
    }
}

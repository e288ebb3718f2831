//! From a platform's section to install-config.

use serde_json::{Value, json};

use super::{METACHARACTERS, assert_findings, create_sandbox, list_findings};

fn lower_config(platform: &str, patch: &str) -> Value {
    let sandbox = create_sandbox(platform, patch);
    sandbox.run_command("install-config --dir out").assert_success();
    sandbox.parse_file("out/install-config.yaml")
}

#[test]
fn single_vsphere_cluster_lowers_to_failure_domain_with_folder() {
    let vsphere = &lower_config("vsphere", "{}")["platform"]["vsphere"];
    let vcenter = json!({
        "server": "vcenter.example.com",
        "user": "openshift@vsphere.example",
        "password": "not-a-real-vcenter-password",
        "datacenters": ["dc1"],
    });
    assert_eq!(vsphere["vcenters"], json!([vcenter]));
    let topology = json!({
        "datacenter": "dc1",
        "computeCluster": "/dc1/host/cluster1",
        "datastore": "/dc1/datastore/datastore1",
        "networks": ["VM Network"],
        "folder": "/dc1/vm/demo",
    });
    assert_eq!(vsphere["failureDomains"][0]["topology"], topology);
}

#[test]
fn old_releases_get_supported_flat_fields() {
    let keys = |release: &str| {
        let patch = format!("{{release: {release}, vsphere: {{resourcePool: pool}}}}");
        let config = lower_config("vsphere", &patch);
        Vec::from_iter(config["platform"]["vsphere"].as_object().unwrap().keys().cloned()).join(" ")
    };
    let oldest = "vCenter username password datacenter defaultDatastore";
    assert_eq!(keys("4.2.0"), oldest);
    assert_eq!(keys("4.6.0"), format!("{oldest} cluster network folder"));
    assert_eq!(keys("4.12.0"), format!("{oldest} cluster network folder resourcePool"));
}

#[test]
fn failure_domains_inherit_fields_and_override_vcenter() {
    let patch = "vsphere: {failureDomains: [
        {name: a, region: r, datastore: /dc1/datastore/pod/ds},
        {name: b, region: r, datacenter: dc2, cluster: other},
        {name: c, region: s, zone: tag,
         vcenter: {server: vc2.example.com, port: 8443, user: u, password: {file: fake-vcenter-password}}}]}";
    let vsphere = &lower_config("vsphere", patch)["platform"]["vsphere"];
    assert_eq!(vsphere["vcenters"][0]["datacenters"], json!(["dc1", "dc2"]));
    assert_eq!(vsphere["vcenters"][1]["port"], 8443);
    let [a, b, c] = [0, 1, 2].map(|index| &vsphere["failureDomains"][index]);
    assert_eq!(a["topology"]["datastore"], "/dc1/datastore/pod/ds");
    assert_eq!(b["topology"]["computeCluster"], "/dc2/host/other");
    assert_eq!([&b["zone"], &c["zone"], &c["server"]], ["b", "tag", "vc2.example.com"]);
}

#[test]
fn metacharacters_in_vsphere_names_are_preserved() {
    let config =
        lower_config("vsphere", &json!({"vsphere": {"network": METACHARACTERS}}).to_string());
    let domain = &config["platform"]["vsphere"]["failureDomains"][0];
    assert_eq!(domain["topology"]["networks"], json!([METACHARACTERS]));
}

#[test]
fn aws_subnets_lower_to_release_specific_key() {
    let patch =
        |release| format!("{{release: {release}, aws: {{subnets: subnet-0a, private: true}}}}");
    let (new, old) = (lower_config("aws", &patch("4.20.0")), lower_config("aws", &patch("4.18.0")));
    assert_eq!(new["platform"]["aws"]["vpc"], json!({"subnets": [{"id": "subnet-0a"}]}));
    assert_eq!(old["platform"]["aws"], json!({"region": "us-east-2", "subnets": ["subnet-0a"]}));
    assert_eq!(new["publish"], "Internal");
}

#[test]
fn shared_vpc_defaults_to_passthrough_credentials() {
    let patch = "gcp: {zones: us-central1-a, labels: {team: lab},
        network: {name: net, project: host, controlPlaneSubnet: cp, computeSubnet: apps}}";
    let config = lower_config("gcp", patch);
    assert_eq!(config["credentialsMode"], "Passthrough");
    assert_eq!(config["platform"]["gcp"]["networkProjectID"], "host");
    assert_eq!(config["platform"]["gcp"]["userLabels"], json!([{"key": "team", "value": "lab"}]));
    for pool in [&config["controlPlane"], &config["compute"][0]] {
        assert_eq!(pool["platform"]["gcp"]["zones"], json!(["us-central1-a"]));
    }
}

#[test]
fn install_config_can_replace_platform_section() {
    let flat = json!({
        "vCenter": "vc.example.com",
        "username": "u",
        "password": "not-a-real-password",
        "datacenter": "dc",
        "defaultDatastore": "ds",
    });
    let patch = json!({"vsphere": null, "installConfig": {"platform": {"vsphere": flat}}});
    assert_eq!(lower_config("vsphere", &patch.to_string())["platform"], json!({"vsphere": flat}));
}

#[test]
fn missing_section_or_field_is_reported_at_its_path() {
    for (patch, expected) in [
        ("vsphere: null", "error platform-section platform"),
        ("vsphere: {datastore: null}", "error platform-section vsphere.datastore"),
        ("vsphere: {datacenter: null}", "error platform-section vsphere.datacenter"),
        ("vsphere: {network: null}", "error platform-section vsphere.network"),
        ("vsphere: {password: {file: gone}}", "error unreadable-input vsphere.password"),
    ] {
        assert_eq!(list_findings(&create_sandbox("vsphere", patch)), [expected]);
    }
}

#[test]
fn check_rejects_settings_of_later_releases() {
    let domains = "{release: 4.12.0, vsphere: {failureDomains: [{name: a, region: r}]}}";
    assert_findings(
        "vsphere",
        &[(domains, "error platform-setting-too-new vsphere.failureDomains")],
    );
    let private = "{release: 4.2.0, aws: {private: true}}";
    assert_findings("aws", &[(private, "error platform-setting-too-new aws.private")]);
}

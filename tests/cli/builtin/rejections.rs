use super::{CONFIG_PATH, load_fixture, run_manifests};

#[test]
fn unsupported_releases_are_rejected_and_nothing_is_written() {
    for release in ["4.17.3", "4.20.0-okd-scos.1", "5.1.0"] {
        let sandbox = load_fixture("none-single-node");
        run_manifests(&sandbox, release, "")
            .assert_failure()
            .assert_reports_rule("builtin-unsupported")
            .assert_output_contains(release);
        assert!(sandbox.exists(CONFIG_PATH) && !sandbox.exists("dir/manifests"));
    }
}

#[test]
fn unimplemented_fields_are_rejected_by_name() {
    let pki = "pki: {signerCertificates: {key: {algorithm: RSA, rsa: {keySize: 4096}}}}\nplatform:";
    for (fixture, old, new, expected_name) in [
        ("none-single-node", "platform:", "fips: true\nplatform:", "openshift-install-fips"),
        ("none-single-node", "platform:", pki, "`pki`"),
        ("none-tuned", "{none: {}}", "{external: {platformName: x}}", "`external`"),
        (
            "gcp-private",
            "    network:",
            "    endpoint: {name: psc}\n    network:",
            "clusterUseOnly",
        ),
    ] {
        let sandbox = load_fixture(fixture);
        sandbox.replace_text(CONFIG_PATH, old, new);
        run_manifests(&sandbox, "5.0.0", "")
            .assert_failure()
            .assert_reports_rule("builtin-unsupported")
            .assert_output_contains(expected_name);
    }
}

#[test]
fn public_cloud_cluster_needs_its_public_zone() {
    let sandbox = load_fixture("gcp-private");
    sandbox.replace_text(CONFIG_PATH, "publish: Internal\n", "");
    run_manifests(&sandbox, "4.22.0", "")
        .assert_failure()
        .assert_reports_rule("public-zone-missing");
    run_manifests(&sandbox, "4.22.0", "--public-zone outer").assert_success();
    let dns = sandbox.parse_file("dir/manifests/cluster-dns-02-config.yml");
    assert_eq!(dns["spec"]["publicZone"]["id"], "projects/fake-project/managedZones/outer");
}

#[test]
fn unusable_cloud_credentials_are_rejected_without_being_printed() {
    let keys = "aws_access_key_id = FAKEID\naws_secret_access_key = planted-key\n";
    for (fixture, file) in [
        ("aws-private", format!("[default]\n{keys}aws_session_token = x\n")),
        ("aws-private", format!("[one]\n{keys}[two]\n{keys}")),
        ("aws-private", "FAKEID,planted-key".to_owned()),
        ("gcp-private", r#"{"type": "authorized_user", "t": "planted-key"}"#.to_owned()),
    ] {
        let sandbox = load_fixture(fixture);
        sandbox.replace_text(CONFIG_PATH, "Mode: Manual", "Mode: Passthrough");
        sandbox.write_file("keys", file);
        run_manifests(&sandbox, "4.22.0", "--cloud-credentials keys")
            .assert_failure()
            .assert_reports_rule("cloud-credentials-unusable")
            .assert_output_lacks("planted-key");
    }
}

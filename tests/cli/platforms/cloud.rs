//! AWS and GCP, as far as no Terraform is needed.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::cloudformation::read_parameters;
use super::{
    VARIABLES, assert_findings, create_sandbox, create_sealed_sandbox, list_findings, run_build,
};
use crate::sandbox::Sandbox;

const ISSUER: &str = "ccoctl/manifests/cluster-authentication-02-config.yaml";
const SIGNING_KEY: &str = "tls/bound-service-account-signing-key.key";

fn create_ccoctl_sandbox() -> Sandbox {
    let sandbox = create_sandbox("aws", "aws: {credentials: null, ccoctl: ccoctl}");
    let issuer = "apiVersion: config.openshift.io/v1\nkind: Authentication\nmetadata: {name: cluster}\n\
                  spec: {serviceAccountIssuer: 'https://oidc.example.com'}\n";
    sandbox.write_file(ISSUER, issuer);
    sandbox.write_file(&format!("ccoctl/{SIGNING_KEY}"), "not a real key\n");
    sandbox
}

#[test]
fn build_rejects_cluster_without_credentials() {
    for platform in ["aws", "gcp"] {
        let sandbox = create_sandbox(platform, &format!("{platform}: {{credentials: null}}"));
        sandbox
            .run_command("build --dir out")
            .assert_failure()
            .assert_output_contains("cloud-credentials");
        assert!(!sandbox.get_path("out/manifests").exists());
    }
}

#[test]
fn build_copies_ccoctl_output() {
    let sandbox = create_ccoctl_sandbox();
    run_build(&sandbox);
    assert_eq!(sandbox.parse_file("out/rendered/install-config.yaml")["credentialsMode"], "Manual");
    assert_eq!(sandbox.parse_file(&ISSUER.replace("ccoctl", "out")), sandbox.parse_file(ISSUER));
    assert_eq!(sandbox.read_file(&format!("out/{SIGNING_KEY}")), "not a real key\n");
    assert!(!sandbox.get_path("out/openshift/99_cloud-creds-secret.yaml").exists());
}

#[test]
fn check_rejects_issuer_without_signing_key() {
    let sandbox = create_ccoctl_sandbox();
    std::fs::remove_dir_all(sandbox.get_path("ccoctl/tls")).unwrap();
    assert_eq!(list_findings(&sandbox), ["error ccoctl-output aws.ccoctl"]);
}

#[test]
fn findings_point_at_cluster_file_fields() {
    let node = |more: &str| {
        format!(
            "{{workers: null, nodes: [{{name: b, role: bootstrap}}, {{name: m1, role: master}},
              {{name: m2, role: master}}, {{role: master, {more}}}]}}"
        )
    };
    assert_findings(
        "aws",
        &[
            ("aws: {credentialsMode: Manual}", "error cloud-credentials aws.credentialsMode"),
            ("aws: {credentials: {file: cluster.yaml}}", "error cloud-credentials aws.credentials"),
            ("aws: {publicZone: example.com}", "error cloud-identifier aws.publicZone"),
            ("aws: {region: us-east-2a}", "error cloud-identifier aws.region"),
            (
                &node("name: m3, instanceType: m6g.xlarge"),
                "warning instance-type nodes[3].instanceType",
            ),
            (
                &node("name: m3, instanceType: m6i.large"),
                "warning instance-type nodes[3].instanceType",
            ),
            (&node("name: m3, instanceType: g4dn.xlarge"), ""),
            (
                &node("name: m3, instanceType: c6i.xlarge"),
                "warning instance-type nodes[3].instanceType",
            ),
            (&node("name: m3, cpus: 200"), "error instance-type nodes[3].cpus"),
            ("aws: {image: rhcos}", "error cloud-identifier aws.image"),
            ("aws: {subnets: subnet-0123456789abcdef0}", "warning cloud-network aws.subnets"),
            ("network: {machine: 10.0.0.0/25}", "error cloud-network network.machine[0]"),
            ("keepMachineSets: true", "error machine-set-zones keepMachineSets"),
            ("nodeDefaults: {zone: us-east-2a}", "error node-zone nodeDefaults.zone"),
            ("gcp: {project: p, region: r}", "warning unused-on-platform gcp"),
            (&node("name: m3, mtu: 9000"), "warning unused-on-platform nodes[3].mtu"),
        ],
    );
    assert_findings(
        "gcp",
        &[
            ("gcp: {publicZone: example.com}", "error cloud-identifier gcp.publicZone"),
            ("gcp: {region: us-central1-a}", "error cloud-identifier gcp.region"),
            (
                "nodeDefaults: {instanceType: m6i.xlarge}",
                "warning instance-type nodeDefaults.instanceType",
            ),
            (
                &node("name: m3, instanceType: t2a-standard-4"),
                "warning instance-type nodes[3].instanceType",
            ),
            (
                &node("name: m3, instanceType: n2-custom-2-16384"),
                "warning instance-type nodes[3].instanceType",
            ),
            (&node("name: m3, instanceType: a2-highgpu-1g"), ""),
            (
                &node("name: m3, instanceType: n2-highcpu-8"),
                "warning instance-type nodes[3].instanceType",
            ),
            ("gcp: {project: My Project}", "error cloud-identifier gcp.project"),
            ("architecture: s390x", "error platform-architecture architecture"),
            ("nodeDefaults: {zone: europe-west1-b}", "error node-zone nodeDefaults.zone"),
            (&node("name: m3.rack"), "error cloud-identifier nodes[3].name"),
        ],
    );
}

#[test]
fn bootstrap_user_data_has_bucket_url_and_hash() {
    for (platform, scheme) in [("aws", "s3"), ("gcp", "gs")] {
        let sandbox = create_sealed_sandbox(platform, "{}");
        let bucket = sandbox.parse_file(VARIABLES)["bootstrap_bucket"].as_str().unwrap().to_owned();
        let pointer = sandbox.parse_file("out/infra/user-data/bootstrap.ign");
        let replace = &pointer["ignition"]["config"]["replace"];
        assert_eq!(replace["source"], format!("{scheme}://{bucket}/bootstrap.ign"));
        assert!(replace["verification"]["hash"].is_string());
        assert_eq!(
            sandbox.read_file("out/infra/user-data/worker.ign"),
            sandbox.read_file("out/worker.ign")
        );
    }
}

#[test]
fn build_rejects_oversized_user_data() {
    let authority = |number| {
        let names = (0..20).map(|name| format!("ca{number}-{name}.example.com"));
        rcgen::generate_simple_self_signed(names.collect::<Vec<_>>()).unwrap().cert.pem()
    };
    let patch = "proxy: {https: 'http://proxy.example.com:3128', ca: {file: many.pem}}";
    let sandbox = create_sandbox("aws", patch);
    sandbox.write_file("many.pem", (0..20).map(authority).collect::<String>());
    sandbox.run_command("build --dir out").assert_failure().assert_output_contains("16384");
}

#[test]
fn instance_type_follows_architecture_and_settings() {
    let render_type = |platform, patch, name: &str| {
        let sandbox = create_sandbox(platform, patch);
        run_build(&sandbox);
        sandbox.parse_file(VARIABLES)["nodes"][name]["instance_type"].clone()
    };
    assert_eq!(render_type("aws", "architecture: arm64", "worker-0"), "m6g.xlarge");
    assert_eq!(render_type("gcp", "architecture: arm64", "master-0"), "t2a-standard-4");
    assert_eq!(render_type("aws", "{masters: 1, workers: 0}", "master-0"), "m6i.2xlarge");
    assert_eq!(render_type("gcp", "nodeDefaults: {memoryGiB: 48}", "worker-0"), "n2-standard-16");
    let pool = "installConfig: {controlPlane: {platform: {aws: {type: r6i.4xlarge}}}}";
    assert_eq!(render_type("aws", pool, "master-2"), "r6i.4xlarge");
}

#[test]
fn image_defaults_to_release_image() {
    let image = |platform, patch| {
        create_sealed_sandbox(platform, patch).parse_file(VARIABLES)["image"].clone()
    };
    assert_eq!(image("aws", "{}"), "ami-0123456789abcdef1");
    assert_eq!(image("aws", "aws: {region: eu-west-1}"), Value::Null);
    assert_eq!(image("gcp", "{}"), "projects/rhcos-cloud/global/images/rhcos-stub");
}

#[test]
fn single_node_requires_bootstrap_node_until_sealed() {
    let (master, bootstrap) = ("{name: one, role: master}", "{name: boot, role: bootstrap}");
    let alone = format!("{{workers: 0, nodes: [{master}]}}");
    create_sandbox("aws", &alone)
        .run_command("build --dir out")
        .assert_failure()
        .assert_output_contains("platform-single-node");

    let sandbox =
        create_sealed_sandbox("aws", &format!("{{workers: 0, nodes: [{bootstrap}, {master}]}}"));
    sandbox.patch_cluster_file(&alone);
    run_build(&sandbox);
    let variables = sandbox.parse_file(VARIABLES);
    assert_eq!(Vec::from_iter(variables["nodes"].as_object().unwrap().keys()), ["one"]);
}

#[test]
fn old_release_gets_etcd_records_and_legacy_names() {
    let sandbox = create_sandbox("aws", "{release: 4.2.0, aws: {zones: [us-east-2a, us-east-2b]}}");
    run_build(&sandbox);
    let variables = sandbox.parse_file(VARIABLES);
    assert_eq!(variables["etcd_members"], json!(["master-0", "master-1", "master-2"]));
    assert!(variables["names"]["node_security_group"].as_str().unwrap().ends_with("-worker-sg"));
    assert_eq!(variables["nodes"]["master-2"]["zone"], "us-east-2a");
    let masters = read_parameters(&sandbox, "05_cluster_master_nodes");
    assert_eq!(masters["AutoRegisterDNS"], "yes");
    assert_eq!(masters["IgnitionLocation"], "https://api-int.demo.example.com:22623/config/master");
    assert!(
        !read_parameters(&sandbox, "04_cluster_bootstrap").contains_key("BootstrapInstanceType")
    );
}

#[test]
fn check_rejects_control_characters_in_platform_values() {
    assert_findings(
        "gcp",
        &[
            (r#"gcp: {project: "p\nmultizone = false"}"#, "error cloud-identifier gcp.project"),
            (r#"gcp: {publicZone: "a\rb"}"#, "error cloud-identifier gcp.publicZone"),
            (
                r#"installConfig: {controlPlane: {platform: {gcp: {serviceAccount: "a\nb"}}}}"#,
                "error cloud-identifier installConfig.controlPlane.platform.gcp.serviceAccount",
            ),
        ],
    );
    assert_findings("aws", &[(r#"aws: {image: "ami-1\n"}"#, "error cloud-identifier aws.image")]);
    let datastore = r#"vsphere: {datastore: "ds\n[Global]"}"#;
    assert_findings("vsphere", &[(datastore, "error cloud-identifier vsphere.datastore")]);
}

#[test]
fn bootstrap_url_is_signed_only_if_ignition_has_no_direct_route() {
    let proxy = json!({"https": "http://proxy.example.com:3128"});
    let exempt = json!({"https": proxy["https"], "noProxy": [".amazonaws.com", ".googleapis.com"]});
    let existing_vpc = json!({"subnets": ["subnet-0000000000000000a"]});
    let existing_network =
        json!({"network": {"name": "n", "controlPlaneSubnet": "a", "computeSubnet": "b"}});
    for (proxy, has_existing_network, expected) in
        [(&proxy, true, true), (&proxy, false, false), (&exempt, true, false)]
    {
        let [aws, gcp] =
            [("aws", &existing_vpc), ("gcp", &existing_network)].map(|(platform, network)| {
                let section = if has_existing_network { network } else { &json!({}) };
                let sandbox = create_sandbox(
                    platform,
                    &json!({"proxy": proxy, platform: section}).to_string(),
                );
                run_build(&sandbox);
                sandbox
            });
        assert_eq!(aws.exists("out/infra/presigned_url.tf"), expected, "{proxy}");
        assert_eq!(gcp.parse_file(VARIABLES)["sign_bootstrap_url"], expected, "{proxy}");
    }
}

#[test]
fn infra_directory_contains_no_cluster_secret() {
    let sandbox = create_sealed_sandbox("aws", "{}");
    let pull_secret = sandbox.parse_file("fake-pull-secret.json");
    let auth = pull_secret["auths"].as_object().unwrap().values().next().unwrap()["auth"].as_str();
    let password = sandbox.read_file("out/auth/kubeadmin-password");
    let secrets = ["not-a-real-secret-access-key", auth.unwrap(), password.trim(), "PRIVATE KEY"];
    for (path, bytes) in sandbox.read_tree("out/infra") {
        let text = String::from_utf8(bytes).unwrap();
        for secret in secrets {
            let encoded = BASE64_STANDARD.encode(secret);
            assert!(!text.contains(secret) && !text.contains(&encoded), "{path} has {secret}");
        }
    }
}

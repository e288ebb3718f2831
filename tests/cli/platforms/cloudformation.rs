//! The files for the installer's CloudFormation templates.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{create_sandbox, create_sealed_sandbox, run_build};
use crate::sandbox::Sandbox;

pub(crate) fn read_parameters(sandbox: &Sandbox, stack: &str) -> BTreeMap<String, String> {
    let listed = sandbox.parse_file(&format!("out/infra/cloudformation/{stack}.json"));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let pair = |entry: &Value| (text(&entry["ParameterKey"]), text(&entry["ParameterValue"]));
    listed.as_array().unwrap().iter().map(pair).collect()
}

#[test]
fn cloudformation_parameters_match_the_build() {
    let sandbox =
        create_sealed_sandbox("aws", "aws: {image: ami-0abc, publicZone: /hostedzone/Z0ABC}");
    let infra = read_parameters(&sandbox, "02_cluster_infra");
    assert_eq!(infra["InfrastructureName"], sandbox.parse_file("out/metadata.json")["infraID"]);
    assert_eq!([&infra["HostedZoneId"], &infra["VpcId"]], ["Z0ABC", "<01_vpc.VpcId>"]);
    assert_eq!(
        read_parameters(&sandbox, "04_cluster_bootstrap")["AllowedBootstrapSshCidr"],
        "10.0.0.0/16"
    );
    let worker = read_parameters(&sandbox, "06_cluster_worker_node.worker-1");
    assert_eq!(
        [&worker["RhcosAmi"], &worker["Subnet"]],
        ["ami-0abc", "<01_vpc.PrivateSubnetIds[1]>"]
    );
    assert!(sandbox.read_file("out/worker.ign").contains(&worker["CertificateAuthorities"]));
}

#[test]
fn bootstrap_template_keeps_hash_and_proxy_and_has_no_public_address() {
    let sandbox = create_sealed_sandbox("aws", "proxy: {https: 'http://proxy.example.com:3128'}");
    let parameters = read_parameters(&sandbox, "04_cluster_bootstrap");
    let template =
        sandbox.parse_file("out/infra/cloudformation/04_cluster_bootstrap.template.yaml");
    let mut declared = Vec::from_iter(template["Parameters"].as_object().unwrap().keys());
    declared.sort();
    assert_eq!(declared, Vec::from_iter(parameters.keys()));

    let node = &template["Resources"]["Node"]["Properties"];
    let parts = node["UserData"]["Fn::Base64"]["Fn::Join"][1].as_array().unwrap();
    let user_data: String = (parts.iter())
        .map(|part| part.as_str().unwrap_or_else(|| &parameters[part["Ref"].as_str().unwrap()]))
        .collect();
    assert_eq!(user_data, sandbox.read_file("out/infra/user-data/bootstrap.ign"));
    assert!(user_data.contains("proxy.example.com") && user_data.contains("sha512-"));
    assert_eq!(node["NetworkInterfaces"][0]["AssociatePublicIpAddress"], false);
    assert_eq!(parameters["PublicSubnet"], "<01_vpc.PrivateSubnetIds[0]>");
}

#[test]
fn unsupported_settings_replace_parameter_files_with_explanation() {
    for (patch, setting) in [
        ("aws: {private: true}", "publish"),
        ("aws: {zones: [us-east-2b, us-east-2c]}", "zones"),
        ("nodeDefaults: {diskGiB: 200}", "120"),
        (
            "installConfig: {controlPlane: {platform: {aws: {metadataService: {authentication: Required}}}}}",
            "metadataService",
        ),
    ] {
        let sandbox = create_sandbox("aws", patch);
        run_build(&sandbox);
        assert_eq!(sandbox.read_tree("out/infra/cloudformation").len(), 1, "{patch}");
        assert!(sandbox.read_file("out/infra/cloudformation/unsupported.txt").contains(setting));
    }
}

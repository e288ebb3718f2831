//! install-config's platform settings either reach the module or are an error.

use serde_json::json;

use super::{VARIABLES, assert_findings, create_sandbox, list_findings, run_build};

pub(crate) const AWS_POOLS_PATCH: &str = "
installConfig:
  controlPlane:
    platform:
      aws:
        iamProfile: masters
        rootVolume: {type: io2, iops: 4000, size: 200, kmsKeyARN: 'arn:aws:kms:us-east-2:111122223333:key/k'}
  compute:
    - {name: worker, platform: {aws: {amiID: ami-0worker, iamRole: workers}}}
  platform:
    aws:
      defaultMachinePlatform: {metadataService: {authentication: Required}}
";

pub(crate) const GCP_POOLS_PATCH: &str = "
installConfig:
  controlPlane:
    platform:
      gcp:
        type: n2d-standard-4
        secureBoot: Enabled
        confidentialCompute: Enabled
        onHostMaintenance: Terminate
        serviceAccount: masters@example-project.iam.gserviceaccount.com
        osDisk:
          diskType: pd-balanced
          encryptionKey: {kmsKey: {name: key, keyRing: ring, location: global}}
  platform:
    gcp:
      userTags: [{parentID: '1234', key: team, value: lab}]
      defaultMachinePlatform: {tags: [audited]}
";

pub(crate) const DEVICES_PATCH: &str = "
installConfig:
  featureSet: TechPreviewNoUpgrade
  controlPlane:
    platform:
      vsphere:
        cpus: 8
        coresPerSocket: 4
        dataDisks: [{name: etcd, sizeGiB: 20, provisioningMode: EagerlyZeroed}, {name: logs, sizeGiB: 50}]
  platform:
    vsphere:
      failureDomains:
        - name: east
          region: campus
          regionType: ComputeCluster
          zone: east
          zoneType: HostGroup
          server: vcenter.example.com
          topology:
            datacenter: dc1
            computeCluster: /dc1/host/cluster1
            datastore: /dc1/datastore/datastore1
            folder: /dc1/vm/ocp
            template: /dc1/vm/demo-rhcos-4.20
            networks: [VM Network, 'storage [b]']
            hostGroup: east-hosts
            tagIDs: ['urn:vmomi:InventoryServiceTag:5736bf56-49f5-4667-b38c-b97e09dc9578:GLOBAL']
";

#[test]
fn pool_settings_reach_terraform_variables() {
    for (platform, patch, master) in [
        ("aws", AWS_POOLS_PATCH, "master-0"),
        ("gcp", GCP_POOLS_PATCH, "master-0"),
        ("vsphere", DEVICES_PATCH, "cp1"),
    ] {
        let sandbox = create_sandbox(platform, patch);
        run_build(&sandbox);
        let variables = sandbox.parse_file(VARIABLES);
        let settings = json!({
            "master": variables["nodes"][master],
            "pools": variables["pools"],
            "placements": variables["placements"],
        });
        let text = serde_json::to_string_pretty(&settings).unwrap();
        insta::assert_snapshot!(format!("{platform}_pool_variables"), text);
    }
}

#[test]
fn check_rejects_settings_that_the_module_cannot_apply() {
    for (platform, release, path, settings) in [
        ("aws", "4.20.0", "publicIpv4Pool", "{publicIpv4Pool: ipv4pool-ec2-0123456789abcdef0}"),
        ("aws", "5.0.0", "userProvisionedDNS", "{userProvisionedDNS: Enabled}"),
        ("gcp", "5.0.0", "userProvisionedDNS", "{userProvisionedDNS: Enabled}"),
        ("gcp", "4.12.0", "licenses", "{licenses: ['https://example.com/license']}"),
        (
            "vsphere",
            "4.20.0",
            "hosts[0]",
            "{hosts: [{role: control-plane, networkDevice: {ipAddrs: [192.0.2.99/24]}}]}",
        ),
    ] {
        let patch = format!(
            "{{release: {release}, installConfig: {{platform: {{{platform}: {settings}}}}}}}"
        );
        let findings = list_findings(&create_sandbox(platform, &patch));
        let expected =
            format!("error unsupported-by-module installConfig.platform.{platform}.{path}");
        assert!(findings.contains(&expected), "{patch}: {findings:?}");
    }
}

#[test]
fn check_rejects_pools_that_the_module_cannot_create() {
    let cores = "{nodeDefaults: {cpus: 6},
        installConfig: {controlPlane: {platform: {vsphere: {cpus: 8, coresPerSocket: 4}}}}}";
    let path = "installConfig.controlPlane.platform.vsphere.coresPerSocket";
    assert_findings("vsphere", &[(cores, &format!("error unsupported-by-module {path}"))]);

    for (pools, path) in [
        ("[{name: worker, architecture: arm64}]", "compute[0].architecture"),
        (
            "[{name: worker}, {name: edge, platform: {aws: {zones: [us-east-2-chi-1a]}}}]",
            "compute[1]",
        ),
    ] {
        let sandbox = create_sandbox("aws", &format!("installConfig: {{compute: {pools}}}"));
        let expected = format!("error unsupported-by-module installConfig.{path}");
        assert!(list_findings(&sandbox).contains(&expected), "{:?}", list_findings(&sandbox));
    }
}

#[test]
fn dual_stack_requires_existing_vpc_with_ipv6_network() {
    let patch = "
release: 5.0.0
installConfig:
  platform: {aws: {ipFamily: DualStackIPv6Primary}}
  networking:
    clusterNetwork: [{cidr: 'fd01::/48', hostPrefix: 64}, {cidr: 10.128.0.0/14, hostPrefix: 23}]
    serviceNetwork: ['fd02::/112', 172.30.0.0/16]
";
    let sandbox = create_sandbox("aws", patch);
    let expected = "error unsupported-by-module installConfig.platform.aws.ipFamily";
    assert_eq!(list_findings(&sandbox), [expected]);

    sandbox.patch_cluster_file(
        "{aws: {subnets: [subnet-0000000000000000a]},
          network: {machine: ['2001:db8::/56', 10.0.0.0/16]}}",
    );
    run_build(&sandbox);
    let expected = json!({"machine_cidrs": ["2001:db8::/56"], "primary": true});
    assert_eq!(sandbox.parse_file(VARIABLES)["ipv6"], expected);
}

#[test]
fn check_accepts_inert_and_cluster_only_settings() {
    let patch = "installConfig: {platform: {aws: {userProvisionedDNS: Disabled, lbType: NLB}}}";
    assert_findings("aws", &[(patch, "")]);
}

#[test]
fn check_warns_about_sources_that_terraform_would_show() {
    let source = "installConfig: {platform: {aws: {userTags: {owner: {file: owner.txt}}}}}";
    let sandbox = create_sandbox("aws", source);
    sandbox.write_file("owner.txt", "confidential-owner");
    let expected = "warning secret-in-terraform-plan installConfig.platform.aws.userTags.owner";
    assert_eq!(list_findings(&sandbox), [expected]);
    assert_findings("aws", &[("installConfig: {platform: {aws: {userTags: {env: prod}}}}", "")]);
}

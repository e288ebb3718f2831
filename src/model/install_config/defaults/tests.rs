use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::apply_defaults;
use crate::base::yaml::{Document, SourceFile};

fn apply_to_yaml(yaml: &str, release: &str) -> Document {
    let normalized = SourceFile::new("install-config.yaml", yaml.to_owned()).parse_first_document();
    apply_defaults(&normalized.expect("valid YAML"), &release.parse().expect("a release"))
}

fn get_origin(config: &Document, path: &str) -> String {
    config.get_field(path).location().path.to_string()
}

#[test]
fn defaults_follow_the_release() {
    let (old, new) =
        (apply_to_yaml("baseDomain: a", "4.2"), apply_to_yaml("baseDomain: a", "4.20"));
    assert_eq!(old.get_field("networking.networkType").as_text(), "OpenShiftSDN");
    assert_eq!(old.get_field("networking.machineCIDR").as_text(), "10.0.0.0/16");
    assert!(!old.get_field("publish").is_set());
    assert_eq!(new.get_field("networking.networkType").as_text(), "OVNKubernetes");
    assert_eq!(new.get_field("networking.machineNetwork[0].cidr").as_text(), "10.0.0.0/16");
    assert_eq!(new.get_field("compute[0].replicas").as_i64(), Some(3));
}

#[test]
fn pools_inherit_architecture_and_default_machine_platform() {
    let config = apply_to_yaml(
        "{controlPlane: {architecture: arm64, platform: {aws: {rootVolume: {size: 200}}}},
          platform: {aws: {amiID: ami-1, defaultMachinePlatform: {rootVolume: {type: io1}}}}}",
        "4.21",
    );
    assert_eq!(config.get_field("compute[0].architecture").as_text(), "arm64");
    let pool = |size| json!({"amiID": "ami-1", "rootVolume": {"size": size, "type": "io1"}});
    assert_eq!(config.get_field("controlPlane.platform.aws").value, &pool(200));
    assert_eq!(config.get_field("compute[0].platform.aws").value, &pool(120));
    assert_eq!(get_origin(&config, "compute[0].platform.aws.amiID"), "platform.aws.amiID");
}

#[test]
fn converted_networks_point_at_the_deprecated_keys() {
    let config = apply_to_yaml(
        "networking: {machineCIDR: 10.1.0.0/16, serviceCIDR: 10.2.0.0/16, type: openshiftsdn,
           clusterNetworks: [{cidr: 10.4.0.0/14, hostSubnetLength: 9}]}",
        "4.14",
    );
    for (path, value, raw) in [
        ("machineNetwork[0].cidr", json!("10.1.0.0/16"), "machineCIDR"),
        ("serviceNetwork[0]", json!("10.2.0.0/16"), "serviceCIDR"),
        ("networkType", json!("OpenShiftSDN"), "type"),
        ("clusterNetwork[0].hostPrefix", json!(23), "clusterNetworks[0].hostSubnetLength"),
    ] {
        let path = format!("networking.{path}");
        assert_eq!(config.get_field(&path).value, &value);
        assert_eq!(get_origin(&config, &path), format!("networking.{raw}"));
    }
}

#[test]
fn flat_vsphere_becomes_a_failure_domain() {
    let flat =
        "platform: {vsphere: {vCenter: vc, datacenter: dc, cluster: c, defaultDatastore: d}}";
    let config = apply_to_yaml(flat, "4.20");
    let topology = "platform.vsphere.failureDomains[0].topology";
    assert_eq!(
        config.get_field(topology).get_child("resourcePool").as_text(),
        "/dc/host/c/Resources"
    );
    assert_eq!(config.get_field(topology).get_child("datastore").as_text(), "/dc/datastore/d");
    let datastore = get_origin(&config, &format!("{topology}.datastore"));
    assert_eq!(datastore, "platform.vsphere.defaultDatastore");
    assert_eq!(
        get_origin(&config, "platform.vsphere.vcenters[0].user"),
        "platform.vsphere.username"
    );
    assert!(!apply_to_yaml(flat, "4.12").get_field("platform.vsphere.vcenters").is_set());
}

fn generate_any_tree() -> impl Strategy<Value = Value> {
    let keys = "networking|clusterNetworks?|machineCIDR|cidr|hostSubnetLength|compute|name|arbiter\
                |controlPlane|platform|vsphere|aws|gcp|subnets|vpc|vcenters|failureDomains|topology";
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        "|worker|10.0.0.0/8".prop_map(Value::from),
    ];
    scalar.prop_recursive(5, 200, 8, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => prop::collection::vec((keys, inner), 0..8).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn defaults_accept_any_tree_and_are_idempotent(tree in generate_any_tree()) {
        let release = "4.22".parse().expect("a release");
        let once = apply_defaults(&apply_to_yaml("{}", "4.22").with_value(tree), &release);
        prop_assert_eq!(&apply_defaults(&once, &release).value, &once.value);
    }
}

#[test]
fn fencing_mac_addresses_are_normalized_unless_invalid() {
    for (address, expected) in [
        ("52-54-00-AB-CD-EF", "52:54:00:ab:cd:ef"),
        ("5254.00AB.cdef", "52:54:00:ab:cd:ef"),
        ("5:254:00:AB:CD:EF", "5:254:00:AB:CD:EF"),
    ] {
        let yaml =
            format!("controlPlane: {{fencing: {{credentials: [{{macAddress: '{address}'}}]}}}}");
        let config = apply_to_yaml(&yaml, "5.0");
        let field = config.get_field("controlPlane.fencing.credentials[0].macAddress");
        assert_eq!(field.as_text(), expected);
    }
}

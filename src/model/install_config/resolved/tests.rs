use super::*;
use crate::model::install_config::parse_test_config;

fn resolve_config(yaml: &str, release: &str) -> ResolvedConfig {
    parse_test_config(yaml, release).resolve().unwrap()
}

#[test]
fn flat_vsphere_decodes_to_one_vcenter_and_failure_domain_on_every_release() {
    let yaml = "platform: {vsphere: {vCenter: vc, username: u, password: p, datacenter: dc,
                  defaultDatastore: ds, apiVIP: 10.0.0.5}}";
    for (release, datastore) in [("4.10", "ds"), ("4.12", "ds"), ("5.0", "/dc/datastore/ds")] {
        let config = resolve_config(yaml, release);
        let vsphere = config.platform.as_vsphere().unwrap();
        let [domain] = &vsphere.failure_domains[..] else { panic!("{release}: {vsphere:?}") };
        assert_eq!(domain.topology.datastore.as_deref(), Some(datastore), "{release}");
        assert!(domain.topology.networks.is_empty(), "{release}");
        assert_eq!(vsphere.find_vcenter(&domain.server).unwrap().password.expose(), "p");
        assert_eq!(vsphere.api_vips, ["10.0.0.5"], "{release}");
    }
}

#[test]
fn pools_inherit_unset_settings_from_the_default_machine_platform() {
    let yaml = "
        compute:
        - {name: edge, platform: {aws: {type: t3.large}}}
        - {name: worker, platform: {aws: {type: '', rootVolume: {size: 0, iops: 4000}}}}
        platform:
          aws:
            amiID: ami-1
            subnets: [subnet-1]
            defaultMachinePlatform: {type: m6i.large, rootVolume: {size: 200, type: io1}}";
    for release in ["4.14", "5.0"] {
        let config = resolve_config(yaml, release);
        let aws = config.platform.as_aws().unwrap();
        let worker = &aws.pools.worker;
        assert_eq!(worker.instance_type.as_deref(), Some("m6i.large"), "{release}");
        assert_eq!((worker.root_volume.size, worker.root_volume.iops), (Some(200), Some(4000)));
        assert_eq!(aws.pools.control_plane.ami_id.as_deref(), Some("ami-1"), "{release}");
        assert_eq!(aws.pools.edge.as_ref().unwrap().instance_type.as_deref(), Some("t3.large"));
        assert_eq!(aws.subnets[0].id, "subnet-1", "{release}");
    }
}

#[test]
fn proxy_selection_exempts_no_proxy_entries_and_cluster_networks() {
    let yaml = "{metadata: {name: lab}, baseDomain: example.org., platform: {none: {}},
                 proxy: {httpsProxy: 'http://proxy:3128', noProxy: '.corp.test, Mirror.test'}}";
    let config = resolve_config(yaml, "4.20");
    assert_eq!(config.select_proxy("https", "registry.test"), Some("http://proxy:3128"));
    assert_eq!(config.select_proxy("http", "registry.test"), None);
    for host in ["a.corp.test", "mirror.test", "10.0.3.4", "api-int.lab.example.org"] {
        assert_eq!(config.select_proxy("https", host), None, "{host}");
    }
}

#[test]
fn invalid_value_error_has_its_path() {
    let config = parse_test_config("compute: [{name: worker, replicas: -1}]", "4.20");
    let error = config.resolve().err().unwrap().to_string();
    assert!(error.contains("`compute[0].replicas`"), "{error}");
}

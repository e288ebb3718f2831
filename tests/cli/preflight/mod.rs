//! `preflight`. Tests that use the examples' addresses run in namespaces of their own. The others
//! use a cloud cluster, for which only the servers on loopback are probed.

mod boot;
mod dns;
mod generated_configs;
mod lab;
mod load_balancer;
mod mirror;
pub(crate) mod namespace;
mod proxy;
pub(crate) mod report;
pub(crate) mod servers;
mod vcenter;

use self::report::run_preflight;
use crate::sandbox::Sandbox;

/// A cluster with no DNS records, load balancer or boot server to probe.
fn create_cloud_sandbox(patch: &str) -> Sandbox {
    let sandbox = Sandbox::from_example("aws");
    sandbox.patch_cluster_file(patch);
    sandbox
}

#[test]
fn invalid_cluster_file_skips_all_probes() {
    let sandbox = Sandbox::new();
    sandbox.write_file("cluster.yaml", "name: [");
    run_preflight(&sandbox, "").assert_findings(&[("yaml-syntax", "")]).assert_untested("all");
}

#[test]
#[ignore = "needs root and iproute2"]
fn example_addresses_are_reported() {
    namespace::run_in_namespace(|| {
        let sandbox = Sandbox::from_example("bare-metal");
        sandbox.run_command("preflight --format json").assert_reports_rule("example-address");
    });
}

//! The lab tutorial.

use super::runner::TutorialRunner;
use super::site::{ServiceConfigs, SimulatedSite};
use crate::power::mock_bmc::PASSWORD;
use crate::preflight::namespace::run_in_namespace;

#[test]
#[ignore = "needs root, busybox, curl, dnsmasq, HAProxy, etcd and kube-apiserver"]
fn lab_tutorial_deploys_scales_and_rebuilds() {
    run_in_namespace(|| {
        let runner = TutorialRunner::new();
        runner.sandbox.write_file("bmc-password", PASSWORD);
        runner.sandbox.write_file("root/etc/os-release", "ID=debian\n");
        let mut site =
            SimulatedSite::start(&runner, "lab.example.com", ServiceConfigs::HelperInstall);
        site.run_page("docs/tutorials/lab.md", str::to_owned);
        assert!(runner.sandbox.exists("lab/previous"));
        site.assert_cluster_ready(6);
    });
}

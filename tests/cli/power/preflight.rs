//! The BMC probe of `preflight`.

use serde_json::json;

use super::mock_bmc::{BmcState, MockBmc};
use super::tls::generate_self_signed_certificate;
use super::{APP1_MAC, create_sandbox};
use crate::preflight::namespace::run_in_namespace;
use crate::preflight::report::{PreflightReport, run_preflight};
use crate::preflight::servers::{TlsTerminator, bind_load_balancer_ports};

/// Probes a cluster whose only servers are the load balancer and the BMC at `address`.
fn probe_bmc(address: &str, password: Option<&str>) -> PreflightReport {
    let sandbox = create_sandbox(json!({"address": address}));
    sandbox.patch_cluster_file("{bootServer: null, network: {dns: null, ntp: null}}");
    if let Some(password) = password {
        sandbox.write_file("bmc-password", password);
    }
    let _load_balancer = bind_load_balancer_ports();
    run_preflight(&sandbox, "")
}

#[test]
#[ignore = "needs root and iproute2"]
fn working_bmc_passes_and_is_not_changed() {
    run_in_namespace(|| {
        let bmc = MockBmc::start(APP1_MAC);
        let report = probe_bmc(&bmc.format_address("redfish-virtualmedia"), None);
        report.assert_findings(&[]).assert_passed("bmc-power-state").assert_passed("bmc-mac");
        let requests = bmc.server.take_requests();
        assert!(
            requests
                .iter()
                .all(|request| request.method == "GET" || request.path.contains("/Sessions"))
        );
        assert!(bmc.lock_state().session_tokens.is_empty());
    });
}

#[test]
#[ignore = "needs root and iproute2"]
fn each_bmc_fault_has_its_rule() {
    run_in_namespace(|| {
        let probe_changed_bmc = |change: fn(&mut BmcState)| {
            let bmc = MockBmc::start(APP1_MAC);
            change(&mut bmc.lock_state());
            probe_bmc(&bmc.format_address("redfish-virtualmedia"), None)
        };
        probe_changed_bmc(|state| state.interface_macs[0] = "52:54:00:ff:ff:01".to_owned())
            .assert_findings(&[("bmc-mac", "52:54:00:ff:ff:01")]);
        probe_changed_bmc(|state| state.lacks_virtual_media = true)
            .assert_findings(&[("bmc-virtual-media", "app1")]);
        probe_bmc("redfish://127.0.0.1:1", None)
            .assert_findings(&[("bmc-unusable", "127.0.0.1:1")]);

        let bmc = MockBmc::start(APP1_MAC);
        probe_bmc(&bmc.format_address("redfish"), Some("planted-wrong"))
            .assert_findings(&[("bmc-login", "app1")]);
        let terminator = TlsTerminator::start(
            &generate_self_signed_certificate(),
            "127.0.0.1:0",
            &bmc.server.address,
        );
        probe_bmc(&format!("redfish://{}", terminator.address), None)
            .assert_findings(&[("bmc-certificate", "app1")]);
    });
}

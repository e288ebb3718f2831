//! Verification of a BMC's certificate.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::mock_bmc::MockBmc;
use super::{APP1_INDEX, APP1_MAC, assert_power_state, build_sandbox, run_power, set_node_bmc};
use crate::preflight::servers::TlsTerminator;
use crate::sandbox::Sandbox;
use crate::support::certificates::{ServerCertificate, TestAuthority};

struct TlsBmc {
    bmc: MockBmc,
    terminator: TlsTerminator,
    sandbox: Sandbox,
}

impl TlsBmc {
    fn start(certificate: &ServerCertificate) -> Self {
        let bmc = MockBmc::start(APP1_MAC);
        let terminator = TlsTerminator::start(certificate, "127.0.0.1:0", &bmc.server.address);
        let sandbox =
            build_sandbox(json!({"address": format!("redfish://{}", terminator.address)}));
        Self { bmc, terminator, sandbox }
    }

    fn rebuild_with(&self, mut settings: Value) {
        settings["address"] = format!("redfish://{}", self.terminator.address).into();
        set_node_bmc(&self.sandbox, APP1_INDEX, settings);
        self.sandbox.run_command("build --dir out").assert_success();
    }

    /// Asserts that nothing is sent, and that the error has the line that pins `certificate`.
    #[track_caller]
    fn assert_untrusted(&self, certificate: &ServerCertificate) {
        self.bmc.server.take_requests();
        let expected_line = format!("fingerprint: {}", compute_fingerprint(certificate));
        run_power(&self.sandbox, "status").assert_failure().assert_output_contains(&expected_line);
        assert!(self.bmc.server.take_requests().is_empty());
    }
}

pub(super) fn generate_self_signed_certificate() -> ServerCertificate {
    let generated = rcgen::generate_simple_self_signed(["idrac-default".to_owned()]).unwrap();
    ServerCertificate {
        certificate_pem: generated.cert.pem(),
        key_pem: generated.signing_key.serialize_pem(),
    }
}

fn compute_fingerprint(certificate: &ServerCertificate) -> String {
    let der = pem::parse(&certificate.certificate_pem).unwrap().into_contents();
    format!("sha256:{}", hex::encode(Sha256::digest(der)))
}

#[test]
fn self_signed_certificate_needs_the_printed_fingerprint() {
    let certificate = generate_self_signed_certificate();
    let setup = TlsBmc::start(&certificate);
    setup.assert_untrusted(&certificate);

    setup.rebuild_with(json!({"fingerprint": compute_fingerprint(&certificate)}));
    assert_power_state(&setup.sandbox, "on", "on");

    let other_fingerprint = compute_fingerprint(&generate_self_signed_certificate());
    setup.rebuild_with(json!({"fingerprint": other_fingerprint, "verifyCertificate": false}));
    setup.assert_untrusted(&certificate);
}

#[test]
fn ca_verifies_the_issuer_and_the_address() {
    let authority = TestAuthority::new("BMC CA");
    let certificate = authority.issue_certificate(&["127.0.0.1"]);
    let setup = TlsBmc::start(&certificate);
    setup.sandbox.write_file("ca.pem", &authority.certificate_pem);
    setup.rebuild_with(json!({"ca": {"file": "ca.pem"}}));
    assert_power_state(&setup.sandbox, "status", "off");

    setup.rebuild_with(json!({"ca": TestAuthority::new("other CA").certificate_pem}));
    setup.assert_untrusted(&certificate);

    let misnamed_certificate = authority.issue_certificate(&["other.invalid"]);
    let setup = TlsBmc::start(&misnamed_certificate);
    setup.rebuild_with(json!({"ca": authority.certificate_pem}));
    setup.assert_untrusted(&misnamed_certificate);
}

#[test]
fn verify_certificate_false_accepts_any_certificate() {
    let setup = TlsBmc::start(&generate_self_signed_certificate());
    setup.rebuild_with(json!({"verifyCertificate": false}));
    assert_power_state(&setup.sandbox, "status", "off");
}

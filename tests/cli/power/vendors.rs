//! Booting from virtual media despite each vendor's deviations from the standard.

use super::mock_bmc::{BootDevice, MockBmc, SYSTEM_PATH, Vendor, build_error_reply};
use super::{assert_booted_iso, assert_power_state, build_with_mock};
use crate::servers::Fault;

const IDRAC_9_FIRMWARE_5: Vendor = Vendor::Dell { generation: 14, firmware: "5.10.00.00" };
const IDRAC_9_FIRMWARE_7: Vendor = Vendor::Dell { generation: 15, firmware: "7.00.00.00" };
const IDRAC_10: Vendor = Vendor::Dell { generation: 17, firmware: "1.20.25.00" };

/// Boots a running system of `vendor` twice, so that the second run must eject first, then ejects.
fn assert_boots_and_ejects(vendor: Vendor, prepare: impl FnOnce(&MockBmc)) -> MockBmc {
    let (sandbox, bmc) = build_with_mock("redfish-virtualmedia");
    bmc.lock_state().vendor = vendor;
    bmc.lock_state().is_powered_on = true;
    prepare(&bmc);
    for _ in 0..2 {
        assert_power_state(&sandbox, "boot", "on");
        assert_booted_iso(&bmc);
    }
    assert_power_state(&sandbox, "eject", "on");
    {
        let mut state = bmc.lock_state();
        state.start_boot();
        assert_eq!(state.boot_history[2..], [BootDevice::Disk]);
        assert!(state.images.is_empty());
    }
    bmc
}

/// Makes the next two matching requests fail with a Redfish error.
fn reject_twice(bmc: &MockBmc, method: &str, part_of_path: &str, status: u16, message_id: &str) {
    let fault = Fault::Answer(build_error_reply(status, message_id, ""));
    bmc.server.fail_requests(method, part_of_path, 2, fault);
}

#[test]
fn dell_idrac_8_imports_a_configuration_with_a_string_target() {
    assert_boots_and_ejects(Vendor::Dell { generation: 13, firmware: "2.83.83.83" }, |_| {});
}

#[test]
fn dell_idrac_9_before_firmware_6_imports_a_configuration() {
    assert_boots_and_ejects(IDRAC_9_FIRMWARE_5, |_| {});
}

#[test]
fn dell_import_waits_for_a_running_job() {
    assert_boots_and_ejects(IDRAC_9_FIRMWARE_5, |bmc| {
        reject_twice(bmc, "POST", "/Import", 400, "IDRAC.2.8.RAC0679")
    });
}

#[test]
fn dell_idrac_9_with_firmware_7_uses_the_standard_override() {
    let bmc = assert_boots_and_ejects(IDRAC_9_FIRMWARE_7, |_| {});
    assert!(
        !bmc.server.take_requests().iter().any(|request| request.matches_route("POST", "/Import"))
    );
}

#[test]
fn dell_insert_is_retried_after_http_500() {
    assert_boots_and_ejects(IDRAC_9_FIRMWARE_7, |bmc| {
        reject_twice(bmc, "POST", "/InsertMedia", 500, "Base.1.8.InternalError")
    });
}

#[test]
fn dell_idrac_10_uses_slot_1() {
    assert_boots_and_ejects(IDRAC_10, |_| {});
}

#[test]
fn dell_idrac_10_power_on_is_retried_after_http_409() {
    assert_boots_and_ejects(IDRAC_10, |bmc| {
        bmc.lock_state().is_powered_on = false;
        reject_twice(bmc, "POST", "/Reset", 409, "Base.1.18.ActionParameterValueConflict");
    });
}

#[test]
fn hpe_media_is_under_the_manager_and_ejects_with_an_empty_object() {
    assert_boots_and_ejects(Vendor::Hpe, |_| {});
}

#[test]
fn hpe_override_is_retried_during_the_self_test() {
    assert_boots_and_ejects(Vendor::Hpe, |bmc| {
        reject_twice(bmc, "PATCH", SYSTEM_PATH, 400, "iLO.2.15.UnableToModifyDuringSystemPOST")
    });
}

#[test]
fn hpe_reset_is_retried_in_an_invalid_system_state() {
    assert_boots_and_ejects(Vendor::Hpe, |bmc| {
        reject_twice(bmc, "POST", "/Reset", 400, "iLO.2.15.InvalidOperationForSystemState")
    });
}

#[test]
fn supermicro_boots_usb_cd_in_its_previous_mode() {
    assert_boots_and_ejects(Vendor::Supermicro, |bmc| {
        bmc.lock_state().boot["BootSourceOverrideEnabled"] = "Once".into()
    });
}

#[test]
fn lenovo_media_and_settings_resource_are_patched_with_etags() {
    assert_boots_and_ejects(Vendor::Lenovo, |_| {});
}

#[test]
fn cisco_dvd_slots_that_reject_a_url_are_skipped() {
    assert_boots_and_ejects(Vendor::Cisco, |_| {});
}

#[test]
fn insert_parameters_are_added_when_the_bmc_requires_them() {
    assert_boots_and_ejects(Vendor::Standard, |bmc| {
        bmc.lock_state().required_insert_parameters =
            vec!["TransferMethod", "Password", "TransferProtocolType", "UserName"];
    });
}

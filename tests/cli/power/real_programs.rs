//! Booting the ISOs that `serve` streams: through sushy-tools, and in QEMU.

use std::fs;
use std::process::Command;
use std::sync::mpsc;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::mock_bmc::BootDevice;
use super::sushy::{SushyEmulator, SushySystem};
use super::{
    APP1_INDEX, APP1_MAC, assert_power_state, build_with_mock, create_sandbox, set_node_bmc,
};
use crate::iso::base_image::{BaseImage, DEFAULT_KERNEL_ARGUMENTS};
use crate::iso::read_embedded_files;
use crate::preflight::namespace::{run_in_namespace, run_script};
use crate::preflight::servers::Daemon;
use crate::sandbox::{BINARY, CommandResult, Sandbox};

const APP2_MAC: &str = "52:54:00:c0:02:16";

/// Prints what the live system of a CoreOS ISO would read, then ends QEMU.
const INIT_SCRIPT: &str = "#!/bin/busybox sh
busybox mkdir /proc
busybox mount -t proc none /proc
busybox echo arguments: $(busybox cat /proc/cmdline)
busybox sha256sum /config.ign
busybox reboot -f
";

/// Packs `iso/` with ISOLINUX, the kernel at `$OC_UPI_TEST_KERNEL` and a BusyBox initramfs.
const PACK_SCRIPT: &str = r#"
cp --parents -L /bin/busybox $(ldd /bin/busybox | grep -o '/[^ ]*') initramfs
chmod +x initramfs/init
(cd initramfs && find . | busybox cpio -o -H newc) >iso/images/initrd.img
cp "${OC_UPI_TEST_KERNEL:-/vmlinuz}" iso/images/vmlinuz
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 iso/isolinux
xorriso -as mkisofs -quiet -V rhcos-test -b isolinux/isolinux.bin -no-emul-boot -boot-load-size 4 \
    -boot-info-table -o base.iso iso"#;

fn start_serve(sandbox: &Sandbox) -> Daemon {
    Daemon::start_listening(
        sandbox,
        &format!("{BINARY} serve --dir out --base base.iso"),
        "192.0.2.2:8080",
    )
}

/// Writes base.iso, which has the embed areas of a CoreOS live ISO and boots on BIOS.
fn write_bootable_base_image(sandbox: &Sandbox) {
    const ARGUMENT_AREA_BYTES: usize = 1139;
    let config_prefix = "default live\nlabel live\nkernel /images/vmlinuz\n\
                         append initrd=/images/initrd.img,/images/ignition.img console=ttyS0 quiet panic=-1 ";
    let area = format!("{:#<ARGUMENT_AREA_BYTES$}", format!("{DEFAULT_KERNEL_ARGUMENTS}\n"));
    let locations = json!([{"path": "isolinux/isolinux.cfg", "offset": config_prefix.len()}]);
    let arguments = json!({"default": DEFAULT_KERNEL_ARGUMENTS, "size": ARGUMENT_AREA_BYTES, "files": locations});
    for (path, content) in BaseImage::default().files {
        sandbox.write_file(&format!("iso/{}", path.to_lowercase()), content);
    }
    sandbox.write_file("iso/isolinux/isolinux.cfg", format!("{config_prefix}{area}\n"));
    sandbox.write_file("iso/coreos/kargs.jso", arguments.to_string());
    sandbox.write_file("initramfs/init", INIT_SCRIPT);
    run_script(&format!("cd {}{PACK_SCRIPT}", sandbox.get_path("").display()));
}

#[test]
#[ignore = "needs root, iproute2, curl and sushy-tools"]
fn sushy_tools_boots_ejects_and_powers_off() {
    run_in_namespace(|| {
        let emulator = SushyEmulator::start("127.0.0.1:8000", &[APP1_MAC, APP2_MAC]);
        let sandbox =
            create_sandbox(json!({"address": emulator.format_address(0, "redfish-virtualmedia")}));
        set_node_bmc(
            &sandbox,
            APP1_INDEX + 1,
            json!({"address": emulator.format_address(1, "redfish")}),
        );
        sandbox.run_command("build --dir out").assert_success();
        sandbox.write_file("base.iso", BaseImage::default().build());
        let _serve = start_serve(&sandbox);

        sandbox.run_command("power boot --dir out").assert_success();
        let [iso_system, network_system] = [0, 1].map(|index| emulator.get_system(index));
        assert!(iso_system.is_powered_on && network_system.is_powered_on);
        assert_eq!([iso_system.boot_target, network_system.boot_target], ["Cd", "Pxe"]);
        assert!(iso_system.image_url.unwrap().ends_with("/app1.iso"));

        for action in ["eject", "off"] {
            sandbox.run_command(&format!("power {action} --dir out")).assert_success();
        }
        for index in [0, 1] {
            let expected = SushySystem {
                is_powered_on: false,
                boot_target: "Hdd".to_owned(),
                image_url: None,
            };
            assert_eq!(emulator.get_system(index), expected);
        }
    });
}

#[test]
#[ignore = "needs root, iproute2, curl, QEMU, xorriso, ISOLINUX, BusyBox and a kernel"]
fn qemu_boots_the_streamed_iso_through_redfish() {
    run_in_namespace(|| {
        let (sandbox, bmc) = build_with_mock("redfish-virtualmedia");
        write_bootable_base_image(&sandbox);
        let _serve = start_serve(&sandbox);
        let (sender, boot_devices) = mpsc::channel();
        bmc.on_boot(move |device| sender.send(device).unwrap());

        assert_power_state(&sandbox, "boot", "on");
        let Ok(BootDevice::Iso(url)) = boot_devices.try_recv() else {
            panic!("the BMC booted no ISO")
        };
        let script = format!(
            "curl -fsS --noproxy '*' -o mounted.iso {url}
             timeout 300 qemu-system-x86_64 -m 256 -display none -serial stdio -nic none -no-reboot -cdrom mounted.iso -boot d"
        );
        let mut command = Command::new("sh");
        let console = CommandResult::from_command(
            command.args(["-ec", &script]).current_dir(sandbox.get_path("")),
        )
        .assert_success();

        sandbox
            .run_command("iso --dir out --base base.iso --node app1 --output isos")
            .assert_success();
        let expected_config = &read_embedded_files(
            &fs::read(sandbox.get_path("isos/app1.iso")).unwrap(),
        )["config.ign"];
        console
            .assert_output_contains(&format!(
                "{}  /config.ign",
                hex::encode(Sha256::digest(expected_config))
            ))
            .assert_output_contains("ip=192.0.2.21::192.0.2.1:255.255.255.0:app1.demo.example.com");
    });
}

//! The real boot loaders in QEMU: each boots a Linux kernel from its entry, the disk once
//! the node is installed, and the kernel again when the operator selects it.
//!
//! These need Debian's qemu-system-x86, ipxe-qemu, ipxe, pxelinux, syslinux-common, ovmf and
//! grub-efi-amd64-{bin,signed}, and a kernel: /vmlinuz, or the one that `$OC_UPI_TEST_KERNEL` names.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{CP1, KERNEL, ServeProcess, build_loopback_cluster, wait_until};
use crate::sandbox::Sandbox;

/// The host's loopback address, as seen from QEMU's user network.
const HOST_ADDRESS: &str = "10.0.2.2";
const BOOT_TIMEOUT: Duration = Duration::from_secs(100);
/// Linux prints this after its command line.
const KERNEL_OUTPUT: &str = "RAMDISK: [mem";
const BIOS_DISK_OPTIONS: &str =
    " -drive file=disk.img,format=raw,if=none,id=disk -device ide-hd,drive=disk,bootindex=2";

struct LoaderCase {
    boot_file: &'static str,
    /// Files to copy: from the host to the sandbox.
    programs: &'static [(&'static str, &'static str)],
    qemu_options: &'static str,
    /// What the local disk prints when it boots.
    disk_output: &'static str,
    /// The prompt for a manual install, and the keys that select it.
    manual_install: (&'static str, &'static str),
}

/// A boot sector that prints `ON-DISK` on the serial port.
fn build_boot_sector() -> Vec<u8> {
    let mut sector = vec![0xba, 0xf8, 0x03];
    sector.extend(b"ON-DISK".iter().flat_map(|byte| [0xb0, *byte, 0xee]));
    sector.extend([0xeb, 0xfe]);
    sector.resize(510, 0);
    sector.extend([0x55, 0xaa]);
    sector.resize(1 << 20, 0);
    sector
}

/// Boots from the network until the kernel or the disk starts, and returns the console's output.
fn boot_machine(sandbox: &Sandbox, case: &LoaderCase, mut input: Option<(&str, &str)>) -> String {
    let options = format!(
        "-m 512 -nographic -no-reboot -monitor none -serial stdio \
         -netdev user,id=net,ipv6=off,tftp=out/boot/tftp,bootfile={} \
         -device virtio-net-pci,netdev=net,mac=52:54:00:00:00:11,bootindex=1{}",
        case.boot_file, case.qemu_options
    );
    let console_path = sandbox.get_path("console");
    let mut command = Command::new("qemu-system-x86_64");
    command.args(options.split(' ')).current_dir(sandbox.get_path(""));
    command.stdin(Stdio::piped()).stdout(File::create(&console_path).unwrap());
    let mut qemu = command.spawn().unwrap();
    let deadline = Instant::now() + BOOT_TIMEOUT;
    let output = wait_until("the machine to boot", || {
        let output = String::from_utf8_lossy(&fs::read(&console_path).unwrap()).into_owned();
        if let Some((_, keys)) = input.take_if(|(prompt, _)| output.contains(*prompt)) {
            qemu.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
        }
        let has_booted = output.contains(KERNEL_OUTPUT) || output.contains(case.disk_output);
        (has_booted || Instant::now() > deadline).then_some(output)
    });
    qemu.kill().and_then(|()| qemu.wait()).unwrap();
    output
}

fn assert_installs_once(case: &LoaderCase) {
    let sandbox = build_loopback_cluster("{}");
    let kernel_path = std::env::var("OC_UPI_TEST_KERNEL").unwrap_or("/vmlinuz".to_owned());
    sandbox.write_file(&format!("custom/{KERNEL}"), fs::read(kernel_path).unwrap());
    let server = ServeProcess::start(&sandbox, "--images custom");
    let url = format!("http://{HOST_ADDRESS}:{}", server.address.port());
    sandbox.patch_cluster_file(&format!("bootServer: {url}"));
    sandbox.run_command("build --dir out").assert_success();
    for entry in ["ipxe/MAC.ipxe", "pxelinux.cfg/01-MAC", "grub/grub.cfg-01-MAC"] {
        let entry = format!("out/boot/tftp/{}", entry.replace("MAC", "52-54-00-00-00-11"));
        sandbox.replace_text(&entry, "rd.neednet=1", "console=ttyS0 rd.neednet=1");
    }
    sandbox.write_file("disk.img", build_boot_sector());
    for (source, destination) in case.programs {
        sandbox.write_file(destination, fs::read(source).unwrap());
    }
    let expected_arguments = format!(
        "ignition.config.url={url}/live.ign?node=cp1 oc-upi.node=cp1 \
         coreos.inst.install_dev=/dev/vda coreos.inst.ignition_url={url}/nodes/cp1.ign \
         console=ttyS0 rd.neednet=1 \
         ip=127.0.9.11::127.0.9.1:255.255.255.0:cp1.demo.example.com:enp1s0:none"
    );

    let output = boot_machine(&sandbox, case, None);
    assert!(output.contains(&expected_arguments) && output.contains(KERNEL_OUTPUT), "{output}");
    server.create_client(CP1).get("nodes/cp1.ign").into_text();
    let output = boot_machine(&sandbox, case, None);
    assert!(output.contains(case.disk_output), "{output}");
    let output = boot_machine(&sandbox, case, Some(case.manual_install));
    assert!(output.contains(&expected_arguments), "{output}");
}

#[test]
#[ignore = "needs QEMU, iPXE and a kernel"]
fn qemu_boots_ipxe() {
    assert_installs_once(&LoaderCase {
        boot_file: "boot.ipxe",
        programs: &[],
        qemu_options: BIOS_DISK_OPTIONS,
        disk_output: "ON-DISK",
        manual_install: ("Press i", "i"),
    });
}

#[test]
#[ignore = "needs QEMU, PXELINUX and a kernel"]
fn qemu_boots_pxelinux() {
    assert_installs_once(&LoaderCase {
        boot_file: "lpxelinux.0",
        programs: &[
            ("/usr/lib/PXELINUX/lpxelinux.0", "out/boot/tftp/lpxelinux.0"),
            ("/usr/lib/syslinux/modules/bios/ldlinux.c32", "out/boot/tftp/ldlinux.c32"),
        ],
        qemu_options: BIOS_DISK_OPTIONS,
        disk_output: "ON-DISK",
        manual_install: ("Type manual-install", "manual-install\r"),
    });
}

#[test]
#[ignore = "needs QEMU, OVMF, GRUB and a kernel"]
fn qemu_boots_grub() {
    assert_installs_once(&LoaderCase {
        boot_file: "grub/grubx64.efi",
        programs: &[
            (
                "/usr/lib/grub/x86_64-efi-signed/grubnetx64.efi.signed",
                "out/boot/tftp/grub/grubx64.efi",
            ),
            ("/usr/lib/grub/x86_64-efi/http.mod", "out/boot/tftp/grub/x86_64-efi/http.mod"),
            // Any EFI program that prints its name can be the disk's loader.
            ("/usr/lib/ipxe/snponly.efi", "disk/EFI/redhat/shimx64.efi"),
        ],
        qemu_options: ",romfile= -bios /usr/share/ovmf/OVMF.fd -drive file=fat:rw:disk,format=raw",
        disk_output: "iPXE initialising",
        manual_install: ("Erase the disk", "v\r"),
    });
}

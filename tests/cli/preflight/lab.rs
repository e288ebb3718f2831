//! The bare-metal example, built, with its generated configs running in real servers.

use super::namespace::run_script;
use super::report::{PreflightReport, run_preflight};
use super::servers::{Daemon, start_ntp_server};
use crate::sandbox::{BINARY, Sandbox};

/// The stub installer lists each image with its own name as content.
pub(crate) const BOOT_IMAGES: [&str; 3] =
    ["rhcos-live-kernel.x86_64", "rhcos-live-initramfs.x86_64.img", "rhcos-live-rootfs.x86_64.img"];
pub(crate) const TFTP_ROOT: &str = "/var/lib/tftpboot";

pub(crate) struct Lab {
    pub sandbox: Sandbox,
    pub dnsmasq: Option<Daemon>,
    pub haproxy: Option<Daemon>,
    pub boot_server: Option<Daemon>,
}

impl Lab {
    /// A lab in which every probe passes.
    pub(crate) fn start() -> Self {
        Self::start_with_clock_offset(0)
    }

    pub(crate) fn start_with_clock_offset(ntp_offset_seconds: i64) -> Self {
        start_ntp_server(ntp_offset_seconds);
        let sandbox = Sandbox::from_example("bare-metal");
        sandbox.add_installer("4.20.0");
        sandbox.run_command("build --dir out").assert_success();
        BOOT_IMAGES.iter().for_each(|name| sandbox.write_file(&format!("images/{name}"), name));
        run_script(&format!(
            r"cp -r {} {TFTP_ROOT} && cd {TFTP_ROOT}
              {{ printf MZ; head -c 300000 /dev/zero; }} >grub/grubx64.efi
              printf '\177ELF' >ldlinux.c32 && printf loader >lpxelinux.0",
            sandbox.get_path("out/boot/tftp").display()
        ));
        let mut lab = Self { sandbox, dnsmasq: None, haproxy: None, boot_server: None };
        lab.restart_dnsmasq("", "");
        lab.restart_haproxy("", "");
        lab.restart_serve("out");
        lab
    }

    #[track_caller]
    pub(crate) fn run_preflight(&self) -> PreflightReport {
        run_preflight(&self.sandbox, "--dir out")
    }

    /// With the first `old` in the generated config replaced by `new`.
    pub(crate) fn restart_dnsmasq(&mut self, old: &str, new: &str) {
        self.dnsmasq = None;
        let other_zones = "\nlocal=/example.com/\nlocal=/in-addr.arpa/\n";
        let config = self.sandbox.read_file("out/infra/dnsmasq.conf") + other_zones;
        assert!(config.contains(old), "{old}");
        self.dnsmasq = Some(Daemon::start_dnsmasq(&self.sandbox, &config.replacen(old, new, 1)));
    }

    /// With each `old` in the generated config replaced by `new`.
    pub(crate) fn restart_haproxy(&mut self, old: &str, new: &str) {
        self.haproxy = None;
        let config = self.sandbox.read_file("out/infra/haproxy.cfg");
        assert!(config.contains(old), "{old}");
        self.haproxy = Some(Daemon::start_haproxy(&self.sandbox, &config.replace(old, new)));
    }

    pub(crate) fn restart_serve(&mut self, directory: &str) {
        self.restart_boot_server(&format!("{BINARY} serve --dir {directory} --images images"));
    }

    pub(crate) fn restart_boot_server(&mut self, command_line: &str) {
        self.boot_server = None;
        self.boot_server =
            Some(Daemon::start_listening(&self.sandbox, command_line, "192.0.2.2:8080"));
    }
}

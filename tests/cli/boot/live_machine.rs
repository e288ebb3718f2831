//! A live system in private namespaces, whose `/dev` has no disks but its own loop devices.
//!
//! `coreos-installer` is a stub that creates CoreOS's boot file system. Loop devices have no WWN,
//! serial number or model, so a wrapper of `lsblk` adds those.

use std::process::Command;

use super::{build_sealed, decode_files, write_stub};
use crate::sandbox::{CommandResult, Sandbox};

pub(crate) const CP1_MAC: &str = "52:54:00:c0:02:0b";
const GUARD_PATH: &str = "/usr/local/bin/oc-upi-disk-guard";

const INSTALLER_STUB: &str = r#"printf '%s\n' "$@" >installer-arguments
mkdir -p image/ostree
mkfs.ext4 -qF -L boot -d image "$(readlink -f "$2")"p1"#;

/// `identities/NAME` has a disk's columns RM, ROTA, WWN, SERIAL and MODEL, separated by commas.
/// `multipath/NAME` has the multipath device of which it is a path.
const LSBLK_WRAPPER: &str = r#"case $2 in
NAME,TYPE,RO,RM,ROTA,SIZE,WWN,SERIAL,MODEL)
    for path in identities/*; do
        disk=/dev/${path##*/}
        IFS=, read -r removable rotational wwn serial model <"$path"
        echo "$disk disk $(/bin/lsblk -dnro RO $disk) $removable $rotational" \
            "$(/bin/lsblk -dnbro SIZE $disk)" | tr '\n' ' '
        printf '%s\n' "$wwn $serial $model"
    done ;;
TYPE,NAME)
    /bin/lsblk "$@" || exit
    [ ! -e mpathconf.log ] || sed 's/^/mpath /' "multipath/${3##*/}" 2>/dev/null || true ;;
*) if [ $# -eq 2 ]; then /bin/lsblk "$@" $DISKS; else /bin/lsblk "$@"; fi ;;
esac"#;

const LIVE_SYSTEM_SETUP: &str = r#"set -e
mount -t tmpfs tmpfs /run
mkdir /run/dev
mount -t tmpfs tmpfs /run/dev
for disk in $DISKS; do cp -a "$disk" "$disk"p? /run/dev; done
cp -a /dev/null /dev/urandom /run/dev
mount --bind /run/dev /dev
touch /run/ostree-live
mount --bind cmdline /proc/cmdline
ip link add eth0 address "$MAC" type veth peer name peer0
"#;

pub(crate) struct DiskSpec {
    pub size_gib: u32,
    /// See [`LSBLK_WRAPPER`].
    pub identity: &'static str,
}

/// A machine whose disks have two partitions each, and a build in `out`.
pub(crate) struct LiveMachine {
    pub sandbox: Sandbox,
    pub disks: Vec<String>,
    /// Contains the disks' sparse backing files.
    _storage: Sandbox,
}

impl LiveMachine {
    pub(crate) fn new(example: &str, patch: &str) -> Self {
        Self::with_disks(example, patch, &[DiskSpec { size_gib: 1, identity: "0,0,,," }])
    }

    /// In `patch`, and as a variable in scripts, `DISK0` is the first disk's path.
    pub(crate) fn with_disks(example: &str, patch: &str, specs: &[DiskSpec]) -> Self {
        let storage = Sandbox::new();
        let disks: Vec<_> = specs.iter().map(|spec| create_loop_device(&storage, spec)).collect();
        let mut machine = Self { sandbox: Sandbox::new(), disks, _storage: storage };
        machine.sandbox = build_sealed(example, &machine.substitute_disks(patch));
        let sandbox = &machine.sandbox;
        for (disk, spec) in machine.disks.iter().zip(specs) {
            sandbox.write_file(&disk.replace("/dev", "identities"), format!("{}\n", spec.identity));
        }
        write_stub(sandbox, "lsblk", LSBLK_WRAPPER);
        write_stub(sandbox, "coreos-installer", INSTALLER_STUB);
        for name in ["curl", "kpartx", "mpathconf", "sleep", "systemctl", "udevadm"] {
            write_stub(sandbox, name, &format!(r#"echo "$*" >>{name}.log"#));
        }
        let command_line = "oc-upi.node=cp1 coreos.inst.install_dev=DISK0\n";
        sandbox.write_file("cmdline", machine.substitute_disks(command_line));
        machine
    }

    fn substitute_disks(&self, text: &str) -> String {
        let disks = self.disks.iter().enumerate();
        disks.fold(text.to_owned(), |text, (index, disk)| {
            text.replace(&format!("DISK{index}"), disk)
        })
    }

    /// Applies `patch` to the cluster file, and builds the same cluster again.
    pub(crate) fn rebuild_with_patch(&self, patch: &str) {
        self.sandbox.patch_cluster_file(&self.substitute_disks(patch));
        self.sandbox.run_command("build --dir out").assert_success();
    }

    pub(crate) fn build_new_cluster(&self) {
        self.sandbox.run_command("build --dir out --fresh").assert_success();
    }

    pub(crate) fn run_script(&self, mac: &str, script: &str) -> CommandResult {
        let mut command = Command::new("unshare");
        command.args(["--mount", "--net", "sh", "-c", &format!("{LIVE_SYSTEM_SETUP}{script}")]);
        let search_path =
            format!("{}:/usr/bin:/usr/sbin", self.sandbox.get_path("stubs").display());
        command.env("PATH", search_path).env("MAC", mac).env("DISKS", self.disks.join(" "));
        for (index, disk) in self.disks.iter().enumerate() {
            command.env(format!("DISK{index}"), disk);
        }
        CommandResult::from_command(command.current_dir(self.sandbox.get_path("")))
    }

    /// Runs `script`, and returns whether it ran `coreos-installer`.
    #[track_caller]
    pub(crate) fn try_install(&self, mac: &str, script: &str) -> bool {
        let _ = std::fs::remove_file(self.sandbox.get_path("installer-arguments"));
        let result = self.run_script(mac, script);
        let has_installed = self.sandbox.exists("installer-arguments");
        assert_eq!(result.code, Some(i32::from(!has_installed)), "{}", result.combined_output());
        has_installed
    }

    /// The checksum of each disk's partition table and partitions.
    pub(crate) fn compute_checksums(&self) -> String {
        let script = "for disk in $DISKS; do head -c 34M $disk | cksum; done";
        self.run_script(CP1_MAC, script).assert_success().stdout
    }

    /// Writes the guard script of a live config to the file `guard`.
    pub(crate) fn extract_guard(&self, config_path: &str) {
        let files = decode_files(&self.sandbox.parse_file(config_path));
        self.sandbox.write_file("guard", &files[GUARD_PATH]);
    }
}

fn create_loop_device(storage: &Sandbox, spec: &DiskSpec) -> String {
    let script = format!(
        "image=$(mktemp -p .) && truncate -s {}G $image && disk=$(losetup -fP --show $image) && \
         addpart $disk 1 2048 32768 && addpart $disk 2 34816 32768 && printf %s $disk",
        spec.size_gib
    );
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).current_dir(storage.get_path(""));
    CommandResult::from_command(&mut shell).assert_success().stdout
}

impl Drop for LiveMachine {
    fn drop(&mut self) {
        let _ = Command::new("losetup").arg("-d").args(&self.disks).status();
    }
}

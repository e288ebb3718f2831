//! Sets up `fixtures/stub-installer.sh` as a sandbox's `openshift-install`.

use std::process::Command;

use rcgen::{CertificateParams, KeyPair};
use serde_json::json;
use sha2::{Digest, Sha256};
use time::{Duration, OffsetDateTime};

use crate::sandbox::{BINARY, CommandResult, Sandbox, get_project_path};

impl Sandbox {
    /// Puts a stub of the installer of `version` on this sandbox's `PATH`.
    /// Each boot image that it lists has its own file name as its content.
    pub(crate) fn add_installer(&self, version: &str) {
        self.write_file("bin/stub.version", version);
        self.write_file("bin/stub.oc-upi", BINARY);
        self.write_file("bin/stub.stream", build_stream_metadata().to_string());
        self.age_installer(Duration::ZERO);
        // A link, since a script that this process has just written may be "busy" for other threads.
        let link = self.get_path("bin/openshift-install");
        if !link.exists() {
            std::os::unix::fs::symlink(get_project_path("fixtures/stub-installer.sh"), link)
                .unwrap();
        }
    }

    /// Has the stub run `script` in its directory, `before` or `after` each `create` command. `$2`
    /// is the command's target.
    pub(crate) fn set_installer_hook(&self, stage: &str, script: &str) {
        self.write_file(&format!("bin/stub.{stage}"), script);
    }

    /// Makes the certificates of each later bootstrap.ign this old.
    pub(crate) fn age_installer(&self, age: Duration) {
        let mut params = CertificateParams::default();
        params.not_before = OffsetDateTime::now_utc() - age;
        params.not_after = params.not_before + Duration::DAY;
        let certificate = params.self_signed(&KeyPair::generate().unwrap()).unwrap();
        self.write_file("bin/stub.crt", certificate.pem());
    }

    /// Takes the installer off `PATH`; [`Self::run_installer`] still finds it.
    pub(crate) fn hide_installer(&self) {
        std::fs::rename(self.get_path("bin"), self.get_path("hidden")).unwrap();
    }

    /// Runs `openshift-install create TARGET --dir DIR` as a user would by hand.
    pub(crate) fn run_installer(&self, target: &str, dir: &str) -> CommandResult {
        let paths =
            ["bin", "hidden"].map(|directory| self.get_path(directory).join("openshift-install"));
        let binary = paths.into_iter().find(|path| path.exists()).unwrap();
        CommandResult::from_command(
            Command::new(binary).args(["create", target, "--dir"]).arg(self.get_path(dir)),
        )
    }
}

fn build_stream_metadata() -> serde_json::Value {
    let pxe = json!({
        "kernel": build_artifact("rhcos-live-kernel.x86_64"),
        "initramfs": build_artifact("rhcos-live-initramfs.x86_64.img"),
        "rootfs": build_artifact("rhcos-live-rootfs.x86_64.img"),
    });
    json!({"architectures": {"x86_64": {
        "artifacts": {
            "metal": {"formats": {"pxe": pxe, "iso": {"disk": build_artifact("rhcos-live-iso.x86_64.iso")}}},
            "vmware": {"formats": {"ova": {"disk": build_artifact("rhcos-vmware.x86_64.ova")}}},
        },
        "images": {
            "aws": {"regions": {"us-east-1": {"image": "ami-0123456789abcdef0"}, "us-east-2": {"image": "ami-0123456789abcdef1"}}},
            "gcp": {"project": "rhcos-cloud", "name": "rhcos-stub"},
        },
    }}})
}

fn build_artifact(file_name: &str) -> serde_json::Value {
    let sha256 = hex::encode(Sha256::digest(file_name));
    json!({"location": format!("http://127.0.0.1:9/{file_name}"), "sha256": sha256})
}

pub(crate) struct RealInstaller {
    pub path: String,
    pub version: String,
}

/// The real openshift-install at `$OC_UPI_TEST_INSTALLER`.
pub(crate) fn get_real_installer() -> RealInstaller {
    let path = std::env::var("OC_UPI_TEST_INSTALLER").expect("OC_UPI_TEST_INSTALLER is unset");
    let output = CommandResult::from_command(Command::new(&path).arg("version")).assert_success();
    let version = output.stdout.split_whitespace().nth(1).unwrap().trim_start_matches('v');
    RealInstaller { version: version.to_owned(), path }
}

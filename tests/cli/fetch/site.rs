//! A download site with the layout of Red Hat's, and the boot images that its installer lists.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::servers::Digest;
use serde_json::{Value, json};

use super::Workstation;
use super::signer::{SignatureFormat, Signer};
use crate::sandbox::CommandResult;
use crate::servers::{Reply, Server, build_layer, generate_random_bytes};

pub(crate) const RELEASE_DIRECTORY: &str = "/x86_64/clients/ocp/4.20.0";
pub(crate) const INSTALLER_ARCHIVE: &str = "openshift-install-linux-4.20.0.tar.gz";
pub(crate) const BOOT_IMAGES: [&str; 5] =
    ["kernel", "initramfs.img", "rootfs.img", "live.iso", "vmware.ova"];

pub(crate) struct DownloadSite {
    pub server: Server,
    pub signer: Signer,
    files: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
}

pub(crate) fn generate_boot_image(name: &str) -> Vec<u8> {
    generate_random_bytes(name, 100_000)
}

pub(crate) fn build_stream_metadata() -> Value {
    let [kernel, initramfs, rootfs, iso, ova] = BOOT_IMAGES.map(|name| {
        let sha256 = Digest::from_content(&generate_boot_image(name)).to_hex();
        json!({"location": format!("https://images.invalid/builds/{name}"), "sha256": sha256})
    });
    let pxe = json!({"kernel": kernel, "initramfs": initramfs, "rootfs": rootfs});
    json!({"architectures": {"x86_64": {"artifacts": {
        "metal": {"formats": {"pxe": pxe, "iso": {"disk": iso}}},
        "vmware": {"formats": {"ova": {"disk": ova}}},
    }}}})
}

/// A script that responds as an installer does, padded so that its download can be interrupted.
pub(crate) fn generate_installer(version: &str) -> Vec<u8> {
    let cases =
        format!("version) echo \"$0 {version}\";; coreos) echo '{}';;", build_stream_metadata());
    [
        format!("#!/bin/sh\ncase $1 in {cases} esac\nexit\n").into_bytes(),
        generate_random_bytes(version, 400_000),
    ]
    .concat()
}

impl DownloadSite {
    /// It has 4.20.0, signed.
    pub(crate) fn start() -> Self {
        let files = Arc::new(Mutex::new(BTreeMap::<_, Vec<u8>>::new()));
        let served = Arc::clone(&files);
        let server =
            Server::start(move |request| match served.lock().unwrap().get(&request.path) {
                Some(body) => Reply::from_file(request, body),
                None => Reply::from_status(404),
            });
        let site = Self { server, signer: Signer::generate(), files };
        site.publish_release(RELEASE_DIRECTORY, "4.20.0");
        BOOT_IMAGES
            .iter()
            .for_each(|name| site.put_file(&format!("/builds/{name}"), generate_boot_image(name)));
        site
    }

    pub(crate) fn publish_release(&self, directory: &str, version: &str) {
        let binary = generate_installer(version);
        let archives = [
            (
                format!("install-linux-{version}"),
                build_layer(&[("README.md", b""), ("openshift-install", &binary)]),
            ),
            ("install-rhel9-amd64".to_owned(), build_layer(&[("openshift-install-fips", &binary)])),
            (format!("client-linux-{version}"), build_layer(&[("oc", b"the client")])),
        ];
        archives.into_iter().for_each(|(name, bytes)| {
            self.put_file(&format!("{directory}/openshift-{name}.tar.gz"), bytes)
        });
        self.sign_checksums(directory, SignatureFormat::Inline);
    }

    /// Lists the directory's archives in sha256sum.txt, and signs that.
    pub(crate) fn sign_checksums(&self, directory: &str, format: SignatureFormat) {
        let line = |(path, bytes): (&String, &Vec<u8>)| {
            let name = path
                .strip_prefix(&format!("{directory}/"))
                .filter(|item| item.ends_with(".tar.gz"))?;
            Some(format!("{}  {name}\n", Digest::from_content(bytes).to_hex()))
        };
        let list: String = self.files.lock().unwrap().iter().filter_map(line).collect();
        self.put_file(
            &format!("{directory}/sha256sum.txt.gpg"),
            self.signer.sign_text(format, &list),
        );
        self.put_file(&format!("{directory}/sha256sum.txt"), list);
    }

    pub(crate) fn put_file(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.files.lock().unwrap().insert(path.to_owned(), content.into());
    }

    pub(crate) fn take_file(&self, path: &str) -> Vec<u8> {
        self.files.lock().unwrap().remove(path).unwrap()
    }

    /// The options with which a workstation uses and trusts this site.
    pub(super) fn format_options(&self, workstation: &Workstation) -> String {
        workstation.sandbox.write_file("site.asc", self.signer.export_public_key());
        format!(
            "--download-site {0} --boot-image-site {0}/ --trust-key site.asc",
            self.server.url()
        )
    }

    pub(super) fn run_fetch(&self, workstation: &Workstation, arguments: &str) -> CommandResult {
        workstation.run_command(&format!("fetch {} {arguments}", self.format_options(workstation)))
    }

    /// The `Range` of each request for this file since the last call, or `-` for none.
    pub(crate) fn take_range_headers(&self, name: &str) -> Vec<String> {
        let requests = self
            .server
            .take_requests()
            .into_iter()
            .filter(|request| request.matches_route("GET", name));
        requests.map(|mut request| request.headers.remove("range").unwrap_or("-".into())).collect()
    }
}

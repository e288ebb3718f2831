//! Debian's `docker-registry`, with TLS and basic authentication.

use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use super::{Manifest, RegistryContent};
use crate::sandbox::Sandbox;

pub(crate) const CREDENTIALS: &str = "mirror-user:planted-registry-password";

/// A fresh CA, and a certificate from it for 127.0.0.1 and localhost. All are PEM.
pub(crate) struct Tls {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Tls {
    pub(crate) fn generate() -> Self {
        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.distinguished_name.push(DnType::CommonName, "test CA");
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let leaf = CertificateParams::new(["127.0.0.1".into(), "localhost".into()]).unwrap();
        let certificate = leaf.signed_by(&key, &ca).unwrap().pem();
        Self { ca: ca.pem(), certificate, key: key.serialize_pem() }
    }
}

pub(crate) struct RealRegistry {
    /// `127.0.0.1:PORT`.
    pub address: String,
    directory: Sandbox,
    process: Child,
}

impl RealRegistry {
    /// Starts it with TLS, and with [`CREDENTIALS`] as its only user.
    pub(crate) fn start() -> Self {
        Self::start_with_tls(&Tls::generate())
    }

    pub(crate) fn start_with_tls(tls: &Tls) -> Self {
        let directory = Sandbox::new();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let (user, password) = CREDENTIALS.split_once(':').unwrap();
        directory
            .write_file("htpasswd", format!("{user}:{}\n", bcrypt::hash(password, 4).unwrap()));
        let auths = json!({"auths": {&address: {"auth": BASE64_STANDARD.encode(CREDENTIALS)}}});
        directory.write_file("auth.json", auths.to_string());
        directory.write_file("certs/ca.crt", &tls.ca);
        directory.write_file("tls.crt", &tls.certificate);
        directory.write_file("tls.key", &tls.key);
        let config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": directory.get_path("data")}, "delete": {"enabled": true}},
            "auth": {"htpasswd": {"realm": "test", "path": "htpasswd"}},
            "http": {"addr": address, "tls": {"certificate": "tls.crt", "key": "tls.key"}},
        });
        directory.write_file("config.yml", config.to_string());
        let log = File::create(directory.get_path("log")).unwrap();
        let mut command = Command::new("docker-registry");
        command.args(["serve", "config.yml"]).current_dir(directory.get_path(""));
        command.stdout(log.try_clone().unwrap()).stderr(log);
        let process = command.spawn().expect("docker-registry on PATH");
        let mut registry = Self { address, directory, process };
        while TcpStream::connect(&registry.address).is_err() {
            assert!(
                registry.process.try_wait().unwrap().is_none(),
                "{}",
                registry.directory.read_file("log")
            );
            sleep(Duration::from_millis(20));
        }
        registry
    }

    /// Its CA, as `ca.crt` in a directory of its own, which is what skopeo expects.
    pub(crate) fn ca_file(&self) -> PathBuf {
        self.directory.get_path("certs/ca.crt")
    }

    pub(crate) fn auth_file(&self) -> PathBuf {
        self.directory.get_path("auth.json")
    }

    pub(crate) fn read_log(&self) -> String {
        self.directory.read_file("log")
    }

    /// The directory in which it stores its content.
    pub(crate) fn get_storage_directory(&self) -> PathBuf {
        self.directory.get_path("data/docker/registry/v2")
    }

    /// Uploads `images` with plain API requests, independently of the code under test.
    pub(crate) fn push_images(&self, images: &RegistryContent) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(self.upload_images(images));
    }

    async fn upload_images(&self, images: &RegistryContent) {
        let ca =
            reqwest::Certificate::from_pem(self.directory.read_file("certs/ca.crt").as_bytes());
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([ca.unwrap()]);
        let client = client.build().unwrap();
        let base_url = format!("https://{}/v2", self.address);
        for ((path, digest), bytes) in &images.blobs {
            let session =
                send_request(client.post(format!("{base_url}/{path}/blobs/uploads/"))).await;
            let location = session.headers()["location"].to_str().unwrap();
            send_request(client.put(format!("{location}&digest={digest}")).body(bytes.clone()))
                .await;
        }
        let mut manifests: Vec<_> =
            images.manifests.iter().map(|(key, bytes)| (key, Manifest::parse(bytes))).collect();
        // A list is accepted only after its images.
        manifests.sort_by_key(|(_, manifest)| manifest.config.is_none());
        for ((path, version), manifest) in manifests {
            let request = client.put(format!("{base_url}/{path}/manifests/{version}"));
            send_request(request.header("content-type", manifest.media_type).body(manifest.bytes))
                .await;
        }
    }
}

async fn send_request(request: reqwest::RequestBuilder) -> reqwest::Response {
    let (user, password) = CREDENTIALS.split_once(':').unwrap();
    request.basic_auth(user, Some(password)).send().await.unwrap().error_for_status().unwrap()
}

impl Drop for RealRegistry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

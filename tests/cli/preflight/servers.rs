//! Servers for the probes: real programs, and small ones that run in the test process.

use std::fs::File;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::process::{Child, Command};
use std::sync::Arc;
use std::thread::{self, sleep};
use std::time::Duration;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

use crate::sandbox::Sandbox;
use crate::support::certificates::ServerCertificate;

/// A child process that is killed when this is dropped.
pub(crate) struct Daemon(Child);

impl Daemon {
    /// Runs `command_line` in the sandbox, and waits until it listens at `address`.
    #[track_caller]
    pub(crate) fn start_listening(sandbox: &Sandbox, command_line: &str, address: &str) -> Self {
        Self::start_and_wait(sandbox, command_line, |_| TcpStream::connect(address).is_ok())
    }

    /// Waits until `is_ready` returns true for the process's output.
    #[track_caller]
    pub(crate) fn start_and_wait(
        sandbox: &Sandbox,
        command_line: &str,
        is_ready: impl Fn(&str) -> bool,
    ) -> Self {
        let mut arguments = command_line.split_whitespace();
        let log_path = format!("{}.log", rand::random::<u32>());
        let log = File::create(sandbox.get_path(&log_path)).unwrap();
        let mut command = Command::new(arguments.next().unwrap());
        command
            .args(arguments)
            .current_dir(sandbox.get_path(""))
            .env("HOME", sandbox.get_path("home"));
        let mut daemon =
            Self(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        for _ in 0..3000 {
            if is_ready(&sandbox.read_file(&log_path)) {
                return daemon;
            }
            if daemon.0.try_wait().unwrap().is_some() {
                break;
            }
            sleep(Duration::from_millis(20));
        }
        panic!("{command_line} did not start:\n{}", sandbox.read_file(&log_path));
    }

    /// dnsmasq with only `config`, and no forwarders.
    pub(crate) fn start_dnsmasq(sandbox: &Sandbox, config: &str) -> Self {
        sandbox.write_file("dnsmasq.conf", config);
        let command_line = "dnsmasq --no-daemon --no-resolv --no-hosts -C dnsmasq.conf";
        Self::start_and_wait(sandbox, command_line, |log| log.contains("cleared cache"))
    }

    /// `config` must have port 443 at 192.0.2.2, and bind it last.
    pub(crate) fn start_haproxy(sandbox: &Sandbox, config: &str) -> Self {
        sandbox.write_file("haproxy.cfg", config);
        Self::start_listening(sandbox, "haproxy -db -f haproxy.cfg", "192.0.2.2:443")
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Terminates TLS and forwards each connection, until it is dropped.
pub(crate) struct TlsTerminator {
    pub address: String,
    _runtime: Runtime,
}

impl TlsTerminator {
    pub(crate) fn start(
        certificate: &ServerCertificate,
        listen_address: &str,
        backend: &str,
    ) -> Self {
        let chain =
            vec![CertificateDer::from_pem_slice(certificate.certificate_pem.as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(certificate.key_pem.as_bytes()).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key);
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind(listen_address)).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let backend = backend.to_owned();
        runtime.spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                let (handshake, backend) = (acceptor.accept(connection), backend.clone());
                tokio::spawn(async move {
                    let mut client = handshake.await?;
                    let mut server = tokio::net::TcpStream::connect(backend).await?;
                    tokio::io::copy_bidirectional(&mut client, &mut server).await
                });
            }
        });
        Self { address, _runtime: runtime }
    }
}

/// The four ports of a load balancer without backends.
pub(crate) fn bind_load_balancer_ports() -> [TcpListener; 4] {
    [6443, 22623, 80, 443].map(|port| TcpListener::bind(("192.0.2.2", port)).unwrap())
}

/// An NTP server on all addresses, whose clock is `offset_seconds` ahead of this host's.
pub(crate) fn start_ntp_server(offset_seconds: i64) {
    const NTP_TO_UNIX_SECONDS: i64 = 2_208_988_800;
    let socket = UdpSocket::bind("[::]:123").unwrap();
    thread::spawn(move || {
        let mut packet = [0; 48];
        while let Ok((_, client)) = socket.recv_from(&mut packet) {
            let now = time::OffsetDateTime::now_utc().unix_timestamp() + NTP_TO_UNIX_SECONDS;
            packet.copy_within(40..48, 24);
            packet[..2].copy_from_slice(&[0b00_100_100, 2]);
            packet[40..].copy_from_slice(&((now + offset_seconds) << 32).to_be_bytes());
            socket.send_to(&packet, client).unwrap();
        }
    });
}

/// A DNS server at `address` that responds to every query with `response_code`.
pub(crate) fn start_failing_dns_server(address: &str, response_code: u8) {
    let socket = UdpSocket::bind((address, 53)).unwrap();
    thread::spawn(move || {
        let mut packet = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut packet) {
            packet[2] |= 0x80;
            packet[3] = response_code;
            socket.send_to(&packet[..length], client).unwrap();
        }
    });
}

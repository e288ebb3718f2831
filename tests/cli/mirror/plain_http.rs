//! `--plain-http` never downgrades a registry that has TLS, or may have it.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::MirrorLab;
use crate::servers::Fault;
use crate::support::certificates::TestAuthority;

const TLS_HANDSHAKE_RECORD: u8 = 0x16;
const NOT_TLS: &[u8] = b"HTTP/1.1 400 Bad Request\r\n\r\n";

/// How the server responds to one TLS connection.
#[derive(Clone, Copy, Debug)]
enum TlsBehavior {
    /// Completes the handshake, and sends this status line and headers. `HOST` is its address.
    Respond(&'static str),
    CloseAfterHandshake,
    SendPlainTextAfterHandshake,
    CloseDuringHandshake,
    Stall,
    /// Responds as a plain HTTP server does.
    RejectTls,
}

/// Accepts TLS and plain HTTP on one port. It has one behavior for each TLS connection.
struct DualProtocolServer {
    address: String,
    plain_connections: Receiver<()>,
}

impl DualProtocolServer {
    fn start(authority: &TestAuthority, behaviors: &[TlsBehavior]) -> Self {
        let leaf = authority.issue_certificate(&["127.0.0.1"]);
        let certificate = CertificateDer::from_pem_slice(leaf.certificate_pem.as_bytes()).unwrap();
        let key = PrivateKeyDer::from_pem_slice(leaf.key_pem.as_bytes()).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config =
            builder.unwrap().with_no_client_auth().with_single_cert(vec![certificate], key);
        let config = Arc::new(config.unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (sender, plain_connections) = mpsc::channel();
        let mut behaviors = Vec::from(behaviors).into_iter();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let mut first_byte = [0];
                if stream.peek(&mut first_byte).is_ok() && first_byte[0] != TLS_HANDSHAKE_RECORD {
                    let _ = sender.send(());
                    continue;
                }
                let behavior = behaviors.next().unwrap_or(TlsBehavior::RejectTls);
                let config = config.clone();
                thread::spawn(move || serve_tls_connection(stream, config, behavior));
            }
        });
        Self { address, plain_connections }
    }
}

fn serve_tls_connection(
    mut stream: TcpStream,
    config: Arc<ServerConfig>,
    behavior: TlsBehavior,
) -> io::Result<()> {
    let address = stream.local_addr()?.to_string();
    match behavior {
        TlsBehavior::CloseDuringHandshake => return Ok(()),
        TlsBehavior::Stall => {}
        TlsBehavior::RejectTls => stream.write_all(NOT_TLS)?,
        _ => {
            let mut tls =
                StreamOwned::new(ServerConnection::new(config).unwrap(), stream.try_clone()?);
            BufReader::new(&mut tls).read_line(&mut String::new())?;
            match behavior {
                TlsBehavior::Respond(head) => {
                    let head = head.replace("HOST", &address);
                    write!(
                        tls,
                        "HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
                    )?;
                }
                TlsBehavior::SendPlainTextAfterHandshake => stream.write_all(NOT_TLS)?,
                _ => return Ok(()),
            }
        }
    }
    io::copy(&mut stream, &mut io::sink()).map(drop)
}

/// Whether a `save` from a server with `behaviors` contacts it over plain HTTP.
fn uses_plain_http(behaviors: &[TlsBehavior], retries: usize) -> bool {
    let lab = MirrorLab::new();
    let authority = TestAuthority::new("test CA");
    lab.sandbox.write_file("ca.crt", &authority.certificate_pem);
    let server = DualProtocolServer::start(&authority, behaviors);
    let options = format!("--to bundle --ca ca.crt --retries {retries} --stall-timeout 1");
    lab.run_unsigned(&format!("save --from {}/release:1 {options}", server.address))
        .assert_failure();
    server.plain_connections.try_recv().is_ok()
}

#[test]
fn falls_back_when_the_server_has_no_tls() {
    assert!(uses_plain_http(&[TlsBehavior::RejectTls], 0));
}

#[test]
fn never_falls_back_after_a_handshake_or_a_timeout() {
    // The retry then meets a server without TLS, which alone would allow the fallback.
    for behavior in [
        TlsBehavior::Respond("503 Service Unavailable"),
        TlsBehavior::Respond("429 Too Many Requests"),
        TlsBehavior::CloseAfterHandshake,
        TlsBehavior::SendPlainTextAfterHandshake,
        TlsBehavior::Stall,
    ] {
        assert!(!uses_plain_http(&[behavior], 1), "{behavior:?}");
    }
}

#[test]
fn closed_connection_is_no_reason_to_fall_back() {
    assert!(!uses_plain_http(&[TlsBehavior::CloseDuringHandshake], 0));
}

#[test]
fn redirects_and_token_services_cannot_downgrade_the_registry() {
    for head in [
        "307 Temporary Redirect\r\nLocation: http://HOST/v2/",
        "401 Unauthorized\r\nWWW-Authenticate: Bearer realm=\"http://HOST/token\"",
    ] {
        assert!(!uses_plain_http(&[TlsBehavior::Respond(head)], 0), "{head}");
    }
}

#[test]
fn unreachable_registry_gets_the_proxy_hint() {
    let lab = MirrorLab::new();
    lab.mirror.inject_faults(|_| Some(Fault::Drop));
    lab.run_copy("").assert_failure().assert_output_contains("HTTPS_PROXY");
}

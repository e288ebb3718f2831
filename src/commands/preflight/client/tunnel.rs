//! HTTP CONNECT. The HTTP client would expose neither the proxy's status nor the server's chain.

use std::fmt;
use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use reqwest::StatusCode;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use url::Url;

use super::resolver::NodeResolver;
use super::socket::{Connection, connect_tcp, run_with_timeout};
use super::tls::perform_handshake;
use super::trust::TrustStore;
use crate::base::format::format_host_port;
use crate::model::topology::servers::parse_host_and_port;

const MAX_RESPONSE_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADER_COUNT: usize = 128;

pub(crate) struct ProxyEndpoint {
    /// May contain credentials.
    pub url: Url,
    pub host: String,
    port: u16,
    pub addresses: Vec<IpAddr>,
}

/// Why a proxy that accepted the connection opened no tunnel.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum TunnelError {
    Status(StatusCode),
    NotHttp,
}

impl fmt::Display for TunnelError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(formatter, "CONNECT failed with HTTP {status}"),
            Self::NotHttp => formatter.write_str("the response to CONNECT is not HTTP"),
        }
    }
}

impl ProxyEndpoint {
    pub(crate) async fn resolve_url(url: &str, resolver: &NodeResolver) -> Result<Self> {
        let (host, port) = parse_host_and_port(url).context("the proxy URL is invalid")?;
        let addresses = resolver.resolve_host(&host).await?;
        Ok(Self { url: url.parse()?, host, port, addresses })
    }

    /// Verifies an HTTPS proxy's certificate, as the connection will carry its credentials.
    pub(crate) async fn open_connection(&self, trust_store: &TrustStore) -> Result<Connection> {
        let connection = connect_tcp(&self.addresses, self.port).await?;
        if self.url.scheme() != "https" {
            return Ok(connection);
        }
        let handshake = perform_handshake(connection, &self.host).await?;
        if let Err(error) = trust_store.verify_chain(&handshake.chain, &self.host) {
            bail!("the proxy's certificate {error}");
        }
        handshake.connection
    }

    /// Turns a connection to the proxy into one to `host`.
    pub(crate) async fn open_tunnel(
        &self,
        mut connection: Connection,
        host: &str,
        port: u16,
    ) -> Result<Connection> {
        let target = format_host_port(host, port);
        let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
        if self.has_credentials() {
            let escaped = format!("{}:{}", self.url.username(), self.url.password().unwrap_or(""));
            let encoded = BASE64_STANDARD.encode(percent_decode_str(&escaped).collect::<Vec<_>>());
            request += &format!("Proxy-Authorization: Basic {encoded}\r\n");
        }
        connection.write_all(format!("{request}\r\n").as_bytes()).await?;
        connection.flush().await?;
        let response =
            async { read_http_status(&mut connection).await.context(TunnelError::NotHttp) };
        let status = run_with_timeout(response).await?;
        ensure!(status.is_success(), TunnelError::Status(status));
        Ok(connection)
    }

    pub(crate) fn has_credentials(&self) -> bool {
        !self.url.username().is_empty()
    }
}

/// Reads an HTTP response's head and not one byte more, as the rest belongs to the tunnel. `None`
/// if the peer closes the connection or sends something else.
pub(crate) async fn read_http_status(reader: &mut (impl AsyncRead + Unpin)) -> Option<StatusCode> {
    let mut head = Vec::new();
    while head.len() < MAX_RESPONSE_HEAD_BYTES {
        head.push(reader.read_u8().await.ok()?);
        // The version is checked at once, as another protocol may never send a line ending.
        if head.len() > "HTTP/1.1".len() && !head.ends_with(b"\n") {
            continue;
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADER_COUNT];
        let mut response = httparse::Response::new(&mut headers);
        let mut parser = httparse::ParserConfig::default();
        parser.ignore_invalid_headers_in_responses(true);
        if parser.parse_response(&mut response, &head).ok()?.is_complete() {
            return StatusCode::from_u16(response.code?).ok();
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn reads_only_the_response_head() {
        for (response, expected) in [
            ("HTTP/1.1 200 Connection established\r\n\r\n", 200),
            ("HTTP/1.0 200\r\nProxy-agent: tinyproxy\r\n\r\n", 200),
            ("HTTP/1.1 407 Proxy Authentication Required\nVia: 1.1 squid\n\n", 407),
        ] {
            let bytes = format!("{response}tunnel");
            let mut reader = bytes.as_bytes();
            assert_eq!(read_http_status(&mut reader).await.unwrap().as_u16(), expected);
            assert_eq!(reader, b"tunnel");
        }
    }

    #[tokio::test]
    async fn rejects_other_protocols_and_truncated_responses() {
        for response in ["", "SSH-2.0-OpenSSH\r\n", "HTTP/1.1 200 OK\r\n", "HTTP/1.1 OK\r\n\r\n"] {
            assert_eq!(read_http_status(&mut response.as_bytes()).await, None, "{response:?}");
        }
    }
}

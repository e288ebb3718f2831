//! TCP and UDP sockets with the probes' timeout.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use futures_util::future::select_ok;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UdpSocket};

/// Long enough for one lost packet to be retransmitted.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) trait AsyncReadWrite: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> AsyncReadWrite for T {}

/// A TCP connection, possibly with TLS or through a tunnel.
pub(crate) type Connection = Box<dyn AsyncReadWrite>;

pub(crate) async fn run_with_timeout<T, E: Into<anyhow::Error>>(
    operation: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    match tokio::time::timeout(TIMEOUT, operation).await {
        Ok(result) => result.map_err(Into::into),
        Err(_) => Err(anyhow!("timed out after {} s", TIMEOUT.as_secs())),
    }
}

/// Connects to whichever of `addresses` responds first.
pub(crate) async fn connect_tcp(addresses: &[IpAddr], port: u16) -> Result<Connection> {
    ensure!(!addresses.is_empty(), "the host has no IP address");
    let attempts = addresses.iter().map(|&address| Box::pin(TcpStream::connect((address, port))));
    let (stream, _) = run_with_timeout(select_ok(attempts)).await?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

/// An unconnected socket in the address family of `peer`.
pub(crate) async fn bind_udp(peer: IpAddr) -> io::Result<UdpSocket> {
    UdpSocket::bind(if peer.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).await
}

/// Sends no packet.
pub(crate) async fn connect_udp(address: IpAddr, port: u16) -> io::Result<UdpSocket> {
    let socket = bind_udp(address).await?;
    socket.connect((address, port)).await?;
    Ok(socket)
}

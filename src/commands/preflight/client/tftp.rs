//! A read-only TFTP client (RFC 1350), with the block size option (RFC 2348).

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use std::{fmt, io};

use anyhow::{Result, bail, ensure};
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::time::timeout;

use super::socket::{bind_udp, connect_udp, run_with_timeout};
use crate::base::format::sanitize_text;

pub(crate) const TFTP_PORT: u16 = 69;

const OPCODE_READ: u8 = 1;
const OPCODE_DATA: u8 = 3;
const OPCODE_ACK: u8 = 4;
const OPCODE_ERROR: u8 = 5;
const OPCODE_OPTION_ACK: u8 = 6;

const DEFAULT_BLOCK_BYTES: usize = 512;
/// Fits an MTU of 1500 with IPv6, so that no block is fragmented.
const REQUESTED_BLOCK_BYTES: usize = 1428;
/// Several times the largest boot loader.
const MAX_FILE_BYTES: usize = 30 << 20;
const RETRANSMIT_INTERVAL: Duration = Duration::from_secs(1);

/// An error packet: the server is running, but does not send this file.
#[derive(Debug)]
pub(crate) struct TftpServerError {
    code: u16,
    message: String,
}

impl fmt::Display for TftpServerError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "TFTP error {} ({})", self.code, self.message)
    }
}

pub(crate) async fn read_file(server: SocketAddr, path: &str) -> Result<Vec<u8>> {
    let socket = bind_udp(server.ip()).await?;
    let options = format!("{path}\0octet\0blksize\0{REQUESTED_BLOCK_BYTES}\0");
    let mut request = [&[0, OPCODE_READ], options.as_bytes()].concat();
    // The server responds from a port of its own for each transfer.
    let mut transfer_peer = None;
    let mut block_bytes = DEFAULT_BLOCK_BYTES;
    let mut next_block: u16 = 1;
    let mut content = Vec::new();
    loop {
        let exchange = exchange_packets(&socket, &request, server, transfer_peer, next_block);
        let (packet, peer) = run_with_timeout(exchange).await?;
        transfer_peer = Some(peer);
        match &packet[..] {
            [0, OPCODE_OPTION_ACK, options @ ..] if request[1] == OPCODE_READ => {
                block_bytes = parse_block_size(options).unwrap_or(DEFAULT_BLOCK_BYTES);
                request = vec![0, OPCODE_ACK, 0, 0];
            }
            [0, OPCODE_DATA, high, low, data @ ..] => {
                content.extend_from_slice(data);
                let limit = MAX_FILE_BYTES >> 20;
                ensure!(content.len() <= MAX_FILE_BYTES, "{path} is larger than {limit} MiB");
                request = vec![0, OPCODE_ACK, *high, *low];
                next_block = next_block.wrapping_add(1);
                if data.len() < block_bytes {
                    socket.send_to(&request, peer).await?;
                    return Ok(content);
                }
            }
            [0, OPCODE_ERROR, high, low, message @ ..] => bail!(TftpServerError {
                code: u16::from_be_bytes([*high, *low]),
                message: sanitize_text(&String::from_utf8_lossy(message)),
            }),
            _ => bail!("the response is not a TFTP packet"),
        }
    }
}

/// Sends `request` until a packet arrives that is not a duplicate of a previous one.
async fn exchange_packets(
    socket: &UdpSocket,
    request: &[u8],
    server: SocketAddr,
    transfer_peer: Option<SocketAddr>,
    next_block: u16,
) -> io::Result<(Vec<u8>, SocketAddr)> {
    let mut buffer = [0; REQUESTED_BLOCK_BYTES + 4];
    loop {
        socket.send_to(request, transfer_peer.unwrap_or(server)).await?;
        while let Ok(received) = timeout(RETRANSMIT_INTERVAL, socket.recv_from(&mut buffer)).await {
            let (length, peer) = received?;
            let is_duplicate = match buffer[..length] {
                [0, OPCODE_DATA, high, low, ..] => u16::from_be_bytes([high, low]) != next_block,
                [0, OPCODE_OPTION_ACK, ..] => transfer_peer.is_some(),
                _ => false,
            };
            if !is_duplicate && transfer_peer.is_none_or(|expected| expected == peer) {
                return Ok((buffer[..length].to_vec(), peer));
            }
        }
    }
}

fn parse_block_size(options: &[u8]) -> Option<usize> {
    let mut fields = str::from_utf8(options).ok()?.split('\0');
    fields.find(|name| name.eq_ignore_ascii_case("blksize"))?;
    fields.next()?.parse().ok().filter(|size| (8..=REQUESTED_BLOCK_BYTES).contains(size))
}

/// Completes only if the host reports that the TFTP port is closed. The unconnected socket of a
/// transfer receives no ICMP errors, and would wait for its timeout.
pub(crate) async fn wait_for_port_error(address: IpAddr) -> io::Result<io::Error> {
    let socket = connect_udp(address, TFTP_PORT).await?;
    // Servers ignore an error packet.
    socket.send(&[0, OPCODE_ERROR, 0, 0, 0]).await?;
    socket.ready(Interest::ERROR).await?;
    Ok(socket.take_error()?.unwrap_or_else(|| io::ErrorKind::ConnectionRefused.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Serves `content` once without option support, and sends every block twice.
    async fn serve_with_duplicates(listener: UdpSocket, content: &[u8]) {
        let mut buffer = [0; 1024];
        let (_, client) = listener.recv_from(&mut buffer).await.unwrap();
        let socket = connect_udp(client.ip(), client.port()).await.unwrap();
        for index in 0..=content.len() / DEFAULT_BLOCK_BYTES {
            let block = content.chunks(DEFAULT_BLOCK_BYTES).nth(index).unwrap_or_default();
            let number = u8::try_from(index + 1).unwrap();
            let packet = [&[0, OPCODE_DATA, 0, number], block].concat();
            socket.send(&packet).await.unwrap();
            socket.send(&packet).await.unwrap();
            socket.recv(&mut buffer).await.unwrap();
            assert_eq!(buffer[..4], [0, OPCODE_ACK, 0, number]);
        }
    }

    #[tokio::test]
    async fn reads_files_of_any_length_despite_duplicate_blocks() {
        for length in [0, 1, 511, 512, 513, 2048] {
            let content: Vec<u8> = (0..=250).cycle().take(length).collect();
            let listener = UdpSocket::bind("127.0.0.1:0").await.unwrap();
            let server = listener.local_addr().unwrap();
            let (result, ()) = tokio::join!(
                read_file(server, "loader"),
                serve_with_duplicates(listener, &content)
            );
            assert_eq!(result.unwrap(), content);
        }
    }
}

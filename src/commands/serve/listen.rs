//! The address that `serve` listens on.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use anyhow::{Context, Error, Result, anyhow, ensure};
use url::Host;

use crate::model::cluster::Cluster;

/// The port of `bootServer`, on its address if this host has that, else on all addresses.
pub(super) fn get_default_address(cluster: &Cluster, has_tls: bool) -> Result<SocketAddr> {
    let url = cluster.spec.boot_server.as_ref().context(
        "cluster.yaml has no bootServer, so no node will connect to this server; add one, such as \
         `bootServer: http://192.168.22.2:8080`, and build again, or pass --listen",
    )?;
    ensure!(
        has_tls == (url.scheme() == "https"),
        "bootServer is {url}, and --tls-cert and --tls-key are required for https and invalid for \
         http; behind a reverse proxy, pass --listen"
    );
    let port = url.port_or_known_default().unwrap_or_default();
    let url_address: Option<IpAddr> = match url.host() {
        Some(Host::Ipv4(address)) => Some(address.into()),
        Some(Host::Ipv6(address)) => Some(address.into()),
        Some(Host::Domain(_)) | None => None,
    };
    let is_ipv6 = match url_address {
        Some(address) if is_local_address(address) => return Ok((address, port).into()),
        Some(address) => {
            log::warn!(
                "bootServer's address {address} is not assigned to this host; nodes can connect \
                 only if port {port} is forwarded here"
            );
            address.is_ipv6()
        }
        None => cluster.spec.network.machine.iter().any(|subnet| subnet.addr().is_ipv6()),
    };
    let any_address: IpAddr =
        if is_ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
    Ok((any_address, port).into())
}

fn is_local_address(address: IpAddr) -> bool {
    UdpSocket::bind((address, 0)).is_ok()
}

pub(super) fn add_bind_help(error: Error) -> Error {
    let help = match error.downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(ErrorKind::AddrInUse) => {
            "a running `oc-upi serve` reloads its directory and needs no restart; otherwise stop \
             the process that uses the port, or set another port in bootServer or with --listen"
        }
        Some(ErrorKind::PermissionDenied) => {
            "a port below 1024 requires root; set another port in bootServer or with --listen"
        }
        _ => "specify an address of this host with --listen",
    };
    anyhow!("{error:#}\nhelp: {help}")
}

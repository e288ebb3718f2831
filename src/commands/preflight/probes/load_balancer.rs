//! The load balancer's four ports. Before power-on it has no backends, so an open port on which
//! nothing responds is correct.

use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::time::Duration;

use futures_util::future::join_all;
use reqwest::StatusCode;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::host_dns::CONSOLE_LABEL;
use crate::base::diagnostics::rules;
use crate::base::pki;
use crate::base::yaml::Field;
use crate::commands::preflight::client::socket::{Connection, connect_tcp, connect_udp};
use crate::commands::preflight::client::tls::{
    NotTlsError, UnverifiedHandshake, find_tls_error, perform_handshake,
};
use crate::commands::preflight::client::trust::{TrustStore, verify_host_name};
use crate::commands::preflight::client::tunnel::read_http_status;
use crate::commands::preflight::context::ProbeContext;
use crate::commands::preflight::report::{Check, ProbeReport};
use crate::model::ignition::config::list_certificate_authorities;
use crate::model::topology::load_balancer::{LOAD_BALANCER_PORTS, LoadBalancerPort};
use crate::model::topology::records::{FrontendAddresses, RecordPurpose};

rules! {
    CLOSED = "load-balancer-port": "The load balancer does not accept connections on port 6443, 22623, 80 or 443.";
    NOT_PASS_THROUGH = "load-balancer-mode": "The load balancer responds with HTTP on port 6443, 22623 or 443 instead of passing TCP through to the nodes.";
    WRONG_BACKEND = "load-balancer-backend": "The certificate behind the load balancer is not this cluster's: the load balancer terminates TLS, or a previous cluster is still running.";
}

/// A running backend responds at once, while a load balancer without one may keep the connection
/// open for a long time.
const BACKEND_TIMEOUT: Duration = Duration::from_millis(300);
const PASS_THROUGH_HELP: &str = "balance this port at layer 4 without terminating TLS, as \
                                 infra/haproxy.cfg does with `mode tcp`";

/// One port at one address of the load balancer.
struct Frontend<'a> {
    context: &'a ProbeContext<'a>,
    address: SocketAddr,
    port: &'a LoadBalancerPort,
    /// The name that clients connect to.
    host_name: &'a str,
    field: Field<'a>,
}

enum FrontendResponse {
    Tls(UnverifiedHandshake),
    /// With the status, if the other protocol is known to be HTTP.
    NotTls(Option<StatusCode>),
    None,
}

pub(crate) async fn probe_load_balancer(context: &ProbeContext<'_>) -> ProbeReport {
    let cluster = context.cluster;
    let mut report = ProbeReport::default();
    let vsphere = context.config.platform.as_vsphere();
    if vsphere.is_some_and(|vsphere| vsphere.has_managed_load_balancer()) {
        let reason = "the cluster runs its own on the virtual IP addresses";
        report.add_untested(Check::LoadBalancerPort, "the load balancer", reason);
    } else if cluster.spec.platform.is_on_premises()
        && FrontendAddresses::from_cluster(cluster).is_balanced
    {
        let probes = LOAD_BALANCER_PORTS.iter().map(|port| probe_port(context, port));
        report = join_all(probes).await.into_iter().collect();
    }
    report
}

async fn probe_port(context: &ProbeContext<'_>, port: &LoadBalancerPort) -> ProbeReport {
    let cluster = context.cluster;
    let label = match port.host {
        RecordPurpose::Api => "api",
        RecordPurpose::InternalApi => "api-int",
        _ => CONSOLE_LABEL,
    };
    let host_name = format!("{label}.{}", cluster.domain());
    let addresses = match FrontendAddresses::from_cluster(cluster).get_addresses(port.host) {
        [] => context.client.resolver.resolve_host(&host_name).await,
        configured => Ok(configured.to_vec()),
    };
    let addresses = match addresses {
        Ok(addresses) => addresses,
        Err(error) => {
            let mut report = ProbeReport::default();
            let subject = format!("port {} of the load balancer", port.number);
            report.add_untested(Check::LoadBalancerPort, subject, error);
            return report;
        }
    };
    let probes = addresses.into_iter().map(async |address| {
        let frontend = Frontend {
            context,
            address: SocketAddr::new(address, port.number),
            port,
            host_name: &host_name,
            field: cluster.get_field(FrontendAddresses::get_field_path(cluster, port.host)),
        };
        frontend.probe_address().await
    });
    join_all(probes).await.into_iter().collect()
}

impl Frontend<'_> {
    async fn probe_address(&self) -> ProbeReport {
        let mut report = ProbeReport::default();
        let address = self.address;
        match self.open_connection().await {
            Ok(connection) => {
                let subject = format!("the load balancer accepts connections at {address}");
                report.add_passed(Check::LoadBalancerPort, subject);
                if address.port() != 80 {
                    self.check_pass_through(connection, &mut report).await;
                }
            }
            Err(_)
                if self.is_machine_config_port()
                    && is_outside_subnets(self.context, address.ip()).await =>
            {
                let reason = "it is closed to this host, which is outside the machine network";
                report.add_untested(Check::LoadBalancerPort, address, reason);
            }
            Err(error) => {
                let message = format!("cannot connect to the load balancer at {address}: {error}");
                let help = "start it with infra/haproxy.cfg and open the port in the firewall; some \
                            appliances open a port only once a backend is up";
                report.diagnostics.add_error(&CLOSED, self.field.clone(), message, help);
            }
        }
        report
    }

    async fn open_connection(&self) -> anyhow::Result<Connection> {
        connect_tcp(&[self.address.ip()], self.address.port()).await
    }

    fn is_machine_config_port(&self) -> bool {
        self.port.host == RecordPurpose::InternalApi
    }

    /// Whatever responds on a TLS port must be this cluster.
    async fn check_pass_through(&self, connection: Connection, report: &mut ProbeReport) {
        let address = self.address;
        match self.detect_protocol(connection).await {
            FrontendResponse::Tls(handshake) => self.check_backend(handshake, report).await,
            FrontendResponse::NotTls(status) => {
                let protocol = status.map_or("a protocol other than TLS".to_owned(), |status| {
                    format!("plain HTTP ({status})")
                });
                let message = format!("the load balancer at {address} responds with {protocol}");
                report.diagnostics.add_error(
                    &NOT_PASS_THROUGH,
                    self.field.clone(),
                    message,
                    PASS_THROUGH_HELP,
                );
            }
            FrontendResponse::None if self.is_machine_config_port() => {
                let subject = format!("the backends behind {}", address.ip());
                report.add_untested(Check::LoadBalancerBackend, subject, "none responds yet");
            }
            FrontendResponse::None => {}
        }
    }

    /// Sends a ClientHello and, on a second connection, an HTTP request, as some HTTP servers
    /// ignore the first. TLS servers may respond to HTTP too, so the handshake decides.
    async fn detect_protocol(&self, connection: Connection) -> FrontendResponse {
        let mut handshake = pin!(perform_handshake(connection, self.host_name));
        let plain_request = async { self.request_status(self.open_connection().await.ok()?).await };
        let (early_result, status) = tokio::join!(
            timeout(BACKEND_TIMEOUT, &mut handshake),
            timeout(BACKEND_TIMEOUT, plain_request)
        );
        let status = status.ok().flatten();
        let result = match early_result {
            Ok(result) => result,
            Err(_) if status.is_some() => handshake.await,
            Err(_) => return FrontendResponse::None,
        };
        match result {
            Ok(handshake) => FrontendResponse::Tls(handshake),
            Err(error) if error.is::<NotTlsError>() => FrontendResponse::NotTls(status),
            Err(error) if status.is_some() && find_tls_error(&error).is_none() => {
                FrontendResponse::NotTls(status)
            }
            Err(_) => FrontendResponse::None,
        }
    }

    async fn request_status(&self, mut connection: Connection) -> Option<StatusCode> {
        let path = self.port.health_path.unwrap_or("/");
        let request =
            format!("GET {path} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n\r\n", self.host_name);
        connection.write_all(request.as_bytes()).await.ok()?;
        connection.flush().await.ok()?;
        read_http_status(&mut connection).await
    }

    async fn check_backend(&self, handshake: UnverifiedHandshake, report: &mut ProbeReport) {
        let (address, field) = (self.address, self.field.clone());
        let help =
            "pass TCP through to this cluster's nodes, and power off those of a previous cluster";
        let build = self.context.build.filter(|_| self.is_machine_config_port());
        if let Some(trust_store) =
            build.and_then(|build| read_pointer_cas(&build.identity.worker_ign))
        {
            match trust_store.verify_chain(&handshake.chain, self.host_name) {
                Ok(()) => {
                    let subject = format!("worker.ign trusts the certificate at {address}");
                    report.add_passed(Check::LoadBalancerBackend, subject);
                }
                Err(error) => {
                    let message =
                        format!("worker.ign rejects the certificate at {address}, which {error}");
                    report.diagnostics.add_error(&WRONG_BACKEND, field, message, help);
                }
            }
        } else if let Err(error) = verify_host_name(&handshake.chain.leaf, self.host_name) {
            let message =
                format!("the certificate at {address} {error}; expected {}", self.host_name);
            report.diagnostics.add_warning(&WRONG_BACKEND, field, message, help);
        } else if let Some(status) = self.find_gateway_error(handshake).await {
            let message = format!(
                "the load balancer at {address} appears to terminate TLS: it responds with HTTP {status}"
            );
            report.diagnostics.add_warning(&NOT_PASS_THROUGH, field, message, PASS_THROUGH_HELP);
        }
    }

    /// The status with which an HTTPS proxy reports that it has no backend. The ingress router is
    /// such a proxy itself, so its port has no health path and is skipped.
    async fn find_gateway_error(&self, handshake: UnverifiedHandshake) -> Option<StatusCode> {
        self.port.health_path?;
        let request = self.request_status(handshake.connection.ok()?);
        let status = timeout(BACKEND_TIMEOUT, request).await.ok()?;
        status.filter(|status| (502..=504).contains(&status.as_u16()))
    }
}

/// Whether this host's connections to `address` come from none of the nodes' subnets.
async fn is_outside_subnets(context: &ProbeContext<'_>, address: IpAddr) -> bool {
    let source = connect_udp(address, 9).await.and_then(|socket| socket.local_addr());
    !context.subnets.all.is_empty()
        && source.is_ok_and(|source| context.subnets.find_containing(source.ip()).is_none())
}

/// The CA with which a pointer config verifies the machine config server.
fn read_pointer_cas(pointer_config: &[u8]) -> Option<TrustStore> {
    let pointer_config: Value = serde_json::from_slice(pointer_config).ok()?;
    let pem = String::from_utf8(list_certificate_authorities(&pointer_config).next()?).ok()?;
    Some(TrustStore::from_certificates(pki::parse_certificates(&pem).ok()?))
}

//! DNS queries to the nodes' servers, and lookups through this host's resolver.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::{join_all, select_ok};
use hickory_resolver::TokioResolver;
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::net::{DnsError, NetError};
use hickory_resolver::proto::op::ResponseCode;
use hickory_resolver::proto::rr::{Name, RData, RecordType};
use ipnet::IpNet;
use tokio::sync::oneshot;
use tokio::time::timeout;

const QUERY_TIMEOUT: Duration = Duration::from_secs(2);
/// After this many timeouts a server is not queried again, as a large cluster has many records.
const MAX_TIMEOUT_COUNT: usize = 16;

/// NXDOMAIN and an empty response are not errors: they mean that there is no record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QueryError {
    NoResponse,
    ErrorResponse(ResponseCode),
}

pub(crate) type QueryResult<T> = Result<BTreeSet<T>, QueryError>;

impl fmt::Display for QueryError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoResponse => formatter.write_str("no response"),
            Self::ErrorResponse(code) => formatter.write_str(&format!("{code:?}").to_uppercase()),
        }
    }
}

pub(crate) struct Nameserver {
    pub address: IpAddr,
    resolver: TokioResolver,
    timeout_count: AtomicUsize,
}

impl Nameserver {
    fn new(address: IpAddr) -> Result<Self> {
        let config =
            ResolverConfig::from_name_servers(vec![NameServerConfig::udp_and_tcp(address)]);
        let mut builder =
            TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
        let options = builder.options_mut();
        options.use_hosts_file = ResolveHosts::Never;
        options.cache_size = 0;
        options.attempts = 0;
        Ok(Self { address, resolver: builder.build()?, timeout_count: AtomicUsize::new(0) })
    }

    async fn query_records(
        &self,
        name: Name,
        record_type: RecordType,
    ) -> Result<Vec<RData>, QueryError> {
        if self.timeout_count.load(Ordering::Relaxed) >= MAX_TIMEOUT_COUNT {
            return Err(QueryError::NoResponse);
        }
        match timeout(QUERY_TIMEOUT, self.resolver.lookup(name, record_type)).await {
            Ok(Ok(lookup)) => {
                Ok(lookup.answers().iter().map(|record| record.data.clone()).collect())
            }
            Ok(Err(NetError::Dns(DnsError::NoRecordsFound(_)))) => Ok(Vec::new()),
            Ok(Err(NetError::Dns(DnsError::ResponseCode(code)))) => {
                Err(QueryError::ErrorResponse(code))
            }
            Ok(Err(_)) | Err(_) => {
                self.timeout_count.fetch_add(1, Ordering::Relaxed);
                Err(QueryError::NoResponse)
            }
        }
    }

    /// Fails if the query for one of `record_types` fails and the others find no address.
    pub(crate) async fn query_addresses(
        &self,
        name: &str,
        record_types: &[RecordType],
    ) -> QueryResult<IpAddr> {
        // A name that is too long can have no record.
        let Some(name) = parse_absolute_name(name) else { return Ok(BTreeSet::new()) };
        let queries = record_types.iter().map(|&kind| self.query_records(name.clone(), kind));
        let responses = join_all(queries).await;
        let addresses: BTreeSet<_> =
            responses.iter().flatten().flatten().filter_map(RData::ip_addr).collect();
        match responses.into_iter().find_map(Result::err) {
            Some(error) if addresses.is_empty() => Err(error),
            _ => Ok(addresses),
        }
    }

    pub(crate) async fn query_ptr_names(&self, address: IpAddr) -> QueryResult<String> {
        let records = self.query_records(address.into(), RecordType::PTR).await?;
        let names = records.iter().filter_map(|record| match record {
            RData::PTR(target) => Some(format_name(&target.0)),
            _ => None,
        });
        Ok(names.collect())
    }

    /// Each target as `host:port`.
    pub(crate) async fn query_srv_targets(&self, name: &str) -> QueryResult<String> {
        let Some(name) = parse_absolute_name(name) else { return Ok(BTreeSet::new()) };
        let records = self.query_records(name, RecordType::SRV).await?;
        let targets = records.iter().filter_map(|record| match record {
            RData::SRV(srv) => Some(format!("{}:{}", format_name(&srv.target), srv.port)),
            _ => None,
        });
        Ok(targets.collect())
    }
}

/// Resolves host names as the nodes do.
pub(crate) struct NodeResolver {
    pub nameservers: Vec<Nameserver>,
    /// The address record types of the nodes' IP families.
    pub record_types: Vec<RecordType>,
}

impl NodeResolver {
    pub(crate) fn new(nameservers: &[IpAddr], machine_subnets: &[IpNet]) -> Result<Self> {
        Ok(Self {
            nameservers: nameservers.iter().copied().map(Nameserver::new).collect::<Result<_>>()?,
            record_types: list_record_types(machine_subnets.iter().map(IpNet::addr)),
        })
    }

    /// Uses this host's resolver only if the nodes' servers are unknown.
    pub(crate) async fn resolve_host(&self, host: &str) -> Result<Vec<IpAddr>> {
        if let Ok(address) = host.parse() {
            return Ok(vec![address]);
        }
        if self.nameservers.is_empty() {
            return resolve_with_system(host).await.with_context(|| {
                format!("network.dns is not set, and this host cannot resolve {host}")
            });
        }
        let queries = self.nameservers.iter().map(|nameserver| {
            Box::pin(async move {
                match nameserver.query_addresses(host, &self.record_types).await {
                    Ok(addresses) if !addresses.is_empty() => Ok(addresses),
                    Ok(_) => bail!("network.dns has no address for {host}"),
                    Err(error) => bail!("network.dns cannot resolve {host}: {error}"),
                }
            })
        });
        let (addresses, _) = select_ok(queries).await?;
        Ok(addresses.into_iter().collect())
    }
}

/// Resolves `host` as other programs on this host do, including /etc/hosts.
pub(crate) async fn resolve_with_system(host: &str) -> Option<Vec<IpAddr>> {
    let (sender, receiver) = oneshot::channel();
    let host = host.to_owned();
    // `getaddrinfo` can't be cancelled, and a runtime would wait for its own blocking thread.
    std::thread::spawn(move || sender.send((host, 0).to_socket_addrs()));
    let sockets = timeout(QUERY_TIMEOUT, receiver).await.ok()?.ok()?.ok()?;
    let addresses: BTreeSet<_> = sockets.map(|socket| socket.ip()).collect();
    Some(addresses.into_iter().collect())
}

/// The record types for the IP families of `addresses`, or A if there are none.
pub(crate) fn list_record_types(addresses: impl IntoIterator<Item = IpAddr>) -> Vec<RecordType> {
    let record_types: BTreeSet<_> = addresses
        .into_iter()
        .map(|address| if address.is_ipv4() { RecordType::A } else { RecordType::AAAA })
        .collect();
    if record_types.is_empty() { vec![RecordType::A] } else { record_types.into_iter().collect() }
}

fn parse_absolute_name(name: &str) -> Option<Name> {
    Name::from_ascii(format!("{name}.")).ok()
}

fn format_name(name: &Name) -> String {
    name.to_lowercase().to_ascii().trim_end_matches('.').to_owned()
}

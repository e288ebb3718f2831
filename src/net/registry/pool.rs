//! One client for each registry, created on first use.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::client::RegistryClient;
use super::credentials::{CredentialStore, get_containers_config_directory};
use super::ping::TransportPolicy;
use crate::base::environment::Environment;
use crate::base::text_file;
use crate::net::http::{
    DEFAULT_MAX_CONNECTIONS, HttpClient, HttpSettings, ProxySettings, TlsHosts,
};

/// The settings for connecting and authenticating to registries.
#[derive(Clone)]
pub(crate) struct RegistryAccess {
    pub http: HttpSettings,
    pub credentials: CredentialStore,
    /// Use plain HTTP with a registry that does not support TLS.
    pub plain_http: bool,
    /// The most concurrent blob transfers with each registry, and the most other requests.
    pub max_connections: usize,
    /// The user's podman configuration, which may contain `certs.d`.
    containers_directory: Option<PathBuf>,
    /// Shared by clones, so that a handshake with the source of a copy also counts for its destination.
    tls_hosts: TlsHosts,
}

impl RegistryAccess {
    pub(crate) fn new(http: HttpSettings, credentials: CredentialStore) -> Self {
        Self {
            http,
            credentials,
            plain_http: false,
            max_connections: DEFAULT_MAX_CONNECTIONS,
            containers_directory: None,
            tls_hosts: TlsHosts::default(),
        }
    }

    /// This machine's proxies, CA directories and credentials. `auth_file` replaces the last.
    pub(crate) fn discover(environment: &Environment, auth_file: Option<&Path>) -> Result<Self> {
        let proxies = ProxySettings::from_environment(environment);
        let http = HttpSettings { proxies, ..HttpSettings::default() };
        let credentials = CredentialStore::from_environment(environment, auth_file)?;
        Ok(Self {
            containers_directory: get_containers_config_directory(environment),
            ..Self::new(http, credentials)
        })
    }

    /// The CAs that podman and docker trust for `host`.
    fn read_host_cas(&self, host: &str) -> Result<Vec<String>> {
        let system_directories = ["/etc/containers", "/etc/docker"].map(PathBuf::from);
        self.containers_directory
            .clone()
            .into_iter()
            .chain(system_directories)
            .filter_map(|directory| directory.join("certs.d").join(host).read_dir().ok())
            .flat_map(|entries| entries.flatten().map(|entry| entry.path()))
            .filter(|path| path.extension().is_some_and(|extension| extension == "crt"))
            .map(|path| text_file::read_text_file(&path))
            .collect()
    }
}

/// Clones share their connections and tokens.
#[derive(Clone)]
pub(crate) struct RegistryPool {
    access: Arc<RegistryAccess>,
    always_requests_push: bool,
    clients: Arc<Mutex<HashMap<String, RegistryClient>>>,
}

impl RegistryPool {
    pub(crate) fn new(access: RegistryAccess) -> Self {
        Self { access: Arc::new(access), always_requests_push: false, clients: Arc::default() }
    }

    /// These clients request push access even to read. Without it, Quay responds with HTTP 401
    /// instead of 404 for a repository that does not exist yet.
    pub(crate) fn for_pushing(access: RegistryAccess) -> Self {
        Self { always_requests_push: true, ..Self::new(access) }
    }

    pub(crate) fn get(&self, host: &str) -> Result<RegistryClient> {
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(host) {
            return Ok(client.clone());
        }
        let client = self.create_client(host)?;
        clients.insert(host.to_owned(), client.clone());
        Ok(client)
    }

    fn create_client(&self, host: &str) -> Result<RegistryClient> {
        let access = &self.access;
        let mut settings = access.http.clone();
        if !settings.ignores_local_cas {
            settings.cas.extend(access.read_host_cas(host)?);
        }
        let tls_hosts = access.tls_hosts.clone();
        let (transfer_http, http) = HttpClient::create_pair(&settings, access.max_connections)?;
        let [transfer_http, http] =
            [transfer_http, http].map(|client| client.with_downgrade_protection(tls_hosts.clone()));
        let transport = TransportPolicy { allows_plain_http: access.plain_http, tls_hosts };
        let credentials = access.credentials.clone();
        Ok(RegistryClient::new(
            host,
            http,
            transfer_http,
            transport,
            credentials,
            self.always_requests_push,
        ))
    }
}

//! The CAs, credentials and retry policy for registries and download sites.

use std::path::PathBuf;
use std::sync::Once;

use anyhow::{Context, Result};

use super::cluster_mirror;
use crate::base::diagnostics::Report;
use crate::base::environment::Environment;
use crate::base::text_file::read_text_file;
use crate::model::cluster::Cluster;
use crate::net::http::RetryPolicy;
use crate::net::registry::{CredentialStore, RegistryAccess};

#[derive(Clone, Default)]
pub(crate) struct ConnectionOptions {
    /// Replaces the cluster's credentials and the user's default auth files.
    pub authfile: Option<PathBuf>,
    /// PEM files of CAs to trust in addition to the system's and the cluster's.
    pub ca: Vec<PathBuf>,
    /// Whether a registry without TLS may be used.
    pub plain_http: bool,
    pub retry_policy: RetryPolicy,
    /// Locates the cache and the default auth files.
    pub environment: Environment,
}

impl ConnectionOptions {
    /// Combines these options with the CAs and credentials that `cluster` pulls with.
    pub(crate) fn build_registry_access(
        &self,
        cluster: Option<&Cluster>,
    ) -> Result<RegistryAccess> {
        let mut access = RegistryAccess::discover(&self.environment, self.authfile.as_deref())?;
        access.plain_http = self.plain_http;
        access.http.retry_policy = self.retry_policy;
        access.http.cas = self.ca.iter().map(|path| read_text_file(path)).collect::<Result<_>>()?;
        if let Some(cluster) = cluster {
            let mut report = Report::default();
            access.http.cas.extend(read_cluster_cas(cluster, &mut report));
            if self.authfile.is_none() {
                prepend_cluster_credentials(cluster, &mut access.credentials, &mut report)?;
            }
            warn_about_unreadable_inputs(&report);
        }
        Ok(access)
    }
}

fn read_cluster_cas(cluster: &Cluster, report: &mut Report) -> Vec<String> {
    let spec = &cluster.spec;
    let inputs = [
        ("mirror.ca", spec.mirror.as_ref().and_then(|mirror| mirror.ca.as_ref())),
        ("trustBundle", spec.trust_bundle.as_ref()),
        ("proxy.ca", spec.proxy.as_ref().and_then(|proxy| proxy.ca.as_ref())),
    ];
    inputs.into_iter().filter_map(|(path, input)| cluster.read_text(input?, path, report)).collect()
}

fn prepend_cluster_credentials(
    cluster: &Cluster,
    credentials: &mut CredentialStore,
    report: &mut Report,
) -> Result<()> {
    if let Some(source) = &cluster.spec.pull_secret
        && let Some(pull_secret) = cluster.read_secret(source, "pullSecret", report)
    {
        credentials.prepend_auth_file(&pull_secret).context("reading `pullSecret`")?;
    }
    if let Some(source) = cluster.spec.mirror.as_ref().and_then(|mirror| mirror.auth.as_ref())
        && let Some(auth) = cluster.read_secret(source, "mirror.auth", report)
        && let Some(mirror) = cluster_mirror::find_release_repository(cluster)
    {
        credentials.prepend_credentials(&mirror.host, &auth).context("reading `mirror.auth`")?;
    }
    Ok(())
}

/// These are not errors: outside an air gap, the mirror's CA and credentials may not exist yet.
fn warn_about_unreadable_inputs(report: &Report) {
    // `mirror` builds one access for its source and one for its destination.
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        for finding in &report.findings {
            log::warn!("{}; continuing without it", finding.message);
        }
    });
}

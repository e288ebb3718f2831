//! Prevents a downgrade from HTTPS to HTTP.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};
use url::Url;

/// The servers that have completed a TLS handshake, or may have. Clones share the set.
#[derive(Clone, Default)]
pub(crate) struct TlsHosts(Arc<Mutex<HashSet<String>>>);

impl TlsHosts {
    /// Records the server of `url`, if that is an HTTPS URL.
    pub(super) fn record_server(&self, url: &Url) {
        if url.scheme() == "https" {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(format_server_key(url));
        }
    }

    pub(crate) fn contains(&self, url: &Url) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).contains(&format_server_key(url))
    }

    pub(super) fn ensure_no_downgrade(&self, url: &Url) -> Result<()> {
        ensure!(
            url.scheme() == "https" || !self.contains(url),
            "{} supports TLS, so the plain HTTP request for {} was not sent; configure the \
             registry, or the proxy in front of it, to return https:// URLs",
            format_server_key(url),
            url.path()
        );
        Ok(())
    }
}

/// Ports 80 and 443 of a host count as one server, and any other port as a separate one.
fn format_server_key(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    match url.port() {
        None | Some(80 | 443) => host.to_owned(),
        Some(port) => format!("{host}:{port}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rejects_http_only_to_recorded_servers() {
        let hosts = TlsHosts::default();
        for url in ["https://a.test/v2/", "https://b.test:5000/v2/", "http://c.test/v2/"] {
            hosts.record_server(&url.parse().unwrap());
        }
        for (url, is_allowed) in [
            ("https://a.test/x", true),
            ("http://A.test/x", false),
            ("http://a.test:443/x", false),
            ("http://a.test:5000/x", true),
            ("http://b.test:5000/x", false),
            ("http://c.test/x", true),
        ] {
            assert_eq!(
                hosts.ensure_no_downgrade(&url.parse().unwrap()).is_ok(),
                is_allowed,
                "{url}"
            );
        }
    }
}

//! Reads the current context of a kubeconfig, and adds CAs to it.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use url::Url;

use crate::base::atomic_file::write_atomically;
use crate::base::environment::Environment;
use crate::base::pki::parse_certificates;
use crate::base::secret::Secret;
use crate::base::text_file::{read_file_bytes, read_text_file};
use crate::base::yaml::{self, as_list, as_text};
use crate::net::http::{ClientIdentity, ProxySettings};
use crate::net::kubernetes::ApiEndpoint;

const CA_KEY: &str = "certificate-authority";

pub(crate) struct Kubeconfig {
    path: PathBuf,
    document: Value,
}

impl Kubeconfig {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let document = yaml::from_bytes(&path.display().to_string(), &read_file_bytes(path)?)?;
        Ok(Self { path: path.to_owned(), document })
    }

    /// As `oc` does, it uses the proxy in `environment` unless the cluster has a `proxy-url`.
    pub(crate) fn resolve_endpoint(&self, environment: &Environment) -> Result<ApiEndpoint> {
        let cluster = &self.document["clusters"][self.find_current_index("cluster")?]["cluster"];
        let user = &self.document["users"][self.find_current_index("user")?]["user"];
        ensure!(
            cluster["insecure-skip-tls-verify"] != true,
            "`insecure-skip-tls-verify` is not supported; set `{CA_KEY}` instead"
        );
        ensure!(
            as_text(&cluster["tls-server-name"]).is_empty(),
            "`tls-server-name` is not supported; put that name in `server` instead"
        );
        let server = Url::parse(as_text(&cluster["server"])).ok();
        let server = (server.filter(|url| url.scheme() == "https"))
            .context("the cluster's `server` is not an https:// URL")?;
        let certificate_pem = self.read_pem(user, "client-certificate")?;
        let identity = (certificate_pem.zip(self.read_pem(user, "client-key")?)).map(
            |(certificate_pem, key)| ClientIdentity { certificate_pem, key_pem: Secret::new(key) },
        );
        let token = user["token"].as_str().map(Secret::new);
        ensure!(
            identity.is_some() || token.is_some(),
            "the user has neither a client certificate with its key nor a `token`; credential \
             plugins are not supported"
        );
        let proxies = match cluster["proxy-url"].as_str() {
            Some(url) => ProxySettings::from_url(Some(url.to_owned())),
            None => ProxySettings::from_environment(environment),
        };
        Ok(ApiEndpoint {
            server,
            ca_pem: self.read_pem(cluster, CA_KEY)?,
            identity,
            token,
            proxies,
        })
    }

    /// Adds the certificates of `bundle` that the current cluster lacks, and saves the file.
    /// Returns whether there were any.
    pub(crate) fn add_authorities(mut self, bundle: &str) -> Result<bool> {
        let index = self.find_current_index("cluster")?;
        // A cluster without CAs trusts the system's, which a first entry would replace.
        let Some(trusted_pem) =
            self.read_pem(&self.document["clusters"][index]["cluster"], CA_KEY)?
        else {
            return Ok(false);
        };
        let trusted = parse_certificates(&trusted_pem)?;
        let added = parse_certificates(bundle)?;
        let missing = added.iter().filter(|certificate| !trusted.contains(certificate));
        let missing_pem: String = missing.map(|certificate| certificate.to_pem()).collect();
        if missing_pem.is_empty() {
            return Ok(false);
        }
        if let Some(cluster) = self.document["clusters"][index]["cluster"].as_object_mut() {
            cluster.shift_remove(CA_KEY);
            let data = BASE64_STANDARD.encode(missing_pem + &trusted_pem);
            cluster.insert(format!("{CA_KEY}-data"), data.into());
        }
        self.write_file().with_context(|| format!("writing {}", self.path.display()))?;
        Ok(true)
    }

    /// Keeps the file's mode, its owner under `sudo`, and any symlink to it.
    fn write_file(&self) -> Result<()> {
        let path = self.path.canonicalize()?;
        let metadata = fs::metadata(&path)?;
        write_atomically(
            &path,
            yaml::to_string(&self.document).as_bytes(),
            metadata.permissions(),
        )?;
        if rustix::process::geteuid().is_root() {
            chown(&path, Some(metadata.uid()), Some(metadata.gid()))?;
        }
        Ok(())
    }

    /// The index of the `cluster` or `user` that the current context refers to.
    fn find_current_index(&self, kind: &str) -> Result<usize> {
        let context_index =
            self.find_index("context", as_text(&self.document["current-context"]))?;
        self.find_index(kind, as_text(&self.document["contexts"][context_index]["context"][kind]))
    }

    fn find_index(&self, kind: &str, name: &str) -> Result<usize> {
        if name.is_empty() {
            bail!("no current {kind} is set; select one with `oc config use-context`");
        }
        let entries = as_list(&self.document[format!("{kind}s")]);
        let index = entries.iter().position(|entry| entry["name"] == name);
        index.with_context(|| format!("`{kind}s` has no entry named {name:?}"))
    }

    /// The text that `KEY-data` embeds, or else that of the file that `KEY` specifies.
    fn read_pem(&self, entry: &Value, key: &str) -> Result<Option<String>> {
        if let Some(data) = entry[format!("{key}-data")].as_str() {
            let bytes = BASE64_STANDARD.decode(data.split_whitespace().collect::<String>()).ok();
            let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
            return text.map(Some).with_context(|| format!("`{key}-data` is not PEM in base64"));
        }
        let path = entry[key].as_str().map(|path| self.path.with_file_name("").join(path));
        path.map(|path| read_text_file(&path)).transpose()
    }
}

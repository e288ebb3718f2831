//! The certificate of `mirror serve`. It is reused, since a cluster trusts the CA that it was built with.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;
use time::OffsetDateTime;

use crate::base::atomic_file::write_atomically;
use crate::base::file_set::FileMode;
use crate::base::pki::{self, CertificateAuthority, LeafSpec, RsaKey, SubjectName, TEN_YEARS};
use crate::base::text_file;
use crate::net::http::server::ServerTls;

const CA_FILE: &str = "ca.crt";
const CERTIFICATE_FILE: &str = "tls.crt";
const KEY_FILE: &str = "tls.key";

/// A directory with `ca.crt`, `tls.crt` and `tls.key`.
pub(crate) struct CertificateDirectory<'a> {
    pub path: &'a Path,
    /// The start of a generated certificate's validity.
    pub now: OffsetDateTime,
}

impl CertificateDirectory<'_> {
    pub(crate) fn get_ca_path(&self) -> PathBuf {
        self.path.join(CA_FILE)
    }

    /// Loads the certificate, which must be valid for `names`. Generates one if there is none.
    pub(crate) fn load_or_generate_tls(&self, names: &[String]) -> Result<ServerTls> {
        let certificate_path = self.path.join(CERTIFICATE_FILE);
        let key_path = self.path.join(KEY_FILE);
        if certificate_path.exists() {
            // The directory may be read-only, as a mounted secret is.
            let _ = self.add_key_to_gitignore();
        } else {
            for path in [&key_path, &self.get_ca_path()] {
                ensure!(
                    !path.exists(),
                    "{} exists, but {CERTIFICATE_FILE} doesn't; add it, or pass another --certs",
                    path.display()
                );
            }
            self.generate_certificates(names)
                .with_context(|| format!("generating certificates in {}", self.path.display()))?;
        }
        verify_certificate_names(&certificate_path, names)?;
        ServerTls::from_files(&certificate_path, &key_path)
    }

    /// The CA's key is discarded, because nodes will trust the CA for every host.
    fn generate_certificates(&self, names: &[String]) -> Result<()> {
        let loopback_names = ["localhost", "127.0.0.1", "::1"].map(str::to_owned);
        let names: IndexSet<_> = names.iter().cloned().chain(loopback_names).collect();
        let names = Vec::from_iter(names);
        let authority = CertificateAuthority::from_key(
            RsaKey::generate()?,
            SubjectName::from_common_name("oc-upi mirror CA"),
            self.now,
            TEN_YEARS,
        )?;
        let leaf = authority.issue_certificate(
            &RsaKey::generate()?,
            &LeafSpec::for_server("oc-upi mirror", &names),
        )?;
        fs::create_dir_all(self.path)?;
        self.add_key_to_gitignore()?;
        for (name, mode, pem) in [
            (KEY_FILE, FileMode::Private, leaf.key),
            (CA_FILE, FileMode::Public, authority.pair.certificate),
            (CERTIFICATE_FILE, FileMode::Public, leaf.certificate),
        ] {
            let permissions = Permissions::from_mode(mode.permission_bits());
            write_atomically(&self.path.join(name), pem.as_bytes(), permissions)?;
        }
        Ok(())
    }

    /// Appends to the directory's .gitignore, unless that has a line for the key.
    fn add_key_to_gitignore(&self) -> io::Result<()> {
        let path = self.path.join(".gitignore");
        let existing = fs::read(&path).unwrap_or_default();
        let existing = String::from_utf8_lossy(&existing);
        if existing.lines().any(|line| line.trim().trim_start_matches(['!', '/']) == KEY_FILE) {
            return Ok(());
        }
        let separator = if existing.is_empty() || existing.ends_with('\n') { "" } else { "\n" };
        let mut file = File::options().create(true).append(true).open(path)?;
        writeln!(file, "{separator}/{KEY_FILE}")
    }
}

fn verify_certificate_names(path: &Path, names: &[String]) -> Result<()> {
    let leaf = pki::parse_certificates(&text_file::read_text_file(path)?)?.into_iter().next();
    let leaf = leaf.with_context(|| format!("{} contains no certificate", path.display()))?;
    let der = CertificateDer::from(leaf.der);
    let certificate = ParsedCertificate::try_from(&der)?;
    for name in names {
        let server_name = ServerName::try_from(name.as_str())?;
        ensure!(
            rustls::client::verify_server_name(&certificate, &server_name).is_ok(),
            "{} is valid for {}, but not for {name}; pass another --certs directory to generate a \
             new certificate, and configure clusters with its CA",
            path.display(),
            leaf.names.join(", ")
        );
    }
    Ok(())
}

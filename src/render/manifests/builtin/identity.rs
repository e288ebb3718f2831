//! Generates a new cluster's IDs, password and keys. Rendering itself is deterministic.

use std::collections::BTreeMap;
use std::thread;

use anyhow::{Context, Result};
use time::OffsetDateTime;

use super::legacy;
use super::operators::has_configurable_pki;
use crate::base::pki::{
    CertificateAuthority, CertifiedKey, KeyEncoding, LeafSpec, RsaKey, RsaKeySize, SubjectName,
    TEN_YEARS, generate_random_bytes,
};
use crate::base::secret::Secret;
use crate::model::install_config::ResolvedConfig;
use crate::model::installer_state::{ClusterIdentity, MACHINE_CONFIG_SERVER, ROOT_CA};

/// Go's default, which the installer uses.
const BCRYPT_COST: u32 = 10;

/// With its suffix, an infra ID then fits the clouds' shortest name length limits.
const MAX_INFRA_PREFIX_LENGTH: usize = 21;

/// Has no vowels, so that a suffix spells no word.
const INFRA_SUFFIX_ALPHABET: &str = "bcdfghjklmnpqrstvwxz2456789";

/// Has no characters that look alike.
const PASSWORD_ALPHABET: &str = "abcdefghijkmnopqrstuvwxyzABCDEFGHIJKLMNPQRSTUVWXYZ23456789";

/// The certificates are valid for ten years from `now`.
pub(crate) fn generate_identity(
    config: &ResolvedConfig,
    now: OffsetDateTime,
) -> Result<ClusterIdentity> {
    // The keys and the hash take nearly all of a render's time, so they are computed in parallel.
    thread::scope(|scope| {
        let keys_thread = scope.spawn(|| generate_certified_keys(config, now));
        let password = generate_password()?;
        let hash =
            bcrypt::hash_with_salt(password.expose(), BCRYPT_COST, generate_random_bytes()?)?;
        let infra_suffix = generate_random_string(INFRA_SUFFIX_ALPHABET, 5)?;
        let cluster_id = uuid::Builder::from_random_bytes(generate_random_bytes()?).into_uuid();
        Ok(ClusterIdentity {
            cluster_id: cluster_id.to_string(),
            infra_id: format!("{}-{infra_suffix}", format_infra_prefix(config)),
            kubeadmin_password: password,
            kubeadmin_password_hash: hash.format_for_version(bcrypt::Version::TwoA),
            certified_keys: keys_thread.join().ok().context("generating the cluster's keys")??,
        })
    })
}

/// The root CA signs only the certificates of the machine-config server and the bootstrap journal.
fn generate_certified_keys(
    config: &ResolvedConfig,
    now: OffsetDateTime,
) -> Result<BTreeMap<String, CertifiedKey>> {
    let release = &config.release;
    let encoding = if release.has_pkcs8_keys() { KeyEncoding::Pkcs8 } else { KeyEncoding::Pkcs1 };
    let root_size =
        if has_configurable_pki(config) { RsaKeySize::Bits4096 } else { RsaKeySize::Bits2048 };
    let [root_key, server_key] =
        RsaKey::generate_keys([root_size, RsaKeySize::Bits2048], encoding)?;
    let root_subject = SubjectName::with_unit("root-ca", "openshift");
    let root = CertificateAuthority::from_key(root_key, root_subject, now, TEN_YEARS)?;

    let internal_api = format!("api-int.{}", config.cluster_domain());
    let mut names = vec![internal_api.clone()];
    names.extend(
        config.platform.as_vsphere().into_iter().flat_map(|vsphere| vsphere.api_vips.clone()),
    );
    let mut common_name = "system:machine-config-server";
    let mut pairs = BTreeMap::new();
    if release.has_early_manifests() {
        common_name = &internal_api;
        pairs = legacy::generate_etcd_keys(now)?;
    }
    let server = LeafSpec { addresses_as_names: true, ..LeafSpec::for_server(common_name, &names) };
    pairs.insert(MACHINE_CONFIG_SERVER.to_owned(), root.issue_certificate(&server_key, &server)?);
    pairs.insert(ROOT_CA.to_owned(), root.pair);
    Ok(pairs)
}

fn generate_password() -> Result<Secret> {
    let groups = (0..4).map(|_| generate_random_string(PASSWORD_ALPHABET, 5));
    Ok(Secret::new(groups.collect::<Result<Vec<_>>>()?.join("-")))
}

fn generate_random_string(alphabet: &str, length: usize) -> Result<String> {
    let mut text = String::new();
    while text.len() < length {
        // Rejection sampling keeps all characters equally likely.
        let [byte] = generate_random_bytes()?;
        text.extend(alphabet.chars().nth(usize::from(byte) % alphabet.len().next_power_of_two()));
    }
    Ok(text)
}

/// The cluster name with one hyphen for each run of other characters than letters and digits.
fn format_infra_prefix(config: &ResolvedConfig) -> String {
    if config.release.has_early_manifests() {
        return legacy::format_infra_prefix(&config.cluster_name, MAX_INFRA_PREFIX_LENGTH);
    }
    let words = config.cluster_name.split(|character: char| !character.is_ascii_alphanumeric());
    let mut prefix = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    prefix.truncate(MAX_INFRA_PREFIX_LENGTH);
    prefix.trim_end_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use time::macros::datetime;

    use super::*;
    use crate::base::pki::{Certificate, parse_certificates};
    use crate::model::install_config::parse_test_config;

    const NOW: OffsetDateTime = datetime!(2026-01-02 03:04:05 UTC);

    fn generate_test_identity(release: &str) -> ClusterIdentity {
        let yaml = "{metadata: {name: a-long-name-for-a-cl--uster}, baseDomain: test,
                     platform: {vsphere: {apiVIPs: [192.168.40.5]}}}";
        generate_identity(&parse_test_config(yaml, release).resolve().unwrap(), NOW).unwrap()
    }

    fn parse_certificate(identity: &ClusterIdentity, asset: &str) -> Certificate {
        parse_certificates(&identity.certified_keys[asset].certificate).unwrap().remove(0)
    }

    #[test]
    fn identities_are_consistent_and_distinct() {
        let [first, second] = ["4.22", "5.0"].map(generate_test_identity);
        let server = parse_certificate(&first, MACHINE_CONFIG_SERVER);
        assert!(server.is_signed_by(&parse_certificate(&first, ROOT_CA)));
        assert!(!server.is_signed_by(&parse_certificate(&second, ROOT_CA)));
        assert_eq!(server.names[1..], ["192.168.40.5", "192.168.40.5"]);
        assert_eq!((server.not_before, server.not_after), (NOW, NOW + TEN_YEARS));

        let hash = &first.kubeadmin_password_hash;
        assert!(bcrypt::verify(first.kubeadmin_password.expose(), hash).unwrap());
        assert!(!bcrypt::verify(second.kubeadmin_password.expose(), hash).unwrap());
        assert_ne!(first.cluster_id, second.cluster_id);
        assert_eq!(first.infra_id.rsplit_once('-').unwrap().0, "a-long-name-for-a-cl");

        assert!(first.certified_keys[ROOT_CA].key.starts_with("-----BEGIN RSA PRIVATE KEY"));
        assert!(second.certified_keys[ROOT_CA].key.starts_with("-----BEGIN PRIVATE KEY"));
    }
}

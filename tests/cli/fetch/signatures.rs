//! Signatures of checksum files.

use super::Workstation;
use super::signer::{SignatureFormat, Signer};
use super::site::{DownloadSite, INSTALLER_ARCHIVE, RELEASE_DIRECTORY};
use crate::servers::{Digest, build_layer};

#[test]
fn each_signature_format_authenticates_only_its_checksums() {
    use SignatureFormat::{Armored, ClearSigned, Detached, DetachedArmored, Inline};
    for format in [Inline, Armored, ClearSigned, Detached, DetachedArmored] {
        let site = DownloadSite::start();
        site.sign_checksums(RELEASE_DIRECTORY, format);
        site.run_fetch(&Workstation::new(), "--boot-images none")
            .assert_success()
            .assert_output_lacks("warning");

        let (workstation, forged) =
            (Workstation::new(), build_layer(&[("openshift-install", b"planted")]));
        let original = site.take_file(&format!("{RELEASE_DIRECTORY}/{INSTALLER_ARCHIVE}"));
        let list = String::from_utf8(site.take_file(&format!("{RELEASE_DIRECTORY}/sha256sum.txt")))
            .unwrap();
        let list = list.replace(
            &Digest::from_content(&original).to_hex(),
            &Digest::from_content(&forged).to_hex(),
        );
        site.put_file(&format!("{RELEASE_DIRECTORY}/sha256sum.txt"), list);
        site.put_file(&format!("{RELEASE_DIRECTORY}/{INSTALLER_ARCHIVE}"), forged);
        let is_detached = matches!(format, Detached | DetachedArmored);
        let expected_detail = if is_detached { "sha256sum.txt.gpg" } else { "SHA-256" };
        site.run_fetch(&workstation, "--allow-unsigned")
            .assert_failure()
            .assert_output_contains(expected_detail);
        assert_eq!(workstation.find_cached_file("openshift-install"), None, "{format:?}");
    }
}

#[test]
fn untrusted_or_missing_signature_needs_allow_unsigned_each_time() {
    let (site, workstation) = (DownloadSite::start(), Workstation::new());
    let (path, untrusted_signer) =
        (format!("{RELEASE_DIRECTORY}/sha256sum.txt"), Signer::generate());
    let list = String::from_utf8(site.take_file(&path)).unwrap();
    site.put_file(&path, list.clone());
    site.put_file(
        &format!("{path}.gpg"),
        untrusted_signer.sign_text(SignatureFormat::Inline, &list),
    );
    site.run_fetch(&workstation, "")
        .assert_failure()
        .assert_output_contains(&untrusted_signer.fingerprint())
        .assert_output_contains("--trust-key");
    site.put_file(&format!("{path}.gpg"), "<html>Not here</html>");
    site.run_fetch(&workstation, "").assert_failure().assert_output_contains("sha256sum.txt.gpg");
    site.take_file(&format!("{path}.gpg"));
    site.run_fetch(&workstation, "").assert_failure().assert_output_contains("--allow-unsigned");
    assert_eq!(workstation.find_cached_file("openshift-install"), None);

    site.run_fetch(&workstation, "--allow-unsigned")
        .assert_success()
        .assert_output_contains("warning");
    site.run_fetch(&workstation, "").assert_failure().assert_output_contains("--allow-unsigned");
    assert!(workstation.proxy.take_requests().is_empty());
}

#[test]
fn rejects_the_signed_checksums_of_another_version() {
    let (site, workstation) = (DownloadSite::start(), Workstation::new());
    site.publish_release("/x86_64/clients/ocp/4.20.5", "4.20.0");
    site.run_fetch(&workstation, "--release 4.20.5 --fips")
        .assert_failure()
        .assert_output_contains("4.20.5/sha256sum.txt");
}

#[test]
fn rejects_a_trust_key_that_is_not_openpgp() {
    let result = DownloadSite::start().run_fetch(&Workstation::new(), "--trust-key id_ed25519.pub");
    result.assert_failure().assert_output_contains("id_ed25519.pub");
}

use std::fs;
use std::path::Path;
use std::process::Command;

use pgp::composed::{
    ArmorOptions, KeyType, MessageBuilder, SecretKeyParamsBuilder, SignedSecretKey,
};
use pgp::types::{CompressionAlgorithm, Password};
use rand::SeedableRng;
use rand::rngs::StdRng;
use tempfile::TempDir;

use super::*;

const STATEMENT: &str = r#"{"critical": {"image": {"docker-manifest-digest": "sha256:0"}}}"#;

fn generate_key(seed: u64) -> SignedSecretKey {
    let mut parameters = SecretKeyParamsBuilder::default();
    parameters.key_type(KeyType::Ed25519Legacy).can_sign(true).primary_user_id("test".into());
    parameters.build().unwrap().generate(&mut StdRng::seed_from_u64(seed)).unwrap()
}

fn export_public_key(key: &SignedSecretKey) -> String {
    key.to_public_key().to_armored_string(ArmorOptions::default()).unwrap()
}

fn sign_statement(key: &SignedSecretKey) -> Vec<u8> {
    let mut message = MessageBuilder::from_bytes("", STATEMENT);
    message.compression(CompressionAlgorithm::ZIP);
    message.sign(&key.primary_key, Password::empty(), HashAlgorithm::Sha256);
    message.to_vec(&mut StdRng::seed_from_u64(0)).unwrap()
}

fn read_signed_data(keyring: &Keyring, signature: &[u8]) -> Result<Option<Vec<u8>>> {
    Ok(keyring.verify_message(&SignedMessage::from_inline(signature)?)?.map(<[u8]>::to_vec))
}

/// Flips bits of `signature` one at a time. Any result that still verifies must have the same data.
fn assert_mutations_are_rejected(keyring: &Keyring, signature: &[u8]) {
    const STEP: usize = 5;
    let expected = read_signed_data(keyring, signature).unwrap().unwrap();
    let mut rejected_count = 0;
    for index in (0..signature.len()).step_by(STEP) {
        let mut mutated = signature.to_owned();
        mutated[index] ^= 1 << (index % 8);
        match read_signed_data(keyring, &mutated) {
            Ok(Some(data)) => assert_eq!(data, expected),
            Ok(None) | Err(_) => rejected_count += 1,
        }
    }
    assert!(rejected_count > signature.len() / STEP * 3 / 4, "only {rejected_count} rejected");
    assert!(read_signed_data(keyring, &signature[..signature.len() / 2]).is_err());
}

#[test]
fn parses_keys_in_any_encoding_and_with_surrounding_text() {
    let secret_key = generate_key(1);
    let key = export_public_key(&secret_key);
    let other_key = export_public_key(&generate_key(2));
    let encodings: [Vec<u8>; 5] = [
        format!("\u{feff}{}", key.replace('\n', "\r\n")).into(),
        format!("Our keys:\n\n{other_key}\nand\n{key}\nThe end").into(),
        key.replace('\n', "\n    ").into(),
        Keyring::parse(key.as_bytes()).unwrap().to_bytes().unwrap(),
        format!("\u{feff}{key}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    let signature = sign_statement(&secret_key);
    for bytes in encodings {
        let data = read_signed_data(&Keyring::parse(&bytes).unwrap(), &signature).unwrap();
        assert_eq!(data.as_deref(), Some(STATEMENT.as_bytes()));
    }
}

#[test]
fn rejects_mutated_signatures() {
    let key = generate_key(1);
    let keyring = Keyring::parse(export_public_key(&key).as_bytes()).unwrap();
    assert_mutations_are_rejected(&keyring, &sign_statement(&key));
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_verifies_a_real_red_hat_signature() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/reference/signature");
    let keyring = Keyring::parse(&fs::read(directory.join("redhat-release-key.asc")).unwrap())
        .unwrap()
        .filter_by_fingerprint("567E347AD0044ADE55BA8A5F199E2F91FD431D51")
        .unwrap();
    let signature = fs::read(directory.join("4.15.0-signature-1")).unwrap();
    let statement = read_signed_data(&keyring, &signature).unwrap().unwrap();
    assert!(String::from_utf8(statement).unwrap().contains("ocp-release:4.15.0"));
    assert_mutations_are_rejected(&keyring, &signature);
}

struct GpgHome(TempDir);

impl GpgHome {
    /// Runs gpg with its clock set to that day of January 2020, and returns its output.
    fn run_gpg(&self, day: u8, arguments: &str) -> Vec<u8> {
        let mut command = Command::new("gpg");
        command.env("GNUPGHOME", self.0.path()).current_dir(&self.0);
        command.args(["--batch", "--yes", "--passphrase", "", "--pinentry-mode", "loopback"]);
        command.arg(format!("--faked-system-time=202001{day:02}T120000!"));
        let output = command.args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn export_keyring(&self, day: u8) -> Keyring {
        Keyring::parse(&self.run_gpg(day, "--armor --export")).unwrap()
    }

    fn sign_text(&self, day: u8, options: &str) -> Vec<u8> {
        self.run_gpg(day, &format!("--output - {options} text"))
    }
}

impl Drop for GpgHome {
    fn drop(&mut self) {
        let _ = Command::new("gpgconf")
            .env("GNUPGHOME", self.0.path())
            .args(["--kill", "all"])
            .output();
    }
}

#[test]
#[ignore = "needs gpg"]
fn applies_expiry_and_revocation_of_gpg_keys() {
    let home = GpgHome(TempDir::new().unwrap());
    let directory = home.0.path();
    fs::write(directory.join("text"), "checksums\n").unwrap();
    home.run_gpg(1, "--quick-generate-key test rsa2048 sign 5d");
    let short_lived = home.export_keyring(1);
    let fingerprint = format_fingerprint(&short_lived.0[0]);
    let before_expiry = home.sign_text(2, "--clearsign");
    let with_sha1 = home.sign_text(2, "--digest-algo SHA1 --sign");
    let expired_signature = home.sign_text(2, "--default-sig-expire 1d --sign");
    home.run_gpg(3, &format!("--quick-set-expire {fingerprint} never"));
    let after_expiry = home.sign_text(10, "--armor --sign");
    home.run_gpg(11, &format!("--quick-add-key {fingerprint} ed25519 sign never"));
    let by_subkey = home.sign_text(12, "--sign");
    let renewed = home.export_keyring(12);
    let revocation =
        fs::read_to_string(directory.join(format!("openpgp-revocs.d/{fingerprint}.rev")));
    fs::write(directory.join("revocation"), revocation.unwrap().replace(":-----", "-----"))
        .unwrap();
    home.run_gpg(13, "--import revocation");
    let revoked = home.export_keyring(13);

    // `Some(false)` means an unknown issuer, and `None` a rejection.
    for (case, keyring, signature, expected) in [
        ("before the key expired", &short_lived, &before_expiry, Some(true)),
        ("after the key expired", &short_lived, &after_expiry, None),
        ("unknown subkey", &short_lived, &by_subkey, Some(false)),
        ("renewed key", &renewed, &after_expiry, Some(true)),
        ("subkey", &renewed, &by_subkey, Some(true)),
        ("SHA-1", &renewed, &with_sha1, None),
        ("expired signature", &renewed, &expired_signature, None),
        ("revoked key", &revoked, &before_expiry, None),
        ("subkey of a revoked key", &revoked, &by_subkey, None),
    ] {
        let actual = read_signed_data(keyring, signature).ok().map(|data| data.is_some());
        assert_eq!(actual, expected, "{case}");
    }
}

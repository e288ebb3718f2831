//! Credentials, tokens, redirects and proxies.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::{MirrorLab, count_requests};
use crate::sandbox::CommandResult;
use crate::servers::{CREDENTIALS, Fault, Reply, Request, Server};

pub(crate) fn encode_basic(credentials: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(credentials))
}

pub(crate) fn build_challenge(value: &str) -> Fault {
    Fault::Answer(Reply::from_status(401).with_header("WWW-Authenticate", value))
}

fn require_credentials(request: &Request) -> Option<Fault> {
    let is_valid = request.headers.get("authorization") == Some(&encode_basic(CREDENTIALS));
    (!is_valid).then(|| build_challenge("Basic realm=\"test\""))
}

pub(crate) fn build_auth_file(host: &str, credentials: &str) -> String {
    json!({"auths": {host: {"auth": BASE64_STANDARD.encode(credentials)}}}).to_string()
}

#[test]
fn finds_credentials_in_podman_and_docker_files_and_helpers() {
    let lab = MirrorLab::new();
    lab.mirror.inject_faults(require_credentials);
    let host = &lab.mirror.address;
    lab.run_copy("").assert_failure().assert_output_contains("--authfile");

    let utf16 = format!("\u{feff}{}", build_auth_file(host, CREDENTIALS));
    let utf16: Vec<_> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    lab.sandbox.write_file("home/.docker/config.json", utf16);
    lab.run_copy("").assert_success();
    lab.assert_complete();

    let wrong = build_auth_file(host, "someone:planted-wrong-password");
    lab.sandbox.write_file("home/.config/containers/auth.json", wrong);
    lab.mirror.take_requests();
    lab.run_copy("").assert_failure().assert_output_lacks("planted");
    assert_eq!(count_requests(&lab.mirror, "HEAD", ""), 1, "a wrong password is tried once");
    lab.run_copy("--authfile home/.docker/config.json").assert_success();

    let (user, password) = CREDENTIALS.split_once(':').unwrap();
    let helper_output = json!({"Username": user, "Secret": password});
    lab.sandbox.write_file(
        "bin/docker-credential-test",
        format!("#!/bin/sh\nread -r host\necho '{helper_output}'"),
    );
    let helper = lab.sandbox.get_path("bin/docker-credential-test");
    fs::set_permissions(helper, Permissions::from_mode(0o755)).unwrap();
    lab.sandbox.write_file("helpers.json", json!({"credHelpers": {host: "test"}}).to_string());
    lab.run_copy("--authfile helpers.json").assert_success();
}

/// Makes the mirror require tokens, each valid for its scopes and for `max_uses` requests.
fn require_tokens(lab: &MirrorLab, max_uses: usize) -> Server {
    let tokens = Arc::new(Mutex::new(BTreeMap::<String, (String, usize)>::new()));
    let issued = tokens.clone();
    let issuer = Server::start(move |request| {
        let form = String::from_utf8_lossy(&request.body);
        if require_credentials(request).is_some()
            && !form.contains("refresh_token=planted-identity")
        {
            return Reply::from_status(401);
        }
        let mut issued = issued.lock().unwrap();
        let token = format!("token-{}", issued.len());
        let parameters = format!("{}&{form}", request.path);
        let scopes = url::form_urlencoded::parse(parameters.as_bytes())
            .map(|(_, value)| value.into_owned() + " ");
        issued.insert(format!("Bearer {token}"), (scopes.collect(), max_uses));
        Reply::from_body(json!({"access_token": token}).to_string())
    });
    let challenge =
        build_challenge(&format!("Bearer realm=\"{}/token\",service=\"test\"", issuer.url()));
    lab.mirror.inject_faults(move |request| {
        let path = request.path.split("/blobs/").next()?.split("/manifests/").next()?;
        // As on Quay, where reading a repository that doesn't exist yet needs push access.
        let mut needed = vec![format!("repository:{}:pull,push", &path[4..])];
        needed
            .extend(request.get_query_value("from").map(|from| format!("repository:{from}:pull")));
        match request.headers.get("authorization").and_then(|token| {
            let mut tokens = tokens.lock().unwrap();
            let (scopes, remaining_uses) = tokens.get_mut(token)?;
            *remaining_uses = remaining_uses.checked_sub(1)?;
            Some(needed.iter().all(|scope| scopes.contains(scope)))
        }) {
            Some(true) => None,
            _ => Some(challenge.clone()),
        }
    });
    issuer
}

#[test]
fn shares_one_token_for_each_scope_and_mounts_with_it() {
    let lab = MirrorLab::new();
    let issuer = require_tokens(&lab, usize::MAX);
    lab.sandbox.write_file("auth.json", build_auth_file(&lab.mirror.address, CREDENTIALS));
    lab.run_copy("--authfile auth.json").assert_success();
    lab.assert_complete();
    assert_eq!(issuer.take_requests().len(), 3, "two repositories, and the mount");
    let requests = lab.mirror.take_requests();
    assert!(!requests.iter().any(|request| request.matches_route("PUT", "release-images/blobs/")
        && request.body.len() > 99_000));
}

#[test]
fn renews_expired_tokens() {
    let lab = MirrorLab::new();
    let issuer = require_tokens(&lab, 5);
    let auth_file = json!({"auths": {&lab.mirror.address: {"identitytoken": "planted-identity"}}});
    lab.sandbox.write_file("auth.json", auth_file.to_string());
    lab.run_copy("--authfile auth.json --retries 3 --jobs 1").assert_success();
    lab.assert_complete();
    assert!(count_requests(&issuer, "POST", "/token") > 3);
}

#[test]
fn credentials_do_not_follow_redirects_to_another_host() {
    let lab = MirrorLab::new();
    let blobs = lab.source.images().blobs.clone();
    let storage = Server::start(move |request| match request.path.strip_prefix("/second/") {
        None => Reply::from_status(302).with_header("Location", format!("/second{}", request.path)),
        Some(digest) => Reply::from_body(
            blobs.iter().find(|(key, _)| key.1.to_string() == digest).unwrap().1.clone(),
        ),
    });
    let url = storage.url();
    lab.source.inject_faults(move |request| {
        require_credentials(request).or_else(|| {
            let location = format!("{url}/{}", request.path.split_once("/blobs/")?.1);
            Some(Fault::Answer(Reply::from_status(307).with_header("Location", location)))
        })
    });
    lab.sandbox.write_file("auth.json", build_auth_file(&lab.source.address, CREDENTIALS));
    lab.run_copy("--authfile auth.json").assert_success();
    lab.assert_complete();
    let requests = storage.take_requests();
    assert!(
        requests.len() > 10
            && requests.iter().all(|request| !request.headers.contains_key("authorization"))
    );
}

#[test]
fn uses_the_proxy_and_only_tls_for_a_public_registry() {
    let lab = MirrorLab::new();
    let copy = format!("copy --from 4.20.2 {} --plain-http", lab.format_destination());
    CommandResult::from_command(&mut lab.build_command(&copy))
        .assert_failure()
        .assert_output_contains("quay.io/openshift-release-dev/ocp-release:4.20.2-x86_64");
    let requests = lab.proxy.take_requests();
    assert!(
        !requests.is_empty()
            && requests.iter().all(|request| request.matches_route("CONNECT", "quay.io:443"))
    );
}

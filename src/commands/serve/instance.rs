//! Detects a `serve` of the same install directory in another process, such as a systemd unit.

use std::path::Path;

use anyhow::Result;

use crate::base::environment::Environment;
use crate::commands::build::load_build_context;
use crate::model::boot_paths::{format_boot_url, get_instance_path};
use crate::net::http::server::{Method, StatusCode};
use crate::net::http::{HttpClient, HttpSettings, RetryPolicy};
use crate::store::install_state::InstallState;

const TIMEOUT_SECONDS: u32 = 10;

/// Whether the server at `bootServer` has the install state of `root`.
pub(crate) async fn is_boot_server_running(root: &Path, environment: &Environment) -> Result<bool> {
    let context = load_build_context(root)?;
    let key = InstallState::for_build(root, &context, environment).load_url_key()?;
    let path = get_instance_path(&key.derive_instance_token());
    let Some(url) = format_boot_url(&context.cluster, &path) else { return Ok(false) };
    let client = HttpClient::new(&HttpSettings {
        cas: Vec::from_iter(context.resolved.additional_trust_bundle.clone()),
        retry_policy: RetryPolicy { retries: 0, stall_timeout: TIMEOUT_SECONDS },
        ..HttpSettings::default()
    })?;
    let response = client.send_request(client.build_request(Method::HEAD, url)).await;
    Ok(response.is_ok_and(|response| response.status() == StatusCode::OK))
}

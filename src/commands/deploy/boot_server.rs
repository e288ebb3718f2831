//! Makes sure that `serve` runs, and has every file that the nodes will request.

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Method;
use tokio::task::spawn_blocking;

use super::Deployment;
use super::machines::MachineSet;
use crate::commands::fetch::{ConnectionOptions, fetch_boot_artifacts};
use crate::commands::power::BootSource;
use crate::commands::serve::{
    BackgroundServer, ServeOptions, is_boot_server_running, start_boot_server,
};
use crate::model::boot_paths::{BootImageKind, format_boot_url};
use crate::model::cluster::Role;
use crate::model::release::stream::{BootArtifact, ReleaseStreams, StreamMetadata};
use crate::net::http::{HttpClient, HttpSettings, RequestError};
use crate::store::install_state::RunningClusterInputs;

const SECRETS_PATH: &str = "/api/v1/namespaces/openshift-machine-api/secrets";
/// The first follows upgrades. Older clusters have only the second, from the installer.
const USER_DATA_SECRETS: [&str; 2] = ["worker-user-data-managed", "worker-user-data"];
const BOOT_IMAGES_PATH: &str =
    "/api/v1/namespaces/openshift-machine-config-operator/configmaps/coreos-bootimages";

/// Starts a server in this process, unless one already serves the directory or no node needs one.
pub(super) async fn ensure_boot_server(
    deployment: &Deployment<'_>,
) -> Result<Option<BackgroundServer>> {
    let Deployment { cluster, options, plan, .. } = *deployment;
    let is_needed = !plan.nodes_to_install.is_empty()
        || plan.nodes.iter().any(|node| cluster.deploy_state.read_boot_record(node).is_some());
    if !is_needed {
        return Ok(None);
    }
    if is_boot_server_running(&cluster.root, &cluster.environment).await? {
        ensure!(
            options.base_iso.is_none()
                && options.image_directory.is_none()
                && options.allowed_clients.is_empty(),
            "--base, --images and --allow apply only to a server that `deploy` starts, but `oc-upi \
             serve` already serves {}; pass them to that command, or stop it",
            cluster.root.display()
        );
        return Ok(None);
    }
    let server = start_boot_server(ServeOptions {
        base_iso: options.base_iso.clone(),
        image_directory: options.image_directory.clone(),
        allowed_clients: options.allowed_clients.clone(),
        ..ServeOptions::new(cluster.root.clone(), cluster.environment.clone())
    });
    server.map(Some).context("starting the boot server")
}

/// Selects the running cluster's inputs for new workers, and downloads any missing boot image.
pub(super) async fn prepare_boot_files(
    deployment: &Deployment<'_>,
    machines: &MachineSet<'_>,
) -> Result<()> {
    let Deployment { cluster, plan, .. } = *deployment;
    let context = &cluster.context;
    let mut stream = context.stream.clone();
    if plan.is_bootstrap_complete
        && plan.nodes_to_install.iter().any(|node| node.role == Role::Worker)
    {
        let inputs = read_running_cluster_inputs(deployment).await?;
        cluster.install_state.set_running_cluster_inputs(&inputs)?;
        stream = inputs.stream.or(stream);
    }

    let architecture = context.cluster.spec.architecture;
    let mut files = Vec::new();
    let sources = machines.list_boot_sources();
    if sources.iter().any(|source| matches!(source, BootSource::Network)) {
        for kind in BootImageKind::list_required(context) {
            let artifact =
                stream.as_ref().and_then(|stream| kind.find_in_stream(stream, architecture));
            let url = format_boot_url(&context.cluster, kind.get_stable_url_path());
            files.extend(url.map(|url| (url, artifact)));
        }
    }
    for source in sources {
        if let BootSource::Iso(url) = source {
            let key = ["metal", "iso", "disk"];
            let artifact =
                stream.as_ref().and_then(|stream| stream.find_artifact(architecture, key));
            files.push((url.clone(), artifact));
        }
    }
    let cas = Vec::from_iter(context.resolved.additional_trust_bundle.clone());
    let http = HttpClient::new(&HttpSettings { cas, ..HttpSettings::default() })?;
    for (url, artifact) in files {
        ensure_file_served(deployment, &http, &url, artifact).await?;
    }
    Ok(())
}

/// `artifact` is the boot image that the file at `url` is made from.
async fn ensure_file_served(
    deployment: &Deployment<'_>,
    http: &HttpClient,
    url: &str,
    artifact: Option<BootArtifact>,
) -> Result<()> {
    let send_request = |method| http.send_request_once(http.build_request(method, url));
    if send_request(Method::HEAD).await?.status().is_success() {
        return Ok(());
    }
    if let Some(artifact) = artifact {
        download_boot_image(deployment, artifact).await?;
    }
    let response = send_request(Method::HEAD).await?;
    if response.status().is_success() {
        return Ok(());
    }
    bail!(
        "the boot server lacks a file that a node needs: {}\nhelp: the log of `oc-upi serve` has the \
         reason; it must use the same cache as this command, or --base or --images",
        RequestError::from_response(response).await
    )
}

async fn download_boot_image(deployment: &Deployment<'_>, artifact: BootArtifact) -> Result<()> {
    let environment = deployment.cluster.environment.clone();
    let connection = ConnectionOptions { environment, ..ConnectionOptions::default() };
    let site = deployment.options.boot_image_site.clone();
    let help = if deployment.plan.is_bootstrap_complete && !deployment.options.keeps_boot_images {
        "the cluster names a boot image that is not cached (--keep-boot-images uses the build's)"
    } else {
        "a boot image is not cached"
    };
    let download = move || fetch_boot_artifacts(&[artifact], &connection, site.as_deref());
    spawn_blocking(download).await?.context(help)
}

async fn read_running_cluster_inputs(deployment: &Deployment<'_>) -> Result<RunningClusterInputs> {
    let worker_ign = match read_worker_config(deployment).await? {
        Some(config) => config,
        None => {
            log::warn!("the cluster has no Secret {}; using worker.ign", USER_DATA_SECRETS[0]);
            deployment.cluster.context.identity.worker_ign.clone()
        }
    };
    let stream =
        if deployment.options.keeps_boot_images { None } else { read_stream(deployment).await? };
    let worker_ign =
        String::from_utf8(worker_ign).context("decoding the workers' Ignition config")?;
    Ok(RunningClusterInputs { worker_ign, stream })
}

async fn read_worker_config(deployment: &Deployment<'_>) -> Result<Option<Vec<u8>>> {
    for name in USER_DATA_SECRETS {
        let secret = deployment.client.get_object(&format!("{SECRETS_PATH}/{name}")).await?;
        if let Some(data) = secret.as_ref().and_then(|secret| secret["data"]["userData"].as_str()) {
            let config = BASE64_STANDARD.decode(data).ok();
            return config
                .map(Some)
                .with_context(|| format!("userData of Secret {name} is not base64"));
        }
    }
    Ok(None)
}

async fn read_stream(deployment: &Deployment<'_>) -> Result<Option<StreamMetadata>> {
    let resolved = &deployment.cluster.context.resolved;
    let Some(config_map) = deployment.client.get_object(BOOT_IMAGES_PATH).await? else {
        log::warn!("the cluster has no ConfigMap coreos-bootimages; using the build's boot images");
        return Ok(None);
    };
    let streams = ReleaseStreams::from_config_map(&config_map["data"], &resolved.release)
        .context("reading the cluster's ConfigMap coreos-bootimages")?;
    Ok(Some(streams.select_stream(resolved.os_image_stream.as_deref())?.clone()))
}

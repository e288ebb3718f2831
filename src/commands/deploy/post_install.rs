//! Applies `post-install/` to the installed cluster.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::time::{Instant, sleep};

use super::{DeployEvent, DeployStep, Deployment};
use crate::base::diagnostics::Report;
use crate::base::paths::POST_INSTALL;
use crate::base::secret::register_secrets_in_tree;
use crate::base::text_file::read_file_bytes;
use crate::base::yaml::{self, SourceFile, as_list, as_text};
use crate::model::cluster_status::{Blocker, BlockerSubject};
use crate::model::kubernetes::object::{KubernetesObject, ObjectOrigin};
use crate::model::kubernetes::parse::parse_objects;
use crate::net::kubernetes::{KubernetesClient, is_invalid_request};
use crate::store::install_dir::compute_fingerprint;

const RETRY_INTERVAL: Duration = Duration::from_secs(2);
const GENERATED_KEYS: [&str; 3] = ["apiVersion", "kind", "resources"];

/// Retries each object until its namespace, its definition and any webhook exist, which operators
/// may still be creating. Returns the objects that are left at the deadline.
pub(super) async fn apply_post_install(deployment: &Deployment<'_>) -> Result<Vec<Blocker>> {
    let Deployment { cluster, client, .. } = *deployment;
    let directory = cluster.root.join(POST_INSTALL);
    let objects = read_objects(&directory)?;
    let texts = objects.iter().map(|object| object.value().to_string());
    let fingerprint = compute_fingerprint(texts.collect::<String>());
    // Applying the same objects again would revert what the administrator has changed since.
    if objects.is_empty() || cluster.deploy_state.is_post_install_applied(&fingerprint) {
        return Ok(Vec::new());
    }
    deployment.report_step(DeployStep::PostInstall);
    let mut remaining: Vec<_> = objects.iter().collect();
    loop {
        let mut failures = Vec::new();
        for object in remaining {
            match apply_object(client, object).await {
                Ok(()) => (deployment.report_event)(DeployEvent::ObjectApplied {
                    object: object.id().to_string(),
                }),
                Err(error) => failures.push((object, error)),
            }
        }
        if let Some((object, error)) = failures.iter().find(|(_, error)| is_invalid_request(error))
        {
            bail!(
                "the cluster is installed, but it rejects {} in {}: {error:#}\nhelp: correct its \
                 source, then run `oc-upi build` and `oc-upi deploy` again",
                object.id(),
                directory.display()
            );
        }
        if failures.is_empty() {
            return cluster.deploy_state.record_post_install(&fingerprint).map(|()| Vec::new());
        }
        if Instant::now() >= deployment.deadline {
            return Ok(failures
                .iter()
                .map(|(object, error)| describe_failure(object, error))
                .collect());
        }
        remaining = failures.into_iter().map(|(object, _)| object).collect();
        sleep(RETRY_INTERVAL).await;
    }
}

/// The objects that the directory's kustomization lists.
fn read_objects(directory: &Path) -> Result<Vec<KubernetesObject>> {
    let path = directory.join("kustomization.yaml");
    if !path.exists() {
        return Ok(Vec::new());
    }
    let kustomization = yaml::from_bytes(&path.display().to_string(), &read_file_bytes(&path)?)?;
    let mut keys = kustomization.as_object().into_iter().flat_map(serde_json::Map::keys);
    if let Some(key) = keys.find(|key| !GENERATED_KEYS.contains(&key.as_str())) {
        bail!(
            "the cluster is installed, but {} has `{key}`, and `deploy` reads only `resources`; run \
             `oc apply -k {}`",
            path.display(),
            directory.display()
        );
    }
    let mut report = Report::default();
    let mut objects = Vec::new();
    for name in as_list(&kustomization["resources"]) {
        let source = SourceFile::from_path(&directory.join(as_text(name)))?;
        objects.extend(parse_objects(&source, &ObjectOrigin::UserFile, &mut report));
    }
    report.fail_on_errors()?;
    // The API server quotes invalid values in its errors.
    objects.iter().for_each(|object| register_secrets_in_tree(object.value()));
    Ok(objects)
}

async fn apply_object(client: &KubernetesClient, object: &KubernetesObject) -> Result<()> {
    let path = client.find_object_path(object.value()).await?.with_context(|| {
        format!("the API server has no kind {} in {}", object.kind(), object.api_version())
    })?;
    // Creating a Node would make the client CSR of its machine look forged.
    ensure!(
        !object.is_kind("", "Node") || client.get_object(&path).await?.is_some(),
        "no kubelet has registered this Node"
    );
    client.apply_object(&path, object.value()).await
}

fn describe_failure(object: &KubernetesObject, error: &anyhow::Error) -> Blocker {
    Blocker {
        subject: BlockerSubject::Object { name: object.id().to_string() },
        problem: format!("{error:#}"),
        help: "if an operator provides its kind or namespace, run `oc get subscriptions,csv -A`"
            .to_owned(),
    }
}

//! [`ResolvedConfig`]: the validated and defaulted install-config, deserialized once into types.
//!
//! Rules read the tree, which has source locations; renderers read these types. The installer
//! treats `""`, `[]` and `0` as unset, so they become `None` or an empty collection here.
//!
//! To add a field, add it to the key table in `fields/` and to the struct for its mapping.

mod aws;
mod decode;
mod features;
mod gcp;
mod machine_pool;
mod networking;
mod platform;
mod recorded;
#[cfg(test)]
mod tests;
mod vsphere;

use anyhow::Result;
pub(crate) use aws::*;
use decode::{deserialize_field, deserialize_value};
pub(crate) use features::*;
pub(crate) use gcp::*;
pub(crate) use machine_pool::*;
pub(crate) use networking::*;
pub(crate) use platform::*;
pub(crate) use recorded::RecordedConfig;
use serde::{Deserialize, Serialize};
pub(crate) use vsphere::*;

use super::InstallConfig;
use crate::base::secret::Secret;
use crate::model::release::{Architecture, Release};

#[derive(Clone)]
pub(crate) struct ResolvedConfig {
    pub release: Release,
    pub cluster_name: String,
    /// Without a trailing dot.
    pub base_domain: String,
    pub platform: Platform,
    pub control_plane: MachinePool,
    /// Always has a pool named `worker`.
    pub compute: Vec<MachinePool>,
    /// `None` unless the pool has replicas.
    pub arbiter: Option<MachinePool>,
    pub networking: Networking,
    pub proxy: Option<Proxy>,
    pub publish: PublishingStrategy,
    pub pull_secret: Secret,
    pub ssh_key: Option<String>,
    /// PEM.
    pub additional_trust_bundle: Option<String>,
    pub additional_trust_bundle_policy: TrustBundlePolicy,
    pub image_digest_sources: Vec<MirrorRule>,
    pub image_content_sources: Vec<MirrorRule>,
    pub credentials_mode: Option<CredentialsMode>,
    pub fips: bool,
    pub cpu_partitioning_mode: Option<String>,
    pub capabilities: Option<CapabilitySelection>,
    pub features: FeatureSelection,
    /// Such as `rhel-10`. `None` leaves the choice to the installer.
    pub os_image_stream: Option<String>,
    pub bootstrap_in_place: Option<BootstrapInPlace>,
    /// The whole config, for the files that embed it.
    pub recorded: RecordedConfig,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) enum PublishingStrategy {
    #[default]
    External,
    Internal,
    Mixed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) enum TrustBundlePolicy {
    #[default]
    #[serde(rename = "Proxyonly")]
    ProxyOnly,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(crate) enum CredentialsMode {
    Mint,
    Passthrough,
    Manual,
}

/// An entry of `imageDigestSources` or `imageContentSources`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct MirrorRule {
    pub source: String,
    pub mirrors: Vec<String>,
    pub source_policy: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CapabilitySelection {
    pub baseline_capability_set: Option<String>,
    pub additional_enabled_capabilities: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct BootstrapInPlace {
    pub installation_disk: String,
}

impl InstallConfig {
    /// Deserializes the effective config. It fails only on values that validation rejects.
    pub(crate) fn resolve(&self) -> Result<ResolvedConfig> {
        let release = &self.release;
        let canonical = recorded::canonicalize_config(&self.effective.value, release);
        let tree = &canonical;
        let arbiter: Option<MachinePool> = deserialize_field(tree, "arbiter")?;
        let base_domain: String = deserialize_field(tree, "baseDomain")?;
        let features = deserialize_value(tree, "install-config")?;
        Ok(ResolvedConfig {
            release: release.clone(),
            cluster_name: self.cluster_name().to_owned(),
            base_domain: base_domain.trim_end_matches('.').to_owned(),
            platform: Platform::from_config(self.platform_name(), tree, release)?,
            control_plane: deserialize_field(tree, "controlPlane")?,
            compute: deserialize_field(tree, "compute")?,
            arbiter: arbiter.filter(|pool| pool.replicas > 0),
            networking: Networking::from_config(tree, self.has_default_machine_network())?,
            proxy: deserialize_field(tree, "proxy")?,
            publish: deserialize_field(tree, "publish")?,
            pull_secret: Secret::new(deserialize_field::<String>(tree, "pullSecret")?),
            ssh_key: deserialize_field(tree, "sshKey")?,
            additional_trust_bundle: deserialize_field(tree, "additionalTrustBundle")?,
            additional_trust_bundle_policy: deserialize_field(tree, "additionalTrustBundlePolicy")?,
            image_digest_sources: deserialize_field(tree, "imageDigestSources")?,
            image_content_sources: deserialize_field(tree, "imageContentSources")?,
            credentials_mode: deserialize_field(tree, "credentialsMode")?,
            fips: deserialize_field(tree, "fips")?,
            cpu_partitioning_mode: deserialize_field(tree, "cpuPartitioningMode")?,
            capabilities: deserialize_field(tree, "capabilities")?,
            os_image_stream: deserialize_field(tree, "osImageStream")?,
            bootstrap_in_place: deserialize_field(tree, "bootstrapInPlace")?,
            recorded: RecordedConfig::from_canonical(canonical, release, &features),
            features,
        })
    }
}

impl ResolvedConfig {
    /// `lab.example.com`.
    pub(crate) fn cluster_domain(&self) -> String {
        format!("{}.{}", self.cluster_name, self.base_domain)
    }

    /// The control plane's architecture, which is the release image's.
    pub(crate) fn architecture(&self) -> Architecture {
        self.control_plane.architecture
    }

    /// The sum over all compute pools.
    pub(crate) fn compute_replicas(&self) -> u64 {
        self.compute.iter().map(|pool| pool.replicas).fold(0, u64::saturating_add)
    }

    /// Whether the API and ingress are reachable only from the cluster's own network.
    pub(crate) fn is_private(&self) -> bool {
        self.publish == PublishingStrategy::Internal
    }

    /// The entries of `imageDigestSources` and `imageContentSources`.
    pub(crate) fn mirror_rules(&self) -> impl Iterator<Item = &MirrorRule> {
        self.image_digest_sources.iter().chain(&self.image_content_sources)
    }

    /// The URL of the proxy that a node uses for `scheme` and `host`, as Go's HTTP client selects it.
    pub(crate) fn select_proxy(&self, scheme: &str, host: &str) -> Option<&str> {
        let proxy = self.proxy.as_ref()?;
        let url = if scheme == "https" { &proxy.https_proxy } else { &proxy.http_proxy };
        let is_exempt = is_proxy_exempt(
            host,
            proxy.no_proxy_entries(),
            &self.cluster_domain(),
            self.networking.list_cidrs(),
        );
        url.as_deref().filter(|_| !is_exempt)
    }

    /// Whether the cluster manages its records in the cloud's DNS zones.
    pub(crate) fn uses_cloud_dns_zones(&self) -> bool {
        match &self.platform {
            Platform::Aws(aws) => {
                !(aws.user_provisioned_dns && self.release.omits_user_provided_aws_zones())
            }
            Platform::Gcp(gcp) => !gcp.user_provisioned_dns,
            Platform::None | Platform::Vsphere(_) | Platform::Other(_) => false,
        }
    }
}

//! The fields of cluster.yaml. Their comments are the JSON Schema's and the reference's text.

use std::net::IpAddr;
use std::path::PathBuf;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use super::aro::Aro;
use super::aws::Aws;
use super::content::ContentSpec;
use super::gcp::Gcp;
use super::image_registry::ImageRegistrySpec;
use super::mirror::Mirror;
use super::schema::format;
use super::vsphere::Vsphere;
use super::{NodeSettings, NodeSpec, SecretSource, TextInput};
use crate::model::release::{Architecture, Release};

/// One OpenShift cluster on user-provisioned infrastructure.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "cluster.yaml")]
pub(crate) struct ClusterSpec {
    /// The format of this file.
    #[expect(dead_code, reason = "defines the schema; the value is read from the document")]
    pub api_version: Option<ApiVersion>,
    /// A cluster file with shared settings, which may extend another. Mappings merge, lists replace
    /// and `null` removes. Each path is relative to the file that has it.
    #[expect(dead_code, reason = "defines the schema; the parser merges the files beforehand")]
    #[schemars(with = "Option<format::Path>")]
    pub extends: Option<PathBuf>,
    /// The cluster's name, the first label of its domain.
    #[schemars(with = "format::Name")]
    pub name: String,
    /// The domain that the cluster's domain is part of.
    #[schemars(with = "format::Name")]
    pub base_domain: String,
    /// A version (`4.20.2`, `4.18.0-okd-scos.8`), a minor version (`4.20`) or a channel (`stable-4.20`).
    #[schemars(with = "format::Release")]
    pub release: Release,
    /// Where the cluster runs.
    pub platform: Platform,
    /// The nodes' processor architecture. Default: `amd64`.
    #[serde(default)]
    pub architecture: Architecture,
    /// The nodes' operating system: `rhel-9` or `rhel-10`, or `centos-10` on OKD. Default: the
    /// release's.
    pub os_image_stream: Option<String>,
    /// Run in FIPS mode. Needs the release's FIPS installer.
    #[serde(default)]
    pub fips: bool,
    /// The registry credentials that nodes pull images with. Required, except on `aro` and OKD.
    pub pull_secret: Option<SecretSource>,
    /// Public SSH keys for the `core` user, one on each line.
    pub ssh_key: Option<TextInput>,
    /// Additional CA certificates for the cluster to trust, as PEM.
    pub trust_bundle: Option<TextInput>,
    /// The network that the nodes are in.
    #[serde(default)]
    pub network: NetworkSpec,
    /// The URL at which nodes reach `boot/`, which `oc-upi serve` serves.
    #[schemars(with = "Option<format::Url>")]
    pub boot_server: Option<Url>,
    /// Default settings for every node.
    #[serde(default)]
    pub node_defaults: NodeSettings,
    /// The machines. One master and no bootstrap node make a single-node cluster. An entry
    /// `{file: PATH}` is a CSV file with a row for each node, and fields such as `bmc.address` as
    /// its columns.
    #[serde(default)]
    pub nodes: Vec<NodeSpec>,
    /// The number of masters, if `nodes` is omitted. Default: 3.
    pub masters: Option<u8>,
    /// The number of workers, if `nodes` is omitted. With 0 the masters run the workloads.
    pub workers: Option<u16>,
    /// Whether masters run workloads. Default: only with fewer than two workers.
    pub masters_schedulable: Option<bool>,
    /// Keep the installer's worker MachineSets, so that the cluster creates its workers.
    /// Needs an installer.
    #[serde(default)]
    pub keep_machine_sets: bool,
    /// The proxy through which the cluster reaches external hosts.
    pub proxy: Option<ProxySpec>,
    /// The mirror registry that contains the release.
    pub mirror: Option<Mirror>,
    /// Storage for the internal image registry, which stays disabled on bare metal and vSphere
    /// without it.
    pub image_registry: Option<ImageRegistrySpec>,
    /// Settings for `platform: vsphere`.
    pub vsphere: Option<Vsphere>,
    /// Settings for `platform: aws`.
    pub aws: Option<Aws>,
    /// Settings for `platform: gcp`.
    pub gcp: Option<Gcp>,
    /// Settings for `platform: aro`.
    pub aro: Option<Aro>,
    #[serde(flatten)]
    pub content: ContentSpec,
    /// Rules whose warnings are not reported. Errors can't be allowed.
    #[serde(default)]
    pub allow: Vec<String>,
    /// Any other install-config.yaml field, merged last. Lists replace, `null` removes, and
    /// `{file: PATH}` or `{env: NAME}` may replace any string.
    #[serde(default)]
    pub install_config: Map<String, Value>,
}

impl ClusterSpec {
    pub(crate) fn domain(&self) -> String {
        format!("{}.{}", self.name, self.base_domain)
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub(crate) enum ApiVersion {
    #[serde(rename = "oc-upi/v1")]
    V1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Platform {
    BareMetal,
    Vsphere,
    Aws,
    Gcp,
    Aro,
}

impl Platform {
    pub(crate) const ALL: [Self; 5] =
        [Self::BareMetal, Self::Vsphere, Self::Aws, Self::Gcp, Self::Aro];

    /// The value of `platform` in cluster.yaml.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::BareMetal => "bare-metal",
            Self::Vsphere => "vsphere",
            Self::Aws => "aws",
            Self::Gcp => "gcp",
            Self::Aro => "aro",
        }
    }

    /// Whether the user runs the DNS, DHCP and load balancer.
    pub(crate) fn is_on_premises(self) -> bool {
        matches!(self, Self::BareMetal | Self::Vsphere)
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct NetworkSpec {
    /// The subnets that the nodes are in. The first one's address family is the primary.
    #[schemars(with = "Vec<format::Cidr>")]
    pub machine: Vec<IpNet>,
    /// The default gateway of each subnet.
    pub gateway: Vec<IpAddr>,
    /// The DNS servers that nodes use.
    pub dns: Vec<IpAddr>,
    /// The NTP servers that nodes use.
    #[schemars(with = "Vec<format::Host>")]
    pub ntp: Vec<String>,
    /// The address behind `api`, `api-int` and `*.apps`, one for each address family.
    pub load_balancer: Vec<IpAddr>,
    /// The address behind `*.apps`, if ingress has a separate load balancer.
    pub ingress_load_balancer: Vec<IpAddr>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ProxySpec {
    /// The proxy's URL for HTTP. If it contains credentials, use `{env:}` or `{file:}`.
    pub http: Option<TextInput>,
    /// The proxy's URL for HTTPS.
    pub https: Option<TextInput>,
    /// Domains, addresses and CIDRs to reach directly. The cluster's domain, the mirror,
    /// vCenter and the boot server are added.
    #[serde(default)]
    pub no_proxy: Vec<String>,
    /// Which of those added hosts are reached through the proxy instead.
    #[serde(default)]
    pub through: Vec<ProxiedHost>,
    /// The CA of a proxy that re-signs TLS, as PEM.
    pub ca: Option<TextInput>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ProxiedHost {
    Mirror,
    Vcenter,
    BootServer,
}

//! The install-config fields that require a feature gate, by release.
//!
//! Source: openshift/installer, `pkg/types/**/validation/featuregates.go`, `ValidateFeatureSet` and
//! the vendored `openshift/api` feature lists, at the branch heads that the key table
//! ([`crate::model::install_config::fields`]) cites.

use crate::model::release::ReleaseRange;

pub(crate) struct GatedField {
    /// `None` if only a preview feature set enables the field.
    pub gate: Option<&'static str>,
    /// A path in which `[]` stands for every item of a list.
    pub pattern: &'static str,
    pub trigger: Trigger,
    /// The releases whose installer checks the gate. Leave the range open until it stops doing so.
    pub checked_in: ReleaseRange,
    /// The releases whose default feature set enables the gate.
    pub default_in: Option<ReleaseRange>,
    /// `TechPreviewNoUpgrade` does not enable the gate.
    pub is_dev_preview: bool,
}

/// The values of a field that require its gate.
#[derive(Clone, Copy)]
pub(crate) enum Trigger {
    AnyValue,
    Prefix(&'static str),
    NonDefaultStream,
}

impl GatedField {
    const fn new(gate: &'static str, pattern: &'static str, checked_in: ReleaseRange) -> Self {
        Self { gate: Some(gate), ..Self::without_gate(pattern, checked_in) }
    }

    const fn without_gate(pattern: &'static str, checked_in: ReleaseRange) -> Self {
        let trigger = Trigger::AnyValue;
        Self { gate: None, pattern, trigger, checked_in, default_in: None, is_dev_preview: false }
    }

    const fn with_trigger(self, trigger: Trigger) -> Self {
        Self { trigger, ..self }
    }

    const fn with_prefix(self, prefix: &'static str) -> Self {
        self.with_trigger(Trigger::Prefix(prefix))
    }

    const fn with_default_since(self, major: u32, minor: u32) -> Self {
        Self { default_in: Some(ReleaseRange::since(major, minor)), ..self }
    }

    const fn with_dev_preview(self) -> Self {
        Self { is_dev_preview: true, ..self }
    }
}

const ONLY_4_12: ReleaseRange = ReleaseRange::between((4, 12), (4, 12));
const ONLY_4_22: ReleaseRange = ReleaseRange::between((4, 22), (4, 22));

#[rustfmt::skip]
pub(crate) const GATED_FIELDS: &[GatedField] = &[
    GatedField::new("HighlyAvailableArbiter", "arbiter", ReleaseRange::between((4, 19), (4, 21))).with_default_since(4, 20),
    GatedField::new("DualReplica", "controlPlane.fencing", ReleaseRange::since(4, 19)).with_default_since(4, 22),
    GatedField::new("MultiDiskSetup", "controlPlane.diskSetup", ReleaseRange::since(4, 20)),
    GatedField::new("MultiDiskSetup", "compute[].diskSetup", ReleaseRange::since(4, 20)),
    GatedField::new("NodeSwap", "controlPlane.diskSetup[].type", ReleaseRange::between((4, 20), (4, 20))).with_prefix("swap"),
    GatedField::new("NodeSwap", "compute[].diskSetup[].type", ReleaseRange::between((4, 20), (4, 20))).with_prefix("swap"),
    GatedField::new("OSStreams", "osImageStream", ONLY_4_22),
    GatedField::new("OSStreams", "osImageStream", ReleaseRange::since(5, 0)).with_trigger(Trigger::NonDefaultStream).with_default_since(5, 0),
    GatedField::new("ConfigurablePKI", "pki", ReleaseRange::since(5, 0)),
    GatedField::new("NetworkObservabilityInstall", "networking.networkObservability", ReleaseRange::since(5, 0)),
    GatedField::new("ClusterAPIControlPlaneInstall", "controlPlane.management", ONLY_4_22).with_prefix("ClusterAPI").with_dev_preview(),
    GatedField::new("ClusterAPIComputeInstall", "compute[0].management", ONLY_4_22).with_prefix("ClusterAPI").with_dev_preview(),

    GatedField::new("ClusterAPIMachineManagementAWS", "compute[].management", ReleaseRange::since(5, 0)).with_prefix("ClusterAPI"),
    GatedField::new("AWSClusterHostedDNS", "platform.aws.userProvisionedDNS", ReleaseRange::between((4, 18), (4, 19))).with_prefix("Enabled"),
    GatedField::new("AWSClusterHostedDNSInstall", "platform.aws.userProvisionedDNS", ReleaseRange::between((4, 20), (4, 22))).with_prefix("Enabled"),
    GatedField::new("AWSDualStackInstall", "platform.aws.ipFamily", ONLY_4_22).with_prefix("DualStack"),
    GatedField::new("AWSEuropeanSovereignCloudInstall", "platform.aws.region", ReleaseRange::since(4, 22)).with_prefix("eusc-"),
    GatedField::new("AWSDedicatedHosts", "compute[].platform.aws.hostPlacement", ReleaseRange::since(4, 22)),

    GatedField::without_gate("platform.gcp.networkProjectID", ONLY_4_12),
    GatedField::without_gate("platform.gcp.createFirewallRules", ONLY_4_12).with_prefix("Disabled"),
    GatedField::without_gate("platform.gcp.privateDNSZone.project", ONLY_4_12),
    GatedField::without_gate("platform.gcp.publicDNSZone.project", ONLY_4_12),
    GatedField::new("GCPLabelsTags", "platform.gcp.userLabels", ReleaseRange::between((4, 14), (4, 17))).with_default_since(4, 17),
    GatedField::new("GCPLabelsTags", "platform.gcp.userTags", ReleaseRange::between((4, 14), (4, 17))).with_default_since(4, 17),
    GatedField::new("GCPClusterHostedDNS", "platform.gcp.userProvisionedDNS", ReleaseRange::between((4, 15), (4, 19))).with_prefix("Enabled"),
    GatedField::new("GCPClusterHostedDNSInstall", "platform.gcp.userProvisionedDNS", ReleaseRange::between((4, 20), (4, 20))).with_prefix("Enabled"),
    GatedField::new("GCPCustomAPIEndpoints", "platform.gcp.serviceEndpoints", ReleaseRange::between((4, 19), (4, 19))),
    GatedField::new("GCPCustomAPIEndpointsInstall", "platform.gcp.serviceEndpoints", ReleaseRange::between((4, 20), (4, 20))),

    GatedField::without_gate("platform.vsphere.vcenters", ONLY_4_12),
    GatedField::without_gate("platform.vsphere.failureDomains", ONLY_4_12),
    GatedField::without_gate("platform.vsphere.defaultMachinePlatform.zones", ONLY_4_12),
    GatedField::without_gate("controlPlane.platform.vsphere.zones", ONLY_4_12),
    GatedField::without_gate("compute[0].platform.vsphere.zones", ONLY_4_12),
    GatedField::without_gate("platform.vsphere.loadBalancer", ReleaseRange::between((4, 13), (4, 15))),
    GatedField::new("VSphereStaticIPs", "platform.vsphere.hosts", ReleaseRange::between((4, 14), (4, 18))).with_default_since(4, 16),
    GatedField::new("VSphereMultiVCenters", "platform.vsphere.vcenters[1]", ReleaseRange::between((4, 17), (4, 18))).with_default_since(4, 18),
    GatedField::new("VSphereMultiNetworks", "platform.vsphere.nodeNetworking", ReleaseRange::between((4, 18), (4, 22))).with_default_since(4, 20),
    GatedField::new("VSphereMultiNetworks", "platform.vsphere.failureDomains[].topology.networks[1]", ReleaseRange::between((4, 18), (4, 22))).with_default_since(4, 20),
    GatedField::new("VSphereHostVMGroupZonal", "platform.vsphere.failureDomains[].topology.hostGroup", ReleaseRange::between((4, 19), (4, 22))).with_default_since(4, 22),
    GatedField::new("VSphereMultiDisk", "controlPlane.platform.vsphere.dataDisks", ReleaseRange::between((4, 19), (4, 22))).with_default_since(4, 20),
    GatedField::new("VSphereMultiDisk", "compute[].platform.vsphere.dataDisks", ReleaseRange::between((4, 19), (4, 22))).with_default_since(4, 20),
    GatedField::new("OnPremDNSRecords", "platform.vsphere.dnsRecordsType", ReleaseRange::since(4, 21)).with_prefix("External"),
];

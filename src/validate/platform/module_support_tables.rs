//! What each Terraform module does with each platform setting of install-config.
//!
//! Keys and their meaning: openshift/installer ca2b0eb131, pkg/types/{aws,gcp,vsphere}.

pub(super) struct ModuleSettings {
    /// The module's name in messages.
    pub module: &'static str,
    /// The keys under `platform.NAME`.
    pub platform: SettingTable,
    /// The keys of a machine pool.
    pub pool: SettingTable,
}

/// Paths have no list indexes, and each covers the keys under it.
pub(super) struct SettingTable {
    /// The module applies these.
    applied: &'static [&'static str],
    /// These configure only the installer or the cluster.
    cluster_only: &'static [&'static str],
    /// Paths, each with the one value that needs nothing from the module.
    inert_values: &'static [(&'static str, &'static str)],
    /// Paths, each with the help of its finding.
    unsupported: &'static [(&'static str, &'static str)],
}

impl SettingTable {
    pub(crate) fn is_applied(&self, path: &str) -> bool {
        self.applied.contains(&path)
    }

    pub(crate) fn accepts(&self, path: &str, value: &str) -> bool {
        self.is_applied(path)
            || self.cluster_only.contains(&path)
            || self.inert_values.contains(&(path, value))
    }

    pub(crate) fn find_unsupported(&self, path: &str) -> Option<&'static str> {
        self.unsupported.iter().find(|(key, _)| *key == path).map(|(_, help)| *help)
    }
}

const USER_PROVISIONED_DNS_HELP: &str = "remove it: it needs the load balancers' addresses in \
    bootstrap.ign, which only `openshift-install create cluster` adds";
const GCP_ENDPOINT_HELP: &str = "remove it: the module uses Google's standard API endpoints, and \
    creates no DNS records for others";

pub(super) const AWS_SETTINGS: ModuleSettings = ModuleSettings {
    module: "AWS",
    platform: SettingTable {
        applied: &[
            "region",
            "amiID",
            "subnets",
            "vpc.subnets.id",
            "vpc.subnets.roles.type",
            "hostedZone",
            "hostedZoneRole",
            "userTags",
            "serviceEndpoints.name",
            "serviceEndpoints.url",
            "ipFamily",
        ],
        cluster_only: &[
            "propagateUserTags",
            "experimentalPropagateUserTags",
            "lbType",
            "preserveBootstrapIgnition",
            "bestEffortDeleteIgnition",
        ],
        inert_values: &[("userProvisionedDNS", "Disabled")],
        unsupported: &[
            ("userProvisionedDNS", USER_PROVISIONED_DNS_HELP),
            ("publicIpv4Pool", "remove it: the module's public addresses come from Amazon's pool"),
        ],
    },
    pool: SettingTable {
        applied: &[
            "zones",
            "type",
            "amiID",
            "iamRole",
            "iamProfile",
            "rootVolume.size",
            "rootVolume.type",
            "rootVolume.iops",
            "rootVolume.throughput",
            "rootVolume.kmsKeyARN",
            "metadataService.authentication",
            "additionalSecurityGroupIDs",
            "cpuOptions.confidentialCompute",
        ],
        cluster_only: &[],
        inert_values: &[("hostPlacement.affinity", "AnyAvailable")],
        unsupported: &[
            ("hostPlacement.affinity", DEDICATED_HOST_HELP),
            ("hostPlacement.dedicatedHost", DEDICATED_HOST_HELP),
        ],
    },
};

const DEDICATED_HOST_HELP: &str =
    "remove it, or create the workers on dedicated hosts with `keepMachineSets: true`";

pub(super) const GCP_SETTINGS: ModuleSettings = ModuleSettings {
    module: "GCP",
    platform: SettingTable {
        applied: &[
            "projectID",
            "region",
            "network",
            "networkProjectID",
            "controlPlaneSubnet",
            "computeSubnet",
            "userLabels",
            "userTags",
            "dns.privateZone.name",
            "dns.privateZone.projectID",
            "firewallRulesManagement",
        ],
        cluster_only: &[],
        inert_values: &[("userProvisionedDNS", "Disabled"), ("createFirewallRules", "Enabled")],
        unsupported: &[
            ("userProvisionedDNS", USER_PROVISIONED_DNS_HELP),
            ("endpoint", GCP_ENDPOINT_HELP),
            ("serviceEndpoints", GCP_ENDPOINT_HELP),
            ("licenses", "create an image with those licenses, and set `gcp.image` instead"),
            ("createFirewallRules", "remove it: the module always creates the nodes' rules"),
            ("privateDNSZone", "remove it: the module creates the private zone"),
            ("publicDNSZone", "set `gcp.publicZone` to a zone of the cluster's project instead"),
        ],
    },
    pool: SettingTable {
        applied: &[
            "zones",
            "type",
            "tags",
            "osImage.name",
            "osImage.project",
            "serviceAccount",
            "secureBoot",
            "onHostMaintenance",
            "confidentialCompute",
            "osDisk.diskType",
            "osDisk.DiskSizeGB",
            "osDisk.encryptionKey.kmsKey",
            "osDisk.encryptionKey.kmsKeyServiceAccount",
        ],
        cluster_only: &[],
        inert_values: &[],
        unsupported: &[],
    },
};

pub(super) const VSPHERE_SETTINGS: ModuleSettings = ModuleSettings {
    module: "vSphere",
    platform: SettingTable {
        applied: &[
            "vCenter",
            "datacenter",
            "defaultDatastore",
            "folder",
            "cluster",
            "network",
            "resourcePool",
            "clusterOSImage",
            "diskType",
            "vcenters.server",
            "vcenters.port",
            "failureDomains.name",
            "failureDomains.server",
            "failureDomains.zoneType",
            "failureDomains.topology.datacenter",
            "failureDomains.topology.computeCluster",
            "failureDomains.topology.networks",
            "failureDomains.topology.datastore",
            "failureDomains.topology.resourcePool",
            "failureDomains.topology.folder",
            "failureDomains.topology.template",
            "failureDomains.topology.tagIDs",
            "failureDomains.topology.hostGroup",
        ],
        // `vsphere::check_hosts` compares `hosts` with the nodes.
        cluster_only: &[
            "username",
            "password",
            "vcenters.user",
            "vcenters.password",
            "vcenters.datacenters",
            "failureDomains.region",
            "failureDomains.zone",
            "failureDomains.regionType",
            "apiVIP",
            "apiVIPs",
            "ingressVIP",
            "ingressVIPs",
            "dnsVIP",
            "loadBalancer",
            "dnsRecordsType",
            "nodeNetworking",
            "hosts",
        ],
        inert_values: &[],
        unsupported: &[],
    },
    pool: SettingTable {
        applied: &[
            "zones",
            "cpus",
            "coresPerSocket",
            "memoryMB",
            "osDisk.diskSizeGB",
            "dataDisks.name",
            "dataDisks.sizeGiB",
            "dataDisks.provisioningMode",
        ],
        cluster_only: &[],
        inert_values: &[],
        unsupported: &[],
    },
};

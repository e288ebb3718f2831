//! Every key of install-config, with its type and the releases that have it.
//!
//! `key: TYPE @ 4.5 - 4.13` exists from 4.5 through 4.13, and `@ 5.0` from 5.0 (and 4.23) on. The
//! default type is text, and `[TYPE]` is a list. Without `@`, a key exists whenever its parent does.
//!
//! Source: openshift/installer, `data/data/install.openshift.io_installconfigs.yaml` at these heads
//! of its release branches. Earlier releases follow `pkg/types` of their branch or branch point.
//!
//! | Branch | Commit | Branch | Commit | Branch | Commit |
//! | --- | --- | --- | --- | --- | --- |
//! | 4.12 | 23bdcf7571 | 4.16 | 2ecd5e1bad | 4.20 | 81c370994e |
//! | 4.13 | 59d7ccecf9 | 4.17 | cc29da0e22 | 4.21 | e2d7c6701a |
//! | 4.14 | 5f03d51fa5 | 4.18 | fb2f0e8e49 | 4.22 | aa90ac2470 |
//! | 4.15 | ad7b424c95 | 4.19 | 78b9c31535 | 4.23, 5.0 | ca2b0eb131 |

use FieldType::{Any, Bool, Cidr, Int, Int32, Opaque, StringMap, Text, Unsigned};

use crate::model::release::ReleaseRange;

pub(crate) enum FieldType {
    Text,
    Bool,
    Int,
    Int32,
    Unsigned,
    Cidr,
    /// Arbitrary keys with text values.
    StringMap,
    /// A mapping that is passed through unchecked: the settings of a platform without rules.
    Opaque,
    Any,
    List(&'static FieldType),
    Mapping(&'static [FieldDefinition]),
}

impl FieldType {
    /// The type as a noun phrase, such as "an integer".
    pub(crate) fn display_name(&self) -> &'static str {
        match self {
            Text => "a string",
            Bool => "a boolean",
            Int | Int32 | Unsigned => "an integer",
            Cidr => "a CIDR",
            StringMap | Opaque | Self::Mapping(_) => "a mapping",
            Any => "any value",
            Self::List(_) => "a list",
        }
    }
}

pub(crate) struct FieldDefinition {
    pub name: &'static str,
    pub field_type: &'static FieldType,
    pub releases: ReleaseRange,
}

/// Parses `MAJOR.MINOR` at compile time. As a float, 4.20 would equal 4.2.
const fn parse_version(text: &str) -> (u32, u32) {
    if let Some((major, rest)) = text.split_at_checked(1)
        && let Some((_, minor)) = rest.split_at_checked(1)
        && let (Ok(major), Ok(minor)) =
            (u32::from_str_radix(major, 10), u32::from_str_radix(minor, 10))
    {
        return (major, minor);
    }
    panic!("expected MAJOR.MINOR")
}

macro_rules! mapping {
    ($($name:ident $(: $type:tt)? $(@ $first:literal $(- $last:literal)?)?),* $(,)?) => {
        FieldType::Mapping(&[$(FieldDefinition {
            name: stringify!($name),
            field_type: &mapping!(type = $($type)?),
            releases: mapping!(releases = $($first $(, $last)?)?),
        }),*])
    };
    (type =) => { Text };
    (type = [$item:tt]) => { FieldType::List(&mapping!(type = $item)) };
    (type = {$($keys:tt)*}) => { mapping!($($keys)*) };
    (type = $type:ident) => { $type };
    (releases =) => { ReleaseRange::ALL };
    (releases = $first:literal) => {
        ReleaseRange { first: Some(parse_version(stringify!($first))), last: None }
    };
    (releases = $first:literal, $last:literal) => {
        ReleaseRange::between(parse_version(stringify!($first)), parse_version(stringify!($last)))
    };
}

pub(crate) const INSTALL_CONFIG: FieldType = mapping! {
    apiVersion, kind, metadata: METADATA, baseDomain, sshKey, pullSecret,
    networking: NETWORKING, platform: PLATFORM,
    controlPlane: POOL, compute: [POOL], arbiter: POOL @ 4.19,
    additionalTrustBundle @ 4.2, additionalTrustBundlePolicy @ 4.12,
    proxy: {httpProxy, httpsProxy, noProxy} @ 4.2,
    imageContentSources: [{source, mirrors: [Text]}] @ 4.2,
    imageDigestSources: [{source, mirrors: [Text], sourcePolicy @ 4.21}] @ 4.14,
    publish @ 4.3, operatorPublishingStrategy: {ingress, apiserver} @ 4.15,
    fips: Bool @ 4.3, credentialsMode @ 4.5, cpuPartitioningMode @ 4.13, osImageStream @ 4.22,
    bootstrapInPlace: {installationDisk} @ 4.8,
    capabilities: {baselineCapabilitySet, additionalEnabledCapabilities: [Text]} @ 4.11,
    featureSet @ 4.12, featureGates: [Text] @ 4.14,
    pki: {signerCertificates: {key: {algorithm, rsa: {keySize: Int32}, ecdsa: {curve}}}} @ 5.0,
};

const METADATA: FieldType = mapping! {
    name, generateName, namespace, selfLink, uid, resourceVersion, generation: Int,
    creationTimestamp, deletionTimestamp, deletionGracePeriodSeconds: Int, labels: StringMap,
    annotations: StringMap, ownerReferences: [Any], finalizers: [Text], managedFields: [Any],
};

const NETWORKING: FieldType = mapping! {
    networkType, machineNetwork: [{cidr: Cidr}] @ 4.3, clusterNetwork: [CLUSTER_NETWORK],
    serviceNetwork: [Cidr], clusterNetworkMTU: Unsigned @ 4.15,
    ovnKubernetesConfig: {ipv4: {internalJoinSubnet: Cidr}} @ 4.18,
    networkObservability: {installationPolicy} @ 5.0,
    type, machineCIDR: Cidr, clusterNetworks: [CLUSTER_NETWORK], serviceCIDR: Cidr,
};

const CLUSTER_NETWORK: FieldType =
    mapping! { cidr: Cidr, hostPrefix: Int32, hostSubnetLength: Int32 };

const POOL: FieldType = mapping! {
    name, replicas: Int, hyperthreading, architecture @ 4.2, management @ 4.22,
    platform: {
        aws: AWS_POOL, gcp: GCP_POOL @ 4.2, vsphere: VSPHERE_POOL,
        alibabacloud: Opaque @ 4.10 - 4.15, azure: Opaque, baremetal: Opaque @ 4.2, ibmcloud: Opaque @ 4.9,
        kubevirt: Opaque @ 4.7 - 4.9, libvirt: Opaque @ 4.1 - 4.15, nutanix: Opaque @ 4.11, openstack: Opaque,
        ovirt: Opaque @ 4.4, powervc: Opaque @ 4.21, powervs: Opaque @ 4.11,
    },
    fencing: {
        credentials: [{
            hostName, macAddress @ 5.0, username, password, address, certificateVerification @ 4.20,
        }],
    } @ 4.19,
    diskSetup: [{
        type, userDefined: {platformDiskID, mountPath}, etcd: {platformDiskID},
        swap: {platformDiskID},
    }] @ 4.20,
};

/// If several platforms are specified, the installer selects the first in this order.
const PLATFORM: FieldType = mapping! {
    alibabacloud: Opaque @ 4.10 - 4.15, aws: AWS, azure: Opaque, baremetal: Opaque @ 4.2, gcp: GCP @ 4.2,
    ibmcloud: Opaque @ 4.9, libvirt: Opaque @ 4.1 - 4.15, none: {},
    external: {platformName, cloudControllerManager} @ 4.14,
    powervc: Opaque @ 4.21, openstack: Opaque, vsphere: VSPHERE, ovirt: Opaque @ 4.4,
    kubevirt: Opaque @ 4.7 - 4.9, powervs: Opaque @ 4.11, nutanix: Opaque @ 4.11,
};

const AWS: FieldType = mapping! {
    region, amiID @ 4.2, defaultMachinePlatform: AWS_POOL,
    subnets: [Text] @ 4.3, vpc: {subnets: [{id, roles: [{type}]}]} @ 4.19,
    hostedZone @ 4.7, hostedZoneRole @ 4.12, userProvisionedDNS @ 4.18,
    userTags: StringMap, propagateUserTags: Bool @ 4.12, experimentalPropagateUserTags: Bool @ 4.7 - 4.19,
    serviceEndpoints: [{name, url}] @ 4.5, lbType @ 4.12, publicIpv4Pool @ 4.16, ipFamily @ 4.22,
    preserveBootstrapIgnition: Bool @ 4.14, bestEffortDeleteIgnition: Bool @ 4.16,
};

const AWS_POOL: FieldType = mapping! {
    zones: [Text], type, amiID @ 4.5, iamRole @ 4.7, iamProfile @ 4.17,
    rootVolume: {iops: Int, size: Int, type, kmsKeyARN @ 4.5, throughput: Int32 @ 4.21},
    metadataService: {authentication} @ 4.11, additionalSecurityGroupIDs: [Text] @ 4.14,
    cpuOptions: {confidentialCompute} @ 4.21,
    hostPlacement: {affinity, dedicatedHost: [{id}]} @ 4.22,
};

const GCP: FieldType = mapping! {
    projectID, region, defaultMachinePlatform: GCP_POOL,
    network @ 4.3, controlPlaneSubnet @ 4.3, computeSubnet @ 4.3, networkProjectID @ 4.12,
    userLabels: [{key, value}] @ 4.14, userTags: [{parentID, key, value}] @ 4.14,
    userProvisionedDNS @ 4.15, dns: {privateZone: {projectID, name}} @ 4.20,
    serviceEndpoints: [{name, url}] @ 4.19 - 4.20,
    endpoint: {name, clusterUseOnly: Bool} @ 4.21, firewallRulesManagement @ 4.21,
    licenses: [Text] @ 4.6 - 4.13, createFirewallRules @ 4.12 - 4.12,
    privateDNSZone: {id, project} @ 4.12 - 4.12, publicDNSZone: {id, project} @ 4.12 - 4.12,
};

const GCP_POOL: FieldType = mapping! {
    zones: [Text], type, tags: [Text] @ 4.12, osImage: {name, project} @ 4.12, serviceAccount @ 4.13,
    secureBoot @ 4.13, onHostMaintenance @ 4.13, confidentialCompute @ 4.13,
    osDisk: {
        diskType, DiskSizeGB: Int,
        encryptionKey: {kmsKey: {name, keyRing, projectID, location}, kmsKeyServiceAccount} @ 4.7,
    } @ 4.5,
};

const VSPHERE: FieldType = mapping! {
    vCenter, username, password, datacenter, defaultDatastore,
    folder @ 4.4, cluster @ 4.4, network @ 4.4, resourcePool @ 4.10,
    vcenters: [{server, port: Int32, user, password, datacenters: [Text]}] @ 4.12,
    failureDomains: [FAILURE_DOMAIN] @ 4.12,
    apiVIP @ 4.4, ingressVIP @ 4.4, dnsVIP @ 4.4 - 4.4, apiVIPs: [Text] @ 4.12, ingressVIPs: [Text] @ 4.12,
    loadBalancer: {type} @ 4.13, dnsRecordsType @ 4.21,
    clusterOSImage @ 4.4, diskType @ 4.10, defaultMachinePlatform: VSPHERE_POOL @ 4.4,
    nodeNetworking: {external: NODE_NETWORK, internal: NODE_NETWORK} @ 4.18,
    hosts: [{
        role, failureDomain, networkDevice: {gateway, ipAddrs: [Text], nameservers: [Text]},
    }] @ 4.14,
};

const FAILURE_DOMAIN: FieldType = mapping! {
    name, region, zone, server, regionType @ 4.19, zoneType @ 4.19,
    topology: {
        datacenter, computeCluster, networks: [Text], datastore, resourcePool, folder,
        template @ 4.14, tagIDs: [Text] @ 4.16, hostGroup @ 4.19,
    },
};

const NODE_NETWORK: FieldType = mapping! {
    network, networkSubnetCidr: [Text], excludeNetworkSubnetCidr: [Text],
};

const VSPHERE_POOL: FieldType = mapping! {
    cpus: Int32, coresPerSocket: Int32, memoryMB: Int, osDisk: {diskSizeGB: Int32},
    zones: [Text] @ 4.12, dataDisks: [{name, sizeGiB: Int32, provisioningMode}] @ 4.19,
};

//! Feature predicates: which minor versions have which behavior.
//!
//! The bounds of installer behavior follow these branch heads of github.com/openshift/installer.
//! A head represents the newest patch release of its minor version. A key that
//! `oc-upi` writes counts from the first minor version in which every patch release has it.
//!
//! | Branch `release-`, commit | | |
//! | --- | --- | --- |
//! | 4.1 877cae1de874 | 4.9 1882c69e27b5 | 4.17 cc29da0e222c |
//! | 4.2 308f97fa1006 | 4.10 62137b29c72f | 4.18 fb2f0e8e4957 |
//! | 4.3 4ce88ba4dc86 | 4.11 64675f82cb5b | 4.19 78b9c315357a |
//! | 4.4 eadd4ef2cd16 | 4.12 23bdcf757147 | 4.20 81c370994eb6 |
//! | 4.5 e30ca9279753 | 4.13 59d7ccecf94e | 4.21 e2d7c6701acd |
//! | 4.6 daa539bb7ce8 | 4.14 5f03d51fa59c | 4.22 aa90ac2470f6 |
//! | 4.7 a35c8c062920 | 4.15 ad7b424c9527 | 4.23 ca2b0eb131f9 |
//! | 4.8 481d1aa6897b | 4.16 2ecd5e1bad26 | 5.0 ca2b0eb131f9 |

use super::range::ReleaseRange;
use super::version::Release;

/// Declares methods of [`Release`] that are true within a [`ReleaseRange`], which is inclusive.
macro_rules! predicates {
    ($($(#[$doc:meta])* $name:ident: $constructor:ident $bounds:tt;)*) => {
        impl Release {$(
            $(#[$doc])*
            pub(crate) fn $name(&self) -> bool {
                self.is_in(ReleaseRange::$constructor $bounds)
            }
        )*}
    };
}

// Used by several layers.
predicates! {
    /// install-config has `proxy`, `additionalTrustBundle` and mirrors.
    has_proxy_and_mirrors: since(4, 2);
    /// The installer writes `cluster-scheduler-02-config.yml`.
    has_masters_schedulable: since(4, 2);
    /// install-config has `machineNetwork`; before, it has `machineCIDR`.
    has_machine_network: since(4, 4);
    /// etcd members find each other through `etcd-N` and SRV records.
    needs_etcd_records: through(4, 3);
    /// Bare metal boots a live image with a separate root file system.
    /// Source: the installer's `data/data/rhcos.json` in 4.5 and 4.6.
    has_live_boot_images: since(4, 6);
    /// The installer has `coreos print-stream-json`.
    has_stream_json: since(4, 8);
    /// A single node can bootstrap in place.
    has_bootstrap_in_place: since(4, 8);
    has_trust_bundle_policy: since(4, 12);
    /// vSphere is described by `vcenters` and `failureDomains`; before, by flat fields.
    has_vsphere_failure_domains: since(4, 13);
    /// Mirrors are listed under `imageDigestSources`; before, under `imageContentSources`.
    has_image_digest_sources: since(4, 14);
    has_fips: since(4, 3);
    /// FIPS clusters need `openshift-install-fips`.
    has_fips_installer: since(4, 16);
    /// `oc` needs the glibc of RHEL 9, and a separate build runs on RHEL 8.
    /// Source: github.com/crc-org/snc/issues/910, a user report on 4.16.0-rc.4.
    has_rhel9_client: since(4, 16);
    /// install-config has `osImageStream`, and `coreos print-stream-json` has `--stream`.
    has_os_image_streams: since(4, 22);
    /// The platforms `none` and `external` support an arbiter node; before, only `baremetal` does.
    has_agnostic_arbiter: since(4, 22);
}

// Conversions and defaults.
predicates! {
    /// install-config has `publish`.
    has_publish: since(4, 3);
    /// The network plugin `OpenShiftSDN` is recognised in any letter case.
    normalizes_sdn_case: since(4, 6);
    /// The network plugin is OVN-Kubernetes unless another is named.
    defaults_to_ovn: since(4, 12);
    /// `apiVIP` and `ingressVIP` are converted to lists.
    converts_vips: since(4, 12);
    /// vSphere paths lose doubled and trailing slashes.
    cleans_vsphere_paths: since(4, 16);
    /// `platform.aws.amiID` and `preserveBootstrapIgnition` are converted to their successors.
    converts_aws_ami: since(4, 17);
    /// The network plugin `OVNKubernetes` is recognised in any letter case.
    normalizes_ovn_case: since(4, 19);
    /// The KMS key of GCP's default machine platform gets a default project and location.
    defaults_gcp_key_location: since(4, 20);
    /// AWS machine pools are filled in from the default machine platform.
    defaults_aws_pools: since(4, 21);
    /// vSphere has `dnsRecordsType`.
    defaults_dns_records_type: since(4, 21);
    /// AWS has `ipFamily`.
    defaults_aws_ip_family: since(4, 22);
    /// `osImageStream` gets the release's default, and needs no feature gate.
    defaults_os_image_stream: since(5, 0);
    /// A feature gate makes Cluster API the default `management` of AWS compute pools.
    defaults_machine_management: since(5, 0);
    /// The default resource pool's path has no doubled slash.
    joins_default_resource_pool: since(4, 15);
    /// GCP machine pools get a default disk type and KMS key location.
    defaults_gcp_pools: since(4, 19);
}

// Manifests and metadata.json. Between two built-in versions, the bounds are exact for metadata.json only.
predicates! {
    /// Manifests have the format that the built-in renderer's `legacy` module produces.
    has_early_manifests: through(4, 2);
    /// Certificates are annotated with the component that owns them.
    annotates_certificate_owners: since(4, 15);
    /// Hyperthreading is turned off for POWER too.
    disables_power_smt: since(4, 16);
    /// The operator's Network repeats the cluster and service networks.
    repeats_networks_for_operator: since(4, 18);
    /// The machine-config operator takes the root CA over and rotates it.
    rotates_machine_config_ca: since(4, 19);
    /// Two masters are a topology of their own.
    has_dual_replica_topology: since(4, 19);
    /// Fencing credentials become Secrets.
    has_fencing_secrets: since(4, 20);
    /// Private keys are encoded as PKCS#8; before, as PKCS#1.
    has_pkcs8_keys: since(5, 0);
    /// The gate `ConfigurablePKI` adds a PKI object and changes the root CA's key size.
    has_pki_config: since(5, 0);
    /// Dual-stack nodes request both addresses on every platform; before, only on vSphere.
    has_dual_stack_arguments_everywhere: since(4, 20);
    /// A custom boot image turns the updating of boot images off.
    keeps_custom_boot_images: since(4, 19);
    /// metadata.json has the feature set.
    has_feature_set_metadata: since(4, 15);
    /// GCP and vSphere machine pools have `osDisk`.
    has_pool_os_disks: since(4, 5);
    /// The cluster's copy of install-config keeps all vSphere fields but the vCenters' credentials
    /// and ports.
    records_all_vsphere_fields: since(4, 22);

    /// metadata.json has the cluster's domain on AWS.
    has_aws_domain_metadata: since(4, 7);
    /// AWS resources carry the owner tag of Cluster API too.
    has_aws_cluster_api_tag: since(4, 16);
    /// The Infrastructure has the DNS type on AWS.
    has_aws_dns_type: since(4, 18);
    /// With DNS that the user provides, the cluster gets no AWS hosted zones.
    omits_user_provided_aws_zones: since(4, 20);

    /// metadata.json names the private zone's domain even without a shared VPC.
    always_names_gcp_private_domain: between((4, 13), (4, 14));
    /// GCP firewall rules also apply to the `control-plane` tag.
    has_gcp_control_plane_tag: since(4, 16);
    /// The Infrastructure has the DNS type on GCP.
    has_gcp_dns_type: since(4, 16);
    /// GCP zones are named with their project.
    has_gcp_zone_projects: since(4, 20);
    /// GCP has `firewallRulesManagement`.
    has_gcp_firewall_management: since(4, 21);
    /// The default machine platform's KMS key also encrypts the image registry's bucket.
    encrypts_gcp_image_registry: since(4, 22);

    /// metadata.json has the vCenter's credentials.
    has_vsphere_metadata: since(4, 4);
    /// The Infrastructure has vSphere's addresses, machine networks and templates.
    has_vsphere_networks_in_spec: since(4, 16);
    /// metadata.json lists several vCenters.
    lists_vcenters_in_metadata: since(4, 17);
    /// The feature gates for several vCenters and several networks have an effect.
    has_vsphere_multi_gates: since(4, 18);
    /// vSphere's cloud provider config is always YAML; before, INI unless a gate is on.
    has_vsphere_yaml_config: since(4, 19);
    /// Templates are named after their failure domain; before, after its region and zone.
    names_templates_by_domain: since(4, 19);
    /// The VIPs are listed as machine networks, and no longer in singular fields.
    counts_vips_as_networks: since(4, 19);
    /// The gate `VSphereMultiNetworks` is enabled by default.
    enables_vsphere_node_networking: since(4, 20);
    /// Node networking no longer depends on that gate.
    always_has_vsphere_node_networking: since(4, 22);
    /// The gate `VSphereHostVMGroupZonal` is enabled by default.
    enables_vsphere_host_groups: since(4, 22);
    /// Host groups no longer depend on that gate.
    always_has_vsphere_host_groups: since(5, 0);
    /// vSphere's cloud provider config omits zero values and has a `nodes` section.
    has_compact_vsphere_config: since(4, 20);
    /// A custom vSphere template disables boot image updates too.
    keeps_vsphere_boot_images: since(4, 22);
}

// Booting.
predicates! {
    /// coreos-installer reads /etc/coreos/installer.d (0.12.0), and Ignition applies
    /// `kernelArguments`. Source: coreos/coreos-installer e043c4e, `docs/release-notes.md`, and
    /// coreos/fedora-coreos-config, branch rhcos-4.10 (111d7bd2b).
    has_installer_config: since(4, 10);
    /// The initramfs links /dev/disk/by-id/coreos-boot-disk. Source: coreos/fedora-coreos-config
    /// has 80-coreos-boot-disk.rules in rhcos-4.11 (8b1d6a316), but not in rhcos-4.10 (111d7bd2b).
    has_boot_disk_link: since(4, 11);
    /// The root file system and partitions can be recreated on a multipath device. Source:
    /// coreos/fedora-coreos-config 0de18950f, whose oldest backport is in rhcos-4.18.
    has_multipath_partitioning: since(4, 18);
    /// With FIPS, LUKS volumes need the CBC cipher. Source: coreos/ignition 7086719b7933,
    /// `butane/config/openshift/v4_19/translate.go`; `v4_20` has dropped it.
    needs_fips_luks_cipher: through(4, 19);
    /// Bare metal has one disk image for BIOS and another for UEFI.
    /// Source: the installer's `data/data/rhcos.json` in 4.2 and 4.3.
    has_image_for_each_firmware: through(4, 2);
}

// vSphere, AWS, GCP and ARO.
predicates! {
    /// AWS and GCP clusters can use an existing network, and be private.
    has_existing_cloud_networks: since(4, 3);
    /// vSphere's flat fields include `cluster`, `network` and `folder`.
    has_vsphere_folder: since(4, 5);
    has_vsphere_resource_pool: since(4, 10);
    /// A vSphere failure domain can name the template of its MachineSet.
    has_vsphere_template: since(4, 14);
    /// AWS subnets are listed under `vpc.subnets`; before, under `subnets`.
    has_aws_vpc_subnets: since(4, 19);
    /// Afterburn passes `guestinfo.afterburn.initrd.network-kargs` to the initramfs.
    /// Source: coreos/afterburn 9040907c6706, `docs/usage/initrd-network-cmdline.md`. The
    /// installer's `upi/vsphere` sets the key in 4.6 (a backport, 6e86c493e5), but not in 4.5.
    reads_guestinfo_network: since(4, 6);
    /// Ignition fetches `gs://` URLs with the machine's service account.
    /// Source: coreos/ignition 7086719b7933, `docs/migrating-configs.md`: `gs://` needs spec 3.2.0,
    /// which openshift/machine-config-operator parses in 4.7 (9bbeff52a9fe), but not in 4.6
    /// (348938f0ce49).
    fetches_from_gcs: since(4, 7);
    /// Upstream's CloudFormation templates accept any instance type, the bootstrap node's too.
    /// RHCOS then also runs on AWS's sixth generation.
    accepts_any_instance_type: since(4, 10);
    /// MachineSets name AWS subnets and security groups as Cluster API does.
    has_cluster_api_aws_names: since(4, 16);
    /// ARO supports the Dv6 and Lv4 sizes.
    /// Source: Azure/ARO-RP 12fac68e2429, `pkg/api/validate/vm.go`.
    has_aro_v6_sizes: since(4, 19);
}

// Add-on manifests.
predicates! {
    /// `openshift/` is given to `oc create`, which accepts lists and any number of documents.
    creates_with_oc: through(4, 2);
    /// The machine-config operator unpacks gzip file contents.
    /// Source: openshift/machine-config-operator 200cff25a, which predates the 4.10 branch point;
    /// 4.9 (850ad08672f3) has no gzip decoding in `pkg/daemon/update.go`.
    has_compressed_node_files: since(4, 10);
    /// ImageDigestMirrorSet and ImageTagMirrorSet exist.
    /// Source: openshift/machine-config-operator handles them in 4.13 (a57ca2912354), but not in
    /// 4.12 (1d4cfffaad8d).
    has_mirror_sets: since(4, 13);
    /// ClusterCatalog and ClusterExtension exist.
    /// Source: openshift/api as vendored by openshift/machine-config-operator enables the gate
    /// `NewOLM` by default in 4.18 (a1131a6c7cf1), but not in 4.17 (dce858fb2ef6).
    has_olm_v1: since(4, 18);
    /// The release defines the Gateway API.
    /// Source: openshift/api as vendored by openshift/machine-config-operator enables the gate
    /// `GatewayAPI` by default in 4.19 (eedd66377389), but not in 4.18 (a1131a6c7cf1).
    has_gateway_api: since(4, 19);
    /// `redhat-marketplace` is among the default catalogs.
    /// Source: operator-framework/operator-marketplace has it under `defaults/` in 4.21
    /// (010c08334767), but not in 4.22 (c5fb9ae58b03).
    has_marketplace_catalog: through(4, 21);
}

// Validation of install-config.
predicates! {
    /// Its installer may accept keys and values that the validation tables lack.
    is_newer_than_known: since(5, 1);
    rejects_unknown_keys: since(4, 22);
    rejects_duplicate_keys: since(4, 10);

    /// Each line of `sshKey` must be a key; before, one key among them is enough.
    checks_every_ssh_key: since(4, 20);
    checks_fips_ssh_key: since(4, 9);
    /// Bootstrapping stops at a pull secret entry that isn't base64.
    decodes_every_auth_entry: since(4, 14);
    /// Built with Go 1.23 or later.
    rejects_negative_serials: since(4, 19);
    accepts_no_proxy_wildcard: since(4, 6);
    rejects_dotted_on_premises_names: since(4, 11);
    limits_internal_publishing: since(4, 8);

    has_ipv6: since(4, 3);
    has_vsphere_ipv6: since(4, 12);
    has_vsphere_ipv6_primary: since(4, 14);
    /// On the platforms `none` and `external`.
    has_agnostic_ipv6_primary: since(4, 21);
    checks_address_family_order: since(4, 10);
    limits_service_network_size: since(4, 8);
    rejects_docker_bridge_subnet: through(4, 5);
    rejects_ovn_subnet_overlap: since(4, 19);
    has_ovn_transit_subnet: since(4, 14);
    needs_equal_host_prefixes: since(4, 19);
    /// New clusters can use OpenShiftSDN and Kuryr.
    has_legacy_network_plugins: through(4, 14);

    has_arm64: since(4, 9);
    has_edge_pools: since(4, 13);
    has_mixed_cloud_architectures: since(4, 17);
    has_mixed_bare_metal_architectures: since(4, 21);
    /// Two masters need fencing or an arbiter.
    has_two_node_topologies: since(4, 19);
    limits_single_node_platforms: since(4, 18);
    checks_machine_management: since(5, 0);
    rejects_bare_metal_bootstrap_in_place: since(5, 0);
    accepts_fencing_mac_address: since(5, 0);
    /// The feature set `CustomNoUpgrade` unlocks install-config fields by their gates' names.
    has_named_feature_gates: since(4, 15);
    /// The feature set `DevPreviewNoUpgrade` has replaced `LatencySensitive`.
    has_dev_preview: since(4, 16);
    needs_ingress_capability: since(4, 16);
    needs_cloud_credential_capability: since(4, 15);
    needs_machine_api_for_bare_metal: through(4, 16);
    has_okd_feature_set: since(4, 22);
    /// A capability's dependencies are checked under every baseline; before, only under `None`.
    checks_every_baseline: since(4, 16);

    checks_aws_volume_types: since(4, 11);
    checks_aws_throughput_ratio: since(4, 22);
    /// A pool's root volume gets a type and a size before it is checked.
    defaults_aws_volumes: since(4, 21);
    /// Tags are checked in full, and may contain spaces; before, only tags that are propagated.
    checks_every_aws_tag: since(4, 18);
    accepts_15_aws_security_groups: through(4, 15);
    has_secret_region_images: through(4, 13);
    has_gcp_hyperdisks: since(4, 16);
    needs_gcp_sovereign_image: since(4, 22);
    /// Masters can have balanced disks; before, only `pd-ssd`.
    has_gcp_balanced_masters: since(4, 16);
    /// A pool's `serviceAccount` is only for masters in a shared VPC.
    limits_gcp_service_accounts: through(4, 16);
    needs_lower_case_vcenter: since(4, 7);
    checks_vsphere_cores: since(4, 11);
    limits_vsphere_networks_to_one: between((4, 15), (4, 17));
    /// With a user-managed load balancer, the API and ingress may have one address.
    shares_user_managed_vips: since(4, 15);
    accepts_multiple_vcenters: since(4, 17);
    accepts_datacenters_in_folders: since(4, 16);
    needs_distinct_vsphere_names: since(4, 15);
    needs_distinct_vsphere_zones: since(4, 20);
    rejects_template_with_image: since(4, 21);
    needs_listed_datacenters: since(4, 22);
}

// What `openshift-install wait-for` requires. Source: `cmd/openshift-install/create.go`.
predicates! {
    /// The ClusterVersion must be neither Failing nor Progressing; before, only Available.
    waits_for_settled_version: since(4, 11);
    /// Every ClusterOperator must have stopped progressing.
    waits_for_stable_operators: since(4, 15);
    /// On a single node, the bootstrap etcd member must be removed.
    waits_for_single_node_etcd: since(4, 15);
    /// In every topology, the bootstrap etcd member must be removed.
    waits_for_etcd_member_removal: since(4, 18);
    /// The ingress CA is in the ConfigMap `default-ingress-cert`; before, in `router-ca`.
    has_default_ingress_cert: since(4, 5);
    /// The API has certificates.k8s.io/v1 (Kubernetes 1.19).
    has_v1_certificates_api: since(4, 6);
}

impl Release {
    /// GCP machine pools are filled in from the default machine platform. release-4.19 got this as
    /// a backport, which release-4.20 and release-4.21 lack.
    pub(crate) fn merges_gcp_default_pool(&self) -> bool {
        self.is_in(ReleaseRange::between((4, 19), (4, 19)))
            || self.is_in(ReleaseRange::since(4, 22))
    }
}

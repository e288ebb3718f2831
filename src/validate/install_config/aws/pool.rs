//! The `aws` settings of machine pools.

use super::subnets::get_subnets_field;
use crate::base::diagnostics::Report;
use crate::base::yaml::Field;
use crate::model::install_config::InstallConfig;
use crate::validate::install_config::constraints::{
    check_enum, check_max_entries, check_range, get_inherited, is_specified, reject_field,
    report_malformed, require_dependency, require_enum, require_field, require_fields,
};
use crate::validate::install_config::pools::{check_zones_in_region, get_pool_name, list_pools};

const VOLUME_TYPES: [&str; 7] = ["gp3", "gp2", "io1", "io2", "st1", "sc1", "standard"];
const DEFAULT_GP3_IOPS: i64 = 3000;
/// The IOPS that gp3 requires per MiB/s of throughput.
const GP3_IOPS_PER_THROUGHPUT: i64 = 4;

struct RootVolume<'a> {
    volume_type: Field<'a>,
    size: Field<'a>,
    iops: Field<'a>,
    throughput: Field<'a>,
    /// The type if `volume_type` is not specified.
    default_type: Option<&'static str>,
}

impl<'a> RootVolume<'a> {
    fn new(settings: &Field<'a>, defaults: &Field<'a>, default_type: Option<&'static str>) -> Self {
        Self {
            volume_type: get_inherited(settings, defaults, "rootVolume.type"),
            size: get_inherited(settings, defaults, "rootVolume.size"),
            iops: get_inherited(settings, defaults, "rootVolume.iops"),
            throughput: get_inherited(settings, defaults, "rootVolume.throughput"),
            default_type,
        }
    }

    fn without_defaults(settings: &Field<'a>) -> Self {
        Self::new(settings, settings, None)
    }
}

pub(crate) fn check_aws_pools(config: &InstallConfig, aws: &Field, report: &mut Report) {
    let defaults = aws.get_child("defaultMachinePlatform");
    check_pool_settings(config, &defaults, report);
    check_root_volume(config, &RootVolume::without_defaults(&defaults), report);
    reject_host_placement(&defaults, report);
    for pool in list_pools(config) {
        check_aws_pool(config, &pool, &defaults, report);
    }
}

fn check_aws_pool(config: &InstallConfig, pool: &Field, defaults: &Field, report: &mut Report) {
    let settings = pool.get_field("platform.aws");
    let name = get_pool_name(pool);
    check_pool_settings(config, &settings, report);
    let volume = if config.release.defaults_aws_volumes() {
        RootVolume::new(&settings, defaults, Some(if name == "edge" { "gp2" } else { "gp3" }))
    } else {
        RootVolume::without_defaults(&settings)
    };
    check_root_volume(config, &volume, report);
    if requires_custom_ami(config) && !is_specified(&get_inherited(&settings, defaults, "amiID")) {
        let help = "upload an RHCOS image and set its ID; this region has no public AMI";
        require_field(&config.get_field("platform.aws.amiID"), help, report);
    }
    let has_zones = is_specified(&get_inherited(&settings, defaults, "zones"));
    if name == "edge" && !has_zones && !is_specified(&get_subnets_field(config)) {
        let help = "list the edge pool's Local Zones or Wavelength Zones";
        require_field(&settings.get_child("zones"), help, report);
    }
    let architecture = pool.get_child("architecture");
    if name != "master" && architecture.value != config.get_field("compute[0].architecture").value {
        let condition = "with a different value than `compute[0].architecture`";
        reject_field(
            &architecture,
            condition,
            "use one architecture for all compute pools",
            report,
        );
    }
    if name == "worker" {
        check_host_placement(config, &settings.get_child("hostPlacement"), report);
    } else {
        reject_host_placement(&settings, report);
    }
}

fn requires_custom_ami(config: &InstallConfig) -> bool {
    match config.get_field("platform.aws.region").as_text() {
        "cn-north-1" | "cn-northwest-1" | "us-iso-east-1" => true,
        "us-isob-east-1" | "us-iso-west-1" => !config.release.has_secret_region_images(),
        _ => false,
    }
}

fn check_pool_settings(config: &InstallConfig, settings: &Field, report: &mut Report) {
    check_zones_in_region(config, settings, report);
    let authentication = settings.get_field("metadataService.authentication");
    check_enum(config, &authentication, &["Required", "Optional"], report);
    let security_groups = settings.get_child("additionalSecurityGroupIDs");
    require_dependency(&security_groups, &get_subnets_field(config), report);
    let max_groups = if config.release.accepts_15_aws_security_groups() { 15 } else { 10 };
    check_max_entries(&security_groups, max_groups, report);
    if settings.get_child("cpuOptions").is_set() {
        let policies = ["Disabled", "AMDEncryptedVirtualizationNestedPaging"];
        require_enum(
            config,
            &settings.get_field("cpuOptions.confidentialCompute"),
            &policies,
            report,
        );
    }
}

fn reject_host_placement(settings: &Field, report: &mut Report) {
    reject_field(
        &settings.get_child("hostPlacement"),
        "outside the `worker` pool",
        "remove it",
        report,
    );
}

fn check_host_placement(config: &InstallConfig, placement: &Field, report: &mut Report) {
    if !placement.is_set() {
        return;
    }
    let affinity = placement.get_child("affinity");
    let hosts = placement.get_child("dedicatedHost");
    require_enum(config, &affinity, &["AnyAvailable", "DedicatedHost"], report);
    match affinity.as_text() {
        "AnyAvailable" => {
            reject_field(&hosts, "with `affinity: AnyAvailable`", "remove it", report)
        }
        "DedicatedHost" => require_dependency(&affinity, &hosts, report),
        _ => {}
    }
    for host in hosts.iter_items() {
        require_fields(&host, &["id"], report);
    }
}

fn check_root_volume(config: &InstallConfig, volume: &RootVolume, report: &mut Report) {
    let Some(volume_type) = volume.volume_type.as_str().or(volume.default_type) else { return };
    if !config.release.checks_aws_volume_types() {
        return;
    }
    let volume_type = volume_type.to_lowercase();
    check_volume_quantity(config, &volume.size, report);
    if !VOLUME_TYPES.contains(&volume_type.as_str()) {
        return check_enum(config, &volume.volume_type, &VOLUME_TYPES, report);
    }
    let condition = format!("with volume type {volume_type}");
    match volume_type.as_str() {
        "io1" | "io2" => check_volume_quantity(config, &volume.iops, report),
        "gp3" => check_range(&volume.iops, 0..=i64::MAX, report),
        _ if volume.iops.as_i64() == Some(0) => {}
        _ => reject_field(&volume.iops, &condition, "remove it, or use gp3 or io2", report),
    }
    if volume_type == "gp3" {
        check_gp3_throughput(config, volume, report);
    } else {
        reject_field(&volume.throughput, condition, "remove it, or use gp3", report);
    }
}

/// Checks a size or an IOPS value, which is required in releases that have no default for it.
fn check_volume_quantity(config: &InstallConfig, field: &Field, report: &mut Report) {
    if config.release.defaults_aws_volumes() {
        check_range(field, 0..=i64::MAX, report);
    } else {
        check_range(field, 1..=i64::MAX, report);
        require_field(
            field,
            "add it; this release requires it when `rootVolume.type` is set",
            report,
        );
    }
}

fn check_gp3_throughput(config: &InstallConfig, volume: &RootVolume, report: &mut Report) {
    let Some(throughput @ 125..=2000) = volume.throughput.as_i64() else {
        return check_range(&volume.throughput, 125..=2000, report);
    };
    let iops = volume.iops.as_i64().filter(|iops| *iops != 0).unwrap_or(DEFAULT_GP3_IOPS);
    let min_iops = throughput * GP3_IOPS_PER_THROUGHPUT;
    if config.release.checks_aws_throughput_ratio() && iops < min_iops {
        let max_throughput = iops / GP3_IOPS_PER_THROUGHPUT;
        let expected = format!("at most {max_throughput}, or set `iops` to at least {min_iops}");
        report_malformed(&volume.throughput, expected, report);
    }
}

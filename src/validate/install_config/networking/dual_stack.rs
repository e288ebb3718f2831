//! IPv4, IPv6 and dual stack. The service network determines the cluster's IP families.

use super::cidrs::{NetworkKind, SDN};
use super::ip_family::IpFamily;
use crate::base::diagnostics::{Report, Severity, rules};
use crate::model::install_config::InstallConfig;

rules! {
    IP_FAMILIES = "address-families": "The machine, cluster and service networks use different IP families, or the platform does not support IPv6 or dual stack.";
}

pub(crate) fn check_ip_families(config: &InstallConfig, report: &mut Report) {
    let field = config.get_field("networking.serviceNetwork");
    let families: Vec<_> =
        config.service_networks().iter().map(|(cidr, _)| IpFamily::from(*cidr)).collect();
    for family in [IpFamily::V4, IpFamily::V6] {
        let count = families.iter().filter(|other| **other == family).count();
        if count > 1 {
            let message = format!("the service network has {count} {family} CIDRs");
            report.add_error(&IP_FAMILIES, &field, message, "keep one CIDR per IP family");
        }
    }
    let has_ipv6 = families.contains(&IpFamily::V6);
    let is_dual_stack = has_ipv6 && families.contains(&IpFamily::V4);
    if is_aws_dual_stack(config) && !is_dual_stack {
        let message = "`platform.aws.ipFamily` is dual-stack, but the service network is not";
        let help = "list an IPv4 and an IPv6 CIDR under `networking.serviceNetwork`";
        report.add_error(&IP_FAMILIES, config.get_field("platform.aws.ipFamily"), message, help);
    } else if has_ipv6 && let Some(blocker) = find_ipv6_blocker(config) {
        let message = format!("IPv6 is not supported {blocker}");
        report.add_error(&IP_FAMILIES, &field, message, "keep only the IPv4 CIDRs");
    } else if is_dual_stack {
        check_dual_stack(config, families[0], report);
    } else if let Some(family) = families.first() {
        check_single_stack(config, *family, report);
    }
}

fn is_aws_dual_stack(config: &InstallConfig) -> bool {
    config.get_field("platform.aws.ipFamily").as_text().starts_with("DualStack")
}

/// The circumstance that rules out IPv6, as a phrase such as "with OpenShiftSDN".
fn find_ipv6_blocker(config: &InstallConfig) -> Option<String> {
    let platform = config.platform_name();
    let is_supported = match platform {
        "aws" => is_aws_dual_stack(config),
        "gcp" => false,
        "vsphere" => config.release.has_vsphere_ipv6(),
        _ => config.release.has_ipv6(),
    };
    if is_supported {
        (config.get_field("networking.networkType").as_text() == SDN).then(|| format!("with {SDN}"))
    } else if config.get_field("platform.aws.ipFamily").is_set() {
        Some("unless `platform.aws.ipFamily` is dual-stack".to_owned())
    } else {
        Some(format!("on platform `{platform}` in release {}", config.release.minor_version()))
    }
}

/// The family that the installer requires first in every list, if it enforces an order.
fn get_required_primary_family(config: &InstallConfig) -> Option<IpFamily> {
    let release = &config.release;
    let is_aws_ipv6_primary =
        config.get_field("platform.aws.ipFamily").as_text() == "DualStackIPv6Primary";
    match config.platform_name() {
        _ if !release.checks_address_family_order() => None,
        "aws" if is_aws_ipv6_primary => Some(IpFamily::V6),
        "aws" => Some(IpFamily::V4),
        "vsphere" if !release.has_vsphere_ipv6_primary() => Some(IpFamily::V4),
        "none" | "external" if !release.has_agnostic_ipv6_primary() => Some(IpFamily::V4),
        _ => None,
    }
}

fn check_dual_stack(config: &InstallConfig, service_primary: IpFamily, report: &mut Report) {
    let required_primary = get_required_primary_family(config);
    let expected_primary = required_primary.unwrap_or(service_primary);
    for kind in NetworkKind::ALL {
        let name = kind.display_name();
        let cidrs = kind.list_cidrs(config);
        let Some((first_cidr, field)) = cidrs.first() else { continue };
        let primary = IpFamily::from(*first_cidr);
        if cidrs.iter().all(|(cidr, _)| IpFamily::from(*cidr) == primary) {
            let missing = primary.to_opposite();
            // AWS allocates the VPC's IPv6 CIDR itself.
            let is_allocated = kind == NetworkKind::Machine
                && config.platform_name() == "aws"
                && missing == IpFamily::V6;
            if !is_allocated {
                let message =
                    format!("the cluster is dual-stack, but the {name} has no {missing} CIDR");
                report.add_error(&IP_FAMILIES, field, message, format!("add an {missing} CIDR"));
            }
        } else if primary != expected_primary {
            let severity = Severity::error_if(required_primary.is_some());
            let message = format!("the {name} must list its {expected_primary} CIDR first");
            let help = "list the same IP family first in the machine, cluster and service networks";
            report.add_finding(severity, &IP_FAMILIES, field, message, help);
        }
    }
}

/// The installer does not check this; the network operator does, after the nodes have booted.
fn check_single_stack(config: &InstallConfig, family: IpFamily, report: &mut Report) {
    for kind in NetworkKind::ALL {
        let mut cidrs = kind.list_cidrs(config).into_iter();
        if let Some((cidr, field)) = cidrs.find(|(cidr, _)| IpFamily::from(*cidr) != family) {
            let severity = Severity::error_if(kind == NetworkKind::Cluster);
            let message = format!(
                "{} {cidr} is {}, but the service network is {family} only",
                kind.display_name(),
                family.to_opposite()
            );
            let help =
                "use the machine network's IP families in `clusterNetwork` and `serviceNetwork`";
            report.add_finding(severity, &IP_FAMILIES, field, message, help);
        }
    }
}

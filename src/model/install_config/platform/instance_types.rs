//! AWS and GCP instance types: the defaults, and what a type's name says about it.
//!
//! Sources: for AWS, aws/karpenter-provider-aws 4c60935c3 (reference/instance-types.md); for GCP,
//! Cyclenerd/google-cloud-pricing-cost-calculator 4967d9b (build/gcp.yml). Default families, GCP's
//! Arm families and its disk types: openshift/installer ca2b0eb131 (pkg/types/aws/defaults,
//! pkg/asset/installconfig/gcp/validation.go, pkg/types/gcp/machinepools.go).

use crate::model::release::{Architecture, Release};

const GCP_ARM_FAMILIES: [&str; 4] = ["t2a", "c4a", "n4a", "a4x"];

const PD_SSD: &str = "pd-ssd";
const PD_BALANCED: &str = "pd-balanced";
const PD_STANDARD: &str = "pd-standard";
const HYPERDISK: &str = "hyperdisk-balanced";

/// Families and the boot disk types that they support, the default first.
const GCP_DISK_TYPES: [(&[&str], &[&str]); 5] = [
    (&["a4", "a4x", "c4", "c4a", "c4d", "g4", "h4d", "m4", "n4", "n4a", "n4d", "x4"], &[HYPERDISK]),
    (&["h3"], &[HYPERDISK, PD_BALANCED]),
    (&["a3", "c3", "c3d", "m1", "m2", "m3", "z3"], &[PD_SSD, PD_BALANCED, HYPERDISK]),
    (&["g2"], &[PD_SSD, PD_BALANCED]),
    (
        &["a2", "c2", "c2d", "custom", "e2", "n1", "n2", "n2d", "t2a", "t2d"],
        &[PD_SSD, PD_BALANCED, PD_STANDARD],
    ),
];

/// A general-purpose family, from which a node without `instanceType` gets its type.
pub(crate) struct InstanceFamily {
    pub name: &'static str,
    pub max_cpu_count: u32,
    format_size: fn(u32) -> String,
}

impl InstanceFamily {
    /// The smallest type with a power of two, or the maximum, of at least `min_cpu_count` vCPUs.
    pub(crate) fn format_instance_type(&self, min_cpu_count: u32) -> String {
        let cpu_count = min_cpu_count.clamp(2, self.max_cpu_count).next_power_of_two();
        format!("{}{}", self.name, (self.format_size)(cpu_count.min(self.max_cpu_count)))
    }
}

pub(crate) fn select_aws_family(architecture: Architecture, release: &Release) -> InstanceFamily {
    let (name, max_cpu_count) = if architecture == Architecture::Arm64 {
        ("m6g", 64)
    } else if release.accepts_any_instance_type() {
        ("m6i", 128)
    } else {
        ("m5", 96)
    };
    InstanceFamily { name, max_cpu_count, format_size: format_aws_size }
}

pub(crate) fn select_gcp_family(architecture: Architecture) -> InstanceFamily {
    let (name, max_cpu_count) =
        if architecture == Architecture::Arm64 { ("t2a", 48) } else { ("n2", 128) };
    InstanceFamily { name, max_cpu_count, format_size: |count| format!("-standard-{count}") }
}

fn format_aws_size(cpu_count: u32) -> String {
    match cpu_count {
        2 => ".large".to_owned(),
        4 => ".xlarge".to_owned(),
        count => format!(".{}xlarge", count / 4),
    }
}

/// The boot disk types that `machine_type` supports, the default first. `None` for a new family.
pub(crate) fn list_gcp_disk_types(machine_type: &str) -> Option<&'static [&'static str]> {
    if machine_type.starts_with("a3-ultra") {
        return Some(&[HYPERDISK]);
    }
    let family = machine_type.split('-').next()?;
    let (_, disk_types) = GCP_DISK_TYPES.iter().find(|(families, _)| families.contains(&family))?;
    Some(disk_types)
}

/// Every listed family of the fourth generation requires Hyperdisk, so unlisted ones get it too.
pub(crate) fn select_gcp_disk_type(machine_type: &str) -> &'static str {
    if let Some(disk_types) = list_gcp_disk_types(machine_type) {
        return disk_types[0];
    }
    let generation = machine_type.chars().find_map(|character| character.to_digit(10));
    if generation >= Some(4) { HYPERDISK } else { PD_SSD }
}

/// Upper bounds. `None` if the name gives none that matters for OpenShift's minimums.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct InstanceTypeTraits {
    pub is_arm: bool,
    pub max_cpu_count: Option<u32>,
    pub max_memory_gib: Option<u32>,
}

/// `m6g.large` is a series, a generation, options such as `g` for Graviton, and a size.
pub(crate) fn parse_aws_instance_type(name: &str) -> Option<InstanceTypeTraits> {
    let (family, size) = name.split_once('.')?;
    let options =
        family.trim_start_matches(char::is_alphabetic).trim_start_matches(char::is_numeric);
    let is_compute_optimized = family.starts_with('c');
    let (max_cpu_count, max_memory_gib) = match size {
        "nano" | "micro" | "small" => (Some(2), Some(2)),
        "medium" if family.starts_with('t') => (Some(2), Some(4)),
        "medium" if is_compute_optimized => (Some(2), Some(2)),
        "medium" => (Some(1), None),
        "large" => (Some(2), is_compute_optimized.then_some(6)),
        "xlarge" => (None, is_compute_optimized.then_some(11)),
        _ => (None, None),
    };
    let is_arm = family == "a1" || options.starts_with('g');
    Some(InstanceTypeTraits { is_arm, max_cpu_count, max_memory_gib })
}

/// Such as `n2-standard-4`, `e2-small` or `custom-4-16384`.
pub(crate) fn parse_gcp_machine_type(name: &str) -> Option<InstanceTypeTraits> {
    let (family, size) = name.split_once('-').filter(|_| !name.contains('.'))?;
    let mut numbers = size.split('-').filter_map(|part| part.parse::<u32>().ok());
    let (max_cpu_count, max_memory_gib) = if ["micro", "small", "medium"].contains(&size) {
        (Some(1), Some(4))
    } else if name.contains("custom-") {
        (numbers.next(), numbers.next().map(|memory_mib| memory_mib.div_ceil(1024)))
    } else {
        let cpu_count = numbers.next();
        let is_high_cpu = size.starts_with("highcpu-");
        // The older families have at most 1 GiB for each vCPU, and the newer ones 2.
        let gib_per_cpu = if ["e2", "n1", "n2", "n2d"].contains(&family) { 1 } else { 2 };
        (
            cpu_count,
            cpu_count.filter(|_| is_high_cpu).map(|count| count.saturating_mul(gib_per_cpu)),
        )
    };
    let is_arm = GCP_ARM_FAMILIES.contains(&family);
    Some(InstanceTypeTraits { is_arm, max_cpu_count, max_memory_gib })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_types_stay_within_their_family() {
        let release = "4.20".parse().unwrap();
        let graviton = select_aws_family(Architecture::Arm64, &release);
        let types = [1, 4, 5, 64].map(|count| graviton.format_instance_type(count));
        assert_eq!(types, ["m6g.large", "m6g.xlarge", "m6g.2xlarge", "m6g.16xlarge"]);
        let tau = select_gcp_family(Architecture::Arm64);
        let types = [32, 33, u32::MAX].map(|count| tau.format_instance_type(count));
        assert_eq!(types, ["t2a-standard-32", "t2a-standard-48", "t2a-standard-48"]);
    }

    #[test]
    fn gcp_disk_type_is_one_that_the_family_supports() {
        for name in ["h3-standard-88", "h4d-standard-192", "a3-ultragpu-8g", "c4n-standard-4"] {
            assert_eq!(select_gcp_disk_type(name), HYPERDISK, "{name}");
        }
        for name in ["n2-standard-4", "a3-highgpu-8g", "custom-4-16384", "g2-standard-4"] {
            assert_eq!(select_gcp_disk_type(name), PD_SSD, "{name}");
        }
    }
}

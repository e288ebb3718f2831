//! The VM sizes that Azure Red Hat OpenShift supports.
//!
//! Source: Azure/ARO-RP 12fac68e24, pkg/api/validate/vm.go.

use crate::model::cluster::Role;
use crate::model::release::Release;

/// The name with `#` for the vCPU count, the counts for masters, and those for workers.
type Family = (&'static str, &'static [u8], &'static [u8]);

const FAMILIES: &[Family] = &[
    ("D#s_v3", &[8, 16, 32], &[4, 8, 16, 32]),
    ("D#s_v4", &[8, 16, 32], &[4, 8, 16, 32, 64]),
    ("D#s_v5", &[8, 16, 32, 48], &[4, 8, 16, 32, 48, 64, 96]),
    ("D#as_v4", &[8, 16, 32], &[4, 8, 16, 32, 64, 96]),
    ("D#as_v5", &[8, 16, 32], &[4, 8, 16, 32, 64, 96]),
    ("D#ds_v5", &[8, 16, 32], &[4, 8, 16, 32, 48, 64, 96]),
    ("E#s_v3", &[8, 16, 32], &[4, 8, 16, 32]),
    ("E#s_v4", &[8, 16, 20, 32, 48, 64], &[2, 4, 8, 16, 20, 32, 48, 64]),
    ("E#s_v5", &[8, 16, 20, 32, 48, 64, 96], &[2, 4, 8, 16, 20, 32, 48, 64, 96]),
    ("E#as_v4", &[4, 8, 16, 20, 32, 48, 64, 96], &[4, 8, 16, 20, 32, 48, 64, 96]),
    ("E#as_v5", &[8, 16, 20, 32, 48, 64, 96], &[8, 16, 20, 32, 48, 64, 96]),
    ("E#ds_v5", &[], &[96]),
    ("E#is_v3", &[64], &[64]),
    ("E#is_v4", &[80], &[80]),
    ("E#ids_v4", &[80], &[80]),
    ("E#is_v5", &[104], &[104]),
    ("E#ids_v5", &[104], &[104]),
    ("F#s_v2", &[72], &[4, 8, 16, 32, 72]),
    ("M#ms", &[128], &[128]),
    ("L#s", &[], &[4, 8, 16, 32]),
    ("L#s_v2", &[], &[8, 16, 32, 48, 64]),
    ("L#s_v3", &[], &[8, 16, 32, 48, 64]),
    ("NC#as_T4_v3", &[], &[4, 8, 16, 64]),
    ("NC#s_v3", &[], &[6, 12, 24]),
    ("NC#rs_v3", &[], &[24]),
];

const V6_CPU_COUNTS: &[u8] = &[4, 8, 16, 32, 48, 64, 96];

const NEWER_FAMILIES: &[Family] = &[
    ("D#s_v6", V6_CPU_COUNTS, V6_CPU_COUNTS),
    ("D#ds_v6", V6_CPU_COUNTS, V6_CPU_COUNTS),
    ("D#ls_v6", &[], V6_CPU_COUNTS),
    ("D#lds_v6", &[], V6_CPU_COUNTS),
    ("L#s_v4", &[], &[4, 8, 16, 32, 48, 64, 80]),
];

pub(super) fn list_vm_sizes(role: Role, release: &Release) -> Vec<String> {
    let newer_families = if release.has_aro_v6_sizes() { NEWER_FAMILIES } else { &[] };
    let mut sizes = Vec::new();
    for (pattern, master_counts, worker_counts) in FAMILIES.iter().chain(newer_families) {
        let cpu_counts = if role == Role::Worker { worker_counts } else { master_counts };
        for count in *cpu_counts {
            sizes.push(format!("Standard_{}", pattern.replace('#', &count.to_string())));
        }
    }
    sizes
}

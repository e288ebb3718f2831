//! Existing subnets and their roles.

use crate::base::diagnostics::Report;
use crate::base::yaml::Field;
use crate::model::install_config::InstallConfig;
use crate::validate::install_config::constraints::{
    MISSING_FIELD, TOO_MANY_ENTRIES, check_unique, is_specified, reject_field, require_enum,
    require_field, select_fields,
};

const EDGE_NODE: &str = "EdgeNode";
const INGRESS_LB: &str = "IngressControllerLB";
const EXTERNAL_LB: &str = "ControlPlaneExternalLB";
const INTERNAL_LB: &str = "ControlPlaneInternalLB";
const ROLES: [&str; 6] =
    ["BootstrapNode", "ClusterNode", INTERNAL_LB, EXTERNAL_LB, INGRESS_LB, EDGE_NODE];
const MAX_INGRESS_SUBNETS: usize = 10;

/// The list of subnets, under the key that the release uses.
pub(crate) fn get_subnets_field(config: &InstallConfig) -> Field<'_> {
    if config.release.has_aws_vpc_subnets() {
        config.get_field("platform.aws.vpc.subnets")
    } else {
        config.get_field("platform.aws.subnets")
    }
}

pub(crate) fn check_subnets(config: &InstallConfig, aws: &Field, report: &mut Report) {
    if is_specified(&config.normalized.get_field("platform.aws.vpc.subnets")) {
        reject_field(
            &aws.get_child("subnets"),
            "with `vpc.subnets`",
            "keep only `vpc.subnets`",
            report,
        );
    }
    let subnets = aws.get_field("vpc.subnets");
    check_unique(&subnets, "[].id", report);
    if !select_fields(&subnets, "[].roles[]").is_empty() {
        for subnet in subnets.iter_items() {
            check_subnet_roles(config, &subnet.get_child("roles"), report);
        }
        check_role_coverage(config, &subnets, report);
    }
}

fn is_private_cluster(config: &InstallConfig) -> bool {
    config.get_field("publish").as_text() == "Internal"
}

fn check_subnet_roles(config: &InstallConfig, list: &Field, report: &mut Report) {
    require_field(list, "assign roles to every subnet, or to none", report);
    check_unique(list, "[].type", report);
    let roles = select_fields(list, "[].type");
    let has_internal_lb = roles.iter().any(|role| role.as_text() == INTERNAL_LB);
    for role in &roles {
        require_enum(config, role, &ROLES, report);
        let conflict = match role.as_text() {
            EDGE_NODE if roles.len() > 1 => "other roles",
            EXTERNAL_LB if is_private_cluster(config) => "`publish: Internal`",
            EXTERNAL_LB if has_internal_lb => "`ControlPlaneInternalLB`",
            _ => continue,
        };
        let condition = format!("to combine `{}` with {conflict}", role.as_text());
        reject_field(role, condition, "remove this role", report);
    }
}

fn check_role_coverage(config: &InstallConfig, subnets: &Field, report: &mut Report) {
    let assigned_roles = select_fields(subnets, "[].roles[].type");
    for role in ROLES {
        let count = assigned_roles.iter().filter(|assigned| assigned.as_text() == role).count();
        let is_optional = role == EDGE_NODE || (role == EXTERNAL_LB && is_private_cluster(config));
        if count == 0 && !is_optional {
            let message = format!("no subnet has the role `{role}`");
            report.add_error(&MISSING_FIELD, subnets, message, "assign it to at least one subnet");
        } else if role == INGRESS_LB && count > MAX_INGRESS_SUBNETS {
            let message = format!("{count} subnets have the role `{role}`");
            let help = format!("assign it to at most {MAX_INGRESS_SUBNETS} subnets");
            report.add_error(&TOO_MANY_ENTRIES, subnets, message, help);
        }
    }
}

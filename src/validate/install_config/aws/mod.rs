//! `platform.aws`: the checks that require no AWS account.

mod pool;
mod subnets;

use url::Url;

use super::constraints::{
    MALFORMED_VALUE, check_enum, check_format, check_max_entries, check_unique,
    check_unvalidated_enum, is_specified, reject_field, require_dependency, require_enum,
    require_fields,
};
use crate::base::diagnostics::Report;
use crate::base::yaml::Field;
use crate::model::install_config::InstallConfig;

pub(crate) fn check_aws(config: &InstallConfig, report: &mut Report) {
    let aws = config.get_field("platform.aws");
    require_fields(&aws, &["region"], report);
    check_hosted_zone(config, &aws, report);
    check_load_balancer(config, &aws, report);
    check_user_tags(config, &aws, report);
    check_unique(&aws, "serviceEndpoints[].name", report);
    for endpoint in aws.get_child("serviceEndpoints").iter_items() {
        require_fields(&endpoint, &["url"], report);
        check_format(
            &endpoint.get_child("url"),
            is_endpoint_url,
            "https://HOST, without a path",
            report,
        );
    }
    subnets::check_subnets(config, &aws, report);
    pool::check_aws_pools(config, &aws, report);
}

fn check_hosted_zone(config: &InstallConfig, aws: &Field, report: &mut Report) {
    let zone = aws.get_child("hostedZone");
    let role = aws.get_child("hostedZoneRole");
    require_dependency(&zone, &subnets::get_subnets_field(config), report);
    require_dependency(&role, &zone, report);
    if is_specified(&role) {
        require_enum(
            config,
            &config.get_field("credentialsMode"),
            &["Passthrough", "Manual"],
            report,
        );
    }
}

fn check_load_balancer(config: &InstallConfig, aws: &Field, report: &mut Report) {
    let ip_family = aws.get_child("ipFamily");
    let ip_families = ["IPv4", "DualStackIPv4Primary", "DualStackIPv6Primary"];
    check_enum(config, &ip_family, &ip_families, report);
    let balancer_type = aws.get_child("lbType");
    check_unvalidated_enum(&balancer_type, &["NLB", "Classic"], report);
    if ip_family.as_text().starts_with("DualStack") && balancer_type.as_text() == "Classic" {
        let condition = "with the value `Classic` in a dual-stack cluster";
        reject_field(&balancer_type, condition, "use `NLB`", report);
    }
    if config.get_field("publish").as_text() == "Internal" {
        reject_field(
            &aws.get_child("publicIpv4Pool"),
            "with `publish: Internal`",
            "remove it",
            report,
        );
    }
}

fn check_user_tags(config: &InstallConfig, aws: &Field, report: &mut Report) {
    let tags = aws.get_child("userTags");
    check_max_entries(&tags, 25, report);
    let allows_spaces = config.release.checks_every_aws_tag();
    let is_strict =
        config.release.checks_every_aws_tag() || aws.get_child("propagateUserTags").is_true();
    for (key, field) in tags.iter_entries() {
        let is_valid = is_tag_text(key, 128, allows_spaces)
            && is_tag_text(field.as_text(), 256, allows_spaces);
        if is_reserved_tag_key(key, is_strict) {
            let message = format!("tag key `{key}` is reserved for the cluster");
            report.add_error(&MALFORMED_VALUE, field, message, "use a different key");
        } else if is_strict && !is_valid {
            let message = format!("tag `{key}` has an invalid key or value");
            let help = "use letters, digits and `_.:/=+-@`: 1 to 128 in a key, 1 to 256 in a value";
            report.add_error(&MALFORMED_VALUE, field, message, help);
        }
    }
}

fn is_reserved_tag_key(key: &str, is_strict: bool) -> bool {
    if key.eq_ignore_ascii_case("Name") {
        return true;
    }
    if !is_strict {
        return key.starts_with("kubernetes.io/cluster/");
    }
    key.split_once('/').is_some_and(|(namespace, _)| {
        let namespace = format!(".{namespace}");
        namespace.ends_with(".kubernetes.io") || namespace.ends_with(".openshift.io")
    })
}

fn is_tag_text(text: &str, max_length: usize, allows_spaces: bool) -> bool {
    (1..=max_length).contains(&text.len())
        && text.chars().all(|character| {
            let is_space = character.is_whitespace() && !character.is_control();
            character.is_ascii_alphanumeric()
                || "_.:/=+,-;<>?@".contains(character)
                || (is_space && allows_spaces)
        })
}

fn is_endpoint_url(text: &str) -> bool {
    let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
    !rest.starts_with('/')
        && !rest.contains(char::is_whitespace)
        && Url::parse(&format!("{scheme}://{rest}"))
            .is_ok_and(|url| url.scheme() == "https" && url.path() == "/" && url.query().is_none())
}

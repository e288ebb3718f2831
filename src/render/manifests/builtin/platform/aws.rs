//! AWS.

use serde_json::{Value, json};

use super::settings::{CsiDriverConfig, PlatformSettings, build_load_balancer_config};
use crate::model::install_config::resolved::{AwsLoadBalancerType, AwsPlatform, IpFamily};
use crate::render::manifests::builtin::context::RenderContext;
use crate::render::manifests::builtin::objects::omit_empty;

pub(crate) fn build_aws_settings(context: &RenderContext, aws: &AwsPlatform) -> PlatformSettings {
    let csi_driver =
        aws.pools.default.root_volume.kms_key_arn.as_ref().map(|arn| CsiDriverConfig {
            name: "ebs.csi.aws.com",
            settings: json!({"driverType": "AWS", "aws": {"kmsKeyARN": arn}}),
        });
    let mut compute_pools = [&aws.pools.worker].into_iter().chain(&aws.pools.edge);
    let load_balancer = json!({"platform": {"type": "AWS", "aws": {"type": aws.lb_type}}});
    PlatformSettings {
        api_type: "AWS",
        spec: Some(json!({"serviceEndpoints": omit_empty(&aws.service_endpoints)})),
        status: Some(build_platform_status(context, aws)),
        provider_config: Some(build_provider_config(context, aws)),
        dns: build_dns_zones(context, aws),
        ingress_load_balancer: Some(load_balancer),
        ingress_parameters: build_ingress_parameters(aws),
        csi_driver,
        has_custom_boot_image: compute_pools.any(|pool| pool.ami_id.is_some()),
    }
}

fn build_platform_status(context: &RenderContext, aws: &AwsPlatform) -> Value {
    let mut status = json!({"region": aws.region, "ipFamily": aws.ip_family});
    if aws.propagate_user_tags {
        let tags = aws.user_tags.iter().map(|(key, value)| json!({"key": key, "value": value}));
        status["resourceTags"] = tags.collect();
    }
    let mut endpoints = aws.service_endpoints.clone();
    endpoints.sort_by(|left, right| left.name.cmp(&right.name));
    status["serviceEndpoints"] = json!(omit_empty(&endpoints));
    if context.release.has_aws_dns_type() {
        status["cloudLoadBalancerConfig"] = build_load_balancer_config(aws.user_provisioned_dns);
    }
    status
}

fn build_provider_config(context: &RenderContext, aws: &AwsPlatform) -> Value {
    // The APIs of the secret regions have certificates from a private CA.
    let is_secret_region = aws.region.starts_with("us-iso-") || aws.region.starts_with("us-isob-");
    let ca_bundle = context.config.additional_trust_bundle.as_ref().filter(|_| is_secret_region);
    let ip_families = match aws.ip_family {
        Some(IpFamily::DualStackIpv4Primary) => "NodeIPFamilies=ipv4\nNodeIPFamilies=ipv6\n",
        Some(IpFamily::DualStackIpv6Primary) => "NodeIPFamilies=ipv6\nNodeIPFamilies=ipv4\n",
        Some(IpFamily::Ipv4) | None => "",
    };
    json!({"config": format!("[Global]\n{ip_families}"), "ca-bundle.pem": ca_bundle})
}

fn build_dns_zones(context: &RenderContext, aws: &AwsPlatform) -> Value {
    if !context.config.uses_cloud_dns_zones() {
        return Value::Null;
    }
    let public_zone = context.get_public_zone().map(|id| id.trim_start_matches("/hostedzone/"));
    let mut dns = json!({"publicZone": public_zone.map(|id| json!({"id": id}))});
    let Some(private_zone) = &aws.hosted_zone else {
        let infra_id = &context.identity.infra_id;
        let owner_tag = format!("kubernetes.io/cluster/{infra_id}");
        let tags = json!({"Name": format!("{infra_id}-int"), owner_tag: "owned"});
        dns["privateZone"] = json!({"tags": tags});
        return dns;
    };
    dns["privateZone"] = json!({"id": private_zone});
    if let Some(role) = &aws.hosted_zone_role {
        dns["platform"] = json!({"type": "AWS", "aws": {"privateZoneIAMRole": role}});
    }
    dns
}

/// If any subnet has a role, the ingress load balancer is restricted to the subnets with its role.
fn build_ingress_parameters(aws: &AwsPlatform) -> Option<Value> {
    if aws.subnets.iter().all(|subnet| subnet.roles.is_empty()) {
        return None;
    }
    let ingress_subnets =
        aws.subnets.iter().filter(|subnet| subnet.has_role("IngressControllerLB"));
    let subnets = json!({"ids": Vec::from_iter(ingress_subnets.map(|subnet| &subnet.id))});
    let parameters = match aws.lb_type {
        AwsLoadBalancerType::Network => {
            json!({"type": aws.lb_type, "networkLoadBalancer": {"subnets": subnets}})
        }
        AwsLoadBalancerType::Classic => json!({
            "type": aws.lb_type,
            "classicLoadBalancer": {"connectionIdleTimeout": "0s", "subnets": subnets},
        }),
    };
    Some(json!({"type": "AWS", "aws": parameters}))
}

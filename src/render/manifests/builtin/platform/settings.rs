//! A platform's part of the objects that every cluster has.

use serde_json::{Value, json};

#[derive(Default)]
pub(crate) struct PlatformSettings {
    /// The API's name for the platform, such as `AWS`.
    pub api_type: &'static str,
    /// Its entry in the Infrastructure's `platformSpec`.
    pub spec: Option<Value>,
    /// Its entry in the Infrastructure's `platformStatus`.
    pub status: Option<Value>,
    /// The data of the cloud provider's ConfigMap.
    pub provider_config: Option<Value>,
    /// Additional fields of the DNS object's spec, or `null`.
    pub dns: Value,
    /// `loadBalancer` of the Ingress.
    pub ingress_load_balancer: Option<Value>,
    /// `providerParameters` of the default IngressController.
    pub ingress_parameters: Option<Value>,
    pub csi_driver: Option<CsiDriverConfig>,
    /// Whether workers boot from an image that the user specified.
    pub has_custom_boot_image: bool,
}

pub(crate) struct CsiDriverConfig {
    pub name: &'static str,
    /// `driverConfig` of the ClusterCSIDriver.
    pub settings: Value,
}

/// `cloudLoadBalancerConfig` of the Infrastructure's status.
pub(crate) fn build_load_balancer_config(has_user_provisioned_dns: bool) -> Value {
    json!({"dnsType": if has_user_provisioned_dns { "ClusterHosted" } else { "PlatformDefault" }})
}

//! `platform`.

use anyhow::Result;
use serde_json::Value;

use super::aws::AwsPlatform;
use super::gcp::GcpPlatform;
use super::vsphere::VspherePlatform;
use crate::model::release::Release;

/// Match it without a wildcard, so that the compiler lists what a new platform needs.
#[derive(Clone, Debug)]
pub(crate) enum Platform {
    /// `platform: {none: {}}`, which bare-metal UPI uses.
    None,
    Vsphere(Box<VspherePlatform>),
    Aws(Box<AwsPlatform>),
    Gcp(Box<GcpPlatform>),
    /// The key of a platform that only the installer renders, such as `external`.
    Other(String),
}

impl Platform {
    pub(super) fn from_config(name: &str, config: &Value, release: &Release) -> Result<Self> {
        Ok(match name {
            "none" => Self::None,
            "vsphere" => Self::Vsphere(Box::new(VspherePlatform::from_config(config, release)?)),
            "aws" => Self::Aws(Box::new(AwsPlatform::from_config(config)?)),
            "gcp" => Self::Gcp(Box::new(GcpPlatform::from_config(config)?)),
            other => Self::Other(other.to_owned()),
        })
    }

    /// The key under `platform` in install-config.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::None => "none",
            Self::Vsphere(_) => "vsphere",
            Self::Aws(_) => "aws",
            Self::Gcp(_) => "gcp",
            Self::Other(name) => name,
        }
    }

    pub(crate) fn as_vsphere(&self) -> Option<&VspherePlatform> {
        if let Self::Vsphere(vsphere) = self { Some(vsphere) } else { None }
    }

    pub(crate) fn as_aws(&self) -> Option<&AwsPlatform> {
        if let Self::Aws(aws) = self { Some(aws) } else { None }
    }
}

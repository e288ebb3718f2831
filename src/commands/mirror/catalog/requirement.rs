//! An operator's dependency on another one.

use std::fmt;

use anyhow::{Result, bail};
use serde_json::Value;

use super::index::{Capability, OperatorBundle};
use super::version_range::VersionRange;
use crate::base::yaml;

pub(crate) enum Requirement {
    Package { name: String, range: VersionRange, range_text: String },
    Capability(Capability),
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Vec<Self>),
}

impl Requirement {
    /// `None` if the property is not a dependency.
    pub(crate) fn from_property(property_type: &str, value: &Value) -> Result<Option<Self>> {
        match property_type {
            "olm.package.required" => Self::parse_package(value).map(Some),
            "olm.constraint" => Self::parse_constraint(value).map(Some),
            _ => Ok(property_type
                .strip_suffix(".required")
                .and_then(|provided_type| Capability::from_property(provided_type, value))
                .map(Self::Capability)),
        }
    }

    fn parse_package(value: &Value) -> Result<Self> {
        // Red Hat's documentation of constraints has `name`, and OLM's code `packageName`.
        let name =
            value["packageName"].as_str().unwrap_or(yaml::as_text(&value["name"])).to_owned();
        let range_text = yaml::as_text(&value["versionRange"]).to_owned();
        Ok(Self::Package { name, range: range_text.parse()?, range_text })
    }

    fn parse_constraint(constraint: &Value) -> Result<Self> {
        for (key, value) in constraint.as_object().into_iter().flatten() {
            match key.as_str() {
                "package" => return Self::parse_package(value),
                "gvk" => return Ok(Self::Capability(Capability::from_gvk(value))),
                "all" => return Self::parse_operands(value).map(Self::All),
                "any" => return Self::parse_operands(value).map(Self::Any),
                "not" => return Self::parse_operands(value).map(Self::Not),
                _ => {}
            }
        }
        bail!("only OLM can evaluate the constraint {constraint}")
    }

    fn parse_operands(compound: &Value) -> Result<Vec<Self>> {
        yaml::as_list(&compound["constraints"]).iter().map(Self::parse_constraint).collect()
    }

    pub(crate) fn is_met_by(&self, package: &str, bundle: &OperatorBundle) -> bool {
        match self {
            Self::Package { name, range, .. } => {
                name == package
                    && bundle.version.as_ref().is_some_and(|version| range.contains(version))
            }
            Self::Capability(required) => {
                bundle.capabilities.iter().any(|provided| **provided == *required)
            }
            Self::All(operands) => {
                operands.iter().all(|operand| operand.is_met_by(package, bundle))
            }
            Self::Any(operands) => {
                operands.iter().any(|operand| operand.is_met_by(package, bundle))
            }
            Self::Not(operands) => {
                !operands.iter().any(|operand| operand.is_met_by(package, bundle))
            }
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (quantifier, operands) = match self {
            Self::Package { name, range_text, .. } => {
                return write!(formatter, "{name} {range_text}");
            }
            Self::Capability(capability) => return capability.fmt(formatter),
            Self::All(operands) => ("all", operands),
            Self::Any(operands) => ("one", operands),
            Self::Not(operands) => ("none", operands),
        };
        let operands: Vec<_> = operands.iter().map(Self::to_string).collect();
        write!(formatter, "{quantifier} of ({})", operands.join(", "))
    }
}

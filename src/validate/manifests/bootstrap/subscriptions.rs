//! Subscriptions that the Operator Lifecycle Manager cannot fulfil.

use std::collections::{HashMap, HashSet};

use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::{as_list, as_text};
use crate::model::cluster::content::{GLOBAL_OPERATORS_NAMESPACE, is_default_catalog};
use crate::model::kubernetes::apis::{self, OLM_GROUP};
use crate::model::kubernetes::object::KubernetesObject;
use crate::model::release::Release;

rules! {
    OPERATOR_GROUP = "operator-group": "A Subscription's namespace has no OperatorGroup, or several, so its operator is never installed.";
    CATALOG_DISABLED = "catalog-disabled": "A Subscription refers to a default catalog that the manifests disable.";
}

/// The OperatorGroups, CatalogSources and OperatorHub among a cluster's objects.
pub(super) struct OperatorSetup<'a> {
    group_count_by_namespace: HashMap<&'a str, usize>,
    /// The namespace and name of each.
    catalog_sources: HashSet<(&'a str, &'a str)>,
    operator_hub: Option<&'a KubernetesObject>,
}

impl<'a> OperatorSetup<'a> {
    pub(super) fn new(objects: &[&'a KubernetesObject]) -> Self {
        let mut setup = Self {
            group_count_by_namespace: HashMap::from([(GLOBAL_OPERATORS_NAMESPACE, 1)]),
            catalog_sources: HashSet::new(),
            operator_hub: None,
        };
        for object in objects {
            match (object.group(), object.kind()) {
                (OLM_GROUP, "OperatorGroup") => {
                    *setup.group_count_by_namespace.entry(object.namespace()).or_default() += 1;
                }
                (OLM_GROUP, "CatalogSource") => {
                    setup.catalog_sources.insert((object.namespace(), object.name()));
                }
                ("config.openshift.io", "OperatorHub") => setup.operator_hub = Some(object),
                _ => {}
            }
        }
        setup
    }

    pub(super) fn check_subscription(
        &self,
        subscription: &KubernetesObject,
        release: Option<&Release>,
        report: &mut Report,
    ) {
        let namespace = subscription.namespace();
        let group_count = self.group_count_by_namespace.get(namespace).copied().unwrap_or(0);
        // A namespace of the release may already have a group.
        let is_release_namespace = apis::is_release_namespace(namespace, release) == Some(true);
        if group_count > 1 || (group_count == 0 && !is_release_namespace) {
            let message = format!("namespace {namespace} has {group_count} OperatorGroups");
            let help = format!("create exactly one; {GLOBAL_OPERATORS_NAMESPACE} already has one");
            let field = subscription.get_field("metadata.namespace");
            report.add_warning(&OPERATOR_GROUP, field, message, help);
        }
        let source = subscription.get_field("spec.source");
        let source_id = (as_text(&subscription.spec()["sourceNamespace"]), source.as_text());
        if self.is_default_catalog_disabled(source.as_text())
            && !self.catalog_sources.contains(&source_id)
        {
            let message = format!("the OperatorHub disables the catalog {}", source.as_text());
            let help = "use a mirrored CatalogSource, or list the package under `operators:`";
            report.add_warning(&CATALOG_DISABLED, source, message, help);
        }
    }

    fn is_default_catalog_disabled(&self, name: &str) -> bool {
        let Some(hub) = self.operator_hub.filter(|_| is_default_catalog(name)) else {
            return false;
        };
        match as_list(&hub.spec()["sources"]).iter().find(|entry| entry["name"] == name) {
            Some(entry) => entry["disabled"] == true,
            None => hub.spec()["disableAllDefaultSources"] == true,
        }
    }
}

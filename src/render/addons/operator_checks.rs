//! Finds entries of `operators:` that contradict themselves or each other.

use std::collections::HashMap;

use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;
use crate::model::cluster::Cluster;
use crate::model::cluster::content::{
    GLOBAL_OPERATORS_NAMESPACE, Operator, list_default_catalogs, resolve_catalog_image,
};

rules! {
    OPERATOR_SETTINGS = "operator-settings": "An entry under `operators:` contradicts itself or another entry, or its catalog is unavailable.";
    SHARED_APPROVAL = "operator-approval": "One manual Subscription makes every operator in its namespace wait for approval.";
}

const SEPARATE_NAMESPACE_HELP: &str = "set a separate `namespace` for this operator";

pub(super) fn iter_operators(cluster: &Cluster) -> impl Iterator<Item = (&Operator, Field<'_>)> {
    cluster.spec.content.operators.iter().zip(cluster.get_field("operators").iter_items())
}

pub(super) fn check_operator_entries(cluster: &Cluster) -> Report {
    let mut report = Report::default();
    let mut first_by_namespace = HashMap::new();
    for (operator, field) in iter_operators(cluster) {
        check_catalog(cluster, operator, &field, &mut report);
        check_starting_csv(operator, &field, &mut report);
        let first = *first_by_namespace.entry(operator.get_install_namespace()).or_insert(operator);
        check_shared_namespace(operator, first, &field, &mut report);
    }
    report
}

fn check_catalog(cluster: &Cluster, operator: &Operator, field: &Field, report: &mut Report) {
    if let Err(error) = resolve_catalog_image(operator, &cluster.spec.release) {
        let names = list_default_catalogs(&cluster.spec.release).join(", ");
        let help = format!("use an image reference, or one of {names}");
        report.add_error(&OPERATOR_SETTINGS, field.get_child("catalog"), error.to_string(), help);
    }
    if operator.catalog.is_some() && operator.source.is_some() {
        let message = format!("operator {} sets both `catalog` and `source`", operator.package);
        report.add_error(
            &OPERATOR_SETTINGS,
            field.get_child("source"),
            message,
            "keep one of them",
        );
    }
}

fn check_starting_csv(operator: &Operator, field: &Field, report: &mut Report) {
    let Some(name) = &operator.starting_csv else { return };
    let version = name.trim_start_matches('v');
    if version.split('.').next().is_some_and(|major| major.parse::<u32>().is_ok()) {
        let message = format!("startingCSV {name} is a version, not a ClusterServiceVersion name");
        let help = format!("use the name in the catalog, often {}.v{version}", operator.package);
        report.add_error(&OPERATOR_SETTINGS, field.get_child("startingCSV"), message, help);
    }
}

/// A namespace has one OperatorGroup and shared InstallPlans. `first` is its first operator.
fn check_shared_namespace(
    operator: &Operator,
    first: &Operator,
    field: &Field,
    report: &mut Report,
) {
    let namespace = operator.get_install_namespace();
    let targets = operator.list_target_namespaces();
    let packages = format!("{} and {}", first.package, operator.package);
    let targets_field = field.get_child("targetNamespaces");
    if namespace == GLOBAL_OPERATORS_NAMESPACE && !targets.is_empty() {
        let message = format!("operators in {namespace} always watch every namespace");
        report.add_error(&OPERATOR_SETTINGS, targets_field, message, SEPARATE_NAMESPACE_HELP);
    } else if targets != first.list_target_namespaces() {
        let message = format!("{packages} share namespace {namespace} but not `targetNamespaces`");
        report.add_error(&OPERATOR_SETTINGS, targets_field, message, SEPARATE_NAMESPACE_HELP);
    }
    if operator.approval != first.approval {
        let message = format!("{packages} share namespace {namespace}, so both need approval");
        let approval_field = field.get_child("approval");
        report.add_warning(&SHARED_APPROVAL, approval_field, message, SEPARATE_NAMESPACE_HELP);
    }
}

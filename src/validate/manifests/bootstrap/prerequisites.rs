//! Objects whose API, definition or namespace does not exist during the bootstrap.

use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::format::find_closest_match;
use crate::base::yaml::{as_list, as_text};
use crate::model::kubernetes::apis::{self, OLM_GROUP};
use crate::model::kubernetes::object::KubernetesObject;
use crate::model::kubernetes::prerequisites::{ProvidedResources, UnmetPrerequisite};
use crate::model::kubernetes::removed_apis::suggest_replacement;
use crate::model::kubernetes::target::TargetCluster;

rules! {
    UNSERVED_API = "unserved-api": "The cluster does not serve an object's API version or kind, so the object is never created.";
    MISSING_DEFINITION = "missing-definition": "Neither the release nor the manifests define an object's kind, which blocks the bootstrap.";
    MISSING_NAMESPACE = "missing-namespace": "An object has no namespace, or one that nothing creates, which blocks the bootstrap.";
}

const POST_INSTALL_HINT: &str =
    "or apply it after the install (`postInstall: true` under `manifests:`)";

pub(super) fn check_prerequisites(
    object: &KubernetesObject,
    provided: &ProvidedResources,
    target: TargetCluster,
    report: &mut Report,
) {
    let namespace_field = object.get_field("metadata.namespace");
    if namespace_field.as_str().is_none() && provided.is_namespaced(object) == Some(true) {
        let message = "metadata.namespace is not set, and the bootstrap node has no default";
        let help = "set metadata.namespace, or `namespace:` on the entry under `manifests:`";
        report.add_error(&MISSING_NAMESPACE, &namespace_field, message, help);
    }
    if let Some(definition) = provided.find_definition(object) {
        check_served_version(object, definition, report);
    }
    let Some(prerequisite) = provided.find_unmet_prerequisite(object, target) else { return };
    let kind_field = object.get_field("kind");
    match prerequisite {
        UnmetPrerequisite::Definition => {
            // An operator may define it in time, but no pod runs during a bootstrap in place.
            let may_be_defined = provided.installs_operators && !target.bootstraps_in_place();
            let message = format!(
                "no CustomResourceDefinition defines {} in {}, so the bootstrap waits for one",
                object.kind(),
                object.group()
            );
            let help =
                format!("check the spelling, add its definition or operator, {POST_INSTALL_HINT}");
            let severity = Severity::error_if(!may_be_defined);
            report.add_finding(severity, &MISSING_DEFINITION, kind_field, message, help);
        }
        UnmetPrerequisite::Namespace => {
            let namespace = object.namespace();
            let is_certain = apis::is_release_namespace(namespace, target.release).is_some()
                || object.group() == OLM_GROUP;
            let message = format!("no manifest creates the namespace {namespace}");
            let help = format!("add a Namespace object for it, {POST_INSTALL_HINT}");
            let severity = Severity::error_if(is_certain);
            report.add_finding(severity, &MISSING_NAMESPACE, namespace_field, message, help);
        }
        UnmetPrerequisite::Pods => {
            let message = format!(
                "the API or a webhook of {} needs running pods, so the bootstrap waits for them",
                object.kind()
            );
            let help = format!("remove the object, {POST_INSTALL_HINT}");
            let severity = Severity::error_if(target.bootstraps_in_place());
            report.add_finding(severity, &MISSING_DEFINITION, kind_field, message, help);
        }
    }
}

fn check_served_version(
    object: &KubernetesObject,
    definition: &KubernetesObject,
    report: &mut Report,
) {
    let served_versions: Vec<_> = as_list(&definition.spec()["versions"])
        .iter()
        .filter(|version| version["served"] == true)
        .map(|version| as_text(&version["name"]))
        .collect();
    if !served_versions.is_empty() && !served_versions.contains(&object.version()) {
        let message = format!("{} does not serve version {}", definition.id(), object.version());
        let help = format!("use one of: {}", served_versions.join(", "));
        report.add_error(&UNSERVED_API, object.get_field("apiVersion"), message, help);
    }
}

pub(super) fn check_api_version(
    object: &KubernetesObject,
    target: TargetCluster,
    report: &mut Report,
) {
    let api_version = object.api_version();
    let kind = object.kind();
    let version_field = object.get_field("apiVersion");
    let group_kinds: Option<Vec<_>> = apis::list_all_kinds(object.group()).map(Iterator::collect);
    if let Some(kinds) = group_kinds.filter(|kinds| !kinds.contains(&kind)) {
        let help = match find_closest_match(kind, kinds) {
            Some(suggestion) => format!("did you mean {suggestion}?"),
            None => "include the kind's API group in apiVersion, as in apps/v1".to_owned(),
        };
        let message = format!("{api_version} has no kind {kind}");
        report.add_error(&UNSERVED_API, object.get_field("kind"), message, help);
    } else if let Some(help) = suggest_replacement(api_version, kind, target.release) {
        let message = format!("the release no longer serves {kind} in {api_version}");
        report.add_error(&UNSERVED_API, version_field, message, help);
    } else if object.group().is_empty() && api_version != "v1" {
        let message = format!("the core API group has no version {api_version}");
        report.add_error(&UNSERVED_API, version_field, message, "use v1");
    } else if object.group() == OLM_GROUP
        && target.is_capability_disabled("OperatorLifecycleManager")
    {
        let message = format!("{api_version} needs the capability OperatorLifecycleManager");
        let help = "add OperatorLifecycleManager to capabilities.additionalEnabledCapabilities";
        report.add_error(&UNSERVED_API, version_field, message, help);
    }
}

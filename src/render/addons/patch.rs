//! Applies the merge patches of `patches:`, except to protected fields.

use super::placement::get_output_path;
use crate::base::diagnostics::{Report, rules};
use crate::base::format::find_closest_match;
use crate::base::yaml::{self, Field};
use crate::model::cluster::Cluster;
use crate::model::cluster::content::Patch;
use crate::model::kubernetes::addons::Addon;
use crate::model::kubernetes::object::{KubernetesObject, ObjectOrigin};

rules! {
    PATCH_TARGET = "patch-target": "A patch matches no manifest, so it would have no effect.";
    PATCH_REJECTED = "patch-refused": "A patch changes a value that the installer also stores elsewhere, so the two copies would differ.";
}

/// Values that have a copy in the installer's state, or that the bootstrap node reads from
/// install-config: the file name's prefix, the fields (`""` for all), and the alternative.
const PROTECTED_FIELDS: &[(&str, &[&str], &str)] = &[
    ("openshift-install-manifests", &[""], "the installer would discard openshift/"),
    ("cluster-config.", &["data"], "use `installConfig:`"),
    (
        "cluster-proxy-",
        &["spec.httpProxy", "spec.httpsProxy", "spec.noProxy", "spec.trustedCA", "status"],
        "use `proxy:`",
    ),
    ("user-ca-bundle-", &["data"], "use `trustBundle:`"),
    ("image-digest-mirror-set", &["spec"], "use `mirror:`"),
    ("image-content-source-policy", &["spec"], "use `mirror:`"),
    ("cluster-scheduler-", &["spec.mastersSchedulable"], "use `mastersSchedulable:`"),
    ("cvo-overrides", &["spec.clusterID"], IDENTITY_HELP),
    ("cluster-infrastructure-", &["status.infrastructureName"], IDENTITY_HELP),
    ("kube-system-configmap-root-ca", SECRET_FIELDS, IDENTITY_HELP),
    ("machine-config-server-", SECRET_FIELDS, IDENTITY_HELP),
    ("etcd-", SECRET_FIELDS, IDENTITY_HELP),
    ("99_kubeadmin-password-", SECRET_FIELDS, IDENTITY_HELP),
    ("99_openshift-cluster-api_master-user-data", SECRET_FIELDS, IDENTITY_HELP),
    ("99_openshift-cluster-api_worker-user-data", SECRET_FIELDS, IDENTITY_HELP),
];
const SECRET_FIELDS: &[&str] = &["data", "stringData", "items"];
const IDENTITY_HELP: &str = "the value is generated as part of the cluster's identity";
const IDENTIFYING_FIELDS: [&str; 4] = ["apiVersion", "kind", "metadata.name", "metadata.namespace"];

fn iter_patches(cluster: &Cluster) -> impl Iterator<Item = (&Patch, Field<'_>)> {
    cluster.spec.content.patches.iter().zip(cluster.get_field("patches").iter_items())
}

fn has_valid_target(patch: &Patch) -> bool {
    match &patch.file {
        Some(_) => patch.kind.is_none() && patch.name.is_none() && patch.namespace.is_none(),
        None => patch.kind.is_some(),
    }
}

fn get_file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn matches_target(patch: &Patch, path: &str, object: &KubernetesObject) -> bool {
    has_valid_target(patch)
        && patch.file.as_deref().is_none_or(|file| file == path || file == get_file_name(path))
        && patch.kind.as_deref().is_none_or(|kind| matches_kind(kind, object))
        && patch.name.as_deref().is_none_or(|name| name == object.name())
        && patch.namespace.as_deref().is_none_or(|namespace| namespace == object.namespace())
}

/// `kind` may be qualified with its group, as in `Network.config.openshift.io`.
fn matches_kind(kind: &str, object: &KubernetesObject) -> bool {
    let (kind, group) = kind.split_once('.').unwrap_or((kind, object.group()));
    kind.eq_ignore_ascii_case(object.kind()) && group.eq_ignore_ascii_case(object.group())
}

/// Applies `merge_patch` to the object at `path`, unless it changes a protected field.
fn apply_patch(
    merge_patch: &Field,
    path: &str,
    object: &mut KubernetesObject,
    report: &mut Report,
) {
    let mut patched = object.document.clone();
    yaml::apply_merge_patch(&mut patched.value, merge_patch.value);
    let changed_field = iter_protected_fields(path)
        .find(|(key, _)| patched.get_field(key).value != object.get_field(key).value);
    let Some((key, alternative)) = changed_field else {
        object.document = patched;
        return;
    };
    let subject = if key.is_empty() { path.to_owned() } else { format!("`{key}` in {path}") };
    let location = merge_patch.get_field(key).location().with_key_focus();
    let help = format!("remove it from the patch; {alternative}");
    report.add_error(&PATCH_REJECTED, location, format!("{subject} cannot be patched"), help);
}

/// Each protected field of the file at `path`, with the alternative to patching it.
fn iter_protected_fields(path: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    PROTECTED_FIELDS
        .iter()
        .filter(move |(prefix, ..)| get_file_name(path).starts_with(prefix))
        .flat_map(|(_, keys, alternative)| keys.iter().map(|key| (*key, *alternative)))
        .chain(IDENTIFYING_FIELDS.map(|key| (key, "add another object under `manifests:`")))
}

pub(super) fn patch_addons(cluster: &Cluster, addons: &mut [Addon], report: &mut Report) {
    if cluster.spec.content.patches.is_empty() {
        return;
    }
    for addon in addons {
        let path = get_output_path(addon);
        for (patch, field) in iter_patches(cluster) {
            if matches_target(patch, &path, &addon.object) {
                apply_patch(&field.get_child("merge"), &path, &mut addon.object, report);
                // The patch is now an input too.
                addon.source_value = None;
            }
        }
    }
}

/// Returns `object` as patched and located at its last patch, or `None` if it is unchanged.
pub(super) fn patch_base_object(
    cluster: &Cluster,
    path: &str,
    object: &KubernetesObject,
    report: &mut Report,
) -> Option<KubernetesObject> {
    let mut patched: Option<KubernetesObject> = None;
    for (_, field) in iter_patches(cluster).filter(|(patch, _)| matches_target(patch, path, object))
    {
        let merge_patch = field.get_child("merge");
        let value = patched.as_ref().unwrap_or(object).value().clone();
        let mut document = cluster.document.with_value(value);
        document.record_origin("", merge_patch.path.clone());
        let target = patched.insert(KubernetesObject { document, origin: ObjectOrigin::UserFile });
        apply_patch(&merge_patch, path, target, report);
    }
    patched.filter(|patched| patched.value() != object.value())
}

/// Reports the patches whose target is malformed, which needs no rendered manifests.
pub(super) fn check_patch_targets(cluster: &Cluster, report: &mut Report) {
    for (_, field) in iter_patches(cluster).filter(|(patch, _)| !has_valid_target(patch)) {
        let help = "set either `file`, or `kind` with an optional `name` and `namespace`";
        report.add_error(&PATCH_TARGET, field, "the patch has no valid target", help);
    }
}

/// Reports the patches that match neither a base manifest nor an add-on.
pub(super) fn check_patches_match(
    cluster: &Cluster,
    base_objects: &[(String, KubernetesObject)],
    addons: &[(String, Addon)],
    report: &mut Report,
) {
    let candidates: Vec<_> = base_objects
        .iter()
        .map(|(path, object)| (path.as_str(), object))
        .chain(addons.iter().map(|(path, addon)| (path.as_str(), &addon.object)))
        .collect();
    for (patch, field) in iter_patches(cluster).filter(|(patch, _)| has_valid_target(patch)) {
        if !candidates.iter().any(|(path, object)| matches_target(patch, path, object)) {
            report_unmatched_patch(patch, &field, &candidates, report);
        }
    }
}

fn report_unmatched_patch(
    patch: &Patch,
    field: &Field,
    candidates: &[(&str, &KubernetesObject)],
    report: &mut Report,
) {
    let target = field.get_child(if patch.file.is_some() { "file" } else { "kind" });
    let names = candidates.iter().map(|(path, object)| match patch.file {
        Some(_) => get_file_name(path),
        None => object.kind(),
    });
    let name = get_file_name(target.as_text());
    let help = match find_closest_match(name, names).filter(|suggestion| *suggestion != name) {
        Some(suggestion) => format!("did you mean {suggestion}?"),
        None => "build without the patch to see the manifests in DIR/rendered; list an object \
                 that the installer does not generate under `manifests:`"
            .to_owned(),
    };
    let message = format!("the patch for {} matches no manifest", target.as_text());
    report.add_error(&PATCH_TARGET, target, message, help);
}

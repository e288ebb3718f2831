//! Imports the `cluster-resources/` directory that oc-mirror wrote.

use anyhow::{Context, Result};

use super::mirror_sets::build_digest_mirror_set;
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::image_ref::ImageReference;
use crate::base::yaml::{as_list, as_text};
use crate::model::cluster::Cluster;
use crate::model::kubernetes::addons::{Addon, Phase};
use crate::model::kubernetes::apis::{OLM_GROUP, OLM_V1_GROUP};
use crate::model::kubernetes::mirror_set::{DIGEST_RULES_KEY, iter_digest_rules};
use crate::model::kubernetes::object::KubernetesObject;
use crate::model::release::Release;

rules! {
    RELEASE_MIRROR = "oc-mirror-release": "oc-mirror copied the release to another repository than `mirror` specifies. The bootstrap node uses only `mirror`.";
}

pub(super) fn import_oc_mirror_resources(
    cluster: &Cluster,
    resources: Vec<KubernetesObject>,
    report: &mut Report,
) -> Vec<Addon> {
    let release = &cluster.spec.release;
    let mut addons = Vec::new();
    for mut object in resources {
        // oc-mirror writes the same kinds for every release.
        if !is_supported_kind(&object, release) {
            let version = release.minor_version();
            report.add_note(format!("skipped {}: release {version} lacks this kind", object.id()));
            continue;
        }
        if object.kind() == "ImageDigestMirrorSet" && !release.has_image_digest_sources() {
            let rules = object.spec()[DIGEST_RULES_KEY].clone();
            object.document.value = build_digest_mirror_set(release, object.name(), rules);
        }
        check_release_rule(cluster, &object, report);
        // It needs the update service's operator, and the namespace that the user chose for that.
        let phase = (object.kind() == "UpdateService").then_some(Phase::PostInstall);
        addons.push(Addon { phase, ..Addon::new(object) });
    }
    addons
}

fn is_supported_kind(object: &KubernetesObject, release: &Release) -> bool {
    match object.kind() {
        "ImageTagMirrorSet" => release.has_image_digest_sources(),
        _ => object.group() != OLM_V1_GROUP || release.has_olm_v1(),
    }
}

fn check_release_rule(cluster: &Cluster, mirror_set: &KubernetesObject, report: &mut Report) {
    let source = cluster.spec.release.release_repository();
    let Some(rule) = iter_digest_rules(mirror_set).find(|rule| rule.value["source"] == source)
    else {
        return;
    };
    let configured_mirror = cluster.spec.resolve_mirror_scope(source);
    let mirrors = &rule.value["mirrors"];
    if as_list(mirrors).iter().any(|mirror| mirror.as_str() == configured_mirror.as_deref()) {
        return;
    }
    let message = format!(
        "oc-mirror copied the release to {}, but the bootstrap node would pull it from {}",
        as_text(&mirrors[0]),
        configured_mirror.as_deref().unwrap_or(source)
    );
    let help = "run `oc-upi mirror configure --from` on this directory";
    let severity = Severity::error_if(configured_mirror.is_none());
    let field = cluster.get_field("ocMirrorResources");
    report.add_finding(severity, &RELEASE_MIRROR, field, message, help);
}

/// The CatalogSource among `addons` whose image is a copy of `catalog`.
pub(super) fn find_catalog_source<'a>(
    catalog: &ImageReference,
    addons: &'a [Addon],
) -> Result<&'a KubernetesObject> {
    let objects = addons.iter().map(|addon| &addon.object);
    let sources: Vec<_> =
        objects.filter(|object| object.is_kind(OLM_GROUP, "CatalogSource")).collect();
    let path_suffix = format!("/{}", catalog.repository.path);
    let copies: Vec<_> = sources
        .iter()
        .filter_map(|source| {
            Some((
                ImageReference::parse_with_default_tag(as_text(&source.spec()["image"]))?,
                *source,
            ))
        })
        .filter(|(image, _)| format!("/{}", image.repository.path).ends_with(&path_suffix))
        .collect();
    // oc-mirror's `targetTag` changes the tag, so a single copy matches whatever its tag.
    let best_copy = copies.iter().find(|(image, _)| image.tag == catalog.tag || copies.len() == 1);
    best_copy.map(|(_, source)| *source).with_context(|| {
        let names: Vec<_> = sources.iter().map(|source| source.name()).collect();
        format!("none of oc-mirror's CatalogSources [{}] is a copy of {catalog}", names.join(", "))
    })
}

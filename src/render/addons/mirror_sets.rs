//! Mirror sets for operators and other images that are not part of the release.
//!
//! A build is offline and cannot list a catalog's images, so for operators it redirects entire
//! registries. A node applies only the most specific rule, so the installer's rules for the release
//! still apply. For the same reason, a repository with a rule for tags also needs one for digests.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::images::find_referenced_images;
use super::manifest::{build_manifest, create_addon};
use crate::base::diagnostics::{Report, rules};
use crate::base::image_ref::{ImageReference, iter_scopes};
use crate::base::yaml::{Field, Location};
use crate::model::cluster::Cluster;
use crate::model::cluster::content::{OperatorCatalog, list_catalogs_to_mirror};
use crate::model::cluster::mirror::MirrorSourcePolicy;
use crate::model::image_set::{ImageSet, check_blocked_images};
use crate::model::kubernetes::addons::Addon;
use crate::model::kubernetes::mirror_set::{
    DIGEST_RULES_KEY, LEGACY_DIGEST_RULES_KEY, NEVER_CONTACT_SOURCE, SOURCE_POLICY_KEY,
    TAG_RULES_KEY, is_in_scope, is_source_blocked, iter_digest_rules, iter_mirror_rules,
    iter_tag_rules,
};
use crate::model::release::Release;

rules! {
    NOT_REDIRECTED = "image-not-redirected": "Nodes will not pull an image from the mirror: its reference is invalid, no rule covers it, or the release redirects only digests.";
}

const MIRROR_SET_NAME: &str = "oc-upi";
const API_VERSION: &str = "config.openshift.io/v1";

/// The hosts, namespaces and repositories that are redirected to the mirror.
#[derive(Clone, Default)]
struct MirroredScopes {
    by_digest: BTreeSet<String>,
    by_tag: BTreeSet<String>,
    /// For a repository with a `targetRepo`, the repository whose mirror has its images.
    targets: BTreeMap<String, String>,
}

impl MirroredScopes {
    fn covers_image(&self, image: &ImageReference) -> bool {
        let scopes = if image.digest.is_some() { &self.by_digest } else { &self.by_tag };
        iter_scopes(&image.repository.to_string()).any(|scope| scopes.contains(scope))
    }

    fn add_catalog(&mut self, catalog: OperatorCatalog) {
        self.by_digest.extend(catalog.registries);
        self.by_tag.extend(catalog.tag_registries);
    }

    fn add_image(&mut self, image: &ImageReference) {
        self.by_digest.insert(image.repository.to_string());
        if image.digest.is_none() {
            self.by_tag.insert(image.repository.to_string());
        }
    }
}

/// Covers the catalogs, `mirror.images`, `mirror.imageSet` and the images of `user_manifests`,
/// except for what the mirror sets among `addons` already cover.
pub(super) fn render_mirror_sets(
    cluster: &Cluster,
    user_manifests: &[Addon],
    addons: &[Addon],
    report: &mut Report,
) -> Vec<Addon> {
    let Some(mirror) = &cluster.spec.mirror else { return Vec::new() };
    let blocked_field = cluster.get_field("mirror.blockedImages");
    check_blocked_images(&mirror.blocked_images, &blocked_field, report);
    let scopes = collect_scopes(cluster, user_manifests, addons, report);
    let permissive_sources: BTreeSet<_> = addons
        .iter()
        .flat_map(|addon| iter_mirror_rules(&addon.object))
        .filter(|rule| !is_source_blocked(rule))
        .map(|rule| get_rule_source(&rule))
        .chain(cluster.spec.release_mirror_rules().into_iter().map(|rule| rule.source))
        .collect();
    let blocks_sources = mirror.source_policy == MirrorSourcePolicy::NeverContactSource;
    let permissive_sources = blocks_sources.then_some(&permissive_sources);

    let release = &cluster.spec.release;
    let digest_set = build_rules(cluster, &scopes.by_digest, &scopes.targets, permissive_sources)
        .map(|rules| build_digest_mirror_set(release, MIRROR_SET_NAME, rules));
    let tag_set = build_rules(cluster, &scopes.by_tag, &scopes.targets, permissive_sources)
        .and_then(|rules| build_tag_mirror_set(release, MIRROR_SET_NAME, rules));
    let field = cluster.get_field("mirror");

    let sets = digest_set.into_iter().chain(tag_set);
    sets.map(|set| create_addon(cluster, &field, set)).collect()
}

fn get_rule_source(rule: &Field) -> String {
    rule.get_child("source").as_text().to_owned()
}

fn collect_scopes(
    cluster: &Cluster,
    user_manifests: &[Addon],
    addons: &[Addon],
    report: &mut Report,
) -> MirroredScopes {
    let mut scopes = MirroredScopes::default();
    for catalog in list_catalogs_to_mirror(&cluster.spec).unwrap_or_default() {
        scopes.add_catalog(catalog);
    }
    let image_set = ImageSet::from_cluster(cluster).unwrap_or_else(|errors| {
        report.append_report(errors);
        None
    });
    let image_set = image_set.map(|image_set| image_set.mirror).unwrap_or_default();
    for (image, _) in image_set.iter_catalogs() {
        scopes.add_catalog(OperatorCatalog::new(&cluster.spec, image.source));
    }
    let mut covered = scopes.clone();
    for Addon { object, .. } in addons {
        covered.by_digest.extend(iter_digest_rules(object).map(|rule| get_rule_source(&rule)));
        covered.by_tag.extend(iter_tag_rules(object).map(|rule| get_rule_source(&rule)));
    }
    for field in cluster.get_field("mirror.images").iter_items() {
        let Some(image) = ImageReference::parse_with_default_tag(field.as_text()) else {
            let message = format!("{:?} is not a valid image reference", field.as_text());
            let help = "write it as in registry.example.com/team/app:1.2";
            report.add_error(&NOT_REDIRECTED, field, message, help);
            continue;
        };
        if needs_rule(cluster, &image, &covered, || field.location(), report) {
            scopes.add_image(&image);
        }
    }
    for image in image_set.iter_additional_images() {
        let locate_image = || cluster.get_field("mirror.imageSet").location();
        if image.path.is_some() {
            let target = image.to_target_reference().repository.to_string();
            scopes.targets.insert(image.source.repository.to_string(), target);
        }
        if needs_rule(cluster, &image.source, &covered, locate_image, report)
            || image.path.is_some()
        {
            scopes.add_image(&image.source);
        }
    }
    for Addon { object, .. } in user_manifests {
        for (image, field) in find_referenced_images(object, cluster) {
            let locate_image = || object.origin.map_location(field.location());
            if needs_rule(cluster, &image, &covered, locate_image, report) {
                scopes.add_image(&image);
            }
        }
    }
    for rule in cluster.spec.release_mirror_rules() {
        scopes.by_digest.remove(&rule.source);
    }
    scopes
}

/// Whether `image` needs a new rule. Warns if it cannot be redirected.
fn needs_rule(
    cluster: &Cluster,
    image: &ImageReference,
    covered: &MirroredScopes,
    locate_image: impl FnOnce() -> Location,
    report: &mut Report,
) -> bool {
    let release = &cluster.spec.release;
    if image.digest.is_none() && !release.has_image_digest_sources() {
        let version = release.minor_version();
        let message = format!("release {version} cannot redirect pulls by tag, such as {image}");
        let help = "refer to the image by digest, or by its repository in the mirror";
        report.add_warning(&NOT_REDIRECTED, locate_image(), message, help);
        return false;
    }
    if covered.covers_image(image) {
        return false;
    }
    if cluster.spec.resolve_mirror_scope(&image.repository.to_string()).is_none() {
        let message = format!("no entry of `mirror.sources` covers {image}");
        let help = "add an entry, or set `mirror.registry`";
        report.add_warning(&NOT_REDIRECTED, locate_image(), message, help);
    }
    true
}

/// Builds a rule for each of `scopes` that has a mirror. Unless `permissive_sources` is `None`, a
/// rule also stops nodes from falling back to its source. There are two exceptions. Other rules
/// allow contacting `permissive_sources`, and the machine-config operator rejects conflicting
/// policies. And a mirror inside its own source would be blocked with it.
fn build_rules(
    cluster: &Cluster,
    scopes: &BTreeSet<String>,
    targets: &BTreeMap<String, String>,
    permissive_sources: Option<&BTreeSet<String>>,
) -> Option<Value> {
    let mut rules = Vec::new();
    for scope in scopes {
        let target = targets.get(scope).unwrap_or(scope);
        let Some(mirror) = cluster.spec.resolve_mirror_scope(target) else { continue };
        let mut rule = json!({"source": scope, "mirrors": [mirror]});
        if permissive_sources.is_some_and(|sources| !sources.contains(scope))
            && !is_in_scope(&mirror, scope)
        {
            rule[SOURCE_POLICY_KEY] = NEVER_CONTACT_SOURCE.into();
        }
        rules.push(rule);
    }
    (!rules.is_empty()).then_some(rules.into())
}

/// `None` on releases that redirect only by digest.
pub(crate) fn build_tag_mirror_set(release: &Release, name: &str, rules: Value) -> Option<Value> {
    let spec = json!({TAG_RULES_KEY: rules});
    let set = build_manifest(API_VERSION, "ImageTagMirrorSet", "", name, spec);
    release.has_image_digest_sources().then_some(set)
}

/// Uses the same kind as the installer, because older releases reject a mix of the two kinds.
pub(crate) fn build_digest_mirror_set(release: &Release, name: &str, mut rules: Value) -> Value {
    if release.has_image_digest_sources() {
        let spec = json!({DIGEST_RULES_KEY: rules});
        return build_manifest(API_VERSION, "ImageDigestMirrorSet", "", name, spec);
    }
    // ImageContentSourcePolicy has no source policy.
    for rule in rules.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        rule.shift_remove(SOURCE_POLICY_KEY);
    }
    let spec = json!({LEGACY_DIGEST_RULES_KEY: rules});
    build_manifest("operator.openshift.io/v1alpha1", "ImageContentSourcePolicy", "", name, spec)
}

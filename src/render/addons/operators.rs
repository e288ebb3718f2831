//! Renders Namespaces, OperatorGroups, Subscriptions and CatalogSources from `operators:`.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::manifest::{build_manifest, create_addon};
use super::oc_mirror::find_catalog_source;
use super::operator_checks::{OPERATOR_SETTINGS, check_operator_entries, iter_operators};
use crate::base::diagnostics::Report;
use crate::base::image_ref::ImageReference;
use crate::base::yaml::Field;
use crate::model::cluster::Cluster;
use crate::model::cluster::content::{
    GLOBAL_OPERATORS_NAMESPACE, Operator, OperatorCatalog, list_catalogs, list_default_catalogs,
};
use crate::model::cluster::mirror::derive_mirror_tag;
use crate::model::image_set::ImageSet;
use crate::model::kubernetes::addons::Addon;
use crate::model::kubernetes::apis::{self, OLM_GROUP, OLM_V1_GROUP};
use crate::model::kubernetes::object::KubernetesObject;
use crate::model::kubernetes::target::TargetCluster;

const MARKETPLACE_NAMESPACE: &str = "openshift-marketplace";
const OLM_V1ALPHA1: &str = "operators.coreos.com/v1alpha1";
const POLL_INTERVAL_MINUTES: u32 = 30;

/// `existing` has the user's and oc-mirror's objects, which are not generated a second time.
pub(super) fn render_operators(
    cluster: &Cluster,
    existing: &[Addon],
    report: &mut Report,
) -> Vec<Addon> {
    let entry_report = check_operator_entries(cluster);
    let has_errors = entry_report.has_errors();
    report.append_report(entry_report);
    if has_errors {
        return Vec::new();
    }
    let has_marketplace =
        !TargetCluster::from_cluster(cluster).is_capability_disabled("marketplace");
    let mut builder =
        SubscriptionBuilder { cluster, existing, has_marketplace, addons: Vec::new() };
    let catalogs = list_catalogs(&cluster.spec).unwrap_or_default();
    for (operator, field) in iter_operators(cluster) {
        let source = match catalogs.iter().find(|catalog| catalog.provides_operator(operator)) {
            Some(catalog) => builder.resolve_catalog_source(catalog, &field),
            None => CatalogSourceRef::parse(operator.source.as_deref().unwrap_or_default()),
        };
        match source {
            Ok(source) => builder.add_subscription(operator, &source, &field),
            Err(error) => {
                let help = "set `source:` to a CatalogSource that the cluster will have";
                let package = field.get_child("package");
                report.add_error(&OPERATOR_SETTINGS, package, error.to_string(), help);
            }
        }
    }
    let mut has_image_set_catalogs = false;
    // `render_mirror_sets` reports the errors in the file.
    if let Ok(Some(image_set)) = ImageSet::from_cluster(cluster) {
        builder.add_image_set_catalogs(&image_set, &catalogs);
        has_image_set_catalogs = !image_set.mirror.operators.is_empty();
    }
    let content = &cluster.spec.content;
    if content.oc_mirror_resources.is_some() {
        builder.disable_default_catalogs(&cluster.get_field("ocMirrorResources"));
    } else if cluster.spec.mirror.is_some() && !content.operators.is_empty() {
        builder.disable_default_catalogs(&cluster.get_field("operators"));
    } else if has_image_set_catalogs {
        builder.disable_default_catalogs(&cluster.get_field("mirror.imageSet"));
    }
    builder.addons
}

struct CatalogSourceRef {
    namespace: String,
    name: String,
}

impl CatalogSourceRef {
    fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// Parses `NAME` or `NAMESPACE/NAME`.
    fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let (namespace, name) = text.split_once('/').unwrap_or((MARKETPLACE_NAMESPACE, text));
        ensure!(
            !namespace.is_empty() && !name.is_empty(),
            "`source` must be NAME or NAMESPACE/NAME, but is {text:?}"
        );
        Ok(Self::new(namespace, name))
    }
}

/// Operators that share a namespace or a catalog add identical objects, which are merged later.
struct SubscriptionBuilder<'a> {
    cluster: &'a Cluster,
    existing: &'a [Addon],
    has_marketplace: bool,
    addons: Vec<Addon>,
}

impl SubscriptionBuilder<'_> {
    fn add_object(&mut self, field: &Field, value: Value) {
        self.addons.push(create_addon(self.cluster, field, value));
    }

    fn iter_existing(&self, group: &str, kind: &str) -> impl Iterator<Item = &KubernetesObject> {
        let objects = self.existing.iter().map(|addon| &addon.object);
        objects.filter(move |object| object.is_kind(group, kind))
    }

    fn add_namespace(&mut self, name: &str, field: &Field) {
        let is_in_release = match name {
            MARKETPLACE_NAMESPACE => self.has_marketplace,
            _ => apis::is_release_namespace(name, Some(&self.cluster.spec.release)) == Some(true),
        };
        if !is_in_release
            && !self.iter_existing("", "Namespace").any(|object| object.name() == name)
        {
            self.add_object(field, build_manifest("v1", "Namespace", "", name, Value::Null));
        }
    }

    /// Returns the CatalogSource for `catalog`, and adds it unless the cluster has it already.
    fn resolve_catalog_source(
        &mut self,
        catalog: &OperatorCatalog,
        field: &Field,
    ) -> Result<CatalogSourceRef> {
        if self.cluster.spec.content.oc_mirror_resources.is_some() {
            self.add_namespace(MARKETPLACE_NAMESPACE, field);
            let source = find_catalog_source(&catalog.image, self.existing)?;
            return Ok(CatalogSourceRef::new(source.namespace(), source.name()));
        }
        let image = match (&self.cluster.spec.mirror, catalog.default_source) {
            (None, Some(name)) if self.has_marketplace => {
                return Ok(CatalogSourceRef::new(MARKETPLACE_NAMESPACE, name));
            }
            (None, _) => catalog.image.to_string(),
            (Some(_), _) => catalog.mirrored_image.clone().with_context(|| {
                format!("mirroring the catalog {} requires `mirror.registry`", catalog.image)
            })?,
        };
        Ok(self.add_catalog_source(&catalog.image, &image, field))
    }

    /// Adds the CatalogSource that is named after `catalog` and pulls `image`.
    fn add_catalog_source(
        &mut self,
        catalog: &ImageReference,
        image: &str,
        field: &Field,
    ) -> CatalogSourceRef {
        self.add_namespace(MARKETPLACE_NAMESPACE, field);
        self.add_object(field, build_catalog_source(catalog, image));
        CatalogSourceRef::new(MARKETPLACE_NAMESPACE, &derive_object_name("cs", catalog))
    }

    /// Skips the `subscribed` catalogs, whose copies for this cluster have the image set's
    /// packages too, and those that an existing CatalogSource has the name of.
    fn add_image_set_catalogs(&mut self, image_set: &ImageSet, subscribed: &[OperatorCatalog]) {
        let field = self.cluster.get_field("mirror.imageSet");
        for (image, _) in image_set.mirror.iter_catalogs() {
            let target = image.to_target_reference();
            let name = derive_object_name("cs", &target);
            let exists = subscribed.iter().any(|catalog| catalog.image == target)
                || self.iter_existing(OLM_GROUP, "CatalogSource").any(|other| other.name() == name);
            let repository = self.cluster.spec.resolve_mirror_scope(&target.repository.to_string());
            if let Some(repository) = repository.filter(|_| !exists) {
                let mirrored_image = format!("{repository}:{}", derive_mirror_tag(&target));
                self.add_catalog_source(&target, &mirrored_image, &field);
            }
        }
    }

    fn add_subscription(&mut self, operator: &Operator, source: &CatalogSourceRef, field: &Field) {
        let namespace = operator.get_install_namespace();
        let targets = operator.list_target_namespaces();
        // OLM does not install the operator until its target namespaces exist.
        for name in targets.iter().chain([&namespace]) {
            self.add_namespace(name, field);
        }
        let has_group = namespace == GLOBAL_OPERATORS_NAMESPACE
            || self
                .iter_existing(OLM_GROUP, "OperatorGroup")
                .any(|group| group.namespace() == namespace);
        if !has_group {
            let spec = json!({"targetNamespaces": (!targets.is_empty()).then_some(&targets)});
            let api_version = "operators.coreos.com/v1";
            let group = build_manifest(api_version, "OperatorGroup", namespace, namespace, spec);
            self.add_object(field, group);
        }
        let spec = json!({
            "name": operator.package,
            "channel": operator.channel,
            "source": source.name,
            "sourceNamespace": source.namespace,
            "startingCSV": operator.starting_csv,
            "installPlanApproval": operator.approval,
            "config": operator.config,
        });
        let subscription =
            build_manifest(OLM_V1ALPHA1, "Subscription", namespace, &operator.package, spec);
        self.add_object(field, subscription);
    }

    /// A disconnected cluster cannot pull the default catalogs. One that an operator uses as its
    /// `source` stays enabled.
    fn disable_default_catalogs(&mut self, field: &Field) {
        let has_user_hub =
            self.iter_existing("config.openshift.io", "OperatorHub").next().is_some();
        if !self.has_marketplace || has_user_hub {
            return;
        }
        let enabled_sources: Vec<_> = list_default_catalogs(&self.cluster.spec.release)
            .into_iter()
            .filter(|name| self.has_subscription_to(name))
            .map(|name| json!({"name": name, "disabled": false}))
            .collect();
        let sources = (!enabled_sources.is_empty()).then_some(enabled_sources);
        let spec = json!({"disableAllDefaultSources": true, "sources": sources});
        let hub = build_manifest("config.openshift.io/v1", "OperatorHub", "", "cluster", spec);
        self.add_object(field, hub);
    }

    fn has_subscription_to(&self, source_name: &str) -> bool {
        self.addons.iter().any(|Addon { object, .. }| {
            object.is_kind(OLM_GROUP, "Subscription") && object.spec()["source"] == source_name
        })
    }
}

/// The CatalogSource that is named after `catalog` and pulls `image`.
pub(crate) fn build_catalog_source(catalog: &ImageReference, image: &str) -> Value {
    // Polling detects a catalog that is mirrored again under the same tag.
    let polling = json!({"registryPoll": {"interval": format!("{POLL_INTERVAL_MINUTES}m")}});
    let spec = json!({"sourceType": "grpc", "image": image, "updateStrategy": polling});
    let name = derive_object_name("cs", catalog);
    build_manifest(OLM_V1ALPHA1, "CatalogSource", MARKETPLACE_NAMESPACE, &name, spec)
}

/// The counterpart of [`build_catalog_source`] for OLM v1.
pub(crate) fn build_cluster_catalog(catalog: &ImageReference, image: &str) -> Value {
    let image = json!({"ref": image, "pollIntervalMinutes": POLL_INTERVAL_MINUTES});
    let spec = json!({"source": {"type": "Image", "image": image}});
    let name = derive_object_name("cc", catalog);
    build_manifest(&format!("{OLM_V1_GROUP}/v1"), "ClusterCatalog", "", &name, spec)
}

/// Follows oc-mirror: `cs-redhat-operator-index-v4-20`. It must be a valid Service name.
fn derive_object_name(prefix: &str, catalog: &ImageReference) -> String {
    let repository = catalog.repository.path.rsplit('/').next().unwrap_or_default();
    let digest = catalog.digest.map(|digest| digest.to_hex());
    let version = catalog.tag.clone().or(digest).unwrap_or_default();
    let name = format!("{prefix}-{repository:.46}-{version:.12}").to_lowercase();
    name.replace(['.', '_'], "-").trim_end_matches('-').to_owned()
}

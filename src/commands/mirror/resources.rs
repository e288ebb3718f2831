//! The objects that point a running cluster to a mirror, its catalogs and its update service.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::content::MirrorContent;
use super::files::write_if_changed;
use super::layout::MirrorLayout;
use super::plan::MirrorPlan;
use crate::base::{text_file, yaml};
use crate::model::cluster::mirror::{COMPONENT_PATH, MirrorSourcePolicy, RELEASE_PATH};
use crate::model::image_set::CatalogRecord;
use crate::model::release::Release;
use crate::net::registry::{Digest, ImageReference, Repository};
use crate::render::addons::mirror_sets;
use crate::render::addons::operators::{build_catalog_source, build_cluster_catalog};
use crate::store::bundle::ImageRole;

const ICSP_FILE: &str = "icsp-oc-upi.yaml";
const IDMS_FILE: &str = "idms-oc-upi.yaml";
const ITMS_FILE: &str = "itms-oc-upi.yaml";
const UPDATE_SERVICE_FILE: &str = "update-service.yaml";

/// The rules in the resources directory. Each run adds to those of earlier runs.
pub(crate) struct MirrorResources {
    pub directory: PathBuf,
    digest_rules: RuleSet,
    tag_rules: RuleSet,
}

/// Rules by source.
#[derive(Default)]
struct RuleSet(BTreeMap<String, MirrorSetRule>);

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct MirrorSetRule {
    source: String,
    #[serde(default)]
    mirrors: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mirror_source_policy: Option<String>,
}

impl MirrorResources {
    pub(crate) fn read(directory: &Path) -> Result<Self> {
        let mut digest_rules = RuleSet::default();
        digest_rules.read_file(&directory.join(IDMS_FILE), "imageDigestMirrors")?;
        digest_rules.read_file(&directory.join(ICSP_FILE), "repositoryDigestMirrors")?;
        let mut tag_rules = RuleSet::default();
        tag_rules.read_file(&directory.join(ITMS_FILE), "imageTagMirrors")?;
        Ok(Self { directory: directory.to_owned(), digest_rules, tag_rules })
    }

    /// `source_policy` is the cluster file's. Without one, existing rules keep their policy.
    pub(crate) fn add_rules(
        &mut self,
        plan: &MirrorPlan,
        layout: &MirrorLayout,
        source_policy: Option<MirrorSourcePolicy>,
    ) -> Result<()> {
        for image in plan.iter_images() {
            // A signature is pulled with its image, and the others by their name in the mirror.
            if matches!(image.role, ImageRole::Catalog | ImageRole::Graph | ImageRole::Signature) {
                continue;
            }
            let source = image.source.repository.to_string();
            let mirror = layout.resolve_destination(image)?.repository.to_string();
            self.digest_rules.prepend_mirror(&source, &mirror);
            if image.source.digest.is_none() {
                self.tag_rules.prepend_mirror(&source, &mirror);
            }
            // The machine-config operator rejects two policies for one source, and the
            // installer's rules for the release have the default.
            if let Some(policy) = source_policy
                && ![RELEASE_PATH, COMPONENT_PATH].contains(&image.path.as_str())
            {
                self.digest_rules.set_policy(&source, policy);
                self.tag_rules.set_policy(&source, policy);
            }
        }
        Ok(())
    }

    /// Writes the objects that a cluster of release `version` needs to use `content`.
    pub(crate) fn write_files(
        &self,
        plan: &MirrorPlan,
        content: &MirrorContent,
        layout: &MirrorLayout,
        version: &Release,
    ) -> Result<()> {
        let directory = &self.directory;
        fs::create_dir_all(directory)
            .with_context(|| format!("creating {} (see --resources)", directory.display()))?;
        self.write_mirror_sets(version)?;
        // The file has the name that `oc` gives it.
        for (&digest, signature) in &content.signatures {
            let path = directory.join(format!("signature-sha256-{:.16}.json", digest.to_hex()));
            let config_map = build_signature_config_map(digest, signature);
            write_if_changed(&path, format!("{config_map:#}\n").as_bytes())?;
        }
        self.write_catalogs(&content.catalogs, layout, version)?;
        match plan.iter_images().find(|image| image.role == ImageRole::Graph) {
            Some(image) => {
                let releases = layout.get_release_repository()?;
                let service = build_update_service(&releases, &layout.resolve_destination(image)?);
                self.write_manifest(UPDATE_SERVICE_FILE, &service)
            }
            None => Ok(()),
        }
    }

    fn write_catalogs(
        &self,
        catalogs: &[CatalogRecord],
        layout: &MirrorLayout,
        version: &Release,
    ) -> Result<()> {
        // Of two objects with one name the later is kept: the cluster's has all the packages.
        let mut catalogs = Vec::from_iter(catalogs);
        catalogs.sort_by_key(|catalog| catalog.is_for_cluster);
        let mut objects = BTreeMap::new();
        for catalog in catalogs {
            let repository =
                layout.resolve_repository(&catalog.source.repository, &catalog.path)?;
            let image = repository.with_tag(&catalog.tag).to_string();
            let name = catalog.to_public_reference();
            let cluster_catalog =
                version.has_olm_v1().then(|| build_cluster_catalog(&name, &image));
            for object in cluster_catalog.into_iter().chain([build_catalog_source(&name, &image)]) {
                objects
                    .insert(format!("{}.yaml", yaml::as_text(&object["metadata"]["name"])), object);
            }
        }
        for (file_name, object) in objects {
            self.report_changed_image(&file_name, &object);
            self.write_manifest(&file_name, &object)?;
        }
        Ok(())
    }

    /// Two clusters, or a cluster and an image set, have CatalogSources of the same name.
    fn report_changed_image(&self, file_name: &str, object: &Value) {
        let path = self.directory.join(file_name);
        let bytes = fs::read(&path).unwrap_or_default();
        let existing = yaml::from_bytes(file_name, &bytes).unwrap_or_default();
        if let Some(previous) = existing["spec"]["image"].as_str()
            && object["spec"]["image"] != previous
        {
            log::warn!(
                "{} now names {} instead of {previous}; use a separate --resources directory for \
                 each cluster",
                path.display(),
                yaml::as_text(&object["spec"]["image"])
            );
        }
    }

    fn write_mirror_sets(&self, version: &Release) -> Result<()> {
        let rules = self.digest_rules.to_value();
        let digest_set =
            mirror_sets::build_digest_mirror_set(version, &format_set_name(&rules), rules);
        if !version.has_image_digest_sources() {
            return self.write_manifest(ICSP_FILE, &digest_set);
        }
        self.write_manifest(IDMS_FILE, &digest_set)?;
        // The ImageDigestMirrorSet has taken over its rules.
        let icsp_path = self.directory.join(ICSP_FILE);
        if icsp_path.exists() {
            fs::remove_file(&icsp_path)
                .with_context(|| format!("removing {}", icsp_path.display()))?;
        }
        let rules = self.tag_rules.to_value();
        match mirror_sets::build_tag_mirror_set(version, &format_set_name(&rules), rules) {
            Some(tag_set) if !self.tag_rules.0.is_empty() => {
                self.write_manifest(ITMS_FILE, &tag_set)
            }
            _ => Ok(()),
        }
    }

    fn write_manifest(&self, file_name: &str, object: &Value) -> Result<()> {
        write_if_changed(&self.directory.join(file_name), yaml::to_string(object).as_bytes())
    }
}

impl RuleSet {
    /// Adds the rules under `spec.KEY` of the file at `path`, if it exists.
    fn read_file(&mut self, path: &Path, key: &str) -> Result<()> {
        if !path.exists() {
            return Ok(());
        }
        let rules = read_rules(path, key).with_context(|| {
            format!(
                "reading the existing rules in {}; correct or remove the file, or pass another \
                 --resources",
                path.display()
            )
        })?;
        for rule in rules {
            let merged = self.get_or_insert(&rule.source);
            merged.mirror_source_policy =
                merged.mirror_source_policy.take().or(rule.mirror_source_policy);
            for mirror in rule.mirrors {
                if !merged.mirrors.contains(&mirror) {
                    merged.mirrors.push(mirror);
                }
            }
        }
        Ok(())
    }

    fn get_or_insert(&mut self, source: &str) -> &mut MirrorSetRule {
        let entry = self.0.entry(source.to_owned());
        entry.or_insert_with(|| MirrorSetRule {
            source: source.to_owned(),
            ..MirrorSetRule::default()
        })
    }

    fn prepend_mirror(&mut self, source: &str, mirror: &str) {
        let mirrors = &mut self.get_or_insert(source).mirrors;
        if !mirrors.iter().any(|existing| existing == mirror) {
            mirrors.insert(0, mirror.to_owned());
        }
    }

    fn set_policy(&mut self, source: &str, policy: MirrorSourcePolicy) {
        if let Some(rule) = self.0.get_mut(source) {
            rule.mirror_source_policy = policy.to_manifest_value().map(str::to_owned);
        }
    }

    fn to_value(&self) -> Value {
        json!(Vec::from_iter(self.0.values()))
    }
}

fn read_rules(path: &Path, key: &str) -> Result<Vec<MirrorSetRule>> {
    let object = yaml::from_bytes(&path.to_string_lossy(), &text_file::read_file_bytes(path)?)?;
    Vec::deserialize(&object["spec"][key]).with_context(|| format!("parsing spec.{key}"))
}

/// The name depends on the rules, so that applying a set never replaces one with other rules:
/// one from another resources directory, or one that `build` generated.
fn format_set_name(rules: &Value) -> String {
    format!("oc-upi-mirrored-{:.8}", Digest::from_content(rules.to_string().as_bytes()).to_hex())
}

/// It has oc-mirror's name, so that it replaces the one of a cluster that used oc-mirror.
fn build_update_service(releases: &Repository, graph_image: &ImageReference) -> Value {
    json!({
        "apiVersion": "updateservice.operator.openshift.io/v1",
        "kind": "UpdateService",
        "metadata": {"name": "update-service-oc-mirror", "namespace": "openshift-update-service"},
        "spec": {"replicas": 2, "releases": releases.to_string(), "graphDataImage": graph_image},
    })
}

/// The ConfigMap in which the cluster-version operator looks for the signature of an update.
fn build_signature_config_map(release: Digest, signature: &[u8]) -> Value {
    let name = format!("sha256-{}", release.to_hex());
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {
            "name": name,
            "namespace": "openshift-config-managed",
            "labels": {"release.openshift.io/verification-signatures": ""},
        },
        "binaryData": {format!("{name}-1"): BASE64_STANDARD.encode(signature)},
    })
}

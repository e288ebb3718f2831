//! Loads, renders and lints the add-ons of a cluster file, for the commands that need them.

use anyhow::Result;

use crate::base::diagnostics::Report;
use crate::base::file_set::FileSet;
use crate::model::cluster::Cluster;
use crate::model::kubernetes::addons::{AddonDefaults, RenderedAddons};
use crate::render::addons;
use crate::store::manifest_loader::{load_addon_inputs, load_user_manifests};
use crate::validate::manifests::{lint_addons, lint_patched_objects};

/// Runs the templates, Kustomize and Butane, so call it once in a run and keep the result.
pub(crate) fn prepare_addons(
    cluster: &Cluster,
    defaults: AddonDefaults,
    report: &mut Report,
) -> RenderedAddons {
    let mut addon_report = Report::default();
    let inputs = load_addon_inputs(cluster, &mut addon_report);
    let rendered = addons::render_addon_files(cluster, inputs, defaults, &mut addon_report);
    // After a load error, each reference to the missing objects would be reported too.
    if !addon_report.has_errors() {
        lint_addons(cluster, &rendered, &mut addon_report);
        addon_report.notes.extend(addons::format_post_install_note(&rendered));
    }
    report.append_report(addon_report);
    rendered
}

/// Adds `rendered` and `other_files`, such as the output of ccoctl, to `manifests`, and applies
/// and validates the patches. `other_files` may include `rendered.files`.
pub(crate) fn apply_addons(
    cluster: &Cluster,
    rendered: &RenderedAddons,
    other_files: FileSet,
    manifests: &mut FileSet,
    report: &mut Report,
) {
    manifests.merge(other_files);
    let patched_objects = addons::merge_addons(cluster, rendered, manifests, report);
    lint_patched_objects(cluster, &patched_objects, report);
}

/// The fully qualified images that `manifests:` refers to, sorted.
pub(crate) fn list_manifest_images(cluster: &Cluster) -> Result<Vec<String>> {
    let mut report = Report::default();
    let manifests = load_user_manifests(cluster, &mut report);
    let images = addons::list_referenced_images(cluster, manifests, &mut report);
    report.fail_on_errors()?;
    Ok(images.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::base::yaml::SourceFile;
    use crate::model::cluster::{ClusterInputs, MemoryReader};
    use crate::model::ignition::data_url;

    const NODE_FILE: &str = "machineConfigs: [{name: a, roles: [worker], \
                             files: [{path: /etc/a, contents: {file: a.txt}}]}]";

    /// Renders add-ons without base manifests, so that any release works.
    fn render_objects(release: &str, settings: &str, defaults: AddonDefaults) -> Vec<Value> {
        let example = include_str!("../../../examples/bare-metal/cluster.yaml");
        let text = format!("{}{settings}\n", example.replace("4.20.0", release));
        let reader = MemoryReader { files: [("a.txt".into(), b"a\r\n".to_vec())].into() };
        let inputs = ClusterInputs::new("".into(), reader);
        let cluster = Cluster::from_source(&SourceFile::new("cluster.yaml", text), inputs).unwrap();
        let mut report = Report::default();
        let rendered = prepare_addons(&cluster, defaults, &mut report);
        assert!(!report.has_errors(), "{report:?}");
        rendered.addons.iter().map(|(_, addon)| addon.object.value().clone()).collect()
    }

    #[test]
    fn machine_configs_use_a_spec_that_the_release_supports() {
        for (release, spec) in [("4.5.0", "2.2.0"), ("4.6.0", "3.1.0"), ("4.22.0", "3.2.0")] {
            let configs = render_objects(release, NODE_FILE, AddonDefaults::Current);
            let specs: Vec<_> = configs
                .iter()
                .map(|config| &config["spec"]["config"]["ignition"]["version"])
                .collect();
            assert_eq!(specs, [spec; 3], "{release}");
        }
    }

    #[test]
    fn version_0_1_defaults_reproduce_its_mode_and_line_endings() {
        for (defaults, mode, contents) in
            [(AddonDefaults::Current, 0o600, "a\r\n"), (AddonDefaults::Version0_1, 0o644, "a\n")]
        {
            let configs = render_objects("4.20.0", NODE_FILE, defaults);
            let file = &configs[2]["spec"]["config"]["storage"]["files"][0];
            assert_eq!(file["mode"], mode);
            assert_eq!(file["contents"]["source"], data_url::encode(contents));
        }
    }

    #[test]
    fn releases_before_4_14_get_an_image_content_source_policy() {
        let settings = "mirror: {registry: mirror.example.com, sourcePolicy: NeverContactSource}\n\
                        operators: [{package: a, catalog: community-operators}]";
        let objects = render_objects("4.13.0", settings, AddonDefaults::Current);
        let sets: Vec<_> =
            objects.iter().filter(|object| object["metadata"]["name"] == "oc-upi").collect();
        assert_eq!(sets.len(), 1);
        assert_eq!(sets[0]["kind"], "ImageContentSourcePolicy");
        assert_eq!(sets[0]["spec"]["repositoryDigestMirrors"][0].get("mirrorSourcePolicy"), None);
    }
}

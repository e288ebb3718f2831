//! The packages that ODF and ACM subscribe to at run time.

use super::OperatorLab;
use super::catalog::build_package_range;

#[test]
fn odf_gets_the_same_version_of_odf_dependencies_from_4_18() {
    let lab = OperatorLab::new(|catalog| {
        let versions = "4.20.1-rhodf; 4.20.2-rhodf replaces=4.20.1-rhodf";
        catalog
            .add_channel("odf-operator", "stable-4.20", "4.20.1-rhodf")
            .add_channel("odf-operator", "stable-4.17", "4.17.9-rhodf")
            .add_channel("odf-dependencies", "stable-4.20", versions)
            .add_channel("ocs-operator", "stable-4.20", versions)
            .add_property(
                "odf-dependencies.v4.20.1-rhodf",
                "olm.package.required",
                build_package_range("ocs-operator", "4.20.1-rhodf"),
            );
    });
    assert_eq!(
        lab.mirror_catalog(&["package: odf-operator"]).list_bundles(),
        ["ocs-operator", "odf-dependencies", "odf-operator"]
            .map(|name| format!("{name}.v4.20.1-rhodf"))
    );
    lab.run_mirror("verify").assert_success();
    assert_eq!(
        lab.mirror_catalog(&["package: odf-operator, channel: stable-4.17"]).list_bundles(),
        ["odf-operator.v4.17.9-rhodf"]
    );
}

#[test]
fn acm_gets_the_multicluster_engine_channel_of_its_version() {
    let pairs = [("2.14", "2.9"), ("2.16", "2.11"), ("2.17", "2.17"), ("5.0", "5.0")];
    let lab = OperatorLab::new(|catalog| {
        for (hub, engine) in pairs {
            catalog
                .add_channel(
                    "advanced-cluster-management",
                    &format!("release-{hub}"),
                    &format!("{hub}.1"),
                )
                .add_channel(
                    "multicluster-engine",
                    &format!("stable-{engine}"),
                    &format!("{engine}.3"),
                );
        }
    });
    for (hub, engine) in pairs {
        let operator = format!("package: advanced-cluster-management, channel: release-{hub}");
        assert_eq!(
            lab.mirror_catalog(&[&operator]).list_bundles(),
            [
                format!("advanced-cluster-management.v{hub}.1"),
                format!("multicluster-engine.v{engine}.3")
            ]
        );
    }
}

#[test]
fn missing_companion_is_reported() {
    let lab =
        OperatorLab::new(|catalog| _ = catalog.add_channel("odf-operator", "stable", "4.20.0"));
    lab.run_copy(&["package: odf-operator"])
        .assert_success()
        .assert_output_contains("odf-dependencies");
}

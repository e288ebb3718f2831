//! The air gap tutorial.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::runner::{TutorialRunner, build_stream_metadata};
use super::site::{ServiceConfigs, SimulatedSite};
use crate::operators::{CATALOG, CatalogBuilder};
use crate::power::mock_bmc::PASSWORD;
use crate::preflight::namespace::run_in_namespace;
use crate::servers::{
    CREDENTIALS, RealRegistry, RegistryContent, SyntheticRelease, Tls, build_layer,
};

const PAGE: &str = "docs/tutorials/air-gap.md";
const SECOND_MONTH: &str = "## The second month";
/// Inside there is another home, and nothing to download from.
const ENTER_AIR_GAP: &str =
    "export HOME=$PWD/inside; unset OC_UPI_{DOWNLOAD_SITE,BOOT_IMAGE_SITE,SIGNATURE_STORE}";

/// Publishes a signed release, and a catalog whose channel has `entries`. Returns the release.
fn publish_month(
    runner: &TutorialRunner,
    source: &RealRegistry,
    version: &'static str,
    entries: &str,
) -> String {
    let boot_images =
        json!({"kind": "ConfigMap", "data": {"stream": build_stream_metadata().to_string()}});
    let binary = runner.build_installer_binary();
    let release = SyntheticRelease {
        version,
        components: vec![
            ("installer".to_owned(), build_layer(&[("usr/bin/openshift-install", &binary)])),
            ("cli".to_owned(), build_layer(&[("usr/bin/oc", &binary)])),
        ],
        files: vec![(
            "release-manifests/0000_50_installer_coreos-bootimages.yaml",
            boot_images.to_string().into(),
        )],
        ..SyntheticRelease::default()
    };
    let mut images = RegistryContent::default();
    let image = release.add_to(&mut images, &source.address);
    let mut catalog = CatalogBuilder::new(&mut images, &source.address);
    catalog.add_channel("web-terminal", "fast", entries);
    catalog.publish_image();
    source.push_images(&images);

    let digest = image.split_once('@').unwrap().1;
    let public_name = format!("quay.io/openshift-release-dev/ocp-release:{version}-x86_64");
    let signature = runner.site.signer.sign_image(&public_name, digest);
    runner.site.put_file(&format!("/{}/signature-1", digest.replace(':', "=")), signature);
    image
}

#[test]
#[ignore = "needs root, busybox, curl, dnsmasq, HAProxy, etcd, kube-apiserver and docker-registry"]
fn air_gap_tutorial_deploys_from_the_bundle_and_updates_a_month_later() {
    run_in_namespace(|| {
        let (runner, tls) = (TutorialRunner::new(), Tls::generate());
        let (source, mirror) =
            (RealRegistry::start_with_tls(&tls), RealRegistry::start_with_tls(&tls));
        let sandbox = &runner.sandbox;
        let auth_entry = json!({"auth": BASE64_STANDARD.encode(CREDENTIALS)});
        sandbox.write_file(
            "pull-secret.json",
            json!({"auths": {&source.address: auth_entry}}).to_string(),
        );
        sandbox.write_file("mirror-ca.pem", &tls.ca);
        sandbox.write_file("pull-login", CREDENTIALS);
        sandbox.write_file("push-login", CREDENTIALS);
        sandbox.write_file("bmc-password", PASSWORD);
        let mut site =
            SimulatedSite::start(&runner, "vault.example.com", ServiceConfigs::InfraDirectory);
        let localize_page = |text: &str| {
            text.replace("mirror.example.com:8443", &mirror.address)
                .replace("/media/usb/", "")
                .replace("oc-upi mirror load", &format!("{ENTER_AIR_GAP}\noc-upi mirror load"))
        };

        let image = publish_month(&runner, &source, "4.20.0", "1.0.0");
        runner.set_release_image(&image.replace(&source.address, "quay.io"));
        let operator = format!("web-terminal\n    catalog: {}/{CATALOG}:v4.20", source.address);
        site.run_page(PAGE, |text| {
            localize_page(text.split_once(SECOND_MONTH).unwrap().0)
                .replace("  pushAuth:", &format!("  from: {image}\n  pushAuth:"))
                .replace("web-terminal", &operator)
        });
        site.assert_cluster_ready(5);
        assert!(sandbox.read_tree("inside").keys().any(|path| path.ends_with("rootfs.img")));

        let entries = "1.0.0; 1.1.0 replaces=1.0.0; 1.2.0 replaces=1.1.0";
        let image = publish_month(&runner, &source, "4.20.1", entries);
        site.run_page(PAGE, |text| {
            localize_page(text.split_once(SECOND_MONTH).unwrap().1)
                .replace("--from 4.20.1 --to", &format!("--from {image} --to"))
        });
        let record = sandbox.parse_file("month-2.json");
        let versions =
            record["content"]["catalogs"][0]["versions"]["web-terminal"]["fast"].as_object();
        assert_eq!(Vec::from_iter(versions.unwrap().values()), ["1.0.0", "1.1.0", "1.2.0"]);
        assert_ne!(record["earlier"], json!({}));
        let resources = sandbox.read_tree("mirror-resources").into_keys();
        assert_eq!(resources.filter(|path| path.contains("signature-")).count(), 2);
    });
}

//! `platform`: channels, architectures, the graph image and KubeVirt's images.

use std::io::Read;

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use super::ImageSetLab;
use crate::servers::{COMPONENTS, RELEASES, Reply, Server, SyntheticRelease, build_layer};

/// Each channel with its updates.
const CHANNELS: [(&str, &str); 4] = [
    ("stable-4.19", "4.19.0>4.19.1 4.19.1>4.19.2"),
    (
        "stable-4.20",
        "4.19.2>4.20.0 4.20.0>4.20.1 4.20.0>4.20.2 4.20.1>4.20.9 4.20.2>4.20.9 4.20.9>4.20.10",
    ),
    ("stable-4.21", "4.20.10>4.21.0 4.21.0>4.21.1"),
    ("stable-5.0", "4.21.1>5.0.0-rc.1 5.0.0-rc.1>5.0.1 4.21.1>5.0.0 5.0.0>5.0.1"),
];

/// Publishes the releases of [`CHANNELS`] for amd64, arm64 and multi, and serves their graphs.
fn start_update_service(lab: &ImageSetLab) -> Server {
    let mut graphs = json!({});
    for (channel, updates) in CHANNELS {
        let mut versions: Vec<_> = updates.split([' ', '>']).collect();
        versions.sort_unstable();
        versions.dedup();
        let find_index = |version| versions.iter().position(|other| *other == version);
        let edges: Vec<Vec<_>> =
            updates.split(' ').map(|update| update.split('>').map(find_index).collect()).collect();
        for (name, architectures) in
            [("amd64", &["amd64"][..]), ("arm64", &["arm64"]), ("multi", &["amd64", "arm64"])]
        {
            let nodes = versions.iter().map(|&version| {
                let components = vec![("etcd".to_owned(), build_layer(&[(version, b"")]))];
                let release =
                    SyntheticRelease { version, architectures, components, ..Default::default() };
                let image = release.add_to(&mut lab.source.images(), &lab.source.address);
                json!({"version": version, "payload": image})
            });
            graphs[channel][name] = json!({"nodes": nodes.collect::<Vec<_>>(), "edges": edges});
        }
    }
    Server::start(move |request| {
        let [channel, architecture] =
            ["channel", "arch"].map(|key| request.get_query_value(key).unwrap());
        let graph = graphs.get(channel).map(|graphs| graphs[architecture].to_string());
        Reply::from_body(graph.unwrap_or(r#"{"nodes": [], "edges": []}"#.to_owned()))
    })
}

fn list_release_tags(lab: &ImageSetLab) -> Vec<String> {
    let tags = lab.list_tags().into_iter();
    tags.filter_map(|name| Some(name.strip_prefix("openshift/release-images:")?.to_owned()))
        .collect()
}

#[test]
fn channels_select_the_releases_that_oc_mirror_does() {
    let lab = ImageSetLab::new();
    let service = start_update_service(&lab);
    for (channels, expected) in [
        ("{name: stable-4.20}", "4.20.10"),
        ("{name: stable-4.20, minVersion: 4.20.2}", "4.20.10 4.20.2 4.20.9"),
        ("{name: stable-4.20, maxVersion: 4.20.1}", "4.19.2 4.20.0 4.20.1"),
        ("{name: stable-4.21, full: true}", "4.20.10 4.21.0 4.21.1"),
        (
            "{name: stable-4.20, minVersion: 4.20.0, maxVersion: 4.20.9, shortestPath: true}",
            "4.20.0 4.20.2 4.20.9",
        ),
        (
            "{name: stable-4.20, minVersion: 4.20.1, maxVersion: 4.20.2, shortestPath: true}",
            "4.20.1 4.20.2",
        ),
        (
            "{name: stable-4.19, minVersion: 4.19.1, maxVersion: 4.19.1}, {name: stable-4.21}",
            "4.19.1 4.19.2 4.20.0 4.20.10 4.20.2 4.20.9 4.21.0 4.21.1",
        ),
        (
            "{name: stable-4.21, minVersion: 4.21.0, maxVersion: 4.21.0}, {name: stable-5.0}",
            "4.21.0 4.21.1 5.0.0 5.0.1",
        ),
    ] {
        lab.mirror.images().manifests.clear();
        lab.write_image_set(&format!("platform: {{channels: [{channels}]}}"));
        lab.run_copy(&format!("--update-service {}", service.url())).assert_success();
        assert_eq!(
            list_release_tags(&lab).join(" ").replace("-x86_64", ""),
            expected,
            "{channels}"
        );
    }
}

#[test]
fn channel_without_the_selected_releases_is_an_error() {
    let lab = ImageSetLab::new();
    let service = start_update_service(&lab);
    for (channel, expected) in [
        ("name: stabel-4.20", "stabel-4.20"),
        ("name: stable-4.20, minVersion: 4.20.11", "minVersion"),
        ("name: stable-4.20, minVersion: 4.20.3, shortestPath: true", "4.20.3"),
    ] {
        lab.write_image_set(&format!("platform: {{channels: [{{{channel}}}]}}"));
        let result = lab.run_copy(&format!("--update-service {}", service.url()));
        result.assert_failure().assert_output_contains(expected);
    }
    assert!(lab.mirror.images().manifests.is_empty());
}

#[test]
fn bundle_has_several_releases_of_each_architecture() {
    let lab = ImageSetLab::new();
    let service = start_update_service(&lab);
    let option = format!("--update-service {}", service.url());
    lab.write_image_set(
        "platform: {architectures: [amd64, arm64, multi], channels: [{name: stable-4.20, minVersion: 4.20.9}]}",
    );
    lab.transfer_through_bundle(&option);
    let expected = ["4.20.10", "4.20.9"]
        .map(|version| ["aarch64", "multi", "x86_64"].map(|suffix| format!("{version}-{suffix}")));
    assert_eq!(list_release_tags(&lab), expected.concat());
    lab.run_verify(&option).assert_success();

    let remove_tag = |tag: &str| lab.mirror.images().manifests.retain(|(_, other), _| other != tag);
    remove_tag("4.20.10-multi");
    lab.run_verify(&option).assert_failure().assert_output_contains("4.20.10-multi");
    remove_tag("4.20.9-multi");
    lab.run_verify("").assert_failure().assert_output_contains("stable-4.20");
}

#[test]
fn since_adds_the_releases_that_earlier_ones_update_through() {
    let lab = ImageSetLab::new();
    let service = start_update_service(&lab);
    lab.publish_image("team/app");
    let mut since = String::new();
    for (bundle, mirror) in [
        (
            "first",
            "platform: {channels: [{name: stable-4.20, minVersion: 4.20.1, maxVersion: 4.20.1}]}",
        ),
        ("second", "additionalImages: [{name: 'SOURCE/team/app:1'}]"),
        ("third", "platform: {channels: [{name: stable-4.20}]}"),
    ] {
        lab.write_image_set(mirror);
        let options = format!("--update-service {} {since}", service.url());
        lab.run_mirror(&format!("save --config set.yaml --to {bundle} {options}")).assert_success();
        lab.run_mirror(&format!("load --from {bundle} --to MIRROR")).assert_success();
        since = format!("--since {bundle}");
    }
    assert_eq!(list_release_tags(&lab), ["4.20.1-x86_64", "4.20.10-x86_64", "4.20.9-x86_64"]);
}

#[test]
fn verify_finds_the_copy_of_a_release_that_is_named_by_tag() {
    let lab = ImageSetLab::new();
    SyntheticRelease::default().add_to(&mut lab.source.images(), &lab.source.address);
    lab.write_image_set(&format!("platform: {{release: 'SOURCE/{RELEASES}:4.20.0-x86_64'}}"));
    lab.transfer_through_bundle("");
    lab.sandbox.replace_text("set.yaml", "4.20.0", "4.20.1");
    lab.run_verify("").assert_failure().assert_output_contains("4.20.1");
}

#[test]
fn from_may_be_repeated() {
    let lab = ImageSetLab::new();
    let [first, second] = ["4.20.0", "4.20.1"].map(|version| {
        SyntheticRelease { version, ..Default::default() }
            .add_to(&mut lab.source.images(), &lab.source.address)
    });
    lab.run_mirror(&format!("save --from {first} --from {second} --from {first} --to bundle"))
        .assert_success();
    let loaded = lab.run_mirror("load --from bundle --to MIRROR").assert_success();
    assert_eq!(loaded.stdout.lines().count(), 2);
    assert_eq!(list_release_tags(&lab), ["4.20.0-x86_64", "4.20.1-x86_64"]);
    lab.run_mirror("verify --from 4.20.0 --from 4.20.1 --to MIRROR").assert_success();
    lab.run_mirror("verify --from 4.20.0 --from 4.20.2 --to MIRROR").assert_failure();
}

#[test]
fn graph_image_has_the_current_data_and_an_update_service() {
    let lab = ImageSetLab::new();
    lab.publish_image("ubi9/ubi");
    lab.write_image_set("platform: {graph: true}");
    let files = ["first", "second"].map(|month| {
        (format!("/{month}"), build_layer(&[("./channels/stable-4.20.yaml", month.as_bytes())]))
    });
    let site = Server::serve_files(files.into());
    let base = format!("--graph-base-image {}/ubi9/ubi:1", lab.source.address);
    lab.transfer_through_bundle(&format!("{base} --graph-data {}/first", site.url()));
    lab.run_copy(&format!("{base} --graph-data {}/second", site.url())).assert_success();

    let images = lab.mirror.images();
    let manifest = images.find_manifest("ocp/openshift/graph-image", "latest").unwrap();
    let get_blob =
        |digest| images.blobs[&("ocp/openshift/graph-image".to_owned(), digest)].as_slice();
    let mut archive = tar::Archive::new(GzDecoder::new(get_blob(manifest.layers[1].digest)));
    let mut entry =
        archive.entries().unwrap().map(Result::unwrap).find(|entry| entry.size() > 0).unwrap();
    let path = entry.path().unwrap().display().to_string();
    assert_eq!(path, "var/lib/cincinnati-graph-data/channels/stable-4.20.yaml");
    let mut content = String::new();
    entry.read_to_string(&mut content).unwrap();
    assert_eq!(content, "second");
    let config: Value = serde_json::from_slice(get_blob(manifest.config.unwrap().digest)).unwrap();
    let script = "exec cp -rp /var/lib/cincinnati-graph-data/* /var/lib/cincinnati/graph-data";
    assert_eq!(config["config"]["Cmd"], json!(["/bin/bash", "-c", script]));

    let prefix = format!("{}/ocp/openshift", lab.mirror.address);
    assert_eq!(
        lab.sandbox.parse_file("mirror-resources/update-service.yaml")["spec"],
        json!({
            "replicas": 2,
            "releases": format!("{prefix}/release-images"),
            "graphDataImage": format!("{prefix}/graph-image:latest"),
        })
    );
}

#[test]
fn kubevirt_container_is_mirrored_with_the_components() {
    let lab = ImageSetLab::new();
    let images = json!({"images": {"kubevirt": {"digest-ref": lab.publish_image(COMPONENTS)}}});
    let stream = json!({"architectures": {"x86_64": images}}).to_string();
    let path = "release-manifests/0000_50_installer_coreos-bootimages.yaml";
    let files = vec![(path, json!({"data": {"stream": stream}}).to_string().into())];
    let release = SyntheticRelease { components: Vec::new(), files, ..Default::default() };
    let release = release.add_to(&mut lab.source.images(), &lab.source.address);
    lab.write_image_set(&format!("platform: {{release: '{release}', kubeVirtContainer: true}}"));
    lab.transfer_through_bundle("");
    assert_eq!(lab.list_tags()[1], "openshift/release:4.20.0-x86_64-kube-virt-container");
}

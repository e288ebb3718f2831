//! Resolving and pinning update channels.

use serde_json::json;

use super::Workstation;
use super::site::DownloadSite;
use crate::servers::{Reply, Server};

const CLIENTS: &str = "/x86_64/clients/ocp";

fn set_stable_version(site: &DownloadSite, version: &str) {
    let text = format!("Client tools\r\n---\r\nName:      {version}\r\nDigest: sha256:0\r\n");
    site.put_file(&format!("{CLIENTS}/stable-4.20/release.txt"), text);
}

#[track_caller]
fn assert_fetches_version(
    site: &DownloadSite,
    workstation: &Workstation,
    arguments: &str,
    expected: &str,
) {
    let result =
        site.run_fetch(workstation, &format!("--boot-images none {arguments}")).assert_success();
    assert!(result.stdout.contains(&format!("/releases/{expected}/")), "{result:?}");
}

#[test]
fn channel_stays_pinned_until_a_refresh_succeeds() {
    let (site, workstation) = (DownloadSite::start(), Workstation::new());
    set_stable_version(&site, "4.20.0");
    assert_fetches_version(&site, &workstation, "--release stable-4.20", "4.20.0");

    set_stable_version(&site, "4.20.1");
    site.run_fetch(&workstation, "--release 4.20 --refresh")
        .assert_failure()
        .assert_output_contains("4.20.1");
    site.publish_release(&format!("{CLIENTS}/4.20.1"), "4.20.1");
    assert_fetches_version(&site, &workstation, "--release 4.20", "4.20.0");
    assert_fetches_version(&site, &workstation, "--release 4.20 --refresh", "4.20.1");
    assert_fetches_version(&site, &workstation, "--release stable-4.20", "4.20.1");
}

#[test]
fn rejects_a_missing_channel_or_one_with_another_minor_version() {
    let (site, workstation) = (DownloadSite::start(), Workstation::new());
    set_stable_version(&site, "4.19.9");
    for channel in ["fast-4.20", "stable-4.20"] {
        site.run_fetch(&workstation, &format!("--release {channel}"))
            .assert_failure()
            .assert_output_contains(&format!("{channel}/release.txt"));
    }
}

#[test]
fn refresh_for_one_cluster_does_not_move_another() {
    let (site, workstation) = (DownloadSite::start(), Workstation::new());
    let sandbox = &workstation.sandbox;
    sandbox.patch_cluster_file("release: stable-4.20");
    sandbox.write_file("other.yaml", sandbox.read_file("cluster.yaml"));
    sandbox.patch_cluster_file("name: refreshed");
    set_stable_version(&site, "4.20.0");
    assert_fetches_version(&site, &workstation, "", "4.20.0");
    assert_fetches_version(&site, &workstation, "-f other.yaml", "4.20.0");

    set_stable_version(&site, "4.20.1");
    site.publish_release(&format!("{CLIENTS}/4.20.1"), "4.20.1");
    assert_fetches_version(&site, &workstation, "--refresh", "4.20.1");
    assert_fetches_version(&site, &workstation, "-f other.yaml", "4.20.0");
    assert_fetches_version(&site, &workstation, "--release 4.20", "4.20.1");
}

#[test]
fn eus_channel_resolves_through_the_update_service() {
    let (site, workstation) = (DownloadSite::start(), Workstation::new());
    let nodes =
        ["4.18.30", "4.20.10", "4.20.9", "4.19.40"].map(|version| json!({"version": version}));
    let update_service =
        Server::start(move |_| Reply::from_body(json!({"nodes": nodes}).to_string()));
    site.publish_release(&format!("{CLIENTS}/4.20.10"), "4.20.10");
    site.run_fetch(&workstation, "--release eus-4.20")
        .assert_failure()
        .assert_output_contains("--update-service");

    let arguments = format!("--release eus-4.20 --update-service {}/graph", update_service.url());
    assert_fetches_version(&site, &workstation, &arguments, "4.20.10");
    let request = &update_service.take_requests()[0];
    assert_eq!(request.path, "/graph?channel=eus-4.20&arch=amd64");
    assert_eq!(request.headers["accept"], "application/json");
    assert_fetches_version(&site, &workstation, "--release eus-4.20", "4.20.10");
}

#[test]
fn default_servers_depend_on_the_release() {
    for (release, expected_host) in [
        ("eus-4.20", "api.openshift.com"),
        ("stable-5.0", "mirror.openshift.com"),
        ("5.0.0-okd-scos.0", "quay.io"),
        ("5.0.0-okd-scos.0 --allow-unsigned", "github.com"),
    ] {
        let workstation = Workstation::new();
        workstation.run_command(&format!("fetch --release {release}")).assert_failure();
        assert!(
            workstation.proxy.take_requests()[0].matches_route("CONNECT", expected_host),
            "{release}"
        );
    }
}

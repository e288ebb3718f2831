//! `build --fetch`, from an empty cache to bootstrap.ign.

use std::path::Path;
use std::process::Command;

use super::Workstation;
use super::signer::SignatureFormat;
use super::site::DownloadSite;
use crate::sandbox::CommandResult;
use crate::servers::build_layer;

/// Builds from a site whose stable channel has a script that runs `installer`.
fn assert_build_fetches_installer(workstation: &Workstation, installer: &Path) {
    let site = DownloadSite::start();
    let version_output = CommandResult::from_command(Command::new(installer).arg("version")).stdout;
    let version = version_output.split_whitespace().nth(1).unwrap();
    let (minor_version, _) = version.rsplit_once('.').unwrap();
    let clients = "/x86_64/clients/ocp";
    let directory = format!("{clients}/{version}");
    let script = format!("#!/bin/sh\nexec '{}' \"$@\"\n", installer.display());
    site.publish_release(&directory, version);
    let archive = build_layer(&[("openshift-install", script.as_bytes())]);
    site.put_file(&format!("{directory}/openshift-install-linux-{version}.tar.gz"), archive);
    site.sign_checksums(&directory, SignatureFormat::Inline);
    site.put_file(
        &format!("{clients}/stable-{minor_version}/release.txt"),
        format!("Name: {version}"),
    );
    workstation.sandbox.patch_cluster_file(&format!("release: stable-{minor_version}"));

    let options = site.format_options(workstation);
    workstation
        .run_command(&format!("build --dir install --fetch --boot-images none {options}"))
        .assert_success();
    let bootstrap = workstation.sandbox.read_file("install/bootstrap.ign");
    assert!(bootstrap.contains("/opt/openshift/manifests/cluster-scheduler-02-config.yml"));

    // As after a refresh for another cluster.
    let shared_pin = format!("cache/v1/channels/stable-{minor_version}/x86_64");
    workstation.sandbox.write_file(&shared_pin, format!("{minor_version}.999\n"));
    site.server.take_requests();
    workstation.run_command("build --dir install --fresh").assert_success();
    let installer = workstation.find_cached_file("openshift-install").unwrap();
    workstation.run_command("env --dir install").assert_output_contains(&format!(
        "export PATH={}:\"$PATH\"",
        installer.parent().unwrap().display()
    ));
    assert!(workstation.sandbox.read_file("install/bootstrap.ign") != bootstrap);
    assert!(site.server.take_requests().is_empty() && workstation.proxy.take_requests().is_empty());
}

#[test]
fn build_fetches_its_installer_and_rebuilds_offline() {
    let workstation = Workstation::new();
    workstation.sandbox.add_installer("4.20.3");
    workstation.sandbox.hide_installer();
    assert_build_fetches_installer(
        &workstation,
        &workstation.sandbox.get_path("hidden/openshift-install"),
    );
}

#[test]
fn unreachable_site_suggests_proxy_and_download_site() {
    let run = Workstation::new().run_command("build --dir install --fetch").assert_failure();
    run.assert_output_contains("HTTPS_PROXY").assert_output_contains("--download-site");
}

#[test]
fn mistyped_directory_is_not_looked_up_on_docker_hub() {
    let workstation = Workstation::new();
    workstation
        .run_command("fetch --from media/bundle")
        .assert_failure()
        .assert_output_contains("media/bundle");
    assert!(workstation.proxy.take_requests().is_empty());
}

#[test]
#[ignore = "needs $OC_UPI_TEST_INSTALLER"]
fn real_installer_is_fetched_by_build() {
    let installer = std::env::var_os("OC_UPI_TEST_INSTALLER").unwrap();
    assert_build_fetches_installer(&Workstation::new(), installer.as_ref());
}

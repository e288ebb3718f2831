//! Downloads from a site, and what can go wrong with them.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use tar::EntryType;

use super::signer::SignatureFormat;
use super::site::{
    BOOT_IMAGES, DownloadSite, INSTALLER_ARCHIVE, RELEASE_DIRECTORY, generate_boot_image,
    generate_installer,
};
use super::{Workstation, list_files};
use crate::sandbox::CommandResult;
use crate::servers::{Fault, Reply, build_layer, generate_random_bytes};

const PARTIAL_ARCHIVE: &str = ".openshift-install.tar.gz.partial";

#[test]
fn fetches_the_cluster_files_once() {
    let (site, workstation) = (DownloadSite::start(), Workstation::new());
    let first = site.run_fetch(&workstation, "").assert_success();
    let names: Vec<_> = first.stdout.lines().map(|path| path.rsplit('/').next().unwrap()).collect();
    assert_eq!(names, ["openshift-install", "oc", "initramfs.img", "kernel", "rootfs.img"]);
    assert_eq!(workstation.read_cached_file("kubectl"), b"the client");
    assert_eq!(workstation.read_cached_file("rootfs.img"), generate_boot_image("rootfs.img"));
    CommandResult::from_command(
        Command::new(workstation.find_cached_file("openshift-install").unwrap()).arg("version"),
    )
    .assert_output_contains("4.20.0");
    let cached_files = list_files(&workstation.sandbox.get_path("cache"));
    assert!(
        !cached_files.iter().any(|path| path.extension().is_some_and(|item| item == "partial"))
    );

    site.server.take_requests();
    assert_eq!(site.run_fetch(&workstation, "").assert_success().stdout, first.stdout);
    assert!(site.server.take_requests().is_empty() && workstation.proxy.take_requests().is_empty());
}

#[test]
fn boot_images_follow_the_platform_or_the_option() {
    let site = DownloadSite::start();
    for (patch, arguments, expected) in [
        ("bootServer: null", "", &["live.iso"][..]),
        ("platform: vsphere", "", &["vmware.ova"]),
        ("platform: aws", "", &[]),
        ("{}", "--boot-images none", &[]),
        ("{}", "--boot-images ova,iso,ova", &["live.iso", "vmware.ova"]),
        ("{}", "--release 4.20.0", &BOOT_IMAGES[..4]),
    ] {
        let workstation = Workstation::new();
        workstation.sandbox.patch_cluster_file(patch);
        site.run_fetch(&workstation, arguments).assert_success();
        let cached: Vec<_> = BOOT_IMAGES
            .into_iter()
            .filter(|item| workstation.find_cached_file(item).is_some())
            .collect();
        assert_eq!(cached, expected, "{patch} {arguments}");
    }
}

#[test]
fn fips_cluster_gets_the_fips_installer() {
    let (site, workstation) = (DownloadSite::start(), Workstation::new());
    workstation.sandbox.patch_cluster_file("fips: true");
    site.run_fetch(&workstation, "")
        .assert_success()
        .assert_output_contains("/openshift-install-fips\n");
    assert_eq!(workstation.find_cached_file("openshift-install"), None);
}

#[test]
fn finds_previews_and_okd_in_their_directories() {
    let (site, workstation) = (DownloadSite::start(), Workstation::new());
    site.publish_release("/x86_64/clients/ocp-dev-preview/4.22.0-ec.1", "4.22.0-ec.1");
    site.put_file(
        "/x86_64/clients/ocp-dev-preview/candidate-4.22/release.txt",
        "Name: 4.22.0-ec.1",
    );
    site.run_fetch(&workstation, "--release candidate-4.22")
        .assert_success()
        .assert_output_contains("/4.22.0-ec.1/");

    let directory = "/4.18.0-okd-scos.8";
    site.publish_release(directory, &directory[1..]);
    site.sign_checksums(directory, SignatureFormat::DetachedArmored);
    site.put_file(
        &format!("{directory}/sha256sum.txt.asc"),
        site.take_file(&format!("{directory}/sha256sum.txt.gpg")),
    );
    site.run_fetch(&workstation, "--release 4.18.0-okd-scos.8")
        .assert_success()
        .assert_output_lacks("warning");
}

#[test]
fn rejects_a_wrong_checksum_and_recovers_on_rerun() {
    for (served, name) in [(INSTALLER_ARCHIVE, "openshift-install"), ("rootfs.img", "rootfs.img")] {
        let (site, workstation) = (DownloadSite::start(), Workstation::new());
        site.server.fail_requests("GET", served, 1, Fault::Corrupt);
        site.run_fetch(&workstation, "")
            .assert_failure()
            .assert_output_contains(served)
            .assert_output_contains("SHA-256");
        assert_eq!(workstation.find_cached_file(name), None);
        site.run_fetch(&workstation, "").assert_success();
    }
}

#[test]
fn reports_an_html_page_as_a_checksum_mismatch() {
    let (site, workstation) = (DownloadSite::start(), Workstation::new());
    site.server.fail_requests(
        "GET",
        INSTALLER_ARCHIVE,
        1,
        Fault::Answer(Reply::from_body("<html>".repeat(500_000))),
    );
    site.run_fetch(&workstation, "").assert_failure().assert_output_contains("SHA-256");
}

/// An archive with the installer and one more entry, which `tar::Builder` would reject.
fn build_archive_with_entry(path: &str, kind: EntryType, target: &str) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, kind, target) in
        [("openshift-install", EntryType::Regular, ""), (path, kind, target)]
    {
        let mut header = tar::Header::new_old();
        (&mut header.as_old_mut().name[..]).write_all(path.as_bytes()).unwrap();
        (&mut header.as_old_mut().linkname[..]).write_all(target.as_bytes()).unwrap();
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_cksum();
        archive.append(&header, &b""[..]).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

#[test]
fn rejects_malformed_signed_archives() {
    let (site, workstation) = (DownloadSite::start(), Workstation::new());
    let outside = workstation.sandbox.get_path("planted");
    for (archive, expected_detail) in [
        (build_archive_with_entry("../planted", EntryType::Regular, ""), "planted"),
        (build_archive_with_entry(outside.to_str().unwrap(), EntryType::Regular, ""), "planted"),
        (build_archive_with_entry("link", EntryType::Symlink, "../planted"), "link"),
        (
            build_archive_with_entry("./openshift-install", EntryType::Regular, ""),
            "./openshift-install",
        ),
        (build_layer(&[("README.md", b"")]), "\"openshift-install\""),
        (b"not an archive at all".to_vec(), " .tar.gz"),
    ] {
        site.put_file(&format!("{RELEASE_DIRECTORY}/{INSTALLER_ARCHIVE}"), archive);
        site.sign_checksums(RELEASE_DIRECTORY, SignatureFormat::Inline);
        site.run_fetch(&workstation, "")
            .assert_failure()
            .assert_output_contains(INSTALLER_ARCHIVE)
            .assert_output_contains(expected_detail);
        assert_eq!(workstation.find_cached_file("openshift-install"), None);
        assert!(
            !list_files(&workstation.sandbox.get_path(""))
                .iter()
                .any(|path| path.ends_with("planted"))
        );
    }
}

#[test]
fn resumes_after_disconnects_and_http_503() {
    let (site, workstation) = (DownloadSite::start(), Workstation::new());
    let mut faults =
        vec![Fault::Cut(50_000), Fault::Answer(Reply::from_status(503)), Fault::Cut(100_000)];
    site.server.inject_faults(move |request| {
        request.matches_route("GET", INSTALLER_ARCHIVE).then(|| faults.pop())?
    });
    site.run_fetch(&workstation, "--retries 2").assert_success();
    assert_eq!(
        site.take_range_headers(INSTALLER_ARCHIVE),
        ["-", "bytes=100000-", "bytes=100000-", "bytes=150000-"]
    );
    assert_eq!(workstation.read_cached_file("openshift-install"), generate_installer("4.20.0"));
}

#[test]
fn slow_download_continues_in_parallel_ranges() {
    let (site, workstation) = (DownloadSite::start(), Workstation::new());
    let installer = [generate_installer("4.20.0"), generate_random_bytes("tail", 3 << 20)].concat();
    let archive = build_layer(&[("openshift-install", &installer)]);
    site.put_file(&format!("{RELEASE_DIRECTORY}/{INSTALLER_ARCHIVE}"), archive);
    site.sign_checksums(RELEASE_DIRECTORY, SignatureFormat::Inline);
    site.server.fail_requests("GET", INSTALLER_ARCHIVE, 1, Fault::Throttle(400_000));
    site.run_fetch(&workstation, "").assert_success();
    assert!(site.take_range_headers(INSTALLER_ARCHIVE).len() > 1);
    assert!(workstation.read_cached_file("openshift-install") == installer);
}

#[test]
fn rerun_resumes_unless_the_partial_file_is_corrupt() {
    for (is_corrupt, ranges) in [(false, &["bytes=90000-"][..]), (true, &["bytes=90000-", "-"])] {
        let (site, workstation) = (DownloadSite::start(), Workstation::new());
        site.server.fail_requests("GET", INSTALLER_ARCHIVE, 1, Fault::Cut(90_000));
        site.run_fetch(&workstation, "").assert_failure().assert_output_contains(INSTALLER_ARCHIVE);
        assert_eq!(workstation.find_cached_file("openshift-install"), None);
        if is_corrupt {
            fs::write(workstation.find_cached_file(PARTIAL_ARCHIVE).unwrap(), [7; 90_000]).unwrap();
        }
        site.server.take_requests();
        site.run_fetch(&workstation, "").assert_success();
        assert_eq!(site.take_range_headers(INSTALLER_ARCHIVE), ranges);
        assert_eq!(workstation.read_cached_file("openshift-install"), generate_installer("4.20.0"));
    }
}

#[test]
fn waiting_fetch_resumes_the_download_of_a_killed_one() {
    let (site, workstation) = (DownloadSite::start(), Workstation::new());
    site.server.fail_requests("GET", "rootfs.img", 1, Fault::Stall(60_000));
    let start = || {
        let mut command =
            workstation.build_command(&format!("fetch {}", site.format_options(&workstation)));
        command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let mut first = start();
    let get_partial_length =
        || Some(workstation.find_cached_file(".rootfs.img.partial")?.metadata().ok()?.len());
    while get_partial_length() != Some(60_000) {
        assert!(first.try_wait().unwrap().is_none());
        sleep(Duration::from_millis(10));
    }
    let mut second = start();
    let mut messages =
        std::io::BufRead::lines(std::io::BufReader::new(second.stderr.take().unwrap()));
    assert!(messages.next().unwrap().unwrap().ends_with("cache/v1/lock"));
    first.kill().and_then(|()| first.wait()).unwrap();
    assert!(second.wait().unwrap().success());
    assert_eq!(site.take_range_headers("rootfs.img"), ["-", "bytes=60000-"]);
    assert_eq!(workstation.read_cached_file("rootfs.img"), generate_boot_image("rootfs.img"));
}

#[test]
fn replaces_corrupt_cached_files() {
    let (site, workstation) = (DownloadSite::start(), Workstation::new());
    site.run_fetch(&workstation, "").assert_success();
    for name in ["oc", "kernel"] {
        fs::write(workstation.find_cached_file(name).unwrap(), "corrupt").unwrap();
    }
    site.run_fetch(&workstation, "").assert_success().assert_output_lacks(INSTALLER_ARCHIVE);
    assert_eq!(workstation.read_cached_file("oc"), b"the client");
    assert_eq!(workstation.read_cached_file("kernel"), generate_boot_image("kernel"));
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn reports_a_full_disk_and_completes_on_rerun() {
    struct MountedDisk(std::path::PathBuf);
    impl Drop for MountedDisk {
        fn drop(&mut self) {
            CommandResult::from_command(Command::new("umount").arg(&self.0));
        }
    }
    // Full while the installer is unpacked, and while the boot images are written.
    for size in ["600k", "900k"] {
        let (site, workstation) = (DownloadSite::start(), Workstation::new());
        let disk = MountedDisk(workstation.sandbox.get_path("cache"));
        fs::create_dir(&disk.0).unwrap();
        let mount = |options: &str| {
            CommandResult::from_command(
                Command::new("mount").args(["-t", "tmpfs", "-o", options, "tmpfs"]).arg(&disk.0),
            )
            .assert_success()
        };
        mount(&format!("size={size}"));
        site.run_fetch(&workstation, "--boot-images pxe,iso,ova")
            .assert_failure()
            .assert_output_contains("No space left")
            .assert_output_contains("OC_UPI_CACHE");
        for name in
            BOOT_IMAGES.into_iter().filter(|name| workstation.find_cached_file(name).is_some())
        {
            assert_eq!(workstation.read_cached_file(name), generate_boot_image(name));
        }
        assert_eq!(workstation.find_cached_file("openshift-install").is_some(), size == "900k");
        mount("remount,size=4m");
        site.run_fetch(&workstation, "").assert_success();
        assert_eq!(workstation.read_cached_file("openshift-install"), generate_installer("4.20.0"));
    }
}

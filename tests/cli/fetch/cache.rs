//! The cache's stored format and its cleanup.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, SystemTime};

use super::site::DownloadSite;
use super::{Workstation, list_printed_names};
use crate::sandbox::{CommandResult, get_project_path};

/// `cache-0.1/` was written by oc-upi 0.1 with `fetch --release 4.22 --boot-images iso`.
#[test]
fn cache_of_version_0_1_is_used_without_the_network() {
    let workstation = Workstation::new();
    let cache = workstation.sandbox.get_path("cache");
    let fixture = get_project_path("tests/cli/fetch/cache-0.1");
    CommandResult::from_command(Command::new("cp").arg("-R").arg(fixture).arg(&cache))
        .assert_success();
    let release = cache.join("v1/releases/4.22.0/x86_64");
    fs::rename(release.join("linux-x86_64"), release.join(format!("{OS}-{ARCH}"))).unwrap();
    let original_files = workstation.sandbox.read_tree("cache");

    workstation.sandbox.patch_cluster_file("{release: '4.22', bootServer: null}");
    for arguments in ["--release stable-4.22 --boot-images iso", "", "--os-image-stream rhel-9"] {
        let result = workstation.run_command(&format!("fetch {arguments}")).assert_success();
        assert_eq!(list_printed_names(&result), ["openshift-install", "oc", "live.iso"]);
    }
    assert!(workstation.proxy.take_requests().is_empty());
    let files = workstation.sandbox.read_tree("cache");
    assert!(original_files.iter().all(|(path, content)| files.get(path) == Some(content)));
}

#[test]
fn fetch_removes_the_temporary_files_of_killed_runs() {
    let (site, workstation) = (DownloadSite::start(), Workstation::new());
    let cases = [
        ("releases/4.19.0/x86_64/.tmpAb12Cd", 0, false),
        ("images/0123/.tmpAb12Cd", 0, false),
        ("images/0123/.old.img.partial", 8, false),
        ("images/0123/.recent.img.partial", 1, true),
        ("catalogs/.tmpInUse0", 0, true),
        ("catalogs/.tmpOld000", 8, false),
    ];
    for (path, age_days, _) in cases {
        let path = format!("cache/v1/{path}");
        workstation.sandbox.write_file(&path, "content");
        let modified = SystemTime::now() - Duration::from_hours(24 * age_days);
        File::open(workstation.sandbox.get_path(&path)).unwrap().set_modified(modified).unwrap();
    }
    site.run_fetch(&workstation, "--boot-images none").assert_success();
    for (path, _, is_kept) in cases {
        assert_eq!(workstation.find_cached_file(path).is_some(), is_kept, "{path}");
    }
}

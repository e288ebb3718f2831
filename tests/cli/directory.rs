//! Nothing is lost, and no failure leaves a usable mix of two builds.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::build::{BUILD, THIRD_WORKER, seal_bare_metal_example};
use crate::sandbox::{BINARY, CommandResult, Sandbox};

const FRESH: &str = "build --dir out --fresh";
const NAMESPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: custom}}";

/// Runs a shell script in the sandbox, with `$0` as oc-upi. `wrapper` precedes the shell.
fn run_script(sandbox: &Sandbox, wrapper: &[&str], script: &str) -> CommandResult {
    let arguments = [wrapper, &["sh", "-c", script, BINARY]].concat();
    let mut command = Command::new(arguments[0]);
    command.args(&arguments[1..]).current_dir(sandbox.get_path(""));
    CommandResult::from_command(command.env("HOME", sandbox.get_path("home")))
}

/// The content of each archived file whose path ends with `suffix`.
fn read_archived(sandbox: &Sandbox, suffix: &str) -> Vec<String> {
    let archived = sandbox.read_tree("out/previous").into_iter();
    let matching = archived.filter(|(path, _)| path.ends_with(suffix));
    matching.map(|(_, bytes)| String::from_utf8(bytes).unwrap()).collect()
}

fn get_mode(sandbox: &Sandbox, path: &str) -> u32 {
    fs::metadata(sandbox.get_path(path)).unwrap().permissions().mode() & 0o7777
}

#[test]
fn directory_and_secret_files_are_private() {
    let sandbox = seal_bare_metal_example();
    assert_eq!(get_mode(&sandbox, "out"), 0o700);
    for path in sandbox.read_tree("out").keys() {
        let is_public = ["boot/", "infra/", ".gitignore", ".oc-upi/lock"]
            .iter()
            .any(|prefix| path.starts_with(prefix));
        if !is_public || path == "boot/bootstrap.ign" {
            assert_eq!(get_mode(&sandbox, &format!("out/{path}")), 0o600, "{path}");
        }
    }
    assert!(sandbox.read_file("out/.gitignore").ends_with("\n*\n"));
}

#[test]
fn foreign_directory_is_rejected() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.write_file("out/thesis.txt", "years of work");
    for command in [BUILD, FRESH, "install-config --dir out", "plan --dir out"] {
        sandbox.run_command(command).assert_failure().assert_output_contains("thesis.txt");
    }
    assert_eq!(sandbox.read_tree("out").len(), 1);
}

#[test]
fn failed_command_leaves_no_trace() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.write_file("out/metadata.json", "{}");
    fs::set_permissions(sandbox.get_path("out"), Permissions::from_mode(0o2775)).unwrap();
    sandbox.patch_cluster_file("nodeDefaults: {disk: /dev/vda1}");
    for command in [
        "ignition --dir out",
        "scheduler --dir out",
        "manifests --dir out",
        FRESH,
        "build --dir new/out",
    ] {
        sandbox.run_command(command).assert_failure();
        assert_eq!(fs::read_dir(sandbox.get_path("out")).unwrap().count(), 1, "{command}");
    }
    assert_eq!(get_mode(&sandbox, "out"), 0o2775);
    assert!(!sandbox.exists("new"));
}

#[test]
fn project_directory_keeps_its_mode_and_its_tracked_files() {
    let sandbox = crate::steps::create_plain_directory();
    sandbox.write_file("out/README.md", "a project");
    sandbox.write_file("out/.gitignore", "*.swp");
    sandbox.write_file("out/manifests/custom.yaml", NAMESPACE);
    fs::set_permissions(sandbox.get_path("out"), Permissions::from_mode(0o2775)).unwrap();
    sandbox.run_command("manifests --dir out --release 4.20.0").assert_success();
    assert_eq!(get_mode(&sandbox, "out"), 0o2775);
    let gitignore = sandbox.read_file("out/.gitignore");
    let is_listed = |pattern| gitignore.lines().any(|line| line == pattern);
    assert!(
        ["*.swp", "/auth/kubeconfig", "/manifests/openshift-config-secret-pull-secret.yaml"]
            .into_iter()
            .all(is_listed)
    );
    assert!(
        !["*", "/manifests", "/manifests/custom.yaml", "/infra", "/tls"].into_iter().any(is_listed)
    );
}

#[test]
fn inputs_inside_the_directory_are_never_moved() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.write_file("out/install-config.yaml", "by hand");
    let pull_secret = sandbox.read_file("fake-pull-secret.json");
    sandbox.write_file("out/auth/pull-secret.json", &pull_secret);
    sandbox.patch_cluster_file("pullSecret: {file: out/auth/pull-secret.json}");
    sandbox.add_installer("4.20.0");
    for command in [FRESH, BUILD, FRESH] {
        sandbox.run_command(command).assert_success();
        assert_eq!(sandbox.read_file("out/auth/pull-secret.json"), pull_secret);
    }
    assert_eq!(read_archived(&sandbox, "Z/install-config.yaml"), ["by hand"]);

    sandbox.write_file("out/openshift/custom.yaml", NAMESPACE);
    sandbox.patch_cluster_file("manifests: [out/openshift]");
    sandbox.run_command(FRESH).assert_failure().assert_output_contains("out/openshift");
    assert_eq!(sandbox.read_file("out/openshift/custom.yaml"), NAMESPACE);
}

#[test]
fn edited_files_are_archived_when_a_build_replaces_them() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.run_command(BUILD).assert_success();
    sandbox.write_file("out/manifests/custom.yaml", NAMESPACE);
    sandbox.write_file("out/boot/nodes/cp1.ign", "edited");
    sandbox.run_command(BUILD).assert_success().assert_output_contains("previous/");
    assert_eq!(read_archived(&sandbox, "cp1.ign"), ["edited"]);
    assert!(sandbox.exists("out/manifests/custom.yaml"));
    sandbox.patch_cluster_file("baseDomain: example.org");
    sandbox.run_command(BUILD).assert_success();
    assert!(read_archived(&sandbox, "custom.yaml").contains(&NAMESPACE.to_owned()));
}

#[test]
fn symlinked_output_is_written_through() {
    let sandbox = seal_bare_metal_example();
    for (path, live_path) in [
        ("out/infra/haproxy.cfg", "live.cfg"),
        ("out/boot/tftp", "tftpboot"),
        ("out/boot/bootstrap.ign", "www.ign"),
    ] {
        fs::rename(sandbox.get_path(path), sandbox.get_path(live_path)).unwrap();
        symlink(sandbox.get_path(live_path), sandbox.get_path(path)).unwrap();
    }
    sandbox.append_text("cluster.yaml", THIRD_WORKER);
    for command in [BUILD, FRESH] {
        sandbox.run_command(command).assert_success();
        assert!(
            sandbox.get_path("out/infra/haproxy.cfg").is_symlink()
                && sandbox.get_path("out/boot/tftp").is_symlink()
        );
        assert_eq!(sandbox.read_file("www.ign"), sandbox.read_file("out/bootstrap.ign"));
        assert!(sandbox.read_file("live.cfg").contains("192.0.2.23"));
        assert!(sandbox.read_tree("tftpboot").keys().any(|path| path.contains("c0-02-17")));
    }
}

#[test]
fn symlinked_kubeconfig_is_archived_by_content_and_its_target_is_untouched() {
    let sandbox = seal_bare_metal_example();
    let kubeconfig = sandbox.read_file("out/auth/kubeconfig");
    fs::rename(sandbox.get_path("out/auth/kubeconfig"), sandbox.get_path("config")).unwrap();
    symlink("../../config", sandbox.get_path("out/auth/kubeconfig")).unwrap();
    sandbox.run_command(FRESH).assert_success();
    assert_eq!(read_archived(&sandbox, "auth/kubeconfig"), [kubeconfig.as_str()]);
    assert_eq!(sandbox.read_file("config"), kubeconfig);
    assert_ne!(sandbox.read_file("out/auth/kubeconfig"), kubeconfig);
}

#[test]
fn unusable_target_is_rejected_before_anything_changes() {
    let sandbox = seal_bare_metal_example();
    sandbox.append_text("cluster.yaml", THIRD_WORKER);
    let before = sandbox.read_tree("out");
    for (path, create_command) in [
        ("out/previous", "touch"),
        ("out/previous", "ln -s missing"),
        ("out/boot/nodes/app3.ign", "mkdir"),
        ("out/boot/nodes/app3.ign", "ln -s missing"),
    ] {
        run_script(&sandbox, &[], &format!("{create_command} {path}")).assert_success();
        sandbox.run_command(FRESH).assert_failure().assert_output_contains(path);
        run_script(&sandbox, &[], &format!("rm -r {path}")).assert_success();
        assert!(before == sandbox.read_tree("out"), "{create_command} {path}");
    }
}

#[test]
#[ignore = "needs root, to mount file systems"]
fn mounted_directory_is_supported_and_mounted_file_is_rejected() {
    let sandbox = Sandbox::from_example("bare-metal");
    let script = format!(
        "set -e; $0 {BUILD}; mv out/infra infra; mkdir out/infra; mount -t tmpfs tmpfs out/infra
         cp -a infra/. out/infra; sed -i s/192.0.2.22/192.0.2.29/ cluster.yaml
         $0 {BUILD}; $0 {FRESH}; grep -q 192.0.2.29 out/infra/haproxy.cfg out/previous/*/infra/haproxy.cfg
         mount -o remount,ro out/infra; if $0 {FRESH}; then exit 1; fi; mount -o remount,rw out/infra
         mount --bind infra/haproxy.cfg out/infra/haproxy.cfg; if $0 {FRESH}; then exit 1; fi
         $0 output --dir out"
    );
    run_script(&sandbox, &["unshare", "-m"], &script).assert_success();
}

#[test]
fn concurrent_build_is_locked_out() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.add_installer("4.20.0");
    // The second build starts while the first waits for its installer.
    let root = sandbox.get_path("");
    let second_build =
        format!("(cd '{}'; '{BINARY}' {BUILD} 2>/dev/null || echo $? >status)", root.display());
    sandbox.set_installer_hook("before", &second_build);
    sandbox.run_command(BUILD).assert_success();
    assert_eq!(sandbox.read_file("status"), "1\n");
    sandbox.run_command("check out").assert_success();
}

#[test]
fn build_killed_during_the_installer_changes_nothing() {
    let sandbox = seal_bare_metal_example();
    let before = sandbox.read_tree("out");
    sandbox.set_installer_hook("after", "kill -9 $PPID");
    assert_eq!(sandbox.run_command(FRESH).code, None);
    sandbox.run_command(BUILD).assert_success();
    assert!(before == sandbox.read_tree("out"));
}

#[test]
fn interrupted_command_removes_its_temporary_secrets() {
    for (command, signal) in [("plan --dir out", "INT"), ("plan --dir out", "TERM"), (BUILD, "INT")]
    {
        let sandbox = Sandbox::from_example("aws");
        sandbox.add_installer("4.20.0");
        sandbox.set_installer_hook("before", &format!("kill -{signal} $PPID; exit 1"));
        fs::create_dir(sandbox.get_path("tmp")).unwrap();
        let result = CommandResult::from_command(
            sandbox.build_command(command).env("TMPDIR", sandbox.get_path("tmp")),
        );
        assert_eq!(result.code, None, "{command}");
        assert!(sandbox.read_tree("tmp").is_empty());
        assert!(!sandbox.exists("out") || sandbox.read_tree("out").values().all(Vec::is_empty));
    }
}

#[test]
fn build_killed_while_writing_is_completed_by_the_next() {
    let sandbox = seal_bare_metal_example();
    let kubeconfig = sandbox.read_file("out/auth/kubeconfig");
    // Many files make the window long enough to hit.
    sandbox.patch_cluster_file("{nodes: null, workers: 400}");
    let mut child =
        sandbox.build_command(FRESH).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let deadline = Instant::now() + Duration::from_secs(300);
    while !sandbox.exists("out/.oc-upi/journal.json") && child.try_wait().unwrap().is_none() {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_micros(200));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    if sandbox.exists("out/.oc-upi/journal.json") {
        sandbox.run_command("output --dir out").assert_failure();
    }
    sandbox.run_command(BUILD).assert_success();
    sandbox.run_command("check out").assert_success();
    assert!(sandbox.exists("out/boot/nodes/worker-399.ign"));
    assert_eq!(read_archived(&sandbox, "auth/kubeconfig"), [kubeconfig]);
}

#[test]
fn pending_journal_blocks_readers_until_a_build_replays_it() {
    let sandbox = seal_bare_metal_example();
    sandbox.write_file("out/.oc-upi/staging/0", "staged");
    let journal =
        r#"{"written": ["infra/notes.txt"], "removed": [], "kept": [], "kept_in": "previous/x"}"#;
    sandbox.write_file("out/.oc-upi/journal.json", journal);
    for command in ["output --dir out", "check out", "plan --dir out"] {
        sandbox.run_command(command).assert_failure();
    }
    sandbox.run_command(BUILD).assert_success();
    assert_eq!(sandbox.read_file("out/infra/notes.txt"), "staged");
}

#[test]
fn failed_write_leaves_the_directory_unchanged() {
    let sandbox = seal_bare_metal_example();
    let before = sandbox.read_tree("out");
    run_script(&sandbox, &[], &format!("trap '' XFSZ; ulimit -f 4; $0 {FRESH}"))
        .assert_failure()
        .assert_output_contains("File too large");
    assert!(before == sandbox.read_tree("out"));
}

#[test]
#[ignore = "needs root, to mount a small file system"]
fn full_disk_leaves_the_directory_unchanged() {
    let sandbox = Sandbox::from_example("bare-metal");
    let script = format!(
        "set -e; mkdir out; mount -t tmpfs -o size=2m tmpfs out; $0 {BUILD}; cp -a out before
         head -c 2m /dev/zero >out/filler || truncate -s -40k out/filler
         if $0 {FRESH}; then exit 1; fi
         rm out/filler; diff -r before out; $0 {FRESH}"
    );
    run_script(&sandbox, &["unshare", "-m"], &script)
        .assert_success()
        .assert_output_contains("os error 28");
}

#[test]
fn record_of_a_later_format_is_rejected() {
    let sandbox = seal_bare_metal_example();
    sandbox.replace_text("out/.oc-upi/record.json", "\"version\": 2", "\"version\": 3");
    sandbox.run_command(FRESH).assert_failure().assert_output_contains("format 3");
}

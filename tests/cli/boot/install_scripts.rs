//! The install scripts, on a machine that is not a live system.
#![cfg(target_os = "linux")]

use super::{build_bare_metal, build_sealed, run_install_script, write_stub};

#[test]
fn install_script_refuses_to_run_outside_a_live_system() {
    let sandbox = build_bare_metal("{}");
    write_stub(&sandbox, "sudo", "touch called");
    write_stub(&sandbox, "coreos-installer", "touch called");
    for arguments in [&[][..], &["--reinstall"], &["--confirm-node", "cp1"]] {
        run_install_script(&sandbox, "cp1", arguments)
            .assert_failure()
            .assert_output_contains("/run/ostree-live");
    }
    assert!(!sandbox.exists("called"));
}

#[test]
fn install_script_rejects_unknown_arguments() {
    let with_disk = build_bare_metal("{}");
    let without_disk = build_bare_metal("nodeDefaults: {disk: null}");
    for (sandbox, arguments) in [
        (&with_disk, &["live.iso"][..]),
        (&with_disk, &["/dev/sdb"]),
        (&with_disk, &["--dry-run"]),
        (&with_disk, &[""]),
        (&with_disk, &["--confirm-node"]),
        (&with_disk, &["--confirm-node", "cp2"]),
        (&without_disk, &[]),
        (&without_disk, &["live.iso"]),
        (&without_disk, &["/dev/sda", "/dev/sdb"]),
    ] {
        assert_eq!(run_install_script(sandbox, "cp1", arguments).code, Some(2), "{arguments:?}");
    }
    run_install_script(&with_disk, "cp1", &["--help"])
        .assert_success()
        .assert_output_contains("--reinstall");
}

#[test]
fn single_node_script_creates_an_iso() {
    let sandbox = build_sealed("single-node", "{}");
    write_stub(&sandbox, "coreos-installer", r#"printf '%s\n' "$@"; [ "$3" != embed ] || : >"$7""#);
    sandbox.write_file("node.iso", "a previous cluster's ISO");
    sandbox.write_file("my live.iso", "");
    for arguments in [&[][..], &["missing.iso"], &["my live.iso", "--force"]] {
        assert_eq!(run_install_script(&sandbox, "node", arguments).code, Some(2), "{arguments:?}");
    }
    let calls = run_install_script(&sandbox, "node", &["my live.iso"]).assert_success().stdout;
    assert_eq!(sandbox.read_file("node.iso"), "");
    assert!(
        calls.contains("/nodes/node.ign\n--output\nnode.iso.partial\nmy live.iso\n"),
        "{calls}"
    );
    assert!(calls.ends_with("--append\nnameserver=192.0.2.2\nnode.iso.partial\n"), "{calls}");
}

#[test]
fn install_script_downloads_its_functions_and_verifies_them() {
    let sandbox = build_bare_metal("{}");
    let functions_path = sandbox.get_path("out/boot/install/install_functions.sh");
    std::fs::rename(functions_path, sandbox.get_path("served")).unwrap();
    write_stub(&sandbox, "curl", r#"echo "$2" >url; cat served"#);
    run_install_script(&sandbox, "cp1", &["--help"]).assert_success();
    assert_eq!(sandbox.read_file("url"), "http://192.0.2.2:8080/install/install_functions.sh\n");
    sandbox.append_text("served", "touch called\n");
    run_install_script(&sandbox, "cp1", &["--help"]).assert_failure();
    assert!(!sandbox.exists("called"));
}

#[test]
fn install_script_is_self_contained_without_a_boot_server() {
    let sandbox = build_bare_metal("bootServer: null");
    assert!(!sandbox.exists("out/boot/install/install_functions.sh"));
    run_install_script(&sandbox, "cp1", &["--help"]).assert_success();
}

//! Starting, stopping, and sending files.

use std::fs;
use std::io::Read;
use std::net::TcpListener;
use std::os::unix::fs::symlink;

use crate::support::certificates::TestAuthority;

use super::client::HttpResponse;
use super::{
    CP1, KERNEL, ROOTFS, ServeProcess, UNLISTED_CLIENT, build_loopback_cluster,
    get_cached_image_path,
};
use crate::sandbox::Sandbox;

fn generate_image() -> Vec<u8> {
    (0..1_u32 << 20).flat_map(u32::to_le_bytes).collect()
}

#[test]
fn serve_requires_a_sealed_build() {
    let sandbox = Sandbox::from_example("bare-metal");
    let run_serve = || sandbox.run_command("serve --dir out --listen 127.0.0.1:0").assert_failure();
    run_serve().assert_output_contains("oc-upi build");
    sandbox.run_command("build --dir out").assert_success();
    run_serve()
        .assert_output_contains("out/boot/bootstrap.ign")
        .assert_output_contains("oc-upi ignition");
}

#[test]
fn serve_listens_on_boot_server_address() {
    let listener = TcpListener::bind("127.0.9.2:0").unwrap();
    let address = listener.local_addr().unwrap();
    let sandbox = build_loopback_cluster(&format!("bootServer: http://{address}/ocp/"));
    sandbox
        .run_command("serve --dir out")
        .assert_failure()
        .assert_output_contains(&address.to_string())
        .assert_output_contains("--listen");
    drop(listener);
    let server = ServeProcess::start_on_default_address(&sandbox, "");
    assert_eq!(server.address, address);
    assert_eq!(server.create_client(CP1).get("ocp/nodes/cp1.ign").status, 200);
    assert_eq!(server.create_client(CP1).get("nodes/cp1.ign").status, 404);
}

#[test]
fn images_support_ranges_and_both_names() {
    let sandbox = build_loopback_cluster("{}");
    let image = generate_image();
    sandbox.write_file(&format!("custom/{ROOTFS}"), &image);
    let server = ServeProcess::start(&sandbox, "--images custom");
    let (node, path) = (server.create_client(CP1), &format!("images/{ROOTFS}"));
    assert!(node.get("tftp/ipxe/52-54-00-00-00-11.ipxe").into_text().contains(path));
    assert!(node.get(path).body == image && node.get("images/rootfs.img").body == image);
    let length = image.len();
    for (range, part) in [
        ("5-9", 5..10),
        ("100-", 100..length),
        ("-7", length - 7..length),
        ("3-99999999999", 3..length),
    ] {
        let response = node.request_with_header("GET", path, &format!("Range: bytes={range}"));
        let expected_header =
            format!("content-range: bytes {}-{}/{length}", part.start, part.end - 1);
        assert!(
            response.status == 206 && response.head.contains(&expected_header),
            "{}",
            response.head
        );
        assert!(response.body == image[part], "{range}");
    }
    let get_range_status =
        |range: &str| node.request_with_header("GET", path, &format!("Range: {range}")).status;
    assert_eq!([&*format!("bytes={length}-"), "bytes=0-1,5-6"].map(get_range_status), [416, 200]);
    let head = node.request_with_header("HEAD", path, "");
    assert!(head.body.is_empty() && head.head.contains(&format!("content-length: {length}")));
    assert!(!head.head.contains("oc-upi-hash"));
    let conditional = node.request_with_header("GET", path, "Range: bytes=5-9\r\nIf-Range: \"a\"");
    assert_eq!(conditional.body.len(), length);
    assert_eq!(node.request_with_header("PUT", path, "").status, 405);
    server.wait_for_log(&format!("cp1 (127.0.9.11) fetched {path}"));
    server
        .stop()
        .assert_output_contains("cp1        no         images/rhcos")
        .assert_output_contains("cp2        no         nothing");
}

#[test]
fn missing_image_is_reported_and_images_directory_is_used() {
    let sandbox = build_loopback_cluster("{}");
    fs::remove_file(sandbox.get_path(&get_cached_image_path(KERNEL))).unwrap();
    let server = ServeProcess::start(&sandbox, "");
    assert_eq!(server.create_client(CP1).get("images/kernel").status, 404);
    server.stop().assert_output_contains(&format!("warning: images/{KERNEL}"));

    sandbox.write_file("custom/rhcos-4.20.0-x86_64-live-kernel.x86_64", "my kernel");
    sandbox.write_file("custom/notes.txt", "not an image");
    let server = ServeProcess::start(&sandbox, "--images custom");
    assert_eq!(server.create_client(CP1).get("images/kernel").into_text(), "my kernel");
    assert_eq!(server.create_client(CP1).get("images/notes.txt").status, 404);
    server.stop().assert_output_contains("custom/rhcos-4.20.0");
}

#[test]
fn first_interrupt_lets_downloads_finish() {
    let sandbox = build_loopback_cluster("{}");
    sandbox.write_file(&format!("custom/{ROOTFS}"), vec![7; 32 << 20]);
    let server = ServeProcess::start(&sandbox, "--images custom");
    let download =
        server.create_client(UNLISTED_CLIENT).send_request("GET", "images/rootfs.img", "");
    download.peek(&mut [0]).unwrap();
    server.send_interrupt();
    server.wait_for_log("Finishing 1 download");
    assert_eq!(HttpResponse::from_stream(download).body.len(), 32 << 20);
    server.wait_for_exit().assert_success();
}

#[test]
#[ignore = "needs curl"]
fn serves_https() {
    let sandbox = build_loopback_cluster("bootServer: https://127.0.9.2:8443");
    sandbox.run_command("serve --dir out").assert_failure().assert_output_contains("--tls-cert");
    let authority = TestAuthority::new("site");
    let certificate = authority.issue_certificate(&["127.0.0.1"]);
    sandbox.write_file("ca.pem", &authority.certificate_pem);
    sandbox.write_file("boot.crt", certificate.certificate_pem);
    sandbox.write_file("boot.key", certificate.key_pem);
    let image = generate_image();
    sandbox.write_file(&format!("custom/{ROOTFS}"), &image);
    let server =
        ServeProcess::start(&sandbox, "--images custom --tls-cert boot.crt --tls-key boot.key");
    let mut curl = std::process::Command::new("curl");
    curl.args(["--fail", "--noproxy", "*", "--range", "9-", "--cacert"])
        .arg(sandbox.get_path("ca.pem"));
    let fetched = curl.arg(format!("https://{}/images/rootfs.img", server.address)).output();
    assert!(fetched.unwrap().stdout == image[9..]);
}

#[test]
fn corrupt_cached_image_is_not_served() {
    let sandbox = build_loopback_cluster("{}");
    let server = ServeProcess::start(&sandbox, "");
    let client = server.create_client(CP1);
    for (content, is_intact) in
        [(ROOTFS, true), (&ROOTFS[..5], false), (&ROOTFS.to_uppercase(), false), (ROOTFS, true)]
    {
        sandbox.write_file(&get_cached_image_path(ROOTFS), content);
        for method in ["GET", "HEAD"] {
            let response = client.request_with_header(method, "images/rootfs.img", "");
            assert_eq!(response.status, if is_intact { 200 } else { 404 }, "{method} {content}");
            assert_eq!(response.head.contains("oc-upi-hash: sha256-"), is_intact);
        }
    }
}

#[test]
fn headers_are_title_case_for_grub() {
    let sandbox = build_loopback_cluster("{}");
    let server = ServeProcess::start(&sandbox, "");
    for path in ["images/kernel", "nodes/cp2.ign"] {
        let mut response = String::new();
        server
            .create_client(CP1)
            .send_request("GET", path, "")
            .read_to_string(&mut response)
            .unwrap();
        assert!(response.contains("\r\nContent-Length: "), "{response}");
    }
}

#[test]
fn symlinked_outputs_are_served() {
    let sandbox = build_loopback_cluster("{}");
    sandbox.write_file("out/boot/tftp/undionly.kpxe", "loader");
    let paths = ["tftp/ipxe/52-54-00-00-00-11.ipxe", "install/cp1.sh", "nodes/cp2.ign", "tftp"];
    for (index, path) in paths.into_iter().enumerate() {
        let link = sandbox.get_path(&format!("out/boot/{path}"));
        let target = sandbox.get_path(&format!("target-{index}"));
        fs::rename(&link, &target).and_then(|()| symlink(&target, &link)).unwrap();
    }
    let server = ServeProcess::start(&sandbox, "");
    for path in paths[..3].iter().chain(&["tftp/undionly.kpxe"]) {
        let expected = sandbox.read_file(&format!("out/boot/{path}"));
        assert_eq!(server.create_client(CP1).get(path).into_text(), expected);
    }
}

use serde_json::{Value, json};

use super::{list_finding_locations, merge_cluster_file};
use crate::sandbox::Sandbox;

const HEADER: &str = "name,role,ip,mac,disk.serialNumber,mtu";
const ROW: &str = "app1,worker,192.0.2.21,52:54:00:00:00:21,0012,1500";

/// A cluster with a bootstrap node and a master in YAML, followed by `nodes.csv`.
fn create_sandbox(csv: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file(
        "nodes: [{name: boot, role: bootstrap, ip: 192.0.2.10, mac: '52:54:00:00:00:10'},
                 {name: cp1, role: master, ip: 192.0.2.11, mac: '52:54:00:00:00:11'}, {file: nodes.csv}]",
    );
    sandbox.write_file("nodes.csv", csv);
    sandbox
}

#[track_caller]
fn read_csv_nodes(csv: impl AsRef<[u8]>) -> Value {
    merge_cluster_file(&create_sandbox(csv), "cluster.yaml")["nodes"].as_array().unwrap()[2..]
        .into()
}

#[test]
fn spreadsheet_dialects_give_the_same_nodes() {
    let plain = format!("{HEADER}\n{ROW}\n");
    let expected = json!([{
        "name": "app1",
        "role": "worker",
        "ip": ["192.0.2.21"],
        "mac": "52:54:00:00:00:21",
        "disk": {"serialNumber": "0012"},
        "mtu": 1500,
    }]);
    let utf16 = format!("\u{feff}{}", plain.replace(',', "\t"));
    let variants: [Vec<u8>; 9] = [
        format!("\u{feff}{}", plain.replace('\n', "\r\n")).into(),
        format!("sep=;\n{}", plain.replace(',', " ; ")).into(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("Servers, rack 1,,\n,,,\nNode,,,,Disk\n{HEADER},,\n\n#app9,worker\n{ROW},,\n{HEADER}\n,,,\n")
            .into(),
        format!(",{HEADER}\n0,{ROW}").into(),
        format!("Hostname,ROLE,IP Address,MAC Address,Disk Serial Number,MTU\n{ROW}").into(),
        format!("{HEADER}\nAPP1,Worker,\"192.0.2.21\",5254.0000.0021,\"=\"\"0012\"\"\",1500.0")
            .into(),
        [format!("{HEADER},Notes\n{ROW},\"Z").as_bytes(), b"\xfcrich,\nrow 1\""].concat(),
        format!("Rack,{HEADER}\n#12,{ROW}").replace("1500", "1.500E+03").into(),
    ];
    for csv in variants {
        assert_eq!(read_csv_nodes(&csv), expected, "{}", String::from_utf8_lossy(&csv));
    }
}

#[test]
fn cells_hold_lists_labels_and_yaml() {
    let nodes = read_csv_nodes(
        "name;role;ip;bond.interfaces;kernelArguments;labels;labels.a.test/b;disk;dhcp\n\
         app1;worker;192.0.2.21;eno1, eno2;console=ttyS0,115200 quiet;tier=web spare;c;\
         {wwn: 0x5000c500a0000001};no",
    );
    assert_eq!(nodes[0]["bond"]["interfaces"], json!(["eno1", "eno2"]));
    assert_eq!(nodes[0]["kernelArguments"], json!(["console=ttyS0,115200", "quiet"]));
    assert_eq!(nodes[0]["labels"], json!({"tier": "web", "spare": "", "a.test/b": "c"}));
    assert_eq!(nodes[0]["disk"], json!({"wwn": "0x5000c500a0000001"}));
    assert_eq!(nodes[0]["dhcp"], false);
}

#[test]
fn findings_point_at_the_row() {
    let second_row = "app2,worker,192.0.2.22,52:54:00:00:00:22,0013,1500";
    for (csv, expected) in [
        (format!("{HEADER}\n\n\n{}", ROW.replace("1500", "jumbo")), "invalid-value nodes.csv:4"),
        (format!("{HEADER}\n{}", ROW.replace("worker", "")), "missing-key nodes.csv:2"),
        (format!("{HEADER}\n{}", ROW.replace("0012", "1.23E+11")), "invalid-value nodes.csv:2"),
        (
            format!("{HEADER}\n{ROW}\n{}", second_row.replace(".22", ".21")),
            "duplicate-node nodes.csv:3",
        ),
        (format!("{HEADER},disk\n{ROW},/dev/sda"), "invalid-value nodes.csv:2"),
        (format!("{HEADER}\n{ROW},extra"), "node-csv nodes.csv:2"),
        (format!("{HEADER},notes\n{ROW},\"open\n{second_row},"), "node-csv nodes.csv:2"),
        (format!("title\n{HEADER},disk.wnn\n{ROW},"), "unknown-key nodes.csv:2"),
        (format!("{HEADER},Boot disk\n{ROW},sdb"), "unknown-key nodes.csv:1"),
        (format!("{HEADER},Owner\n{ROW},me"), "ignored-column nodes.csv:1"),
        (format!("{HEADER},IP\n{ROW},"), "node-csv nodes.csv:1"),
        ("name,ip\napp1,192.0.2.21".to_owned(), "missing-key nodes.csv:1"),
        (ROW.to_owned(), "node-csv nodes.csv:null"),
    ] {
        let mut locations = list_finding_locations(&create_sandbox(&csv), "cluster.yaml");
        locations.retain(|location| location.contains("nodes.csv"));
        assert_eq!(locations, [expected], "{csv}");
    }
}

#[test]
fn node_above_the_header_is_not_taken_for_a_title() {
    assert_eq!(read_csv_nodes(format!("{ROW}\n{HEADER}\n"))[0]["name"], "app1");
}

#[test]
fn finding_on_a_node_after_the_csv_points_at_its_own_line() {
    let sandbox = create_sandbox(format!("{HEADER}\n{ROW}\napp2,worker\napp3,worker\n"));
    sandbox.write_file(
        "child.yaml",
        "extends: cluster.yaml\nnodes:\n- file: nodes.csv\n- {name: a, role: b}\n",
    );
    assert_eq!(list_finding_locations(&sandbox, "child.yaml"), ["invalid-value child.yaml:4"]);
}

#[test]
fn unusable_entries_are_rejected() {
    let many_rows = (0..20_001).map(|index| format!("n{index},worker\n")).collect::<String>();
    for (entry, content) in [
        ("{file: missing.csv}", String::new()),
        ("{file: nodes.csv, role: worker}", format!("{HEADER}\n{ROW}")),
        ("{file: nodes.csv}", HEADER.to_owned()),
        ("{file: nodes.csv}", "PK\x03\x04".to_owned()),
        ("{file: nodes.csv}", format!("name,role\n{many_rows}")),
    ] {
        let sandbox = create_sandbox(content);
        sandbox.write_file("child.yaml", format!("extends: cluster.yaml\nnodes: {entry}"));
        assert_eq!(list_finding_locations(&sandbox, "child.yaml"), ["node-csv child.yaml:2"]);
    }
}

/// Two masters that fence each other, so that install-config has their BMC passwords.
fn create_password_sandbox() -> Sandbox {
    let sandbox = create_sandbox("");
    sandbox.patch_cluster_file("{release: 5.0.0, nodes: [{file: racks/nodes.csv}]}");
    sandbox.write_file("racks/password", "planted-in-file");
    sandbox.write_file(
        "racks/nodes.csv",
        "name,role,ip,BMC Password,bmc.username,bmc.address\n\
         boot,bootstrap,192.0.2.10,,,\n\
         cp1,master,192.0.2.11,\"planted,in-cell\",admin,redfish+https://bmc1.test/redfish/v1/Systems/1\n\
         cp2,master,192.0.2.12,{file: password},admin,redfish+https://bmc2.test/redfish/v1/Systems/1\n",
    );
    sandbox
}

#[test]
fn password_column_is_used_and_stored_as_a_reference() {
    let sandbox = create_password_sandbox();
    sandbox.run_command("install-config --dir out").assert_success().assert_output_lacks("planted");
    let stored = sandbox.read_file("out/.oc-upi/cluster.yaml");
    assert!(!stored.contains("planted"), "{stored}");
    sandbox.write_file("stored.yaml", stored);
    sandbox.run_command("install-config -f stored.yaml --dir copy").assert_success();
    let config = sandbox.parse_file("copy/install-config.yaml");
    let credentials = &config["controlPlane"]["fencing"]["credentials"];
    assert_eq!(credentials[0]["password"], "planted,in-cell");
    assert_eq!(credentials[1]["password"], "planted-in-file");
}

#[test]
fn row_with_shifted_cells_is_rejected_if_a_column_has_passwords() {
    for row in ["app1,worker,planted", "app1,worker,planted,part,planted"] {
        let sandbox = create_password_sandbox();
        let rows = format!("name,role,bmc.address,bmc.password\ncp1,master,,\n{row}\n");
        sandbox.write_file("racks/nodes.csv", rows);
        let result = sandbox.run_command("check --format json").assert_failure();
        result.assert_reports_rule("node-csv").assert_output_lacks("planted");
    }
}

#[test]
fn password_column_is_never_printed() {
    for (old, new) in [
        ("192.0.2.11", "192.0.2.999"),
        ("192.0.2.11,", ""),
        ("\"planted,in-cell\"", "a,b,c,planted"),
        ("in-cell\"", "in-cell"),
        ("name,role,ip,BMC Password,bmc.username,bmc.address\n", ""),
        ("BMC Password", "pasword"),
    ] {
        let sandbox = create_password_sandbox();
        sandbox.replace_text("racks/nodes.csv", old, new);
        for command in ["check", "check --format json"] {
            sandbox.run_command(command).assert_failure().assert_output_lacks("planted");
        }
    }
    let sandbox = create_password_sandbox();
    sandbox.run_command("build --dir out").assert_success();
    sandbox.replace_text("racks/nodes.csv", "planted,in-cell", "planted-rotated");
    sandbox.run_command("plan --dir out").assert_success().assert_output_lacks("planted");
}

#[test]
fn new_row_adds_a_worker_to_a_sealed_directory() {
    let sandbox = Sandbox::from_example("datacenter");
    sandbox.add_installer("4.20.0");
    sandbox.run_command("build --dir out").assert_success();
    let bootstrap_config = sandbox.read_file("out/bootstrap.ign");
    sandbox.append_text(
        "servers.csv",
        "new,worker,198.51.100.40,3c:ec:ef:10:04:01,S40,198.51.100.170,redfish-virtualmedia://192.0.2.240\n",
    );
    sandbox.run_command("build --dir out").assert_success();
    assert!(sandbox.exists("out/boot/nodes/new.ign"));
    assert!(bootstrap_config == sandbox.read_file("out/bootstrap.ign"));
}

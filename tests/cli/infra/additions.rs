//! The user-owned files in infra/additions/.

use serde_json::json;

use super::{ZONE, build_network_configs};
use crate::sandbox::Sandbox;

const ADDITIONS: [(&str, &str); 5] = [
    ("forward.zone", "extra IN A 192.0.2.50\n"),
    ("reverse.zone", "50.2.0.192.in-addr.arpa. IN PTR extra.demo.example.com.\n"),
    ("dnsmasq.conf", "dhcp-range=set:subnet1,192.0.2.100,192.0.2.150\n"),
    ("kea-subnets.yaml", "192.0.2.0/24: {pools: [{pool: 192.0.2.100 - 192.0.2.150}]}\n"),
    ("haproxy.cfg", "listen api\n  bind 198.51.100.2:6443\nlisten stats\n  bind :9000\n"),
];

pub(super) fn build_with_additions() -> Sandbox {
    let sandbox = build_network_configs("{}");
    for (name, text) in ADDITIONS {
        sandbox.append_text(&format!("out/infra/additions/{name}"), text);
    }
    sandbox.run_command("build --dir out").assert_success();
    sandbox
}

#[test]
fn additions_are_merged_and_survive_every_build() {
    let sandbox = build_with_additions();
    for options in ["", "--fresh"] {
        sandbox.run_command(&format!("build --dir out {options}")).assert_success();
        for (name, text) in ADDITIONS {
            assert!(sandbox.read_file(&format!("out/infra/additions/{name}")).ends_with(text));
        }
        assert!(sandbox.read_file(ZONE).ends_with(ADDITIONS[0].1));
        assert!(
            sandbox.read_file("out/infra/bind/2.0.192.in-addr.arpa.zone").ends_with(ADDITIONS[1].1)
        );
        assert!(sandbox.read_file("out/infra/dnsmasq.conf").ends_with(ADDITIONS[2].1));
        let subnet = &sandbox.parse_file("out/infra/kea-dhcp4.conf")["Dhcp4"]["subnet4"][0];
        assert_eq!(subnet["pools"], json!([{"pool": "192.0.2.100 - 192.0.2.150"}]));
        insta::allow_duplicates! {
            insta::assert_snapshot!("haproxy_with_additions", sandbox.read_file("out/infra/haproxy.cfg"));
        }
    }
}

#[test]
fn additions_that_cannot_be_merged_fail_the_build() {
    let sandbox = build_network_configs("{}");
    for (name, text) in [
        ("reverse.zone", "50 IN PTR extra.demo.example.com."),
        ("haproxy.cfg", "bind :1"),
        ("kea-subnets.yaml", "198.51.100.0/24: {interface: eth0}"),
        ("kea-subnets.yaml", "pools: []"),
    ] {
        let path = format!("infra/additions/{name}");
        sandbox.write_file(&format!("out/{path}"), text);
        sandbox.run_command("build --dir out").assert_failure().assert_output_contains(&path);
        sandbox.write_file(&format!("out/{path}"), "");
    }
}

#[test]
fn zone_serial_is_not_lower_in_a_new_directory() {
    let start_time = time::OffsetDateTime::now_utc().unix_timestamp();
    let zone = build_network_configs("{}").read_file(ZONE);
    let (_, serial) = zone.split_once(" ; serial").unwrap().0.rsplit_once(' ').unwrap();
    assert!(serial.parse::<i64>().unwrap() >= start_time, "{serial}");
}

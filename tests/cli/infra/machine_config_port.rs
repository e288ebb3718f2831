//! Port 22623, which serves the pull secret, accepts only nodes.

use std::process::Command;

use super::{NETWORK_VARIANTS, build_network_configs};
use crate::sandbox::CommandResult;

const COUNTS_ONLY: &str = "{nodes: null, workers: 2, network: null, bootServer: null}";

#[test]
fn every_variant_restricts_the_port() {
    let load_balancers = ["network: {loadBalancer: null}", "network: {loadBalancer: 198.51.100.2}"];
    for patch in NETWORK_VARIANTS.iter().map(|(_, patch)| *patch).chain(load_balancers) {
        let sandbox = build_network_configs(patch);
        if sandbox.exists("out/infra/haproxy.cfg") {
            let config = sandbox.read_file("out/infra/haproxy.cfg");
            let section = config.split("\n\n").find(|section| section.contains(":22623")).unwrap();
            assert!(section.contains(" reject unless nodes\n"), "{section}");
        }
    }
}

/// Prints each of the addresses in `$CLIENTS` whose connection HAProxy forwards to a backend.
const PROBE_SCRIPT: &str = r#"set -e
ip link set lo up
for host in 2 11 21; do ip address add 192.0.2.$host dev lo; done
ip address add 203.0.113.9 dev lo
echo nameserver 192.0.2.2 >resolv.conf
mount --bind resolv.conf /etc/resolv.conf
dnsmasq -C /dev/null --no-resolv --no-hosts --pid-file= --local=/example.com/ \
    --host-record=worker-1.demo.example.com,192.0.2.21
sed -e '/^ *server /d' -e '/^listen machine-config/a server stub 127.0.0.1:9000' out/infra/haproxy.cfg >test.cfg
printf 'listen stub\nmode http\nbind 127.0.0.1:9000\nhttp-request return status 200\n' >>test.cfg
haproxy -D -f test.cfg >haproxy.log 2>&1
for client in $CLIENTS; do
    if curl -sf --noproxy '*' -m 20 --interface $client http://192.0.2.2:22623; then echo $client; fi
done"#;

#[test]
#[ignore = "needs root, curl, dnsmasq and haproxy"]
fn haproxy_accepts_nodes_and_rejects_other_clients() {
    for (patch, expected) in [
        ("network: {loadBalancer: null}", "192.0.2.11\n192.0.2.21\n"),
        (COUNTS_ONLY, "192.0.2.21\n"),
    ] {
        let sandbox = build_network_configs(patch);
        let mut command = Command::new("unshare");
        // The daemons exit with the PID namespace.
        command.args(["--net", "--mount", "--pid", "--fork", "sh", "-c", PROBE_SCRIPT]);
        command
            .env("CLIENTS", "192.0.2.11 192.0.2.21 203.0.113.9")
            .current_dir(sandbox.get_path(""));
        assert_eq!(CommandResult::from_command(&mut command).assert_success().stdout, expected);
    }
}

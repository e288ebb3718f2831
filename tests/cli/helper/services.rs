//! The real dnsmasq and HAProxy, with the files of `helper install --root` in Debian's layout.

use std::fs;
use std::net::TcpStream;

use crate::preflight::namespace::run_script;
use crate::preflight::servers::Daemon;
use crate::sandbox::Sandbox;

/// Start it inside `run_in_namespace`, whose /var/lib is private.
pub(crate) struct HelperServices {
    _dnsmasq: Daemon,
    _haproxy: Daemon,
}

impl HelperServices {
    /// `root` is relative to the sandbox. To reload, drop the services and start them again.
    pub(crate) fn start(sandbox: &Sandbox, root: &str) -> Self {
        let tftp_root = sandbox.get_path(&format!("{root}/var/lib/tftpboot"));
        run_script(&format!("ln -sfn {} /var/lib/tftpboot", tftp_root.display()));
        let dnsmasq_command = format!(
            "dnsmasq --no-daemon --no-resolv --no-hosts -C /dev/null --conf-dir={root}/etc/dnsmasq.d"
        );
        let dnsmasq =
            Daemon::start_and_wait(sandbox, &dnsmasq_command, |log| log.contains("cleared cache"));

        let directory = format!("{root}/etc/haproxy/oc-upi.d");
        let entries = fs::read_dir(sandbox.get_path(&directory)).unwrap();
        let config: String =
            entries.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()).collect();
        let mut sockets =
            config.lines().filter_map(|line| line.trim().strip_prefix("bind ")?.split(' ').next());
        let last_socket = sockets.next_back().unwrap();
        let haproxy_command = format!("haproxy -db -f {directory}");
        let haproxy = Daemon::start_and_wait(sandbox, &haproxy_command, |_| {
            TcpStream::connect(last_socket).is_ok()
        });
        Self { _dnsmasq: dnsmasq, _haproxy: haproxy }
    }
}

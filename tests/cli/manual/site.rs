//! Runs a tutorial's commands one at a time against mock BMCs, simulated machines, dnsmasq, HAProxy
//! and a real API server. It needs `run_in_namespace`.

use std::collections::BTreeMap;
use std::thread::{self, ScopedJoinHandle};

use serde_json::{Value, json};

use super::runner::{TutorialRunner, list_code_blocks};
use crate::deploy::lab::Lab;
use crate::helper::services::HelperServices;
use crate::power::mock_bmc::{MockBmc, USERNAME};
use crate::preflight::servers::Daemon;
use crate::wait::process::wait_until;

/// Replaces the runner's recording of these commands. The helper's files go below `root`.
const LIVE_PRELUDE: &str = r#"
sudo() { "$@"; }
oc-upi() {
    case $1 in
    helper) "$0" "$@" --root root ;;
    serve) exec "$0" "$@" >serve.log 2>&1 ;;
    *) timeout 15m "$0" "$@" ;;
    esac
}
"#;

/// Follows `oc-upi serve &`, which then runs until the PID namespace ends.
const WAIT_FOR_BOOT_SERVER: &str = "
until (: </dev/tcp/192.0.2.2/8080) 2>/dev/null; do
    kill -0 $! || { cat serve.log; exit 1; }
    sleep 0.1
done";

/// Where the configs of dnsmasq and HAProxy come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ServiceConfigs {
    HelperInstall,
    /// The build's infra/ directory. Each build is applied, as the network team would.
    InfraDirectory,
}

struct SiteMachine {
    bmc: MockBmc,
    is_bootstrap: bool,
}

pub(super) struct SimulatedSite<'a> {
    runner: &'a TutorialRunner,
    lab: Lab,
    domain: &'a str,
    /// The value of `--dir`, which the tutorials name after the cluster.
    install_directory: &'a str,
    service_configs: ServiceConfigs,
    machines: BTreeMap<String, SiteMachine>,
    helper_services: Option<HelperServices>,
    infra_services: Vec<Daemon>,
    /// The `export` commands so far, because each command runs in a new shell.
    exports: String,
}

impl<'a> SimulatedSite<'a> {
    /// `domain` is the cluster's name and base domain.
    pub(super) fn start(
        runner: &'a TutorialRunner,
        domain: &'a str,
        service_configs: ServiceConfigs,
    ) -> Self {
        Self {
            runner,
            lab: Lab::start(domain),
            domain,
            install_directory: domain.split_once('.').unwrap().0,
            service_configs,
            machines: BTreeMap::new(),
            helper_services: None,
            infra_services: Vec::new(),
            exports: String::new(),
        }
    }

    /// Runs each `sh` block, starting without exported variables. Each `yaml` block is merged into
    /// cluster.yaml, whose nodes then get machines that boot from the network.
    pub(super) fn run_page(&mut self, page: &str, edit: impl Fn(&str) -> String) {
        self.exports.clear();
        for (language, text) in list_code_blocks(page, edit) {
            if language == "sh" {
                split_commands(&text).iter().for_each(|command| self.run_command(command));
            } else {
                self.runner.merge_cluster_fragment(&text);
                self.connect_cluster_file_nodes();
            }
        }
    }

    /// Gives `node` a machine and a BMC unless it has them, and returns its `bmc.address`.
    pub(super) fn connect_machine(&mut self, node: &Value, scheme: &str) -> String {
        let name = node["name"].as_str().unwrap().to_owned();
        let machine = self.machines.entry(name).or_insert_with(|| {
            self.lab.add_machine(node);
            let bmc = MockBmc::start(node["mac"].as_str().unwrap());
            SiteMachine { bmc, is_bootstrap: node["role"] == "bootstrap" }
        });
        machine.bmc.format_address(scheme)
    }

    /// Asserts that `command` succeeds, and simulates the machines' and services' response to it.
    pub(super) fn run_command(&mut self, command: &str) {
        let runner = self.runner;
        let Self { domain, exports, .. } = self;
        let script =
            format!("{LIVE_PRELUDE}export NO_PROXY=127.0.0.1,.{domain}\n{exports}{command}");
        match command.split_whitespace().collect::<Vec<_>>()[..] {
            ["export", ..] => self.exports += command,
            ["oc-upi", "serve", .., "&"] => runner.run_script(&(script + WAIT_FOR_BOOT_SERVER)),
            ["oc-upi", "deploy", "--dir", _, ref names @ ..] => thread::scope(|scope| {
                let deploy = scope.spawn(|| runner.run_script(&script));
                match names {
                    [name] if !name.starts_with('-') => self.simulate_worker(name, &deploy),
                    _ => self.simulate_install(&deploy),
                }
            }),
            ["oc-upi", "build", ref options @ ..] => {
                runner.run_script(&script);
                self.apply_build(options.contains(&"--fresh"));
            }
            ["sudo", "oc-upi", "helper", "install", ..] => {
                runner.run_script(&script);
                self.restart_services();
            }
            _ => runner.run_script(&script),
        }
    }

    /// Asserts that `node_count` nodes are ready, and that the bootstrap node is removed and off.
    #[track_caller]
    pub(super) fn assert_cluster_ready(&self, node_count: usize) {
        let command = format!("status --dir {} --format json", self.install_directory);
        let status = self.runner.sandbox.run_command(&command).parse_json();
        let phases: Vec<_> = (status["nodes"].as_array().unwrap().iter())
            .map(|node| node["phase"].as_str().unwrap())
            .collect();
        assert_eq!(phases, [vec!["removed"], vec!["ready"; node_count]].concat());
        for (name, machine) in &self.machines {
            let state = machine.bmc.lock_state();
            assert!(state.boot_history.is_empty(), "{name} was booted twice by one `deploy`");
            assert!(state.images.is_empty(), "{name} still has virtual media inserted");
            assert_eq!(state.is_powered_on, !machine.is_bootstrap, "the power state of {name}");
        }
    }

    fn connect_cluster_file_nodes(&mut self) {
        let sandbox = &self.runner.sandbox;
        let mut cluster = sandbox.parse_file("cluster.yaml");
        cluster["nodeDefaults"]["bmc"]["username"] = USERNAME.into();
        for node in cluster["nodes"].as_array_mut().unwrap() {
            node["bmc"] = json!({"address": self.connect_machine(node, "redfish")});
        }
        sandbox.write_file("cluster.yaml", format!("{cluster:#}"));
    }

    fn apply_build(&mut self, is_fresh: bool) {
        let (sandbox, directory) = (&self.runner.sandbox, self.install_directory);
        if is_fresh {
            self.lab.discard_cluster();
        }
        // Until the installer has run, there is no kubeconfig to replace.
        if sandbox.exists(&format!("{directory}/bootstrap.ign")) {
            self.lab.adopt_build(sandbox, directory);
        }
        if self.service_configs == ServiceConfigs::InfraDirectory {
            self.restart_services();
        }
    }

    /// Under `--root`, `oc-upi` reloads no service.
    fn restart_services(&mut self) {
        let (sandbox, directory) = (&self.runner.sandbox, self.install_directory);
        self.helper_services = None;
        self.infra_services.clear();
        match self.service_configs {
            ServiceConfigs::HelperInstall => {
                self.helper_services = Some(HelperServices::start(sandbox, "root"));
            }
            ServiceConfigs::InfraDirectory => {
                let read_config = |name| sandbox.read_file(&format!("{directory}/infra/{name}"));
                self.infra_services = vec![
                    Daemon::start_dnsmasq(sandbox, &read_config("dnsmasq.conf")),
                    Daemon::start_haproxy(sandbox, &read_config("haproxy.cfg")),
                ];
            }
        }
    }

    /// Waits until `deploy` boots the machine, and runs its live system.
    fn install_machine(&mut self, name: &str, deploy: &ScopedJoinHandle<()>) {
        let device = wait_until(name, || {
            assert!(!deploy.is_finished(), "`deploy` exited before {name} was installed");
            self.machines[name].bmc.lock_state().boot_history.pop()
        });
        self.lab.boot_installer(name, &device);
        self.lab.report_install(name);
    }

    fn simulate_install(&mut self, deploy: &ScopedJoinHandle<()>) {
        let names: Vec<_> = self.machines.keys().cloned().collect();
        names.iter().for_each(|name| self.install_machine(name, deploy));
        let (bootstrap_names, joining_names): (Vec<_>, Vec<_>) =
            names.iter().map(String::as_str).partition(|name| self.machines[*name].is_bootstrap);
        self.lab.boot_from_disk(bootstrap_names[0]);
        self.restart_services();
        self.lab.join_nodes(&joining_names);
        self.lab.complete_bootstrap();
        self.lab.complete_install();
    }

    fn simulate_worker(&mut self, name: &str, deploy: &ScopedJoinHandle<()>) {
        self.install_machine(name, deploy);
        self.lab.join_nodes(&[name]);
    }
}

/// Each line of `script` with its newline. A here-document that ends in `EOF` joins its command.
pub(super) fn split_commands(script: &str) -> Vec<String> {
    let mut commands = Vec::<String>::new();
    for line in script.split_inclusive('\n') {
        match commands.last_mut() {
            Some(command) if command.contains("<<'EOF'") && !command.ends_with("\nEOF\n") => {
                command.push_str(line);
            }
            _ => commands.push(line.to_owned()),
        }
    }
    commands
}

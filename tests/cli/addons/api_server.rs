//! The nginx example against a real Kubernetes API server.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command};
use std::time::Duration;

use super::run_build;
use crate::sandbox::{CommandResult, Sandbox};

struct ServerProcess(Child);

impl ServerProcess {
    fn start(sandbox: &Sandbox, program: &str, arguments: &str) -> Self {
        let log = File::options().create(true).append(true).open(sandbox.get_path("log")).unwrap();
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(sandbox.get_path("")).stderr(log);
        Self(command.spawn().unwrap_or_else(|error| panic!("{program}: {error}")))
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Retries `attempt` for up to a minute, as the bootstrap node does.
fn wait_until_success(sandbox: &Sandbox, attempt: impl Fn() -> CommandResult) -> CommandResult {
    for _ in 0..120 {
        let result = attempt();
        if result.code == Some(0) {
            return result;
        }
        std::thread::sleep(Duration::from_millis(500));
    }
    panic!("{}\n{}", sandbox.read_file("log"), attempt().combined_output())
}

#[test]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
fn real_api_server_accepts_the_nginx_example() {
    let sandbox = Sandbox::from_example("nginx-operator");
    run_build(&sandbox).assert_success();
    let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [client, peer, api] = listeners.map(|listener| listener.local_addr().unwrap().port());
    let key = rcgen::KeyPair::generate().unwrap();
    sandbox.write_file("key.pem", key.serialize_pem());
    sandbox.write_file("public.pem", key.public_key_pem());
    sandbox.write_file("tokens.csv", "token,admin,1,system:masters\n");
    let etcd = format!("http://127.0.0.1:{client}");
    let etcd_arguments = format!(
        "--listen-client-urls={etcd} --advertise-client-urls={etcd} --unsafe-no-fsync \
         --listen-peer-urls=http://127.0.0.1:{peer}"
    );
    let api_arguments = format!(
        "--etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={api} --cert-dir=certs \
         --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --token-auth-file=tokens.csv \
         --authorization-mode=RBAC --service-cluster-ip-range=172.30.0.0/24 \
         --service-account-key-file=public.pem --service-account-signing-key-file=key.pem \
         --service-account-issuer=test"
    );
    let _etcd = ServerProcess::start(&sandbox, "etcd", &etcd_arguments);
    let _api = ServerProcess::start(&sandbox, "kube-apiserver", &api_arguments);
    let kubectl = |arguments: &str| {
        let mut command = Command::new("kubectl");
        command.args([&format!("--server=https://127.0.0.1:{api}"), "--token=token"]);
        command.args(["--certificate-authority=certs/apiserver.crt", "--kubeconfig=/dev/null"]);
        command.args(arguments.split_whitespace()).current_dir(sandbox.get_path(""));
        CommandResult::from_command(command.env("HOME", sandbox.get_path("home")))
    };
    wait_until_success(&sandbox, || kubectl("get --raw /readyz"));

    let entries = fs::read_dir(sandbox.get_path("out/openshift")).unwrap();
    let mut files: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    // Only OpenShift defines MachineConfigs.
    files.retain(|file| file.starts_with("99_extra") && !file.contains("machineconfig"));
    files.sort();
    assert_eq!(files.len(), 9);
    for file in files {
        let create = || kubectl(&format!("create --validate=strict -f out/openshift/{file}"));
        // The API server serves a new definition only after a delay.
        if file.starts_with("99_extra-3") {
            wait_until_success(&sandbox, create)
        } else {
            create().assert_success()
        };
    }
    let created =
        kubectl("get deployments,services,nginxes -n nginx-system -o name").assert_success();
    created
        .assert_output_contains("apps/nginx-operator")
        .assert_output_contains("service/nginx-sample")
        .assert_output_contains("example.com/docs");
}

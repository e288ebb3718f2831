//! KubeLinter's default checks.

use std::collections::BTreeSet;

use super::{create_valid_application, list_check_names};
use crate::sandbox::{Sandbox, get_project_path};

const POD: &str = "serviceAccountName: web";
const CONTEXT: &str = "readOnlyRootFilesystem: true";

/// A text in the valid manifests, its replacement, and the checks that then report a finding.
#[rustfmt::skip]
const CASES: &[(&str, &str, &[&str])] = &[
    ("selector: {app: web}", "selector: {app: web, tier: db}", &["dangling-service"]),
    ("selector: {app: web}", "type: ExternalName", &[]),
    (POD, "serviceAccount: web", &["deprecated-service-account-field"]),
    (POD, "serviceAccount: web\n      serviceAccountName: web", &[]),
    (POD, "serviceAccountName: other", &["non-existent-service-account"]),
    (POD, "serviceAccountName: default", &[]),
    (POD, "hostIPC: true", &["host-ipc"]),
    (POD, "hostNetwork: true", &["host-network"]),
    (POD, "hostPID: true", &["host-pid"]),
    ("/var/log", "/run/docker.sock", &["docker-sock"]),
    ("/var/log", "/etc", &["sensitive-host-mounts"]),
    ("/var/log", "/etc/pki", &[]),
    ("drop: [ALL]", "drop: [KILL]", &["drop-net-raw-capability"]),
    ("drop: [ALL]", "add: [NET_RAW]", &["drop-net-raw-capability"; 2]),
    (", capabilities: {drop: [ALL]}", "", &[]),
    ("value: fast}", "value: a}, {name: MODE}, {name: MODE}", &["duplicate-env-var"]),
    ("name: MODE", "name: db_Secret", &["env-var-secret"]),
    ("name: MODE, value: fast", "name: SECRET, valueFrom: {}", &[]),
    ("targetPort: http", "targetPort: 65536", &["invalid-target-ports"]),
    ("targetPort: http", "targetPort: -A--", &["invalid-target-ports"; 4]),
    ("  ttlSecondsAfterFinished: 60\n", "", &["job-ttl-seconds-after-finished"]),
    ("web:1.2", "web", &["latest-tag"]),
    ("web:1.2", "web:latest", &["latest-tag"]),
    ("web:1.2", "web:latest@sha256:00", &[]),
    ("httpGet: {port: http}", "httpGet: {port: '8080'}", &["liveness-port"]),
    ("tcpSocket: {port: 8080}", "tcpSocket: {port: 80}", &["readiness-port"]),
    ("grpc: {port: 8080}", "grpc: {port: 80}", &["startup-port"]),
    ("matchLabels: {app: web}", "matchLabels: {app: db}", &["mismatching-selector"]),
    ("kubernetes.io/hostname", "zone", &["no-anti-affinity"]),
    ("values: [web]", "values: [db]", &["no-anti-affinity"]),
    ("podAntiAffinity", "podAffinity", &["no-anti-affinity"]),
    ("networking.k8s.io/v1", "extensions/v1beta1", &["no-extensions-v1beta"]),
    (CONTEXT, "readOnlyRootFilesystem: false", &["no-read-only-root-fs"]),
    ("minAvailable: 2", "maxUnavailable: 0%", &["pdb-max-unavailable"]),
    ("minAvailable: 2", "maxUnavailable: 1", &[]),
    ("minAvailable: 2", "minAvailable: 3", &["pdb-min-available"]),
    ("minAvailable: 2", "minAvailable: 67%", &["pdb-min-available"]),
    ("minAvailable: 2", "minAvailable: 66%", &[]),
    ("  unhealthyPodEvictionPolicy: AlwaysAllow\n", "", &["pdb-unhealthy-pod-eviction-policy"]),
    ("drop: [ALL]", "drop: [ALL], add: [SYS_ADMIN]", &["privilege-escalation-container"]),
    ("capabilities: {drop: [ALL]}", "privileged: true", &["privilege-escalation-container", "privileged-container"]),
    ("runAsNonRoot: true", "", &["run-as-non-root"]),
    ("runAsNonRoot: true", "runAsUser: 1000", &[]),
    ("capabilities: {drop: [ALL]}", "runAsUser: 0, runAsGroup: 0", &["run-as-non-root"; 2]),
    ("containerPort: 8080}", "containerPort: 8080}, {containerPort: 22}", &["ssh-port"]),
    ("containerPort: 8080}", "containerPort: 8080}, {containerPort: 22, protocol: UDP}", &[]),
    ("runAsNonRoot: true", "runAsNonRoot: true, sysctls: [{name: kernel.sem}]", &["unsafe-sysctls"]),
    ("cpu: 100m", "cpu: 0m", &["unset-cpu-requirements"]),
    ("limits: {memory: 64Mi}", "limits: {cpu: 1}", &["unset-memory-requirements"]),
];

#[test]
fn each_violation_triggers_only_its_check() {
    for (old, new, expected) in CASES {
        let sandbox = create_valid_application();
        sandbox.replace_text("app.yaml", old, new);
        assert_eq!(
            list_check_names(&sandbox.run_command("lint app.yaml")),
            *expected,
            "with {new:?} for {old:?}"
        );
    }
    let covered: BTreeSet<_> = CASES.iter().flat_map(|(.., checks)| *checks).collect();
    assert_eq!(covered.len(), 31);
}

#[test]
fn autoscaler_minimum_replaces_the_replica_count() {
    let sandbox = create_valid_application();
    sandbox.replace_text("app.yaml", "  replicas: 3\n", "");
    assert_eq!(list_check_names(&sandbox.run_command("lint app.yaml")), ["pdb-min-available"]);
    sandbox.append_text(
        "app.yaml",
        "---\napiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\n\
         metadata: {name: a, namespace: shop}\nspec: {minReplicas: 3, scaleTargetRef: {name: web}}\n",
    );
    sandbox.run_command("lint app.yaml").assert_success();
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_findings_match_kube_linter_fixtures() {
    let corpus = get_project_path("../shared/corpus/kube-linter");
    let expected = std::fs::read_to_string(corpus.join("expected.tsv")).unwrap();
    let rows: Vec<_> = expected.lines().skip(1).filter_map(|row| row.split_once('\t')).collect();
    assert!(rows.len() >= 30);
    let sandbox = Sandbox::new();
    let mismatches = rows.iter().filter_map(|(check, count)| {
        sandbox.write_file("case.yml", std::fs::read(corpus.join(format!("{check}.yml"))).unwrap());
        let result = sandbox.run_command(&format!("lint case.yml --only {check}"));
        (list_check_names(&result) != vec![*check; count.parse().unwrap()])
            .then(|| result.combined_output())
    });
    assert_eq!(mismatches.collect::<String>(), "");
}

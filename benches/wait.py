#!/usr/bin/env python3
"""Measure how long a kubelet's CSR stays pending under `oc-upi wait`, and under a kubectl loop.

The API server is a real kube-apiserver with etcd, in a network namespace of its own. Needs root, etcd,
kube-apiserver, kubectl, openssl and the Python package cryptography.
"""

import argparse
import base64
import http.client
import json
import os
import random
import shutil
import signal
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from serve import PROJECT, build_with_stub_installer

API_PORT = 6443
CSRS_PATH = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
MACHINE_CONFIG_NAMESPACE = "openshift-machine-config-operator"
TOKENS = (
    "admin,admin,1,system:masters\n"
    f"bootstrapper,system:serviceaccount:{MACHINE_CONFIG_NAMESPACE}:node-bootstrapper,2,"
    f'"system:serviceaccounts,system:serviceaccounts:{MACHINE_CONFIG_NAMESPACE}"\n'
)
API_SERVER_COMMAND = (
    f"kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --secure-port={API_PORT} "
    "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --token-auth-file=tokens.csv "
    "--tls-cert-file=api.crt --tls-private-key-file=api.key --service-cluster-ip-range=172.30.0.0/24 "
    "--service-account-key-file=api.crt --service-account-signing-key-file=api.key --service-account-issuer=bench"
)
CERTIFICATE_COMMAND = (
    "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=api -addext subjectAltName=IP:127.0.0.1 "
    "-keyout api.key -out api.crt"
)
# The usual script. It checks nothing, and polls as often as `oc-upi wait` does.
KUBECTL_LOOP = (
    "while :; do kubectl get csr --no-headers | awk '/Pending/ {print $1}' |"
    " xargs -r kubectl certificate approve; sleep 1; done"
)
LATENCY_LIMIT_SECONDS = 3.0


class ApiClient:
    def __init__(self, work_directory: Path) -> None:
        context = ssl.create_default_context(cafile=work_directory / "api.crt")
        self.connection = http.client.HTTPSConnection("127.0.0.1", API_PORT, context=context)

    def send_request(self, method: str, path: str, body: object = None, token: str = "admin") -> bytes:
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self.connection.request(method, path, None if body is None else json.dumps(body), headers)
        response = self.connection.getresponse()
        content = response.read()
        if response.status >= 300:
            raise ConnectionError(f"{method} {path}: HTTP {response.status}: {content!r}")
        return content

    def is_ready(self) -> bool:
        try:
            self.send_request("GET", "/readyz")
        except OSError:
            self.connection.close()
            return False
        return True

    def is_approved(self, csr_name: str) -> bool:
        return "conditions" in json.loads(self.send_request("GET", f"{CSRS_PATH}/{csr_name}"))["status"]


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} is still false after 120 s")
        time.sleep(0.02)


@contextmanager
def run_process(arguments: list[str], work_directory: Path) -> Iterator[None]:
    environment = {**os.environ, "KUBECONFIG": "kubeconfig", "HOME": str(work_directory)}
    with (work_directory / "processes.log").open("ab") as log:
        process = subprocess.Popen(
            arguments, cwd=work_directory, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def format_host_name(worker_index: int) -> str:
    return f"worker-{worker_index}.demo.example.com"


def write_inputs(binary: Path, work_directory: Path, worker_count: int) -> None:
    shutil.copytree(PROJECT / "examples/bare-metal", work_directory / "input")
    cluster_file = work_directory / "input/cluster.yaml"
    workers = "".join(
        f"  - {{name: worker-{index}, role: worker, ip: 10.1.{index // 250}.{index % 250 + 1}}}\n"
        for index in range(worker_count)
    )
    text = cluster_file.read_text().replace("machine: 192.0.2.0/24", "machine: [192.0.2.0/24, 10.1.0.0/16]")
    cluster_file.write_text(text.replace("gateway: 192.0.2.1", "gateway: [192.0.2.1, 10.1.255.254]") + workers)
    build_with_stub_installer(binary, work_directory, cluster_file)

    subprocess.run(CERTIFICATE_COMMAND.split(), cwd=work_directory, check=True, capture_output=True)
    (work_directory / "tokens.csv").write_text(TOKENS)
    cluster = {"server": f"https://127.0.0.1:{API_PORT}", "certificate-authority": "api.crt"}
    kubeconfig = {
        "clusters": [{"name": "demo", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": "admin"}}],
        "contexts": [{"name": "admin", "context": {"cluster": "demo", "user": "admin"}}],
        "current-context": "admin",
    }
    (work_directory / "kubeconfig").write_text(json.dumps(kubeconfig))


def build_client_csr(host_name: str) -> dict[str, Any]:
    subject = x509.Name.from_rfc4514_string(f"CN=system:node:{host_name},O=system:nodes")
    key = ec.generate_private_key(ec.SECP256R1())
    request = x509.CertificateSigningRequestBuilder().subject_name(subject).sign(key, hashes.SHA256())
    spec = {
        "request": base64.b64encode(request.public_bytes(serialization.Encoding.PEM)).decode(),
        "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
        "usages": ["digital signature", "client auth"],
    }
    return {"metadata": {"name": host_name}, "spec": spec}


def measure_latency(client: ApiClient, worker_indexes: range) -> float:
    """Submits a CSR for each worker, and returns the seconds from the first submission to the last approval."""
    csrs = {name: build_client_csr(name) for name in map(format_host_name, worker_indexes)}
    # A random delay, so that submissions are not in step with the approver's polls.
    time.sleep(random.random())
    start_time = time.perf_counter()
    for csr in csrs.values():
        client.send_request("POST", CSRS_PATH, csr, token="bootstrapper")
    pending_names = list(csrs)

    def is_complete() -> bool:
        while pending_names and client.is_approved(pending_names[-1]):
            pending_names.pop()
        return not pending_names

    wait_until(is_complete)
    latency = time.perf_counter() - start_time
    client.send_request("DELETE", CSRS_PATH)
    return latency


def run_benchmark(binary: Path, work_directory: Path, node_count: int, run_count: int) -> bool:
    """Prints the table, and returns whether `oc-upi wait` stayed within the limit."""
    write_inputs(binary, work_directory, 2 * node_count)
    client = ApiClient(work_directory)
    approvers = {
        "oc-upi wait": [str(binary), "wait", "--dir", "out", "--for", "nodes", "--kubeconfig", "kubeconfig"],
        "kubectl loop": ["sh", "-c", KUBECTL_LOOP],
    }
    maximum_latencies = {}
    with run_process(["etcd"], work_directory), run_process(API_SERVER_COMMAND.split(), work_directory):
        wait_until(client.is_ready)
        for index in range(node_count, 2 * node_count):
            client.send_request("POST", "/api/v1/nodes", {"metadata": {"name": format_host_name(index)}})
        print(f"{node_count} registered nodes, {run_count} single CSRs, and {node_count} CSRs at once\n")
        print("| Approver | One CSR, median | One CSR, maximum | All CSRs at once |\n| --- | --- | --- | --- |")
        for name, arguments in approvers.items():
            with run_process(arguments, work_directory):
                # The first CSR includes the approver's start.
                latencies = [measure_latency(client, range(1)) for _ in range(run_count + 1)][1:]
                burst_latency = measure_latency(client, range(node_count))
            maximum_latencies[name] = max(latencies)
            print(f"| {name} | {statistics.median(latencies):.2f} s | {max(latencies):.2f} s | {burst_latency:.2f} s |")
    return maximum_latencies["oc-upi wait"] < LATENCY_LIMIT_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--quick", action="store_true", help="10 nodes and 3 runs, instead of 100 and 20")
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.in_namespace:
        os.execvp("unshare", ["unshare", "--net", sys.executable, "-B", *sys.argv, "--in-namespace"])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    node_count, run_count = (10, 3) if args.quick else (100, 20)
    with tempfile.TemporaryDirectory() as directory:
        if not run_benchmark(args.binary.resolve(), Path(directory), node_count, run_count):
            sys.exit(f"a CSR stayed pending for over {LATENCY_LIMIT_SECONDS:.0f} s")


if __name__ == "__main__":
    main()

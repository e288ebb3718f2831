#!/usr/bin/env python3
"""Time `oc-upi preflight` on a healthy network and on one that drops every packet.

Run as root. It works in network, mount and PID namespaces of its own, and needs iproute2, openssl,
dnsmasq, haproxy, tinyproxy, docker-registry and busybox. The cluster file must be for IPv4, with a
proxy, a boot server, and a `mirror.registry` whose `ca` is ca.pem; a copy of its directory is used.
"""

import argparse
import gzip
import hashlib
import io
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from pathlib import Path

COMPONENTS = 190
CONSOLE_LABEL = "console-openshift-console.apps"
NTP_EPOCH_OFFSET = 2_208_988_800
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
STORAGE = Path("registry/docker/registry/v2")


def run_script(script: str) -> None:
    subprocess.run(["sh", "-ec", script], check=True, capture_output=True)


def start_server(command: str, host: str, port: int) -> None:
    """Start a server, which ends with the namespace, and wait until it listens."""
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command.split(), stdout=quiet, stderr=quiet)
    while process.poll() is None:
        try:
            socket.create_connection((host, port)).close()
            return
        except OSError:
            time.sleep(0.05)
    sys.exit(f"{command} did not start")


def serve_ntp() -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind(("", 123))
        while True:
            request, client = server.recvfrom(48)
            now = int((time.time() + NTP_EPOCH_OFFSET) * 2**32) % 2**64
            server.sendto(b"\x24\x02" + bytes(22) + request[40:] + now.to_bytes(8) * 2, client)


def write_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def store_object(repository: str, kind: str, media_type: str, content: bytes) -> dict[str, object]:
    """Write a blob or manifest as the registry keeps it, and describe it."""
    digest = hashlib.sha256(content).hexdigest()
    write_file(STORAGE / "blobs/sha256" / digest[:2] / digest / "data", content)
    link = STORAGE / "repositories" / repository / kind / "sha256" / digest / "link"
    write_file(link, f"sha256:{digest}".encode())
    return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(content)}


def store_image(repository: str, path: str, content: bytes) -> str:
    """Write an image of one file, and return its digest."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        entry = tarfile.TarInfo(path)
        entry.size = len(content)
        tar.addfile(entry, io.BytesIO(content))
    oci = "application/vnd.oci.image"
    config = b'{"architecture": "amd64", "os": "linux"}'
    layer = gzip.compress(archive.getvalue())
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": store_object(repository, "_layers", f"{oci}.config.v1+json", config),
        "layers": [store_object(repository, "_layers", f"{oci}.layer.v1.tar+gzip", layer)],
    }
    stored = store_object(
        repository, "_manifests/revisions", MANIFEST, json.dumps(manifest).encode()
    )
    return str(stored["digest"])


def store_release(prefix: str, version: str) -> None:
    tags = []
    for name in map(str, range(COMPONENTS)):
        digest = store_image(f"{prefix}/openshift/release", name, b"")
        image = f"quay.io/openshift-release-dev/ocp-v4.0-art-dev@{digest}"
        tags.append({"name": name, "from": {"name": image}})
    references = json.dumps({"metadata": {"name": version}, "spec": {"tags": tags}})
    repository = f"{prefix}/openshift/release-images"
    digest = store_image(repository, "release-manifests/image-references", references.encode())
    tag = STORAGE / "repositories" / repository / "_manifests/tags" / f"{version}-x86_64"
    write_file(tag / "current/link", digest.encode())


def find_groups(pattern: str, text: str) -> tuple[str, ...]:
    match = re.search(pattern, text, re.MULTILINE)
    if match is None:
        sys.exit(f"the cluster file is not as this benchmark needs it: nothing matches {pattern}")
    return match.groups()


def start_services(cluster: str) -> None:
    """Run our own configs, and the servers that the cluster file names, on loopback."""
    table = Path("out/infra/network.txt").read_text()
    (dns, _), (boot, boot_port), (proxy, proxy_port), (mirror, mirror_port) = (
        find_groups(rf"^  {service} +(\S+) .* (\d+)$", table)
        for service in ["DNS server", "boot server", "proxy", "mirror"]
    )
    (balancer,) = find_groups(r"^  6443 +([\d.]+) ", table)
    (base_domain,) = find_groups(r"^baseDomain: *(\S+)", cluster)
    (name,) = find_groups(r"^name: *(\S+)", cluster)
    api, console = (f"{label}.{name}.{base_domain}" for label in ["api", CONSOLE_LABEL])
    Path("hosts").write_text(f"{dns} {proxy} {mirror}\n{balancer} {api} {console}\n")
    run_script("ip link delete out; mount --bind hosts /etc/hosts")
    for address in {dns, boot, balancer}:
        run_script(f"ip address add {address} dev lo")

    store_release(
        *find_groups(r"registry: *[^/\s]+/(\S+)", cluster),
        *find_groups(r"^release: \"?([\d.]+)", cluster),
    )
    registry = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": "registry"}},
        "http": {"addr": f":{mirror_port}", "tls": {"certificate": "ca.pem", "key": "key.pem"}},
    }
    Path("registry.yml").write_text(json.dumps(registry))
    Path("proxy.conf").write_text(f"Port {proxy_port}\n")
    dnsmasq = f"dnsmasq -d --no-resolv --leasefile-ro --local=/{base_domain}/"
    start_server(f"{dnsmasq} -C out/infra/dnsmasq.conf", dns, 53)
    start_server("haproxy -db -f out/infra/haproxy.cfg", balancer, 443)
    start_server("tinyproxy -d -c proxy.conf", dns, int(proxy_port))
    start_server("docker-registry serve registry.yml", dns, int(mirror_port))
    start_server(f"busybox httpd -f -p {boot_port} -h out/boot", boot, int(boot_port))
    threading.Thread(target=serve_ntp, daemon=True).start()


def measure_preflight(scenario: str, command: list[str], runs: int, expected_code: int) -> None:
    seconds = []
    for _ in range(runs):
        start_time = time.perf_counter()
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds.append(time.perf_counter() - start_time)
        if run.returncode != expected_code:
            sys.exit(f"{scenario}: exit code {run.returncode}\n{run.stdout}{run.stderr}")
    report = json.loads(run.stdout)
    passed = sum(check["status"] == "passed" for check in report["checks"])
    times = f"{statistics.median(seconds):.3f} s | {max(seconds):.3f} s"
    print(f"| {scenario} | {passed} | {len(report['findings'])} | {times} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("cluster_file", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.scratch is None:
        with tempfile.TemporaryDirectory() as scratch:
            unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child"]
            command = [*unshare, sys.executable, *sys.argv, "--scratch", scratch]
            sys.exit(subprocess.run(command, check=False).returncode)

    binary, name = str(arguments.binary.resolve()), arguments.cluster_file.name
    cluster = arguments.cluster_file.read_text()
    directory = arguments.scratch / "site"
    shutil.copytree(arguments.cluster_file.parent, directory, copy_function=shutil.copyfile)
    os.chdir(directory)
    (mirror,) = find_groups(r"registry: *([^:/\s]+)", cluster)
    run_script(f"""openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -days 365 \\
            -subj /CN={mirror} -addext subjectAltName=DNS:{mirror}
        ip link set lo up
        ip link add name out type veth peer name void
        ip link set out arp off up; ip link set void up
        ip address add 198.51.100.1/32 dev out; ip route add default dev out""")
    subprocess.run([binary, "build", "-f", name, "--dir", "out"], check=True, capture_output=True)

    preflight = [binary, "preflight", "-f", name, "--format", "json"]
    print(
        "| Network | Probes passed | Findings | Median | Slowest |\n| --- | --- | --- | --- | --- |"
    )
    measure_preflight("Every packet is dropped", preflight, arguments.runs, 1)
    start_services(cluster)
    measure_preflight(f"Healthy, {COMPONENTS} images in the mirror", preflight, arguments.runs, 0)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Time `oc-upi power boot` on one and on 100 simulated BMCs that take a second for each request.

Run as root. It works in a network namespace of its own, and needs iproute2 and openssl. Each BMC
has TLS, sessions and virtual media, and its system is running, so a boot is the whole sequence:
login, MAC check, power-off, insert, one-time boot, power-on and logout. It fails unless booting
all takes under twice the time of one.
"""

import argparse
import asyncio
import hashlib
import json
import os
import ssl
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/bare-metal"
IS_INSIDE_VARIABLE = "OC_UPI_BENCH_INSIDE"
FIRST_PORT = 20_000
MAX_RATIO = 2.0
SYSTEM = "/redfish/v1/Systems/1"
SESSIONS = "/redfish/v1/SessionService/Sessions"
SLOT = f"{SYSTEM}/VirtualMedia/CD"

Json = dict[str, object]


def build_link(path: str) -> Json:
    return {"@odata.id": path}


@dataclass
class SimulatedBmc:
    mac: str
    request_seconds: float
    power_state: str = "On"
    image_url: object = None
    boot_target: object = None
    has_booted_iso: bool = False
    request_count: int = 0

    def build_resource(self, path: str) -> Json:
        resources: dict[str, Json] = {
            "/redfish/v1/": {
                "Systems": build_link("/redfish/v1/Systems"),
                "Links": {"Sessions": build_link(SESSIONS)},
            },
            SYSTEM: {
                "PowerState": self.power_state,
                "EthernetInterfaces": build_link(f"{SYSTEM}/Nics"),
                "VirtualMedia": build_link(f"{SYSTEM}/VirtualMedia"),
                "Actions": {"#ComputerSystem.Reset": {"target": f"{SYSTEM}/Reset"}},
            },
            f"{SYSTEM}/Nics": {"Members": [build_link(f"{SYSTEM}/Nics/1")]},
            f"{SYSTEM}/Nics/1": {"MACAddress": self.mac},
            f"{SYSTEM}/VirtualMedia": {"Members": [build_link(SLOT)]},
            SLOT: {
                "MediaTypes": ["CD"],
                "Inserted": self.image_url is not None,
                "Actions": {"#VirtualMedia.InsertMedia": {"target": f"{SLOT}/Insert"}},
            },
        }
        return resources[path]

    def apply_change(self, path: str, body: Json) -> None:
        if path == f"{SYSTEM}/Reset":
            self.power_state = "On" if body["ResetType"] == "On" else "Off"
            self.has_booted_iso = (
                self.power_state == "On" and self.image_url is not None and self.boot_target == "Cd"
            )
        elif path == f"{SLOT}/Insert":
            self.image_url = body["Image"]
        elif isinstance(boot := body.get("Boot"), dict):
            self.boot_target = boot["BootSourceOverrideTarget"]

    async def serve_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        while request_line := await reader.readline():
            method, path, _ = request_line.decode().split()
            content_length = 0
            while header := (await reader.readline()).strip().lower():
                if header.startswith(b"content-length:"):
                    content_length = int(header.split(b":")[1])
            body = json.loads(await reader.readexactly(content_length) or "{}")
            await asyncio.sleep(self.request_seconds)
            self.request_count += 1
            self.apply_change(path, body)
            content = json.dumps(self.build_resource(path) if method == "GET" else {})
            headers = f"X-Auth-Token: token\r\nLocation: {SESSIONS}/1\r\n" * (path == SESSIONS)
            head = f"HTTP/1.1 200 OK\r\n{headers}Content-Length: {len(content)}\r\n\r\n"
            writer.write((head + content).encode())
        writer.close()


def create_certificate() -> tuple[ssl.SSLContext, str]:
    """Return a server context with a self-signed certificate, and the certificate's fingerprint."""
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=bmc -keyout key.pem -out cert.pem"
    subprocess.run(command.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    certificate = ssl.PEM_cert_to_DER_cert(Path("cert.pem").read_text())
    return context, f"sha256:{hashlib.sha256(certificate).hexdigest()}"


def format_mac(index: int) -> str:
    return f"52:54:00:00:00:{index:02x}"


def build_cluster(binary: Path, node_count: int, fingerprint: str) -> None:
    roles = ["bootstrap", *["master"] * 3, *["worker"] * (node_count - 4)]
    nodes = [
        {
            "name": f"node{index}",
            "role": role,
            "ip": f"10.0.0.{10 + index}",
            "mac": format_mac(index),
            "bmc": {"address": f"redfish-virtualmedia://127.0.0.1:{FIRST_PORT + index}{SYSTEM}"},
        }
        for index, role in enumerate(roles)
    ]
    bmc = {"username": "admin", "password": {"file": "password"}, "fingerprint": fingerprint}
    cluster = {
        "apiVersion": "oc-upi/v1",
        "name": "bench",
        "baseDomain": "example.com",
        "release": "4.20.0",
        "platform": "bare-metal",
        "pullSecret": {"file": str(EXAMPLE / "fake-pull-secret.json")},
        "sshKey": {"file": str(EXAMPLE / "id_ed25519.pub")},
        "network": {"machine": "10.0.0.0/24", "gateway": "10.0.0.1", "dns": "10.0.0.2"},
        "bootServer": "http://10.0.0.2:8080",
        "nodeDefaults": {"disk": "/dev/sda", "bmc": bmc},
        "nodes": nodes,
    }
    Path("password").write_text("simulated-password")
    Path("cluster.yaml").write_text(json.dumps(cluster))
    result = subprocess.run(
        [binary, "build", "--dir", "out", "--renderer", "builtin"],
        capture_output=True,
        text=True,
        env={"HOME": os.getcwd()},
        check=False,
    )
    if result.returncode != 0:
        sys.exit(result.stderr)


async def time_boot(
    binary: Path, node_count: int, request_seconds: float, context: ssl.SSLContext
) -> float:
    """Boot the first `node_count` nodes, print the result, and return the seconds that it took."""
    bmcs = [SimulatedBmc(format_mac(index), request_seconds) for index in range(node_count)]
    servers = [
        await asyncio.start_server(bmc.serve_connection, "127.0.0.1", port, ssl=context)
        for port, bmc in enumerate(bmcs, FIRST_PORT)
    ]
    names = [f"node{index}" for index in range(node_count)]
    start = time.perf_counter()
    process = await asyncio.create_subprocess_exec(
        binary,
        *["power", "boot", "--dir", "out", "--yes", *names],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    _, stderr = await process.communicate()
    seconds = time.perf_counter() - start
    for server in servers:
        server.close()
    if process.returncode != 0 or not all(bmc.has_booted_iso for bmc in bmcs):
        sys.exit(f"not every node booted its ISO:\n{stderr.decode()}")
    request_count = sum(bmc.request_count for bmc in bmcs)
    print(f"nodes: {node_count:3}  requests: {request_count:4}  seconds: {seconds:.2f}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the oc-upi executable")
    parser.add_argument("--quick", action="store_true", help="20 BMCs, and 0.2 s for each request")
    args = parser.parse_args()
    if IS_INSIDE_VARIABLE not in os.environ:
        os.environ[IS_INSIDE_VARIABLE] = "1"
        os.execvp("unshare", ["unshare", "--net", sys.executable, *sys.argv])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    binary = args.binary.resolve()
    node_count, request_seconds = (20, 0.2) if args.quick else (100, 1.0)
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        context, fingerprint = create_certificate()
        build_cluster(binary, node_count, fingerprint)
        one_seconds, all_seconds = (
            asyncio.run(time_boot(binary, count, request_seconds, context))
            for count in (1, node_count)
        )
    ratio = all_seconds / one_seconds
    print(f"ratio: {ratio:.2f} (limit {MAX_RATIO})")
    sys.exit(0 if ratio < MAX_RATIO else 1)


if __name__ == "__main__":
    main()

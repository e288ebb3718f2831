#!/usr/bin/env python3
"""Compare `oc-upi serve` with nginx while many nodes pull one boot image at once, on loopback.

Needs Linux, nginx, openssl and room for the image in $TMPDIR. The clients discard what they receive in
the kernel, so that the server is what is measured.
"""

import argparse
import os
import shutil
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
MIB = 1 << 20
NGINX = """
daemon off;
worker_processes auto;
pid {work}/nginx.pid;
error_log {work}/nginx.log;
events {{ worker_connections 4096; }}
http {{
    access_log {work}/access.log;
    sendfile on;
    tcp_nopush on;
    client_body_temp_path {work}; proxy_temp_path {work}; fastcgi_temp_path {work};
    uwsgi_temp_path {work}; scgi_temp_path {work};
    server {{ listen 127.0.0.1:{port}; root {work}; }}
}}
"""


@dataclass
class Server:
    name: str
    port: int
    process: subprocess.Popen[bytes]
    seconds: list[float] = field(default_factory=list)

    def list_process_directories(self) -> list[Path]:
        pid = self.process.pid
        workers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return [Path(f"/proc/{process_id}") for process_id in [pid, *workers]]

    def read_cpu_seconds(self) -> float:
        rows = [(directory / "stat").read_text().split() for directory in self.list_process_directories()]
        return sum(int(row[13]) + int(row[14]) for row in rows) / os.sysconf("SC_CLK_TCK")

    def read_peak_mib(self) -> float:
        texts = [(directory / "status").read_text() for directory in self.list_process_directories()]
        return sum(int(text.split("VmHWM:")[1].split()[0]) for text in texts) / 1024


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until_listening(server: Server) -> None:
    while server.process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", server.port)) == 0:
                return
        time.sleep(0.05)
    raise SystemExit(f"{server.name} did not start")


def download_image(port: int, size: int) -> None:
    with socket.create_connection(("127.0.0.1", port)) as stream:
        stream.sendall(b"GET /images/rootfs.img HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := stream.recv(1)):
            head += byte
        buffer, received = bytearray(4 * MIB), 0
        while count := stream.recv_into(buffer, 0, socket.MSG_TRUNC):
            received += count
    if received != size:
        raise SystemExit(f"got {received} of {size} bytes after {head!r}")


def build_with_stub_installer(binary: Path, work: Path, cluster: Path, stream: str = "{}") -> None:
    """Builds `cluster` in work/out. The tests' stub installer lists the boot images in `stream`."""
    installer = work / "openshift-install"
    shutil.copy(PROJECT / "fixtures/stub-installer.sh", installer)
    (work / "stub.version").write_text("4.20.0")
    (work / "stub.oc-upi").write_text(str(binary))
    (work / "stub.stream").write_text(stream)
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout /dev/null -subj /CN=a -days 1"
    subprocess.run(
        [*request.split(), "-out", work / "stub.crt"], check=True, capture_output=True
    )
    options = ["-f", str(cluster), "--dir", str(work / "out"), "--installer", str(installer)]
    subprocess.run([binary, "build", *options], check=True, capture_output=True)


def start_servers(binary: Path, work: Path) -> list[Server]:
    oc_upi_port, nginx_port = find_free_port(), find_free_port()
    (work / "nginx.conf").write_text(NGINX.format(work=work, port=nginx_port))
    serve = f"serve --dir out --images images --listen 127.0.0.1:{oc_upi_port}".split()
    commands = [
        ("oc-upi serve", oc_upi_port, [str(binary), *serve]),
        ("nginx", nginx_port, ["nginx", "-e", f"{work}/nginx.log", "-c", f"{work}/nginx.conf"]),
    ]
    null = subprocess.DEVNULL
    return [
        Server(name, port, subprocess.Popen(command, cwd=work, stdout=null, stderr=null))
        for name, port, command in commands
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--nodes", type=int, default=60)
    parser.add_argument("--mib", type=int, default=1024)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(args.nodes) as nodes:
        work = Path(directory)
        work.chmod(0o755)  # for nginx's workers, which drop root
        build_with_stub_installer(args.binary.resolve(), work, PROJECT / "examples/bare-metal/cluster.yaml")
        (work / "images").mkdir()
        with (work / "images/rootfs.img").open("wb") as image:
            image.writelines([os.urandom(MIB)] * args.mib)
            os.fsync(image)
        servers = start_servers(args.binary.resolve(), work)
        try:
            for server in servers * args.runs:
                wait_until_listening(server)
                start_time = time.perf_counter()
                list(nodes.map(download_image, [server.port] * args.nodes, [args.mib * MIB] * args.nodes))
                server.seconds.append(time.perf_counter() - start_time)
            print(f"{args.nodes} nodes, {args.mib} MiB each, {args.runs} alternating runs\n")
            print("| Server | Median | Range | Server CPU a run | Peak memory |")
            print("| --- | --- | --- | --- | --- |")
            for server in servers:
                print(
                    f"| {server.name} | {statistics.median(server.seconds):.2f} s"
                    f" | {min(server.seconds):.2f} to {max(server.seconds):.2f} s"
                    f" | {server.read_cpu_seconds() / args.runs:.2f} s | {server.read_peak_mib():.0f} MiB |"
                )
        finally:
            for server in servers:
                server.process.send_signal(signal.SIGTERM)
                server.process.wait()


if __name__ == "__main__":
    main()

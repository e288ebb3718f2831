"""Registries on loopback, behind a link that is delayed or limits each connection's rate."""

import contextlib
import fcntl
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SPLICE_BYTES = 1 << 20
NGINX_CONFIG = """
daemon off; master_process off; user root; pid nginx.pid;
events {{ worker_connections 1024; }}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    scgi_temp_path temp; uwsgi_temp_path temp;
    upstream registry {{ server 127.0.0.1:{upstream_port}; keepalive 64; }}
    server {{
        listen 127.0.0.1:{port};
        limit_rate {bytes_per_second};
        location / {{
            proxy_pass http://registry;
            proxy_http_version 1.1;
            proxy_set_header Host $http_host;
            proxy_set_header Connection "";
            proxy_buffers 8 128k;
            proxy_buffer_size 128k;
            proxy_max_temp_file_size 0;
        }}
    }}
}}
"""


@dataclass(frozen=True)
class NetworkLink:
    delay_seconds: float = 0
    # nginx's limit_rate, which applies to each response. 0 is unlimited.
    bytes_per_second: int = 0


def start_delay_proxy(port: int, delay_seconds: float) -> int:
    """Forward to a port. A new connection and each round trip take `delay_seconds`."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=256)

    def forward_stream(
        source: socket.socket, sink: socket.socket, last_sender: list[socket.socket]
    ) -> None:
        read, write = os.pipe()
        # A real link takes no processor time from the registries, so this should take little.
        fcntl.fcntl(write, fcntl.F_SETPIPE_SZ, SPLICE_BYTES)
        with contextlib.suppress(OSError):
            while size := os.splice(source.fileno(), write, SPLICE_BYTES):
                if last_sender[0] is not source:
                    last_sender[0] = source
                    time.sleep(delay_seconds / 2)
                while size:
                    size -= os.splice(read, sink.fileno(), size)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
        os.close(read)
        os.close(write)

    def serve_connection(client: socket.socket) -> None:
        time.sleep(delay_seconds)
        with client, socket.create_connection(("127.0.0.1", port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            last_sender = [server]
            response_thread = threading.Thread(
                target=forward_stream, args=(server, client, last_sender), daemon=True
            )
            response_thread.start()
            forward_stream(client, server, last_sender)
            response_thread.join()

    def accept_connections() -> None:
        while True:
            threading.Thread(
                target=serve_connection, args=(listener.accept()[0],), daemon=True
            ).start()

    threading.Thread(target=accept_connections, daemon=True).start()
    return int(listener.getsockname()[1])


@dataclass
class Registry:
    address: str
    directory: Path
    pid: int

    def read_cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def start_server(command: list[str], port: int, log_path: Path) -> Iterator[int]:
    """Yield the process ID once `port` accepts connections."""
    with log_path.open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        while True:
            if process.poll() is not None:
                raise OSError(f"{command[0]} exited:\n{log_path.read_text()}")
            with (
                contextlib.suppress(ConnectionRefusedError),
                socket.create_connection(("127.0.0.1", port)),
            ):
                break
            time.sleep(0.02)
        yield process.pid
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def start_registry(directory: Path, link: NetworkLink) -> Iterator[Registry]:
    """The registry stores its content in `directory`, which is removed afterwards."""
    with contextlib.ExitStack() as stack:
        directory.mkdir()
        stack.callback(shutil.rmtree, directory)
        port = find_free_port()
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(directory)}},
            "http": {"addr": f"127.0.0.1:{port}"},
        }
        (directory / "config.yml").write_text(json.dumps(config))
        command = ["docker-registry", "serve", str(directory / "config.yml")]
        pid = stack.enter_context(start_server(command, port, directory / "log"))
        if link.bytes_per_second:
            upstream_port, port = port, find_free_port()
            nginx_config = NGINX_CONFIG.format(
                port=port,
                upstream_port=upstream_port,
                bytes_per_second=link.bytes_per_second,
            )
            (directory / "nginx.conf").write_text(nginx_config)
            command = [
                "nginx",
                "-p",
                str(directory),
                "-c",
                "nginx.conf",
                "-e",
                "stderr",
            ]
            stack.enter_context(start_server(command, port, directory / "nginx.log"))
        if link.delay_seconds:
            port = start_delay_proxy(port, link.delay_seconds)
        yield Registry(f"127.0.0.1:{port}", directory, pid)

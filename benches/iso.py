#!/usr/bin/env -S python3 -B
"""Compare the nodes' ISOs from `oc-upi serve` and `oc-upi iso` with `coreos-installer iso customize`.

Needs Linux, root for a network namespace, coreos-installer, genisoimage, openssl, and room for three
copies of the base image in $TMPDIR. The base image is in the cache, so oc-upi's times include its
verification. Each ISO of coreos-installer is deleted before the next, which is not timed.
"""

import argparse
import hashlib
import http.client
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from serve import MIB, PROJECT, Server, build_with_stub_installer, wait_until_listening

PORT = 8080
ISO_NAME = "rhcos-live-iso.x86_64.iso"
ARGUMENT_AREA_BYTES = 1139
DEFAULT_ARGUMENTS = "coreos.liveiso=rhcos-benchmark ignition.firstboot ignition.platform.id=metal"
KEYFILE = "[connection]\nid=enp1s0\ntype=ethernet\n[ipv4]\nmethod=manual\naddress1=192.0.2.10/24\n"


@dataclass
class ServeResult:
    ready_seconds: float
    download_seconds: float
    peak_mib: float
    written_bytes: int


def create_base_iso(work: Path, rootfs_mib: int) -> tuple[Path, str]:
    """Puts a live ISO in the cache as `fetch` would, and returns its path and SHA-256."""
    locations = [{"path": "isolinux/isolinux.cfg", "offset": 0}]
    files = {
        "coreos/features.json": json.dumps({"installer-config": True, "live-initrd-network": True}),
        "coreos/kargs.json": json.dumps(
            {"default": DEFAULT_ARGUMENTS, "size": ARGUMENT_AREA_BYTES, "files": locations}
        ),
        "images/ignition.img": "\0" * (256 << 10),
        "isolinux/isolinux.bin": "placeholder",
        "isolinux/isolinux.cfg": f"{DEFAULT_ARGUMENTS}\n".ljust(ARGUMENT_AREA_BYTES, "#"),
    }
    for name, content in files.items():
        (work / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        (work / "tree" / name).write_text(content)
    with (work / "tree/images/rootfs.img").open("wb") as rootfs:
        rootfs.writelines([os.urandom(MIB)] * rootfs_mib)
    run_command(work, "genisoimage", "-quiet", "-V", "rhcos-benchmark", "-r", "-o", ISO_NAME, "tree")
    shutil.rmtree(work / "tree")

    sha256, crc32 = hashlib.sha256(), 0
    with (work / ISO_NAME).open("rb") as iso:
        while chunk := iso.read(MIB):
            sha256.update(chunk)
            crc32 = zlib.crc32(chunk, crc32)
        os.fsync(iso)
    directory = work / "cache/v1/images" / sha256.hexdigest()
    directory.mkdir(parents=True)
    receipt = {"origin": {"is_signed": True, "image": None}, "crc32": crc32}
    (directory / f".{ISO_NAME}.json").write_text(json.dumps(receipt))
    return (work / ISO_NAME).rename(directory / ISO_NAME), sha256.hexdigest()


def build_cluster(binary: Path, work: Path, node_count: int, iso_sha256: str) -> list[str]:
    """Builds the bare-metal example with `node_count` nodes in work/out, and returns their names."""
    shutil.copytree(PROJECT / "examples/bare-metal", work, dirs_exist_ok=True)
    roles = ["bootstrap", *["master"] * 3, *["worker"] * (node_count - 4)]
    text = (work / "cluster.yaml").read_text().split("\nnodes:")[0] + "\nnodes:\n"
    for index, role in enumerate(roles):
        mac = f"52:54:00:00:00:{index:02x}"
        text += f'  - {{name: node{index}, role: {role}, ip: 192.0.2.{index + 10}, mac: "{mac}"}}\n'
    (work / "cluster.yaml").write_text(text)
    artifact = {"location": f"http://127.0.0.1:9/{ISO_NAME}", "sha256": iso_sha256}
    formats = {"iso": {"disk": artifact}}
    stream = {"architectures": {"x86_64": {"artifacts": {"metal": {"formats": formats}}}}}
    build_with_stub_installer(binary, work, work / "cluster.yaml", json.dumps(stream))
    return [f"node{index}" for index in range(node_count)]


def run_command(work: Path, *command: str | Path) -> str:
    result = subprocess.run(command, cwd=work, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} exited with {result.returncode}: {result.stderr}")
    return result.stdout


def time_iso_command(work: Path, *command: str | Path) -> float:
    """Times a command that writes to an empty work/isos."""
    shutil.rmtree(work / "isos", ignore_errors=True)
    (work / "isos").mkdir()
    start_time = time.perf_counter()
    run_command(work, *command)
    return time.perf_counter() - start_time


def time_coreos_installer(work: Path, base: Path, node: str) -> float:
    options = (
        f"--dest-device /dev/vda --dest-ignition out/boot/nodes/{node}.ign "
        f"--network-keyfile enp1s0.nmconnection --live-karg-append ip=none --output isos/{node}.iso"
    )
    return time_iso_command(work, "coreos-installer", "iso", "customize", *options.split(), base)


def time_oc_upi(binary: Path, work: Path, node: str) -> float:
    return time_iso_command(work, binary, "iso", "--dir", "out", "--node", node, "--output", "isos")


def read_iso(path: str, byte_count: int) -> None:
    """Sends HEAD and then reads the first `byte_count` bytes, as a BMC does."""
    connection = http.client.HTTPConnection("127.0.0.1", PORT)
    connection.request("HEAD", path)
    connection.getresponse().read()
    connection.request("GET", path, headers={"Range": f"bytes=0-{byte_count - 1}"})
    response = connection.getresponse()
    buffer, received = bytearray(MIB), 0
    while count := response.readinto(buffer):
        received += count
    connection.close()
    if (response.status, received) != (206, byte_count):
        raise SystemExit(f"{path}: HTTP {response.status} with {received} of {byte_count} bytes")


def measure_directory_bytes(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def measure_serve(binary: Path, work: Path, iso_bytes: int) -> ServeResult:
    """An ISO is ready once its first MiB, which has the embed area, has been read."""
    size_before = measure_directory_bytes(work)
    start_time = time.perf_counter()
    command = [str(binary), "serve", "--dir", "out", "--listen", f"127.0.0.1:{PORT}"]
    null = subprocess.DEVNULL
    server = Server("oc-upi serve", PORT, subprocess.Popen(command, cwd=work, stdout=null, stderr=null))
    try:
        listing = run_command(work, binary, "iso", "--dir", "out", "--print-urls")
        paths = [urlsplit(line.split()[1]).path for line in listing.splitlines()]
        wait_until_listening(server)
        with ThreadPoolExecutor(len(paths)) as bmcs:
            list(bmcs.map(read_iso, paths, [MIB] * len(paths)))
            ready_time = time.perf_counter()
            list(bmcs.map(read_iso, paths, [iso_bytes] * len(paths)))
        return ServeResult(
            ready_seconds=ready_time - start_time,
            download_seconds=time.perf_counter() - ready_time,
            peak_mib=server.read_peak_mib(),
            written_bytes=measure_directory_bytes(work) - size_before,
        )
    finally:
        server.process.terminate()
        server.process.wait()


def enter_network_namespace() -> None:
    if "OC_UPI_BENCH_ISOLATED" not in os.environ:
        os.environ["OC_UPI_BENCH_ISOLATED"] = "1"
        os.execvp("unshare", ["unshare", "--net", sys.executable, "-B", *sys.argv])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--quick", action="store_true", help="use a base image of 50 MB")
    args = parser.parse_args()
    enter_network_namespace()
    binary = args.binary.resolve()

    with tempfile.TemporaryDirectory() as directory:
        work = Path(directory)
        os.environ["OC_UPI_CACHE"] = str(work / "cache")
        base, sha256 = create_base_iso(work, rootfs_mib=48 if args.quick else 1145)
        iso_bytes = base.stat().st_size
        nodes = build_cluster(binary, work, node_count=50, iso_sha256=sha256)
        (work / "enp1s0.nmconnection").write_text(KEYFILE)
        served = measure_serve(binary, work, iso_bytes)
        # The programs alternate, so that both meet the same state of the page cache.
        pairs = [(time_coreos_installer(work, base, node), time_oc_upi(binary, work, node)) for node in nodes]

    peer_seconds, own_seconds = zip(*pairs)
    print(f"{len(nodes)} nodes, a base image of {iso_bytes / 1e9:.2f} GB\n")
    print("| | oc-upi | coreos-installer | Ratio |")
    print("| --- | ---: | ---: | ---: |")
    for label, own, peer in [
        ("All ISOs ready to boot (`serve`)", served.ready_seconds, sum(peer_seconds)),
        ("One ISO written (`iso`), median", statistics.median(own_seconds), statistics.median(peer_seconds)),
    ]:
        print(f"| {label} | {own:.3f} s | {peer:.3f} s | {peer / own:.1f}x |")
    print(f"| Disk space for all ISOs | {served.written_bytes} bytes | {len(nodes) * iso_bytes / 1e9:.1f} GB | |")
    print(
        f"\n`serve` sent all ISOs in full, concurrently, in {served.download_seconds:.1f} s,"
        f" with a peak memory of {served.peak_mib:.0f} MiB."
    )


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Time `oc-upi mirror` beside eight cranes, between two registries in a private network namespace.

Needs Linux, `unshare`, `ip`, `docker-registry`, `nginx` and `crane`, and disk for three times the
largest size (five for oc-mirror-disk). --tools adds skopeo, oc and oc-mirror 4.19 or later. Every
first copy goes into an empty registry; those in our layout are then verified.
"""

import argparse
import contextlib
import http.client
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from mirror_release import TAG, write_release
from mirror_servers import NetworkLink, Registry, start_registry

PARALLEL_CRANES = 8
NAMESPACE_VARIABLE = "MIRROR_BENCHMARK_HAS_NAMESPACE"
TITLES = {
    "copy": "`oc-upi mirror copy`",
    "bundle": "`oc-upi mirror save` and `load`",
    "crane": f"{PARALLEL_CRANES} `crane copy` at once",
    "baseline": "`mirror copy` of the --baseline binary",
    "floor": "The target alone, receiving the blobs",
    "skopeo": "`skopeo sync`",
    "oc": "`oc adm release mirror`",
    "oc-mirror": "`oc-mirror`, mirror to mirror",
    "oc-mirror-disk": "`oc-mirror`, to disk and back",
}
WITHOUT_RERUN = ("bundle", "floor", "oc-mirror-disk")
UNVERIFIED = ("floor", "skopeo", "oc")


@dataclass(frozen=True)
class Scenario:
    description: str
    size_mb: float
    source_link: NetworkLink
    target_link: NetworkLink
    tools: tuple[str, ...]
    component_count: int = 190


DIRECT_LINK = NetworkLink()
DELAYED_LINK = NetworkLink(delay_seconds=0.05)
SCENARIOS = {
    "rate-limit": Scenario(
        "nginx limits each connection to the source to 3 MB/s",
        1000,
        NetworkLink(bytes_per_second=3_000_000),
        DIRECT_LINK,
        ("copy", "bundle", "crane"),
    ),
    "delay": Scenario(
        "50 ms to each registry", 1000, DELAYED_LINK, DELAYED_LINK, ("copy", "crane")
    ),
    "loopback": Scenario(
        "plain loopback", 2000, DIRECT_LINK, DIRECT_LINK, ("copy", "bundle", "crane")
    ),
    "large": Scenario(
        "plain loopback", 10_000, DIRECT_LINK, DIRECT_LINK, ("bundle", "crane")
    ),
}


def run_command(*command: str | Path, retries: int = 0) -> int:
    """Run a command, and return its peak memory in KiB."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode and retries:
            return run_command(*command, retries=retries - 1)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read().decode()[-2000:]}")
    return usage.ru_maxrss


@dataclass
class MirrorBenchmark:
    binary: Path
    baseline_binary: Path | None
    source: Registry
    release: str
    components: list[str]
    work_directory: Path

    def select_action(self, tool: str) -> Callable[[str], int]:
        actions: dict[str, Callable[[str], int]] = {
            "copy": self.run_copy,
            "bundle": self.run_save_and_load,
            "crane": self.run_crane,
            "baseline": self.run_baseline_copy,
            "floor": self.upload_from_disk,
            "skopeo": self.run_skopeo,
            "oc": self.run_oc,
            "oc-mirror": self.run_oc_mirror_direct,
            "oc-mirror-disk": self.run_oc_mirror_via_disk,
        }
        return actions[tool]

    def run_mirror(self, *arguments: str | Path) -> int:
        return run_command(
            self.binary, "mirror", *arguments, "--plain-http", "--allow-unsigned"
        )

    def verify_mirror(self, destination: str) -> None:
        """By digest: oc-mirror tags an unsigned release with its digest, not its version."""
        self.run_mirror(
            "verify", "--from", self.release, "--to", destination, "--quick"
        )

    def run_copy(self, destination: str) -> int:
        return self.run_mirror("copy", "--from", self.release, "--to", destination)

    def run_baseline_copy(self, destination: str) -> int:
        binary = self.baseline_binary or sys.exit("pass --baseline")
        return replace(self, binary=binary).run_copy(destination)

    def run_save_and_load(self, destination: str) -> int:
        saved = self.run_mirror(
            "save", "--from", self.release, "--to", self.work_directory / "bundle"
        )
        return max(
            saved,
            self.run_mirror(
                "load", "--from", self.work_directory / "bundle", "--to", destination
            ),
        )

    def run_crane(self, destination: str) -> int:
        pairs = [
            (image, f"{destination}/openshift/release:{image[-64:]}")
            for image in self.components
        ]
        pairs.append((self.release, f"{destination}/openshift/release-images:{TAG}"))
        # The registry may refuse one's manifest while another sends a shared layer.
        copy = ("crane", "copy", "--insecure")
        with ThreadPoolExecutor(PARALLEL_CRANES) as pool:
            return max(
                pool.map(lambda pair: run_command(*copy, *pair, retries=2), pairs)
            )

    def run_skopeo(self, destination: str) -> int:
        names: dict[str, list[str]] = {}
        for image in [*self.components, self.release]:
            path, digest = image.split("/", 1)[1].split("@")
            names.setdefault(path, []).append(digest)
        listing = self.work_directory / "sync.yaml"
        listing.write_text(
            json.dumps({self.source.address: {"tls-verify": False, "images": names}})
        )
        options = [
            "--src=yaml",
            "--dest=docker",
            "--dest-tls-verify=false",
            "--preserve-digests",
        ]
        return run_command(
            "skopeo",
            "--insecure-policy",
            "sync",
            *options,
            listing,
            f"{destination}/openshift",
        )

    def run_oc(self, destination: str) -> int:
        endpoints = [f"--from={self.release}", f"--to={destination}/openshift/release"]
        return run_command("oc", "adm", "release", "mirror", "--insecure", *endpoints)

    def run_oc_mirror(self, *arguments: str) -> int:
        config = self.work_directory / "imageset.yaml"
        config.write_text(
            json.dumps(
                {
                    "apiVersion": "mirror.openshift.io/v2alpha1",
                    "kind": "ImageSetConfiguration",
                    "mirror": {"platform": {"release": self.release}},
                }
            )
        )
        # Only what an unsigned release and registries without TLS need.
        options = [
            "--ignore-release-signature",
            # Its default is among the ports that connections take at random.
            "--port=25000",
            "--src-tls-verify=false",
            "--dest-tls-verify=false",
        ]
        return run_command(
            "oc-mirror", "--v2", f"--config={config}", *options, *arguments
        )

    def run_oc_mirror_direct(self, destination: str) -> int:
        workspace = f"--workspace=file://{self.work_directory}/oc-mirror"
        return self.run_oc_mirror(workspace, f"docker://{destination}")

    def run_oc_mirror_via_disk(self, destination: str) -> int:
        """Each side of the air gap has a cache of its own."""
        disk, home = (
            f"file://{self.work_directory}/oc-mirror",
            self.work_directory / "home",
        )
        saved = self.run_oc_mirror(f"--cache-dir={home}/outside", disk)
        loaded = self.run_oc_mirror(
            f"--cache-dir={home}/inside", f"--from={disk}", f"docker://{destination}"
        )
        return max(saved, loaded)

    def upload_from_disk(self, destination: str) -> int:
        """Send the blobs straight from the source's disk: no source registry, no manifests."""
        blobs = (self.source.directory / "docker/registry/v2/blobs/sha256").glob(
            "*/*/data"
        )
        sized = sorted(((path.stat().st_size, path) for path in blobs), reverse=True)
        manifests = {image[-64:] for image in [*self.components, self.release]}
        queue = iter([blob for blob in sized if blob[1].parent.name not in manifests])

        def upload_blobs(_: int) -> None:
            with contextlib.closing(
                http.client.HTTPConnection(destination)
            ) as connection:
                for size, path in queue:
                    connection.request("POST", "/v2/floor/blobs/uploads/")
                    (opened := connection.getresponse()).read()
                    url = (
                        f"{opened.headers['Location']}&digest=sha256:{path.parent.name}"
                    )
                    connection.request(
                        "PUT", url, headers={"Content-Length": str(size)}
                    )
                    with path.open("rb") as file:
                        connection.sock.sendfile(file)
                    (stored := connection.getresponse()).read()
                    if stored.status != 201:
                        raise OSError(f"PUT {url}: {stored.status}")

        with ThreadPoolExecutor(16) as pool:
            list(pool.map(upload_blobs, range(16)))
        return 0


def measure_action(
    action: Callable[[str], int], source: Registry, target: Registry
) -> list[float]:
    """Wall time, CPU time of the tool, of the source and of the target, and peak memory in MiB."""

    def read_clocks() -> list[float]:
        times = os.times()
        tool = times.children_user + times.children_system
        return [
            time.monotonic(),
            tool,
            source.read_cpu_seconds(),
            target.read_cpu_seconds(),
        ]

    os.sync()
    before = read_clocks()
    memory = action(target.address)
    return [
        *(end - start for start, end in zip(before, read_clocks(), strict=True)),
        memory / 1024,
    ]


def format_row(title: str, samples: Sequence[list[float]], crane_seconds: float) -> str:
    wall, *cpu_seconds, memory = map(statistics.median, zip(*samples, strict=True))
    walls = [sample[0] for sample in samples]
    spread = f" ({min(walls):.2f} to {max(walls):.2f})" if len(walls) > 1 else ""
    cells = [title, f"{wall:.2f} s{spread}"]
    cells.append(f"{crane_seconds / wall:.2f}x" if crane_seconds else "")
    cells += [f"{seconds:.2f} s" for seconds in cpu_seconds]
    cells.append(f"{memory:.0f} MiB" if memory else "")
    return f"| {' | '.join(cells)} |"


def print_table(results: dict[tuple[str, bool], list[list[float]]]) -> None:
    """`results` has the samples by tool, and by whether the target already had everything."""
    print(
        "| | Time | Speed against crane | Tool's CPU | Source's CPU | Target's CPU "
        "| Memory of one process |"
    )
    print("| --- " * 7 + "|")
    for (tool, is_rerun), samples in results.items():
        crane_walls = [sample[0] for sample in results.get(("crane", is_rerun), [[0]])]
        title = TITLES[tool] + (", nothing to do" if is_rerun else "")
        print(format_row(title, samples, statistics.median(crane_walls)))
    print(flush=True)


def run_scenario(scenario: Scenario, args: argparse.Namespace, directory: Path) -> None:
    results: dict[tuple[str, bool], list[list[float]]] = {}
    with start_registry(directory / "source", scenario.source_link) as source:
        release, components = write_release(
            source.directory,
            source.address,
            scenario.size_mb * 1e6,
            scenario.component_count,
        )
        benchmark = MirrorBenchmark(
            args.binary, args.baseline, source, release, components, directory
        )
        # Tools alternate, so that a temporary slowdown affects them all.
        for tool in scenario.tools * args.runs:
            action = benchmark.select_action(tool)
            with start_registry(directory / "target", scenario.target_link) as target:
                sample = measure_action(action, source, target)
                results.setdefault((tool, False), []).append(sample)
                # Before the rerun, which could make up for what the first copy left out.
                if tool not in UNVERIFIED:
                    benchmark.verify_mirror(target.address)
                if tool not in WITHOUT_RERUN:
                    sample = measure_action(action, source, target)
                    results.setdefault((tool, True), []).append(sample)
            for name in ("bundle", "oc-mirror", "home", "mirror-resources"):
                shutil.rmtree(directory / name, ignore_errors=True)
    print(
        f"{len(components) + 1} images, {scenario.size_mb:g} MB, {scenario.description}\n"
    )
    print_table(results)


def configure_scenario(scenario: Scenario, args: argparse.Namespace) -> Scenario:
    if args.quick:
        scenario = replace(scenario, size_mb=scenario.size_mb / 50, component_count=10)
    tools = tuple(args.tools or scenario.tools)
    if args.baseline and not args.tools and "copy" in tools:
        tools += ("baseline",)
    return replace(scenario, tools=tools, size_mb=args.size_mb or scenario.size_mb)


def enter_network_namespace() -> None:
    """Restart this script in a new namespace, unless it has done so."""
    if not os.environ.get(NAMESPACE_VARIABLE):
        os.environ[NAMESPACE_VARIABLE] = "1"
        user_options = ["--map-root-user"] if os.geteuid() else []
        os.execvp(
            "unshare", ["unshare", "--net", *user_options, sys.executable, *sys.argv]
        )
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def parse_arguments() -> argparse.Namespace:
    def resolve_path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=resolve_path, help="a release build of oc-upi")
    parser.add_argument(
        "--baseline", type=resolve_path, help="an older build to compare"
    )
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    parser.add_argument("--tools", nargs="+", choices=TITLES, help="the rows to run")
    parser.add_argument("--size-mb", type=float, help="replaces each scenario's size")
    parser.add_argument(
        "--runs", type=int, default=1, help="runs to take the median of"
    )
    parser.add_argument("--quick", action="store_true", help="use tiny releases")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    enter_network_namespace()
    # Clean up on SIGTERM too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        # The user's caches, credentials and proxies would change what the tools do.
        home = f"{directory}/home"
        os.environ.update(
            HOME=home,
            XDG_DATA_HOME=home,
            OC_UPI_CACHE=f"{home}/cache",
            NO_PROXY="127.0.0.1",
        )
        for name in args.scenarios:
            run_scenario(
                configure_scenario(SCENARIOS[name], args), args, Path(directory)
            )


if __name__ == "__main__":
    main()

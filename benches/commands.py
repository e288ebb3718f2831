#!/usr/bin/env python3
"""Times the offline commands on small and large inputs, and prints Markdown tables.

Usage: benches/commands.py OC_UPI [--cluster FILE] [--installer PATH] [--only GROUP]

With a real installer, run it inside `unshare -n`. Needs GNU time and openssl.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
EXAMPLE = REPOSITORY / "examples" / "bare-metal"
HEADER = "\n| Case | Median | Peak memory |\n| --- | --- | --- |"


@dataclass
class Benchmark:
    tool: Path
    work_directory: Path

    def time_command(self, *command: str | Path, status: int = 0) -> float:
        started = time.perf_counter()
        result = subprocess.run(command, cwd=self.work_directory, capture_output=True, check=False,
                              env={"HOME": str(self.work_directory), "PATH": "/usr/bin:/bin"})
        seconds = time.perf_counter() - started
        if result.returncode != status:
            raise SystemExit(f"{command}: {result.stdout[-2000:]!r} {result.stderr[-2000:]!r}")
        return seconds

    def measure_command(self, name: str, command: list[str | Path], run_count: int,
                prepare: Callable[[], object] = lambda: None, status: int = 0) -> float:
        samples = []
        for _ in range(run_count):
            prepare()
            samples.append(self.time_command(*command, status=status))
        prepare()
        self.time_command("/usr/bin/time", "-qf", "%M", "-o", "memory", *command, status=status)
        memory = int((self.work_directory / "memory").read_text()) / 1024
        median = statistics.median(samples)
        print(f"| {name} | {median * 1000:,.0f} ms | {memory:,.0f} MiB |", flush=True)
        return median

    def remove_output(self) -> None:
        shutil.rmtree(self.work_directory / "out", ignore_errors=True)

    def measure_each_command(self, label: str, cluster: Path, run_count: int) -> None:
        target: list[str | Path] = ["-f", cluster, "--dir", "out"]
        self.measure_command(f"`check`, {label}", [self.tool, "check", cluster], run_count)
        self.measure_command(f"`build`, {label}", [self.tool, "build", *target], run_count, self.remove_output)
        self.measure_command(f"`build` unchanged, {label}", [self.tool, "build", *target], run_count)
        self.measure_command(f"`plan`, {label}", [self.tool, "plan", *target], run_count)
        self.measure_command(f"`check DIR`, {label}", [self.tool, "check", "out"], run_count)
        self.measure_command(f"`output`, {label}", [self.tool, "output", "--dir", "out"], run_count)

    def write_cluster_variant(self, old: str, new: str) -> Path:
        """The example with its text from `old` on replaced."""
        head = (EXAMPLE / "cluster.yaml").read_text().split(old)[0]
        path = self.work_directory / "variant.yaml"
        path.write_text(head + new)
        return path


def measure_steps(benchmark: Benchmark, cluster: Path) -> None:
    commands: list[list[str | Path]] = [
        ["install-config", "-f", cluster], ["proxy", "--http", "http://other.example.com:3128"],
        ["manifests"], ["scheduler", "--masters-schedulable", "true"], ["ignition"],
    ]
    for index, step in enumerate(commands):
        def run_previous_steps(count: int = index) -> None:
            benchmark.remove_output()
            for command in commands[:count]:
                benchmark.time_command(benchmark.tool, *command, "--dir", "out")
        benchmark.measure_command(f"`{step[0]}`", [benchmark.tool, *step, "--dir", "out"], 15, run_previous_steps)


def compare_with_installer(benchmark: Benchmark, cluster: Path, installer: Path) -> None:
    """The installer's own time, and that of oc-upi around it, for the installer's release."""
    version_output = subprocess.run([installer, "version"], capture_output=True, text=True, check=True)
    directory = shutil.copytree(cluster.parent, benchmark.work_directory / "own", copy_function=shutil.copyfile)
    lines = cluster.read_text().splitlines()
    lines = [line for line in lines if not line.startswith("release:")]
    cluster = directory / cluster.name
    cluster.write_text("\n".join([*lines, f"release: {version_output.stdout.split()[1]}\n"]))
    benchmark.time_command(benchmark.tool, "install-config", "-f", cluster, "--dir", "config")

    def prepare_installer_directory() -> None:
        benchmark.remove_output()
        (benchmark.work_directory / "out").mkdir()
        shutil.copy(benchmark.work_directory / "config/install-config.yaml", benchmark.work_directory / "out")

    build: list[str | Path] = [benchmark.tool, "build", "-f", cluster, "--dir", "out"]
    installer_seconds = benchmark.measure_command("`openshift-install create manifests`",
                           [installer, "create", "manifests", "--dir", "out"], 50, prepare_installer_directory)
    builtin_seconds = benchmark.measure_command("`build`, built-in renderer", build, 50, benchmark.remove_output)
    print(f"| The built-in `build` is faster by | {installer_seconds / builtin_seconds:.1f}x | |")

    # Key generation varies by far more than the overhead, so the installer's time is taken out
    # of each run itself.
    timing_wrapper = benchmark.work_directory / "timed-installer"
    timing_wrapper.write_text(f'#!/bin/bash\nstart=$EPOCHREALTIME\n"{installer}" "$@" || exit\n'
                     f'[ "$1" = coreos ] || echo "-$start $EPOCHREALTIME" >>"{benchmark.work_directory}/installer-times"\n')
    timing_wrapper.chmod(0o755)
    overheads = []
    for _ in range(15):
        benchmark.remove_output()
        (benchmark.work_directory / "installer-times").write_text("")
        total_seconds = benchmark.time_command(*build, "--installer", timing_wrapper)
        overheads.append(total_seconds - sum(map(float, (benchmark.work_directory / "installer-times").read_text().split())))
    print(f"| Overhead of a `build` with the installer | {statistics.median(overheads) * 1000:.0f} ms | |")


def measure_sealed_build(benchmark: Benchmark) -> None:
    """A directory that the tests' stub installer has sealed."""
    stub = benchmark.work_directory / "bin" / "stub"
    stub.parent.mkdir()
    installer = shutil.copy(REPOSITORY / "fixtures" / "stub-installer.sh", stub.parent)
    stub.with_suffix(".version").write_text("4.20.0")
    stub.with_suffix(".oc-upi").write_text(str(benchmark.tool))
    stub.with_suffix(".stream").write_text("null")
    benchmark.time_command("openssl", "req", "-x509", "-newkey", "rsa", "-nodes", "-days", "1", "-subj",
                           "/CN=stub", "-keyout", "/dev/null", "-out", stub.with_suffix(".crt"))
    build: list[str | Path] = [benchmark.tool, "build", "--dir", "out"]
    benchmark.remove_output()
    benchmark.time_command(*build, "--installer", installer)
    benchmark.measure_command("`build` unchanged, sealed, 6 nodes", build, 50)


def write_nodes_cluster(benchmark: Benchmark, count: int) -> Path:
    text = """network: {machine: 10.8.0.0/16, gateway: 10.8.0.1, dns: 10.8.0.2, loadBalancer: 10.8.0.2}
bootServer: http://10.8.0.2:8080
installConfig: {networking: {clusterNetwork: [{cidr: 10.128.0.0/10, hostPrefix: 23}]}}
nodeDefaults: {disk: /dev/sda, interface: eno1}
nodes:
"""
    for index in range(count):
        role = "bootstrap" if index == 0 else "master" if index < 4 else "worker"
        high, low = divmod(index, 200)
        text += (f"  - {{name: n{index}, role: {role}, ip: 10.8.{high + 1}.{low + 1}, "
                 f'mac: "52:54:00:00:{high:02x}:{low:02x}"}}\n')
    return benchmark.write_cluster_variant("network:", text)


def write_manifests_cluster(benchmark: Benchmark, count: int) -> Path:
    directory = benchmark.work_directory / f"manifests-{count}"
    directory.mkdir()
    for index in range(count):
        settings = {f"key-{key}": f"value {index} {key}" for key in range(10)}
        (directory / f"{index}.yaml").write_text(json.dumps({
            "apiVersion": "v1", "kind": "ConfigMap", "data": settings,
            "metadata": {"name": f"settings-{index}", "namespace": "default"}}))
    return benchmark.write_cluster_variant("network:", f"workers: 2\nmanifests: {directory}\n")


def write_trust_bundle_cluster(benchmark: Benchmark) -> Path:
    benchmark.time_command("openssl", "genpkey", "-algorithm", "rsa", "-out", "key")
    script = ('for n in $(seq 900); do openssl req -x509 -key key -days 900 -subj "/CN=CA $n"; done'
              " >bundle.pem")
    benchmark.time_command("sh", "-c", script)
    return benchmark.write_cluster_variant("network:", "workers: 2\ntrustBundle: {file: bundle.pem}\n")


def measure_rejections(benchmark: Benchmark) -> None:
    levels = "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))
    (benchmark.work_directory / "alias bomb").write_text("a0: &a0 x\n" + levels)
    (benchmark.work_directory / "deep nesting").write_text("[" * 1_000_000)
    with (benchmark.work_directory / "1 GB file").open("w") as large_file:
        large_file.truncate(1 << 30)
    for name in ("alias bomb", "deep nesting", "1 GB file"):
        benchmark.measure_command(f"`check` rejects: {name}", [benchmark.tool, "check", name], 5, status=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", type=Path)
    parser.add_argument("--cluster", type=Path, default=EXAMPLE / "cluster.yaml")
    parser.add_argument("--installer", type=Path)
    parser.add_argument("--only", choices=["small", "installer", "nodes", "large", "rejections"])
    args = parser.parse_args()
    cluster = args.cluster.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(args.tool.resolve(), Path(scratch))
        shutil.copytree(EXAMPLE, benchmark.work_directory, dirs_exist_ok=True)
        print(HEADER)
        if args.only in (None, "small"):
            benchmark.measure_each_command("6 nodes", cluster, 50)
            measure_steps(benchmark, cluster)
            measure_sealed_build(benchmark)
        if args.only in (None, "installer") and args.installer:
            compare_with_installer(benchmark, cluster, args.installer.resolve())
        if args.only in (None, "nodes"):
            for count in (200, 2_000):
                benchmark.measure_each_command(f"{count:,} nodes", write_nodes_cluster(benchmark, count), 5)
        if args.only in (None, "large"):
            benchmark.measure_each_command("10,000 manifests", write_manifests_cluster(benchmark, 10_000), 3)
            benchmark.measure_each_command("1 MB trust bundle", write_trust_bundle_cluster(benchmark), 5)
        if args.only in (None, "rejections"):
            measure_rejections(benchmark)


if __name__ == "__main__":
    main()

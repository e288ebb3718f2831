#!/usr/bin/env python3
"""Compare `oc-upi fetch` with curl, sha256sum and tar in turn, from a site on loopback.

Some systems' sha256sum is OpenSSL's, which uses the processor's SHA instructions, so that is timed
too. Needs curl, gpg, gzip, openssl, sha256sum and tar, and 4 GB in $TMPDIR.
"""

import argparse
import hashlib
import json
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

VERSION = "4.20.0"
RELEASE_DIRECTORY = f"x86_64/clients/ocp/{VERSION}"
# Close to the sizes of RHCOS 9.6's files, in MB.
BOOT_IMAGES = {"kernel": 15, "initramfs": 115, "rootfs": 1100}
CHUNK_BYTES = 1 << 20


class RateLimitedServer(ThreadingHTTPServer):
    """Serves a directory through one link, whose bytes per second all connections share."""

    rate = 0.0
    free_at = 0.0
    lock = threading.Lock()

    def wait_for_link(self, size: int) -> None:
        with self.lock:
            now = time.monotonic()
            # An idle link saves up no more than a socket's buffer would hold.
            self.free_at = max(self.free_at, now - 4 * CHUNK_BYTES / self.rate) + size / self.rate
            delay = self.free_at - now
        time.sleep(max(delay, 0))


class Handler(SimpleHTTPRequestHandler):
    server: RateLimitedServer

    def copyfile(self, source: Any, outputfile: Any) -> None:
        size = os.fstat(source.fileno()).st_size
        for offset in range(0, size, CHUNK_BYTES):
            if self.server.rate:
                self.server.wait_for_link(min(CHUNK_BYTES, size - offset))
            self.connection.sendfile(source, offset, CHUNK_BYTES)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def run_script(script: str, directory: Path) -> None:
    subprocess.run(["sh", "-ec", script], cwd=directory, check=True, capture_output=True)


def publish_site(root: Path, url: str, installer: Path, client: Path) -> None:
    """Lay out a signed site, whose installer lists boot images of random bytes."""
    directory = root / RELEASE_DIRECTORY
    directory.mkdir(parents=True)
    parts = {}
    for name, megabytes in BOOT_IMAGES.items():
        generator, checksum = random.Random(name), hashlib.sha256()
        with (root / name).open("wb") as file:
            for _ in range(megabytes):
                block = generator.randbytes(1_000_000)
                checksum.update(block)
                file.write(block)
        parts[name] = {"location": f"{url}/{name}", "sha256": checksum.hexdigest()}
    stream = {"architectures": {"x86_64": {"artifacts": {"metal": {"formats": {"pxe": parts}}}}}}
    # A real installer would list other boot images, so a script stands in front of its bytes.
    cases = f"version) echo $0 {VERSION};; coreos) echo '{json.dumps(stream)}';;"
    script = f"#!/bin/sh\ncase $1 in {cases} esac\nexit\n"
    (directory / "openshift-install").write_bytes(script.encode() + installer.read_bytes())
    shutil.copy(client, directory / "oc")
    run_script(
        f"""export GNUPGHOME={root}/gpg; mkdir -m 700 $GNUPGHOME
        chmod +x openshift-install
        tar c openshift-install | gzip -3 >openshift-install-linux-{VERSION}.tar.gz
        tar c oc | gzip -3 >openshift-client-linux-{VERSION}.tar.gz
        rm openshift-install oc; sha256sum *.tar.gz >sha256sum.txt
        gpg --batch --passphrase '' --quick-generate-key bench rsa4096 sign never
        gpg --sign sha256sum.txt; gpg --export >{root}/key; gpgconf --kill all""",
        directory,
    )


def format_baseline_script(url: str, has_images: bool, hasher: str) -> str:
    tools = f"""for file in sha256sum.txt openshift-install-linux-{VERSION}.tar.gz \
            openshift-client-linux-{VERSION}.tar.gz; do
            curl -fsSO {url}/{RELEASE_DIRECTORY}/$file; done
        {hasher} *.tar.gz
        for archive in *.tar.gz; do tar xzf $archive; done"""
    images = f"""
        for file in {" ".join(BOOT_IMAGES)}; do curl -fsSO {url}/$file; done
        {hasher} {" ".join(BOOT_IMAGES)}"""
    return tools + (images if has_images else "")


def time_script(script: str, directory: Path) -> float:
    """Time a script in an empty directory, with nothing left for the disk to write."""
    directory.mkdir()
    os.sync()
    start = time.monotonic()
    run_script(script, directory)
    elapsed = time.monotonic() - start
    shutil.rmtree(directory)
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="oc-upi")
    parser.add_argument("installer", type=Path, help="an openshift-install, used only as data")
    parser.add_argument("client", type=Path, help="an oc, likewise")
    parser.add_argument("--runs", type=int, default=3, help="the median is shown (default 3)")
    options = parser.parse_args()
    os.environ["no_proxy"] = "127.0.0.1"
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        site = RateLimitedServer(("127.0.0.1", 0), partial(Handler, directory=scratch))
        threading.Thread(target=site.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{site.server_port}"
        publish_site(root, url, options.installer, options.client)
        fetch = (
            f"OC_UPI_CACHE=. {options.binary.resolve()} fetch --release {VERSION} "
            f"--download-site {url} --trust-key {root}/key --boot-images"
        )
        print("| Files | Link | oc-upi | curl, sha256sum, tar | curl, openssl, tar |")
        print("| --- | --- | --- | --- | --- |")
        for has_images, gigabits in ((False, 0), (True, 0), (False, 1)):
            site.rate = gigabits * 1e9 / 8
            scripts = [f"{fetch} {'pxe' if has_images else 'none'}"]
            scripts += [
                format_baseline_script(url, has_images, hasher)
                for hasher in ("sha256sum", "openssl sha256")
            ]
            runs = [
                [time_script(script, root / "out") for script in scripts]
                for _ in range(options.runs)
            ]
            oc_upi_seconds, *baselines = (
                statistics.median(times) for times in zip(*runs, strict=True)
            )
            files = "installer, oc" + (", PXE images" if has_images else "")
            link = f"{gigabits} Gbit/s" if gigabits else "unlimited"
            baseline_columns = " | ".join(
                f"{baseline:.2f} s ({baseline / oc_upi_seconds:.1f}x)" for baseline in baselines
            )
            print(f"| {files} | {link} | {oc_upi_seconds:.2f} s | {baseline_columns} |")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Time `oc-upi mirror save` of a large operator catalog, and measure its memory.

Usage: benches/catalog.py OC_UPI

The catalog has 150 packages of 4 versions and one of 200. Each version embeds 1 MB of manifests, as
those of catalogs before 4.17 do. Needs Linux, `unshare`, `ip` and `docker-registry`.
"""

import base64
import gzip
import json
import os
import random
import shutil
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from mirror import enter_network_namespace, run_command
from mirror_release import BLOCK_BYTES, LAYER_TYPE, RegistryStorage, generate_layer
from mirror_servers import NetworkLink, Registry, start_registry

VERSION_COUNTS = {"large": 200} | {f"operator-{index}": 4 for index in range(150)}
MANIFEST_BYTES = 750_000
CONFIGS_LABEL = "operators.operatorframework.io.index.configs.v1"
CASES: dict[str, dict[str, object]] = {
    "One package's newest version": {"packages": [{"name": "operator-0"}]},
    "Every package's newest version": {},
    "200 versions of one package": {"full": True, "packages": [{"name": "large"}]},
}


def generate_objects(package: str, image: str) -> Iterator[object]:
    versions = [f"1.0.{patch}" for patch in range(VERSION_COUNTS[package])]
    names = [f"{package}.v{version}" for version in versions]
    entries = [{"name": names[0]}]
    entries += [{"name": new, "replaces": old} for old, new in pairwise(names)]
    yield {"schema": "olm.package", "name": package, "defaultChannel": "stable"}
    yield {"schema": "olm.channel", "package": package, "name": "stable", "entries": entries}
    for name, version in zip(names, versions, strict=True):
        data = base64.b64encode(random.Random(name).randbytes(MANIFEST_BYTES)).decode()
        yield {
            "schema": "olm.bundle",
            "package": package,
            "name": name,
            "image": image,
            "properties": [
                {"type": "olm.package", "value": {"packageName": package, "version": version}},
                {"type": "olm.bundle.object", "value": {"data": data}},
            ],
        }


def write_catalog(registry: Registry) -> str:
    """Return the catalog's reference."""
    storage = RegistryStorage(registry.directory)
    layer = storage.write_blob(LAYER_TYPE, generate_layer(0, 1000))
    image = f"{registry.address}/bundle@{storage.write_image('bundle', {}, [layer])}"
    with tempfile.TemporaryFile() as archive:
        with (
            gzip.GzipFile(fileobj=archive, mode="w", compresslevel=0) as compressed,
            tarfile.open(fileobj=compressed, mode="w") as tar,
        ):
            for package in VERSION_COUNTS:
                objects = generate_objects(package, image)
                with Path("package.json").open("w") as file:
                    file.writelines(json.dumps(item) + "\n" for item in objects)
                tar.add("package.json", f"configs/{package}/catalog.json")
        archive.seek(0)
        layer = storage.write_blob(LAYER_TYPE, iter(lambda: archive.read(BLOCK_BYTES), b""))
    digest = storage.write_image("catalog", {CONFIGS_LABEL: "/configs"}, [layer])
    storage.write_link("catalog", "_manifests/tags/v4.16/current", digest)
    return f"{registry.address}/catalog:v4.16"


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    binary = Path(sys.argv[1]).resolve()
    enter_network_namespace()
    with (
        tempfile.TemporaryDirectory() as directory,
        start_registry(Path(directory, "source"), NetworkLink()) as source,
    ):
        os.chdir(directory)
        os.environ.update(HOME=directory, OC_UPI_CACHE=f"{directory}/cache", NO_PROXY="127.0.0.1")
        catalog = write_catalog(source)
        print("| Selection | Time | Peak memory |\n| --- | ---: | ---: |")
        for title, selection in CASES.items():
            config = {
                "apiVersion": "mirror.openshift.io/v2alpha1",
                "kind": "ImageSetConfiguration",
                "mirror": {"operators": [{"catalog": catalog, **selection}]},
            }
            Path("imageset.yaml").write_text(json.dumps(config))
            options = ["--config=imageset.yaml", "--to=bundle", "--plain-http"]
            started = time.monotonic()
            memory_kib = run_command(binary, "mirror", "save", *options)
            seconds = time.monotonic() - started
            print(f"| {title} | {seconds:.1f} s | {memory_kib / 1024:.0f} MiB |", flush=True)
            shutil.rmtree("bundle")


if __name__ == "__main__":
    main()

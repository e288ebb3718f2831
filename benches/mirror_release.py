"""Write a synthetic OpenShift release into the storage directory of a distribution registry.

The sizes follow release 4.16.15 (20.1 GB in 191 images), scaled to the requested total: shared base
layers, and 245 other layers with a median of 31 MB and a 90th percentile of 175 MB. The largest
layer is about 8% of the release.
"""

import gzip
import hashlib
import io
import json
import math
import random
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import NormalDist
from tempfile import NamedTemporaryFile
from typing import TypedDict

COMPONENTS = "openshift-release-dev/ocp-v4.0-art-dev"
RELEASES = "openshift-release-dev/ocp-release"
VERSION = "4.20.0"
TAG = f"{VERSION}-x86_64"
MANIFEST_TYPE = "application/vnd.docker.distribution.manifest.v2+json"
CONFIG_TYPE = "application/vnd.docker.container.image.v1+json"
LAYER_TYPE = "application/vnd.docker.image.rootfs.diff.tar.gzip"
BASE_LAYER_SHARES = (0.0040, 0.0014)
LAYERS_PER_COMPONENT = 245 / 190
LOG_SIZE_DEVIATION = math.log(175 / 31) / NormalDist().inv_cdf(0.9)
CONFIG_BYTES = 23_000
BLOCK_BYTES = 1 << 20


class Descriptor(TypedDict):
    mediaType: str
    size: int
    digest: str


class RegistryStorage:
    """Writing the files is several times as fast as pushing them."""

    def __init__(self, directory: Path) -> None:
        self.root = directory / "docker/registry/v2"
        self.root.mkdir(parents=True)

    def write_blob(self, media_type: str, chunks: Iterable[bytes]) -> Descriptor:
        sha256 = hashlib.sha256()
        with NamedTemporaryFile(dir=self.root, delete=False) as file:
            for chunk in chunks:
                sha256.update(chunk)
                file.write(chunk)
            size = file.tell()
        digest = sha256.hexdigest()
        directory = self.root / "blobs/sha256" / digest[:2] / digest
        directory.mkdir(parents=True, exist_ok=True)
        Path(file.name).rename(directory / "data")
        return {"mediaType": media_type, "size": size, "digest": f"sha256:{digest}"}

    def write_link(self, repository: str, path: str, digest: str) -> None:
        directory = self.root / "repositories" / repository / path
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "link").write_text(digest)

    def write_image(
        self, repository: str, labels: dict[str, str], layers: list[Descriptor]
    ) -> str:
        """Return the manifest's digest."""
        config = {
            "architecture": "amd64",
            "os": "linux",
            "config": {"Labels": {**labels, "padding": "." * CONFIG_BYTES}},
            # No mirroring tool unpacks a layer to check these.
            "rootfs": {"type": "layers", "diff_ids": [x["digest"] for x in layers]},
        }
        config_blob = self.write_blob(CONFIG_TYPE, [json.dumps(config).encode()])
        for blob in [config_blob, *layers]:
            digest = blob["digest"]
            self.write_link(repository, f"_layers/{digest.replace(':', '/')}", digest)
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": config_blob,
            "layers": layers,
        }
        manifest_bytes = json.dumps(manifest).encode()
        digest = self.write_blob(MANIFEST_TYPE, [manifest_bytes])["digest"]
        revision = f"_manifests/revisions/{digest.replace(':', '/')}"
        self.write_link(repository, revision, digest)
        return digest


def generate_layer(seed: int, size: int) -> Iterator[bytes]:
    """A gzipped tar of one file of about `size` bytes, stored without compression."""
    header = tarfile.TarInfo(f"usr/share/data-{seed}")
    header.size = math.ceil(size / tarfile.BLOCKSIZE) * tarfile.BLOCKSIZE
    block = random.Random(seed).randbytes(min(header.size, BLOCK_BYTES))
    compressor = zlib.compressobj(level=0, wbits=31)
    yield compressor.compress(header.tobuf())
    for offset in range(0, header.size, BLOCK_BYTES):
        yield compressor.compress(block[: header.size - offset])
    yield compressor.compress(bytes(2 * tarfile.BLOCKSIZE)) + compressor.flush()


def list_layer_sizes(total_bytes: float, layer_count: int) -> list[int]:
    """Evenly spaced quantiles of a log-normal distribution, shuffled."""
    quantiles = (
        NormalDist().inv_cdf((index + 0.5) / layer_count)
        for index in range(layer_count)
    )
    weights = [math.exp(LOG_SIZE_DEVIATION * quantile) for quantile in quantiles]
    random.Random(0).shuffle(weights)
    scale = total_bytes / sum(weights)
    return [math.ceil(weight * scale) for weight in weights]


def build_release_layer(components: list[str]) -> bytes:
    tags = [
        {"name": f"component-{index:03}", "from": {"kind": "DockerImage", "name": name}}
        for index, name in enumerate(components)
    ]
    documents = {
        "image-references": {
            "kind": "ImageStream",
            "apiVersion": "image.openshift.io/v1",
            "metadata": {"name": VERSION},
            "spec": {"tags": tags},
        },
        "release-metadata": {"kind": "cincinnati-metadata-v0", "version": VERSION},
    }
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, document in documents.items():
            content = json.dumps(document).encode()
            header = tarfile.TarInfo(f"release-manifests/{name}")
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))
    return gzip.compress(archive.getvalue(), mtime=0)


def write_release(
    directory: Path, address: str, total_bytes: float, component_count: int
) -> tuple[str, list[str]]:
    """Return the release and its components by digest, as the registry at `address` has them."""
    storage = RegistryStorage(directory)
    base_sizes = [math.ceil(total_bytes * share) for share in BASE_LAYER_SHARES]
    layer_count = round(component_count * LAYERS_PER_COMPONENT)
    sizes = base_sizes + list_layer_sizes(total_bytes - sum(base_sizes), layer_count)

    def write_layer(index: int) -> Descriptor:
        return storage.write_blob(LAYER_TYPE, generate_layer(index, sizes[index]))

    with ThreadPoolExecutor(4) as pool:
        layers = list(pool.map(write_layer, range(len(sizes))))
    base_layers, own_layers = layers[: len(base_sizes)], layers[len(base_sizes) :]
    components = []
    for index in range(component_count):
        stack = base_layers + own_layers[index::component_count]
        digest = storage.write_image(COMPONENTS, {"index": str(index)}, stack)
        components.append(f"{address}/{COMPONENTS}@{digest}")

    top_layer = storage.write_blob(LAYER_TYPE, [build_release_layer(components)])
    stack = [*base_layers, own_layers[0], top_layer]
    digest = storage.write_image(RELEASES, {"io.openshift.release": VERSION}, stack)
    storage.write_link(RELEASES, f"_manifests/tags/{TAG}/current", digest)
    return f"{address}/{RELEASES}@{digest}", components

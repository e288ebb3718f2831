#!/usr/bin/env python3
"""Times `oc-upi lint` on growing inputs, and prints a Markdown table.

Usage: benches/lint.py OC_UPI [KUBE_LINTER]

Each application is a Deployment, a Service, a ServiceAccount, a ConfigMap and a
disruption budget. All share one namespace and one label, which is the hard case for
selectors, and every tenth has two violations.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = [10, 1_000, 10_000, 40_000]
RUNS = 5
APPLICATION = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: NAME
  namespace: shop
  labels:
    app: NAME
    tier: web
spec:
  replicas: 3
  selector:
    matchLabels:
      app: NAME
      tier: web
  template:
    metadata:
      labels:
        app: NAME
        tier: web
    spec:
      serviceAccountName: NAME
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app: NAME
      containers:
        - name: server
          image: registry.example.com/shop/NAME:TAG
          env:
            - name: LISTEN
              value: ":8080"
            - name: LOG_LEVEL
              value: info
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /healthz
              port: http
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
            limits:
              memory: 128Mi
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
---
apiVersion: v1
kind: Service
metadata:
  name: NAME
  namespace: shop
spec:
  selector:
    tier: web
    app: SELECTED
  ports:
    - port: 80
      targetPort: http
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: NAME
  namespace: shop
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: NAME
  namespace: shop
data:
  settings.ini: |
    [server]
    workers = 4
    timeout = 30
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: NAME
  namespace: shop
spec:
  minAvailable: 2
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      tier: web
      app: NAME
"""


def generate_documents(count: int) -> list[str]:
    """Returns `count` YAML documents."""
    objects: list[str] = []
    for index in range(count // 5):
        name = f"app-{index}"
        tag, selected = ("latest", "nothing") if index % 10 == 0 else ("1.2", name)
        text = APPLICATION.replace("NAME", name).replace("TAG", tag)
        objects += text.replace("SELECTED", selected).split("---\n")
    return objects


def measure_seconds(program: str, directory: str, findings: int) -> float:
    """The median time of a run that reports the expected findings and no others."""
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        run = subprocess.run([program, "lint", directory], capture_output=True, check=False)
        times.append(time.perf_counter() - start)
        if run.stdout.count(b"(check: ") != findings:
            sys.exit(f"{program} did not report {findings} findings: {run.stderr!r}")
    return statistics.median(times)


def main() -> None:
    programs = sys.argv[1:]
    if not programs:
        sys.exit(__doc__)
    names = " | ".join(Path(program).name for program in programs)
    print(f"| Objects | Layout | {names} | Per object |")
    print("| ---: | --- |" + " ---: |" * (len(programs) + 1))
    for size in SIZES:
        objects = generate_documents(size)
        findings = 2 * len(range(0, size // 5, 10))
        layouts = {"one file": ["---\n".join(objects)], "a file each": objects}
        for layout, texts in layouts.items():
            with tempfile.TemporaryDirectory() as directory:
                for index, text in enumerate(texts):
                    Path(directory, f"{index}.yaml").write_text(text)
                times = [measure_seconds(program, directory, findings) for program in programs]
            cells = " | ".join(f"{duration * 1e3:,.0f} ms" for duration in times)
            print(f"| {size:,} | {layout} | {cells} | {times[0] / size * 1e6:.0f} µs |")


if __name__ == "__main__":
    main()

catalog-disabled:
  situation: 'An OperatorHub has `disableAllDefaultSources: true`, and a Subscription has `source: redhat-operators`.'
  fix: Subscribe to your mirrored catalog, or enable the default one.
dangling-service:
  situation: 'A Service selects `app: web`, and the Deployment''s pods have `app: www`.'
  fix: Make the selector match the pods' labels.
deprecated-service-account-field:
  situation: 'A pod has `serviceAccount: web`.'
  fix: Use `serviceAccountName`.
docker-sock:
  situation: A container mounts the host path `/var/run/docker.sock`.
  fix: Remove the mount.
drop-net-raw-capability:
  situation: 'A container has `capabilities: {add: [NET_ADMIN]}` and drops nothing.'
  fix: 'Add `drop: [ALL]` or `drop: [NET_RAW]`.'
duplicate-env-var:
  situation: A container's `env` lists `LOG_LEVEL` twice.
  fix: Remove one entry.
duplicate-object:
  situation: Two files define the ConfigMap `default/settings` with different data.
  fix: Remove or rename one.
env-var-secret:
  situation: 'A container has `{name: API_SECRET, value: abc}`.'
  fix: Use `valueFrom.secretKeyRef`.
host-ipc:
  situation: 'A pod has `hostIPC: true`.'
  fix: Remove it.
host-network:
  situation: 'A pod has `hostNetwork: true`.'
  fix: Remove it, and expose the pod through a Service.
host-pid:
  situation: 'A pod has `hostPID: true`.'
  fix: Remove it.
initramfs-network:
  situation: A MachineConfig binds the root volume to Tang on release 4.9, and the nodes have static addresses.
  fix: Install each node with its script in `boot/install/`, or use DHCP.
invalid-manifest:
  situation: 'A ConfigMap has `metadata: {name: My_Settings}`.'
  fix: Correct the field that the finding points at.
invalid-target-ports:
  situation: 'A container''s port has `name: http_metrics`.'
  fix: Use at most 15 lower-case letters, digits and hyphens, or a number from 1 to 65535.
job-ttl-seconds-after-finished:
  situation: A Job has no `ttlSecondsAfterFinished`.
  fix: Set it on a Job, and remove it from a CronJob's template.
latest-tag:
  situation: 'A container has `image: registry.example.com/app:latest`.'
  fix: Use a version tag or a digest.
liveness-port:
  situation: '`livenessProbe` uses port 8081, and `ports` lists only 8080.'
  fix: Declare the port, or correct the probe.
machine-config-first-boot:
  situation: A MachineConfig for a running cluster has `storage.disks`.
  fix: Supply it at install time, and don't change that field later.
machine-config-refused:
  situation: A MachineConfig has a file with the relative path `etc/motd`.
  fix: Correct the field that the finding points at.
machine-config-unused:
  situation: A MachineConfig lacks the label `machineconfiguration.openshift.io/role`.
  fix: Add the label of a pool, correct the field, or remove the overridden file.
manifest-not-read:
  situation: A manifest is in `openshift/extra/`, or ends in `.txt`.
  fix: Put it directly in `openshift/`, with the extension `.yaml`.
manifest-overwritten:
  situation: '`manifests/proxy.yaml` and `openshift/proxy.yaml` both exist.'
  fix: Rename one.
mismatching-selector:
  situation: 'A Deployment selects `app: web`, and its template has `app: www`.'
  fix: Use the same labels in both.
missing-definition:
  situation: '`openshift/` has an NMState object, whose CRD an operator installs later.'
  fix: Add the CRD, or apply the object after the install.
missing-namespace:
  situation: A ConfigMap is in the namespace `apps`, which no manifest creates.
  fix: Add the Namespace, and set `metadata.namespace`.
no-anti-affinity:
  situation: 'A Deployment has `replicas: 3` and no `affinity`.'
  fix: Add a `podAntiAffinity` on `kubernetes.io/hostname`.
no-extensions-v1beta:
  situation: 'An Ingress has `apiVersion: extensions/v1beta1`.'
  fix: Use `networking.k8s.io/v1`, or `apps/v1` for workloads.
no-read-only-root-fs:
  situation: A container has no `securityContext`.
  fix: 'Set `readOnlyRootFilesystem: true`, and mount volumes where it writes.'
node-setting-conflict:
  situation: A worker's `partitions` and a worker MachineConfig both set up `/var/lib/containers`.
  fix: Keep the setting in one of them.
non-existent-service-account:
  situation: 'A pod has `serviceAccountName: web`, and no manifest creates it.'
  fix: Add the ServiceAccount.
one-object-per-file:
  situation: A file in `openshift/` has a Namespace and a Subscription, separated by `---`.
  fix: Use one file for each object; `manifests` in cluster.yaml splits them for you.
operator-group:
  situation: A Subscription is in a new namespace without an OperatorGroup.
  fix: Create exactly one OperatorGroup there.
pdb-max-unavailable:
  situation: 'A PodDisruptionBudget has `maxUnavailable: 0`.'
  fix: Allow at least 1.
pdb-min-available:
  situation: 'A PodDisruptionBudget has `minAvailable: 2` for two replicas.'
  fix: Lower it, or add a replica.
pdb-unhealthy-pod-eviction-policy:
  situation: A PodDisruptionBudget has no `unhealthyPodEvictionPolicy`.
  fix: Set it to `AlwaysAllow` or `IfHealthyBudget`.
privilege-escalation-container:
  situation: 'A container has `allowPrivilegeEscalation: true`.'
  fix: Set it to `false`, and don't add `SYS_ADMIN`.
privileged-container:
  situation: 'A container has `privileged: true`.'
  fix: Remove it, and add only the capabilities that it needs.
readiness-port:
  situation: '`readinessProbe` uses port 8081, and `ports` lists only 8080.'
  fix: Declare the port, or correct the probe.
registry-config-invalid:
  situation: The Image config has both `allowedRegistries` and `blockedRegistries`.
  fix: Keep one list, and correct the entry that the finding points at.
release-registry-blocked:
  situation: '`allowedRegistries` lists only `registry.example.com`.'
  fix: Add the release's registry and its mirror.
root-partition-size:
  situation: 'A partition on the boot disk has `startMiB: 5000`.'
  fix: Start it at 25000 or later.
run-as-non-root:
  situation: 'A container has `runAsUser: 0`.'
  fix: 'Set `runAsNonRoot: true`, and remove user and group 0.'
sensitive-host-mounts:
  situation: A container mounts the host path `/etc`.
  fix: Mount only what it needs, from a ConfigMap or a volume.
shared-disk-id:
  cluster: 'nodeDefaults: {disk: {wwn: "0x5000c500a1b2c3d4"}}'
  fix: Set the WWN on each node, or use hints such as `minSizeGiB`.
ssh-port:
  situation: 'A container has `containerPort: 22`.'
  fix: Remove the SSH server, and use `oc exec`.
startup-port:
  situation: '`startupProbe` uses port 8081, and `ports` lists only 8080.'
  fix: Declare the port, or correct the probe.
systemd-unit-invalid:
  situation: The mount unit for `/var/lib/containers` is named `containers.mount`.
  fix: 'Correct the unit: here, name it `var-lib-containers.mount`.'
unmounted-file-system:
  situation: A MachineConfig has an entry in `storage.filesystems`, and no mount unit.
  fix: Add an enabled mount unit, or use the node's `partitions`.
unsafe-sysctls:
  situation: A pod sets the sysctl `kernel.msgmax`.
  fix: Remove it, or set it on the nodes.
unserved-api:
  situation: 'A CronJob has `apiVersion: batch/v1beta1`.'
  fix: Use the version that the finding names.
unset-cpu-requirements:
  situation: A container has no `resources`.
  fix: Set `resources.requests.cpu`.
unset-memory-requirements:
  situation: A container has no `resources`.
  fix: Set `resources.limits.memory`.

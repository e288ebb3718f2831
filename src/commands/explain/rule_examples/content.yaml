image-not-redirected:
  situation: A Deployment's image is in a registry that no mirror rule covers.
  fix: Write a fully qualified reference, by digest where the finding says so, and mirror it.
image-registry-storage:
  cluster: 'imageRegistry: {storage: nfs}'
  fix: Add or remove the field that the finding names.
image-registry-unsupported:
  cluster: 'imageRegistry: {storage: emptyDir}'
  platform: aws
  fix: Remove `imageRegistry`, or enable the `ImageRegistry` capability.
manifest-clash:
  situation: '`manifests` includes a Scheduler named `cluster`.'
  fix: Change the installer's object with `patches` instead.
manifest-tool:
  situation: '`manifests` lists a Butane file, and `butane` is not on PATH.'
  fix: Install the program, or correct the error that it reports.
oc-mirror-release:
  situation: oc-mirror pushed to `mirror.example.com/ocp`, and `mirror.registry` lacks `/ocp`.
  fix: Set `mirror.registry` to oc-mirror's destination.
operator-approval:
  situation: Two operators share a namespace, and one of them has manual approval.
  fix: Give that operator its own namespace, or use one approval mode for both.
operator-settings:
  situation: Two entries under `operators` subscribe to one package in one namespace.
  fix: Correct or remove the entry that the finding points at.
patch-refused:
  situation: A patch changes the DNS object's `baseDomain`.
  fix: Set the value in cluster.yaml or `installConfig`.
patch-target:
  situation: A patch's target has the name `clsuter`.
  fix: Correct the target's kind and name, or remove the patch.
router-placement:
  situation: Infra nodes exist, and `manifests` has a default IngressController without `nodePlacement`.
  fix: Add a `nodePlacement` that selects `node-role.kubernetes.io/infra`.
template-error:
  situation: A template uses `{{ replicas }}`, which is not defined.
  fix: Define the variable, or correct the line that the finding points at.
unreadable-manifests:
  cluster: 'manifests: missing-directory'
  fix: Correct the path, which is relative to the cluster file.

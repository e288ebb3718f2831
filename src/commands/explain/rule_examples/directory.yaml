admin-credentials-missing:
  situation: '`auth/kubeconfig` was moved out of a sealed directory.'
  fix: Restore it from a backup, or allow the rule if you moved it on purpose.
bootstrap-certificates:
  situation: bootstrap.ign was generated on Friday, and the nodes boot on Monday.
  fix: If the cluster was never installed, run `oc-upi build --fresh`, which creates a new cluster and erases installed nodes. A running cluster is not affected.
builtin-unsupported:
  situation: '`oc-upi build --renderer builtin` for release 4.17.'
  fix: Run `oc-upi build --fetch`, which renders with the release's installer.
cloud-credentials-unusable:
  situation: The AWS credentials file has a session token from single sign-on.
  fix: Use an IAM user's access key or a service account key, or `ccoctl`.
directory-reused:
  situation: A new install-config.yaml was copied into the directory of an earlier install.
  fix: Use an empty directory.
edits-discarded:
  situation: install-config.yaml was copied back beside edited manifests.
  fix: Move install-config.yaml out of the directory.
file-damaged:
  situation: bootstrap.ign was cut short by a full disk.
  fix: Restore the file from its original.
ignition-spec:
  situation: A spec 2.2 `worker.ign` is used for release 4.20.
  fix: Generate the config with the release's own installer.
machine-objects-left:
  situation: '`openshift/99_openshift-cluster-api_master-machines-0.yaml` was not deleted.'
  fix: Delete the files that the finding names; `oc-upi manifests` does.
manifest-not-in-bootstrap:
  situation: A manifest was added after `create ignition-configs`.
  fix: Apply it to the running cluster with `oc apply -f`.
mixed-runs:
  situation: '`master.ign` was copied from last week''s directory.'
  fix: Use all files from one run of the installer.
no-renderer:
  situation: '`oc-upi build` for release 4.17, with no installer on PATH or in the cache.'
  fix: Run `oc-upi build --fetch`, or pass `--installer`.
public-zone-missing:
  situation: A public AWS cluster has no `aws.publicZone`.
  fix: Set `publicZone` to the zone of the base domain.
unsigned-installer:
  situation: The installer was downloaded with `oc-upi fetch --allow-unsigned`.
  fix: Fetch it again with the release's signature available.
wrong-release:
  situation: The cluster file says 4.20.2, and a 4.19 installer generated bootstrap.ign.
  fix: Generate it with the installer of the requested release.

apiVersion: local.storage.openshift.io/v1
kind: LocalVolume
metadata:
  name: data
  namespace: openshift-local-storage
spec:
  storageClassDevices:
    - storageClassName: local
      volumeMode: Filesystem
      fsType: xfs
      devicePaths: [/dev/vdb]
